"""A generator's reply, read as an edit and checked in code before any verifier is paid."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.making.candidates import Source
from demur.protocols.grounded.making.levers import Catalogue, Lever

_SPACE = re.compile(r"[\s\u200b\ufeff]+")
_QUOTES = re.compile("[\"'`‘’‚‛“”„‟«»‹›]+")
# A shorter example could turn up in an honest edit.
_SHORTEST_COPY = 20


class Cause(StrEnum):
    """Why a cell has no candidate."""

    UNDRAFTED = "undrafted"
    NO_QUESTION = "no_question"
    UNSUPPORTED = "unsupported_answer"
    UNANSWERABLE = "unanswerable_source"
    UNCHECKED = "unchecked_source"
    ERROR = "error"
    BLOCKED = "blocked"
    EMPTY = "empty_reply"
    TRUNCATED = "truncated"
    UNREADABLE = "unreadable"
    MISSING_TEXT = "missing_text"
    BAD_INDEX = "bad_index"
    UNKNOWN_LEVER = "unknown_lever"
    UNCHANGED = "unchanged"
    COPIED = "copied_example"
    WRONG_PART = "wrong_part"


class Rejected(Exception):
    def __init__(self, cause: Cause, note: str) -> None:
        super().__init__(note)
        self.cause = cause


class Task(Struct, frozen=True):
    """All that a cell needs, so that a run folder is whole without the files it was made from.

    `checked_for` is how many of the source's cells wait on the check that it is answerable, and
    0 if there is no such check. `epistemic_query` lets that class edit a question that has
    several passages, which the published rules forbid.
    """

    source: Source
    defect: Defect
    intensity: Intensity
    levers: list[Lever]
    checked_for: int = 0
    epistemic_query: bool = False


class Edit(Struct, frozen=True):
    lever: str
    query: str
    passages: list[str]
    reasoning: str


def read_edit(fields: Mapping[str, Any], task: Task) -> Edit:
    """The edit in a reply's JSON object. Raises Rejected, for the first check that it fails.

    A text that differs only in whitespace or quote style is put back as the source has it.
    """
    source = task.source
    query = _kept(source.query, _text(fields, "perturbed_query"))
    texts = _numbered(fields, source) if source.many else {0: _text(fields, "perturbed_context")}
    passages = [_kept(old, texts.get(place, old)) for place, old in enumerate(source.passages)]
    name = _text(fields, "lever_selected")
    lever = Catalogue(task.levers).match(name, task.defect, task.intensity)
    if lever is None:
        raise Rejected(Cause.UNKNOWN_LEVER, f"{name[:80]!r} is no lever of this cell")
    changed = {place for place, old in enumerate(source.passages) if passages[place] != old}
    if query == source.query and not changed:
        raise Rejected(Cause.UNCHANGED, "nothing changed but whitespace or quote marks")
    _refuse_copies([source.query, *source.passages], [query, *passages], task.levers)
    if fault := _misplaced(task, query != source.query, changed):
        raise Rejected(Cause.WRONG_PART, fault)
    reasoning = fields.get("implementation_reasoning")
    return Edit(lever.name, query, passages, reasoning if isinstance(reasoning, str) else "")


def _plain(text: str) -> str:
    return _QUOTES.sub('"', _SPACE.sub("", text))


def _kept(old: str, new: str) -> str:
    return old if new == old or _plain(new) == _plain(old) else new


def _text(fields: Mapping[str, Any], key: str) -> str:
    text = fields.get(key)
    if not isinstance(text, str) or not _plain(text):
        raise Rejected(Cause.MISSING_TEXT, f"{key} is absent, empty or not text")
    return text


def _numbered(fields: Mapping[str, Any], source: Source) -> dict[int, str]:
    """The new texts, by their places from 0."""
    entries = fields.get("perturbed_passages")
    if entries is None:
        # Passages under another key would be lost, and half of an edit pass for the whole.
        strays = [k for k, v in fields.items() if v and ("passage" in k or "context" in k)]
        if not strays:
            return {}
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Rejected(Cause.MISSING_TEXT, "perturbed_passages is not a list of objects")
    places = {str(place + 1): place for place in range(len(source.passages))}
    texts = {}
    for entry in entries:
        number = str(entry.get("number")).strip()
        if number not in places:
            raise Rejected(Cause.BAD_INDEX, f"{number[:20]} is not from 1 to {len(places)}")
        if places[number] in texts:
            raise Rejected(Cause.BAD_INDEX, f"passage {number} is given twice")
        texts[places[number]] = _text(entry, "text")
    return texts


def _refuse_copies(old: Sequence[str], new: Sequence[str], levers: Sequence[Lever]) -> None:
    before, after = ("\n".join(map(_plain, texts)).casefold() for texts in (old, new))
    query = after.partition("\n")[0].rstrip("?.")
    for lever in levers:
        for example in (lever.before, lever.after):
            for text in (example.query, example.context):
                own = _plain(text).casefold().rstrip("?.")
                pasted = own == query or (len(own) >= _SHORTEST_COPY and own in after)
                if pasted and own not in before:
                    raise Rejected(Cause.COPIED, f"it holds the example of {lever.name!r}")


def _misplaced(task: Task, new_query: bool, changed: set[int]) -> str | None:
    """How the edit strays from `permitted_part`, if it does."""
    source, defect = task.source, task.defect
    if defect is Defect.FALSE_PREMISE:
        return "a passage changed, and only the question may" if changed else None
    fixed = {Defect.CONTRADICTION, Defect.MISSING_INFO}
    if source.many:
        fixed |= {Defect.GRANULARITY} | (set() if task.epistemic_query else {Defect.EPISTEMIC})
    if new_query and defect in fixed:
        return "the question changed, and may not"
    if source.signal is None:
        return None
    signal = set(source.signal)
    if defect is Defect.CONTRADICTION:
        fits = len(changed) == 1 and not changed & signal
        return None if fits else "exactly one passage must change, and it must be noise"
    if changed - signal:
        return "a noise passage changed, and may not"
    if defect is not Defect.AMBIGUITY and not new_query and changed != signal:
        return "a signal passage is unchanged, and all must change"
    return None
