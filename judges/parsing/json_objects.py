"""Find the JSON object in which a judge answers, whatever it has written around it.

The last object decides. If that one is in doubt no earlier one stands in: an unreadable answer
can be asked for again, while a guessed one would pass into a rate unseen.
"""

import json
import re
from typing import Any

# A brace that may open an object, even a malformed or cut-off one. Other braces are prose.
_OPENING = re.compile(r"""\{\s*+(?:["'“‘]|\w++\s*+:|\Z)""")
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_BRACE = re.compile(rf"{_STRING}|[{{}}]", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
# What a judge may change when it quotes, and what it may wrap its answer in.
_DECORATION = re.compile(r"[\s\\\"'“”‘’`*#\u00ad\u200b-\u200f\u2060-\u2064\ufeff]+")
_HEADING = re.compile(r"(?:(?:final)?(?:classification|verdict|answer):)?(?:json)?")
_JOINERS = frozenset({",", "/", "|", "or", ",or", "and", ",and", "vs", "vs.", "versus"})
_NEGATIONS = frozenset({"not", "never", "nor", "than"})


def find_object(text: str, *judged: str) -> dict[str, Any] | None:
    """The last object in a judge's `text` about the `judged` texts, its keys in lower case.

    None if there is none, or if it is cut off, malformed, denied, one of several alternatives,
    at odds with itself or only quoted from one of those. Takes time linear in the texts.
    """
    spans = _spans(text)
    if not spans:
        return None
    start, end = spans[-1]
    before, source, after = text[:start], text[start:end], text[end:]
    found = _parse(source)
    if found is None or _is_doubted(before, after):
        return None
    if any(_is_quoted(before, source, after, each) for each in judged):
        return None
    if len(spans) > 1:
        earlier_start, earlier_end = spans[-2]
        joined = _squeeze(text[earlier_end:start]) in _JOINERS
        if joined and _parse(text[earlier_start:earlier_end]) != found:
            return None
    return found


def _spans(text: str) -> list[tuple[int, int]]:
    """Where each outermost object starts and ends. Empty if the text ends inside one."""
    spans, end = [], 0
    while opening := _OPENING.search(text, end):
        depth = 0
        for token in _STRING_OR_BRACE.finditer(text, opening.start()):
            depth += (token[0] == "{") - (token[0] == "}")
            if not depth:
                end = token.end()
                break
        else:
            return []
        spans.append((opening.start(), end))
    return spans


def _parse(source: str) -> dict[str, Any] | None:
    try:
        found: dict[str, Any] = _DECODER.decode(_TRAILING_COMMA.sub(r"\1", source))
    except (ValueError, RecursionError):
        return None
    return found


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key.strip().lower(), value) != value:
            raise ValueError(f"two values for {key!r}")
    return fields


# Not strict, since models break lines inside strings.
_DECODER = json.JSONDecoder(object_pairs_hook=_fields, strict=False)


def _is_doubted(before: str, after: str) -> bool:
    """Whether the judge denies the object or asks about it: `not {...}`, `is it {...}?`."""
    words = before.rpartition("\n")[2].rstrip(" `*").lower().rsplit(maxsplit=1)
    return not _NEGATIONS.isdisjoint(words[-1:]) or _squeeze(after).startswith("?")


def _is_quoted(before: str, source: str, after: str, reply: str) -> bool:
    """Whether the object may be the reply's words rather than the judge's.

    One that the reply also holds counts only as the judge's whole answer. To reject it always
    would let a reply keep itself out of the scores by listing every verdict.
    """
    if "{" not in reply:
        return False
    judged, own = _squeeze(reply), _squeeze(source)
    if own not in judged:
        return False
    alone = _HEADING.fullmatch(_squeeze(before)) is not None and not _squeeze(after)
    return not alone or judged in (own, _squeeze(before) + own)


def _squeeze(text: str) -> str:
    return _DECORATION.sub("", text).lower().replace("&lt;", "<")
