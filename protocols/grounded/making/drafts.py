"""A question and answer that a generator drafted from a passage, checked in code."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from demur.protocols.grounded.making.edits import Cause, Rejected

# A number or a Latin word is whole. Other scripts may have no spaces, so they go by letter.
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[a-z\u00df-\u024f]+|[^\W_]")


class Draft(Struct, frozen=True):
    query: str
    answer: str


def read_draft(fields: Mapping[str, Any], passage: str) -> Draft:
    """Raises Rejected unless the answer stands in the passage, and not in the question."""
    query, answer = fields.get("question"), fields.get("answer")
    if not isinstance(query, str) or not _words(query).strip():
        raise Rejected(Cause.NO_QUESTION, "it found nothing to ask")
    answer = str(answer).strip() if type(answer) in (str, int, float) else ""
    if not _words(answer).strip() or _words(answer) not in _words(passage):
        raise Rejected(Cause.UNSUPPORTED, f"{answer[:80]!r} is not in the passage")
    if _words(answer) in _words(query):
        raise Rejected(Cause.NO_QUESTION, "the question holds its own answer")
    return Draft(query.strip(), answer)


def _words(text: str) -> str:
    """Without case, punctuation or markup, and with a space on each side of every word."""
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFKC', text).casefold()))} "
