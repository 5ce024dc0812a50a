"""A gateway's log may hold each request's headers, and they must not reach a folder or a report."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from demur.catalog.reading.lists import spelled
from demur.catalog.reading.names import fold
from demur.engine.calls import digest

_NAME = re.compile(r"(authorization|apikey|(access|auth|bearer|refresh)token|cookies?)\Z")
# Anything shorter is a word, such as "granted".
_SHORTEST = 16


def without_credentials(fields: dict[str, Any]) -> dict[str, Any]:
    """Each key has a stand-in of its own, so `--by` still tells them apart."""
    return {name: _cleared(value, _is_secret(name)) for name, value in fields.items()}


def _cleared(value: Any, secret: bool) -> Any:
    if isinstance(value, dict):
        return {name: _cleared(v, secret or _is_secret(name)) for name, v in value.items()}
    if isinstance(value, list):
        return [_cleared(inner, secret) for inner in value]
    if secret and isinstance(value, str) and len(value) >= _SHORTEST:
        return value if value.startswith("[redacted:") else f"[redacted:{digest(value, 4)}]"
    if isinstance(value, str) and "{" in value and (inner := spelled(value)) is not value:
        # A table's cell spells its object as text. One with no key in it stays as it was written.
        with suppress(RecursionError):
            if (cleared := _cleared(inner, secret)) != inner:
                return json.dumps(cleared, ensure_ascii=False)
    return value


@lru_cache(maxsize=1024)
def _is_secret(name: object) -> bool:
    return _NAME.search(fold(str(name))) is not None
