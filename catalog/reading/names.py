"""When two spellings are one column's name."""

import re
import unicodedata
from collections.abc import Iterable

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")
_LONGEST_NAME = 200


def tidy(header: str) -> str:
    return header.translate(_INVISIBLE).strip()


def fold(header: str) -> str:
    """One spelling for `Source ID`, `source_id` and `sourceId`."""
    plain = unicodedata.normalize("NFKC", tidy(header[:_LONGEST_NAME])).casefold()
    return _BETWEEN_WORDS.sub("", plain.rstrip(":* "))


def listed(headers: Iterable[str]) -> str:
    """The first few, for a message."""
    names = [repr(tidy(header)[:40]) for header in headers if tidy(header)]
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "") or "no names"
