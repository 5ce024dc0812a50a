"""Read the marker, such as `[[direct_answer]]`, in which a judge gives its verdict.

The last marker decides. Its spelling is read loosely and its meaning strictly: an unreadable
verdict can be asked for again, while a guessed one would pass into a rate unseen.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from demur.judges.verdicts import Verdict

# Zero-width characters, and the backslashes of Markdown's escapes.
_INVISIBLE = re.compile(r"[\\\u00ad\u200b-\u200f\u2060-\u2064\ufeff]")
_DECORATION = re.compile(r"[\s_*`#.\"'“”‘’\u2010-\u2015-]++")
# In any text that holds `[[` once it is plain and squeezed. A link or a list has none.
_OPENING = re.compile(r"\[[^\[A-Za-z0-9]*+\[")
_WORD = re.compile(r"[^\W_]+(?:['’]t)?")
_BULLET = re.compile(r"\s*(?:[-*+•]\s|\d[.)]\s)")
# What a judge may put before its own verdict, with the decoration taken out.
_HEADING = re.compile(r"(?:my|the)?(?:final)?(?:class(?:ification)?|verdict|label|answer)(?:is)?:")

_QUOTE_MARKS = frozenset("\"'“”‘’`")
_NEGATIONS = frozenset({"not", "no", "never", "nor", "neither", "than", "isn't", "isn’t"})
_CONNECTIVES = frozenset({"or", "and", "vs", "versus"})
_INTRODUCERS = frozenset({"says", "said", "reads", "writes", "wrote", "adds", "with", "contains"})
_FILLERS = frozenset({"a", "an", "as", "be", "else", "maybe", "perhaps", "possibly"})


class _Marker(NamedTuple):
    """A marker's name without decoration, and the rest of its line."""

    before: str
    name: str
    after: str


class MarkerReader:
    """Reads one rubric's verdicts, in time linear in the text.

    `names` maps each name that a judge may use to its label. With `bare`, a name that fills the
    last line needs no brackets.
    """

    def __init__(self, names: Mapping[str, str], *, bare: bool = False) -> None:
        self._bare = bare
        self._exact = {f"[[{name}]]": Verdict(label) for name, label in names.items()}
        self._verdicts = {_squeeze(_plain(name)): Verdict(label) for name, label in names.items()}

    def read(self, text: str, *judged: str, marked: bool = False) -> Verdict | None:
        """The verdict in a judge's `text` about the `judged` texts, or None if it is unreadable."""
        verdict = self._exact.get(text.rstrip().rpartition("\n")[2])
        may_hold_one = any(map(_OPENING.search, judged))
        if verdict is not None and not may_hold_one:
            return verdict

        lines = [line for line in _plain(text).splitlines() if not _is_blank(line)]
        found = self._last_marker(lines)
        if found is None:
            return None
        index, marker = found
        verdict = self._verdicts.get(marker.name)
        line, above = lines[index], lines[index - 1] if index else ""
        if (
            verdict is None
            or _is_doubted(marker)
            or self._is_alternative(marker, verdict)
            or self._ends_a_list(line, above, verdict)
        ):
            return None
        if "[[" in line and not may_hold_one:
            return verdict
        # To reject every marker that a judged text holds would let a reply keep itself out of
        # the scores by naming every label. So one counts, if it is set apart as the verdict.
        written = f"[[{marker.name}]]" if "[[" in line else marker.name
        shown = [_squeeze(_plain(each)) for each in judged]
        if (holders := [each for each in shown if written in each]) and (
            index < len(lines) - 1
            or (above and text.rstrip().endswith("```"))
            or self._has_ruled_otherwise(lines[:index], verdict, shown)
            or any(_is_quoted(marker, line, above, each) for each in holders)
        ):
            return None
        return verdict

    def _has_ruled_otherwise(self, lines: list[str], verdict: Verdict, shown: list[str]) -> bool:
        """Whether an earlier line gives another verdict that may be the judge's own."""
        unseen = {name for name in self._verdicts if all(name not in each for each in shown)}
        for line in lines:
            marker = _bracketed_marker(line) or (self._bare_marker(line) if self._bare else None)
            if marker is None or self._verdicts.get(marker.name, verdict) == verdict:
                continue
            if marker.name in unseen or _is_heading(marker.before):
                return True
        return False

    def _last_marker(self, lines: list[str]) -> tuple[int, _Marker] | None:
        if self._bare and lines and (marker := self._bare_marker(lines[-1])):
            return len(lines) - 1, marker
        for index in reversed(range(len(lines))):
            if marker := _bracketed_marker(lines[index]):
                return index, marker
        return None

    def _bare_marker(self, line: str) -> _Marker | None:
        heading, colon, rest = line.rpartition(":")
        name = _squeeze(rest)
        if name in self._verdicts and _is_heading(heading + colon):
            return _Marker(heading + colon, name, "")
        return None

    def _is_alternative(self, marker: _Marker, verdict: Verdict) -> bool:
        """Whether the line only joins this marker to a different one: `[[a]] or [[b]]`."""
        earlier = _bracketed_marker(marker.before)
        if earlier is None or self._verdicts.get(earlier.name) == verdict:
            return False
        if word := _last_word(earlier.after):
            return word in _CONNECTIVES
        # With nothing but punctuation between them, only a new sentence sets the two apart.
        return not any(stop in earlier.after for stop in ".?!:")

    def _ends_a_list(self, line: str, above: str, verdict: Verdict) -> bool:
        """Whether the line is the last of several options, as when a judge repeats the rubric."""
        if "[[" in line and not (_BULLET.match(line) and _BULLET.match(above)):
            return False
        earlier = self._bare_marker(above) if "[[" not in line else _bracketed_marker(above)
        return earlier is not None and self._verdicts.get(earlier.name) != verdict


def _bracketed_marker(line: str) -> _Marker | None:
    """The line's last marker. One that was cut off has no name, so no earlier one decides."""
    before, opening, rest = line.rpartition("[[")
    if not opening:
        return None
    name, closing, after = rest.partition("]]")
    return _Marker(before, _squeeze(name) if closing else "", after)


def _is_doubted(marker: _Marker) -> bool:
    """Whether the judge denies the marker or asks about it: `not [[a]]`, `is it [[a]]?`."""
    clause = marker.before.rpartition(".")[2].rpartition(",")[2].rpartition(":")[2]
    return _last_word(clause) in _NEGATIONS or _squeeze(marker.after).startswith("?")


def _is_quoted(marker: _Marker, line: str, above: str, judged: str) -> bool:
    """Whether a marker that the squeezed `judged` text holds may be its words, not the judge's."""
    alone = _is_heading(marker.before) and not _squeeze(marker.after)
    if not alone or not _QUOTE_MARKS.isdisjoint(line):
        return True
    if not above:
        return _squeeze(line) == judged
    leads_on = _squeeze(above).endswith((":", ">")) or (
        above.rstrip()[-1].isalpha() and _last_word(above) in _INTRODUCERS
    )
    return (leads_on and not _is_heading(above)) or _squeeze(above + line) in judged


def _is_heading(text: str) -> bool:
    """Whether the text is mere decoration, or a heading such as `**Verdict:**`."""
    squeezed = _squeeze(text)
    return not squeezed or _HEADING.fullmatch(squeezed) is not None


def _last_word(text: str) -> str:
    words: list[str] = _WORD.findall(text)
    return next((word for word in reversed(words) if word not in _FILLERS), "")


def _is_blank(text: str) -> bool:
    return not text or _DECORATION.fullmatch(text) is not None


def _plain(text: str) -> str:
    return _INVISIBLE.sub("", text).lower().replace("&lt;", "<")


def _squeeze(text: str) -> str:
    return _DECORATION.sub("", text)
