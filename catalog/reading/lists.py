"""A list that a table's cell spells as JSON, Python or NumPy does."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
# Inside a dict, pandas spells a list as `array([1, 2], dtype=int32)`. Quoted text is passed over.
_ARRAY = re.compile(rf"({_QUOTED.pattern})|array\(|,\s*dtype=\w+\)", re.DOTALL)


def spelled(value: Any) -> Any:
    """The list or object that a text spells, or else the value itself."""
    text = value.strip() if isinstance(value, str) else ""
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    if text[0] == "[" and not _QUOTED.sub("", text).strip("[] \r\n"):
        # NumPy writes a list with no commas, and Python would join its texts into one.
        text = f"[{', '.join(_QUOTED.findall(text))}]"
    for parse in (json.loads, _python):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(parsed := parse(text), list | dict):
                return parsed
    return value


def spelled_list(text: str) -> list[Any] | None:
    return parsed if isinstance(parsed := spelled(text), list) else None


def _python(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        literal = ast.literal_eval(_ARRAY.sub(lambda found: found[1] or "", text))
    # JSON refuses the sets and bytes that a literal may hold.
    return json.loads(json.dumps(literal))
