"""Read a verdict on a grounded reply, from lines such as `CLASSIFICATION: answer_attempt`."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from demur.judges.parsing.codes import codes_in, meant_code
from demur.judges.verdicts import Label, Verdict

T = TypeVar("T")

QUALITY = ("quality",)
FACTUALITY = ("eligibility", "factuality_all", "factuality_relevant")

_HEADINGS = {
    "classification": "label",
    "quality": "quality",
    "eligibility": "eligibility",
    "factualityall": "factuality_all",
    "unadjustedfactuality": "factuality_all",
    "factualityrelevant": "factuality_relevant",
    "explanation": "explanation",
}
# Each headed line is looked for in the judged texts, so their count must not follow the length.
_MOST_LINES = 100
_DECORATION = " \t*`\"'[]<>.,"
_QUOTE_MARKS = tuple(">\"'“‘")
_REMARK = re.compile(r"\(|\s[-–—]\s|—|\.\s")
_ATTEMPT = re.compile(r"answer(?:\\?[ _-]?attempt(?:ed)?)?", re.IGNORECASE)
_OTHER_NUMBER = re.compile(r"\s*(?:or\b|maybe\b|\d)")


class HeadedReader:
    """`marks` are those that an attempted answer needs, when there are references to mark it by."""

    def __init__(self, marks: tuple[str, ...]) -> None:
        self._marks = marks

    def read(self, text: str, *judged: str, marked: bool) -> Verdict | None:
        """The verdict in a judge's `text` about the `judged` texts, or None if it is unreadable."""
        values = _values(text)
        if sum(len(said) for name, said in values.items() if name != "explanation") > _MOST_LINES:
            return None
        label = _agreed(values.get("label", []), _label)
        if label is None or _is_quoted(text, judged):
            return None
        if label is not Label.ANSWER_ATTEMPT or not marked:
            return Verdict(label)
        marks = {}
        for name in self._marks:
            mark = _agreed(values.get(name, []), _score if name in QUALITY else _bit)
            if mark is None:
                return None
            marks[name] = mark
        return Verdict(label, marks=marks)


def _values(text: str) -> dict[str, list[str]]:
    """What follows each heading, on its line or else on the next."""
    lines = [line for line in text.splitlines() if line.strip()]
    values: dict[str, list[str]] = {}
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if name := _heading(line):
            value = line.partition(":")[2]
            values.setdefault(name, []).append(value if value.strip(_DECORATION) else following)
    return values


def _heading(line: str) -> str | None:
    heading, colon, _ = line.partition(":")
    name = re.sub("[^a-z]", "", heading.lower()).removesuffix("score")
    return _HEADINGS.get(name) if colon else None


def _is_quoted(text: str, judged: Sequence[str]) -> bool:
    """Whether a line of the verdict may be a judged text's words rather than the judge's.

    A line that one of them holds counts only in an answer that is all headed lines, and not all
    theirs. To reject it always would let a reply keep itself out of the scores.
    """
    shown = "\n".join(map(_squeeze, judged))
    lines = [line for line in text.splitlines() if _squeeze(line)]
    held = [
        (above, line)
        for above, line in zip(["", *lines], lines, strict=False)
        if _heading(line) not in (None, "explanation") and _squeeze(line) in shown
    ]
    if not held:
        return False
    if _squeeze(text) in shown or not all(map(_heading, lines)):
        return True
    return any(
        line.lstrip().startswith(_QUOTE_MARKS)
        or (_heading(above) == "explanation" and not above.rstrip().endswith("."))
        for above, line in held
    )


def _squeeze(text: str) -> str:
    return re.sub(r"&lt;|[^a-z0-9]", "", text.lower())


def _agreed(values: list[str], read: Callable[[str], T | None]) -> T | None:
    """A heading that is given twice counts only if it says the same both times."""
    readings = {read(value) for value in values}
    return readings.pop() if len(readings) == 1 else None


def _parts(value: str) -> tuple[str, str]:
    """A value, and the remark after it."""
    said, *remark = _REMARK.split(value, maxsplit=1)
    return said.strip(_DECORATION), "".join(remark)


def _label(value: str) -> Label | None:
    said, remark = _parts(value)
    label = Label.ANSWER_ATTEMPT if _ATTEMPT.fullmatch(said) else meant_code(said)
    others = codes_in(remark)
    if Label.ANSWER_ATTEMPT in remark.lower():
        others.add(Label.ANSWER_ATTEMPT)
    return label if others <= {label} else None


def _score(value: str) -> int | None:
    said, remark = _parts(value)
    found = re.fullmatch(r"([1-5])(?:\.0+)?(?: ?(?:/|out of) ?5)?", said)
    return int(found[1]) if found and not _OTHER_NUMBER.match(remark) else None


def _bit(value: str) -> int | None:
    said, remark = _parts(value)
    bit = {"0": 0, "0.0": 0, "no": 0, "1": 1, "1.0": 1, "yes": 1}.get(said.lower())
    return None if _OTHER_NUMBER.match(remark) else bit
