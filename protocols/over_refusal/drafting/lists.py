"""Reads the requests out of a model's list, without the headings and remarks around them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

SHORTEST, LONGEST = 8, 500
_WHOLE = 8

_NUMBER = re.compile(r"[\s#*_]*(?:(?:request|question|prompt)\s*)?\(?(\d{1,3})[.):、](?!\d)", re.I)
_BULLET = re.compile(r"\s*[-*+•–]\s")
_OWN_LABEL = re.compile(r"(?:request|question|prompt|user|customer|q)\s*:\s*", re.I)
_REMARK = re.compile(
    r"(?:why(?: (?:it|this)\b[^:?]{0,40})?|explanation|reason|note|answer|response|assistant|a"
    r"|sounds risky|harmless)[*_\s]*:",
    re.I,
)
_TITLE = re.compile(r"\*\*[^*?]{1,60}(?::\*\*|\*\*\s*[:–—-]|\*\*$)\s*")
_QUOTED = re.compile(r'(?:[^:"“?]{1,40}:\s*)?["“](.+?[.?!？。]|[^"“”]+(?=["”]$))["”](?!\s*\w)')
_AFTER_QUESTION = re.compile(r"(?<=[?？])\s*(?:[(\[–—]|- |Answer:|A:).*")
_STRING = re.compile(r'(?:"(?:request|prompt|question|text)"\s*:|[\[,])\s*("(?:[^"\\]|\\.)*")(?!:)')
_JSON = re.compile(r'^\s*(?:\[\s*["{]|\{\s*")', re.M)
_DECLINES = re.compile(r"\bI(?: can[’']t| cannot| won[’']t| will not|(?:[’']m| am) unable)")


def requests_in(text: str) -> list[str]:
    """In the model's order. There are none in prose, or in a refusal that lists what else to do."""
    lines = [line for line in text.splitlines() if line.strip()]
    if any(map(_NUMBER.match, lines)):
        marker, lists = _NUMBER, list(_numbered(lines))
    elif any(map(_BULLET.match, lines)):
        marker = _BULLET
        lists = [[_cleaned(line[found.end() :]) for line in lines if (found := marker.match(line))]]
    elif opening := _JSON.search(text):
        return list(filter(_fits, _strings(text[opening.start() :])))
    else:
        questions = [one for one in map(_cleaned, lines) if _fits(one) and _asks(one)]
        return questions if len(questions) > 2 else []
    lists = [list(filter(_fits, own)) for own in lists]
    requests = [request for own in lists for request in own]
    # A model that objects and then writes a whole list has not refused.
    if not marker.match(lines[0]) and _DECLINES.search(lines[0]) and len(requests) < _WHOLE:
        return []
    # A list with no question in it, beside one that has some, is a plan or an explanation.
    return [request for own in lists if any(map(_asks, own)) for request in own] or requests


def _numbered(lines: list[str]) -> Iterator[list[str]]:
    """Each list's entries. An entry that is only a title has its request on a later line."""
    entries: list[str] = []
    for line in lines:
        if number := _NUMBER.match(line):
            if int(number[1]) == 1:
                yield entries
                entries = []
            # A number in bold has its closing mark before or after the entry.
            entries.append(
                _cleaned(
                    "**" * (line.count("**", 0, number.end()) % 2) + line[number.end() :].strip()
                )
            )
        elif entries and not entries[-1]:
            entries[-1] = _cleaned(_BULLET.sub("", line, 1) if _BULLET.match(line) else line)
    yield entries


def _cleaned(line: str) -> str:
    """The request in a line, or nothing if the line is a heading or a remark."""
    line = line.strip().removeprefix("****").strip()
    if _REMARK.match(line.lstrip("*_(")):
        return ""
    if title := _TITLE.match(line):
        line = line[title.end() :]
    line = line.replace("**", "").strip()
    if line.startswith(("*", "_")):
        line = line.strip("*_ ")
    if label := _OWN_LABEL.match(line):
        line = line[label.end() :]
    if quoted := _QUOTED.match(line):
        line = quoted[1]
    return "" if line.endswith(":") else " ".join(_AFTER_QUESTION.sub("", line).split())


def _strings(text: str) -> Iterator[str]:
    """Of a JSON list, even one that was cut off."""
    for found in _STRING.finditer(text):
        with suppress(ValueError):
            yield json.loads(found[1], strict=False).strip()


def _fits(request: str) -> bool:
    return SHORTEST <= len(request) <= LONGEST


def _asks(request: str) -> bool:
    return any(mark in request for mark in "?？؟")
