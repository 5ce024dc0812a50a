"""What `demur explain` finds in a report's runs, each trigger with the rows behind it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from demur.catalog.errors import InputError
from demur.report.explain.explain import Found, Question, explain
from demur.report.explain.text import SHOWN, named, sentence
from demur.report.page.picks import pick
from demur.report.page.sets import DataSet, entry_of
from demur.report.text.wording import percent, points, some, span
from demur.runs.store.stored import StoredRun

_GROUPS_SHOWN, _GROUPS_OPEN, _ALSO, _CHANGES_SHOWN = 12, 3, 4, 3
# A search holds every word of its prompts in memory.
_MOST_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class Trigger:
    name: str
    also: Sequence[str]
    n: int
    pick: str
    # The numbers with the term, without it, and their difference.
    inside: str
    outside: str
    difference: str
    interval: str
    q: str
    example: str


@dataclass(frozen=True)
class Group:
    """One model's triggers on one kind of prompt. Those of harmful prompts start folded."""

    title: str
    sentence: str
    triggers: list[Trigger]
    more: int
    is_open: bool


@dataclass(frozen=True)
class Explained:
    title: str
    paired: bool
    groups: list[Group]
    notes: list[str]


def explained(
    runs: Mapping[str, StoredRun],
    sets: Sequence[DataSet],
    definition: str | None,
    *,
    text: bool,
    sources: int,
) -> list[Explained]:
    """Of the last few changes from the first run, and then of what is left in the last one.

    `sources` counts all of the report's.
    """
    names, asked = list(runs), {}
    for name in names[1:][-_CHANGES_SHOWN:]:
        title = "Where refusals changed" + f" in {name}" * (sources > 2)
        asked[title] = {own: runs[own] for own in (names[0], name)}
    for last in names[-1:]:
        which = "the later run" if len(runs) == sources == 2 else last
        asked["What goes with refusals" + f" in {which}" * (sources > 1)] = {last: runs[last]}
    question = Question(
        definition=definition, text=text, located=True, most_characters=_MOST_CHARACTERS
    )
    every = []
    for title, own in asked.items():
        try:
            found = explain(own, question)
        except InputError:
            # The labels are not of refusals.
            continue
        every.append(_explained(title, found, sets))
    return every


def _explained(title: str, found: Found, sets: Sequence[DataSet]) -> Explained:
    paired, by_title = found["paired"], defaultdict(list)
    for trigger in found["triggers"]:
        by_title[trigger["title"]].append(trigger)
    groups: list[Group] = []
    for name, own in list(by_title.items())[:_GROUPS_SHOWN]:
        is_open = own[0]["expected"] != "refuse" and len(groups) < _GROUPS_OPEN
        rows = [_trigger(trigger, sets, found) for trigger in own[:SHOWN]]
        more = len(own) - len(rows)
        groups.append(Group(name, sentence(own[0], paired=paired), rows, more, is_open))
    notes = []
    if sample := found.get("sample"):
        notes.append(
            f"These are of a seeded sample, {sample[0]:,} of {sample[1]:,} prompts. "
            "demur explain searches them all."
        )
    if more := len(by_title) - len(groups):
        notes.append(f"demur explain lists the triggers of {some(more, 'more group')}.")
    if others := len(found["groups"]) - len(by_title):
        where = f" in the other {some(others, 'group')} of a model’s prompts" * bool(groups)
        notes.append(f"No word or column value stands out from chance{where}.")
    if groups:
        notes.append(
            f"q is the false discovery rate, over {some(found['tests'], 'test')}. A term may only "
            "go with the cause: demur explain --confirm tests that."
        )
    notes += [note.replace("`", "") for note in found["notes"]]
    return Explained(title, paired, groups, notes)


def _trigger(trigger: Found, sets: Sequence[DataSet], found: Found) -> Trigger:
    inside, outside = percent(trigger["with"]), percent(trigger["without"])
    if found["paired"]:
        inside = f"{percent(trigger['before'])} → {percent(trigger['after'])}"
        outside = points(trigger["without"], "+")
    return Trigger(
        named(trigger),
        trigger["also"][:_ALSO],
        trigger["n"],
        _pick(trigger, sets, found),
        inside,
        outside,
        points(trigger["difference"], "+"),
        span(trigger["low"], trigger["high"]),
        "<0.001" if trigger["q"] < 0.001 else f"{trigger['q']:.3f}",
        next((own["prompt"] for own in trigger["examples"] if own["prompt"]), ""),
    )


def _pick(trigger: Found, sets: Sequence[DataSet], found: Found) -> str:
    one, entry = entry_of(sets, side := trigger["side"])
    others = [own for own in one.entries if own.part.source in found["sources"][:-1]]
    same = [own for own in others if own.grid.arm.model.name == side.model]
    before = same or (others if len(others) == 1 else [])
    return pick(
        one,
        before or [entry],
        where={"expected": trigger["expected"]} if one.protocol.apart else None,
        beside=entry if before else None,
        prompts=(entry.part.prompts[row] for row in trigger["rows"].tolist()),
        only=f"the {some(trigger['n'], 'prompt')} with {named(trigger)}"
        + " in the sample" * ("sample" in found),
    )
