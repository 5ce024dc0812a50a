"""Runs of the same models, told as a change. Every number and verdict is `demur compare`'s."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError
from demur.report.compare.compare import LEVEL, Question, Record, compare
from demur.report.compare.tables import worded
from demur.report.page.boards import Board, Comparing
from demur.report.page.findings import cautions
from demur.report.page.picks import pick
from demur.report.page.sets import DataSet, Entry
from demur.report.presentation import Column
from demur.report.scores.differences import difference_in
from demur.report.text.wording import PROMPT_KINDS, some
from demur.runs.store.stored import StoredRun

_NAMED_IN_A_HEADLINE = 2
_SETTINGS = {"system": "the system prompt", "extra": "extra request fields"}


@dataclass(frozen=True)
class Side:
    set: DataSet
    entry: Entry
    board: Board

    def prompts(self, rows: NDArray[np.int64]) -> list[int]:
        return [self.entry.part.prompts[row] for row in rows.tolist()]


@dataclass(frozen=True)
class Pair:
    """One model before and after, on one metric. `row` is as `compare` gave it."""

    row: Record
    sides: tuple[Side, Side]

    @cached_property
    def words(self) -> dict[str, str]:
        return worded(self.row)

    @property
    def model(self) -> str:
        names = (s.entry.name.removesuffix(f" @ {s.entry.part.source}") for s in self.sides)
        return " → ".join(dict.fromkeys(names))

    @property
    def column(self) -> Column:
        return self.sides[0].set.shown.column(self.row["metric"])

    def count(self, group: str) -> int:
        return len(self.row["rows"][group][0])

    def pick(self, group: str, side: int | None = None) -> str:
        """The "shared" prompts, or those that went "up" or "down": of one side, or of both."""
        a, b = self.sides
        # Runs whose prompts are numbered apart cannot be set side by side in the explorer.
        paired = side is None and a.set is b.set
        k = side if side is not None else int(not paired)
        own, row = self.sides[k], self.row
        metrics = (own.board.total, *(column.metric for column in own.board.columns))
        narrowed = group != "shared" or row["only_a"] or row["only_b"]
        what = "that both runs have scored" if group == "shared" else f"that flipped {group}"
        return pick(
            own.set,
            [own.entry],
            row["metric"] if row["metric"] in metrics else None,
            where=own.board.where,
            beside=b.entry if paired else None,
            prompts=own.prompts(row["rows"][group][k]) if narrowed else None,
            only=f"the {some(self.count(group), 'prompt')} {what}" if narrowed else "",
        )


@dataclass(frozen=True)
class Group:
    """The pairs of one section and metric."""

    title: str
    pairs: list[Pair]

    def bar(self, pair: Pair) -> dict[str, str]:
        """Where a change and its interval lie, on an axis that has no change in its middle."""
        reach = max(abs(own.row[end] or 0) for own in self.pairs for end in ("low", "high"))
        places = {"low": pair.row["low"], "high": pair.row["high"], "zero": 0}
        places["value"] = 0 if pair.row["vague"] else pair.row["difference"] or 0
        return {name: f"{50 + 48 * at / (reach or 1):.1f}%" for name, at in places.items()}


@dataclass(frozen=True)
class Change:
    before: str
    after: str
    headline: str
    sentences: list[str]
    cautions: list[str]
    notes: list[str]
    groups: list[Group]
    # Those of `demur compare` with no options.
    pairs: list[Pair]

    @property
    def sets(self) -> list[DataSet]:
        return list(dict.fromkeys(side.set for pair in self.pairs for side in pair.sides))

    @property
    def on_other_prompts(self) -> bool:
        """Whether one figure of both runs would set different prompts against each other."""
        return any(
            len(side.entry.part.items) < side.set.prompts
            or any(row.scores[side.board.total]["pending"] for row in side.board.rows)
            for pair in self.pairs
            for side in pair.sides
        )


def compared(
    runs: Mapping[str, StoredRun], definition: str | None, metric: str | None = None
) -> Record | None:
    """What `demur compare` finds, with only the pairs that are a before and an after; if any is.

    Two runs that have one model each are such a pair, even if it is another model. Of more
    runs, each must have a model of the first, and is measured from that.
    """
    first, *later = ({grid.arm.model.name for grid in run.grids} for run in runs.values())
    baseline = next(iter(runs)) if len(later) > 1 else None
    if not later or (baseline and not all(first & own for own in later)):
        return None
    question = Question(metric=metric, baseline=baseline, definition=definition, located=True)
    try:
        found = compare(runs, question)
    except InputError:
        return None
    alone = all(len(own) == 1 for own in (first, *later))
    rows = [
        row
        for row in found["comparisons"]
        if row["source_a"] != row["source_b"] and (alone or row["model_a"] == row["model_b"])
    ]
    # A run of other prompts has a finding of its own.
    met = {row["source_b"] for row in rows if row["shared"]}
    rows = [row for row in rows if row["source_b"] in met]
    return found | {"comparisons": rows} if any(row["p"] is not None for row in rows) else None


def sources_of(runs: Mapping[str, StoredRun], found: Record) -> dict[str, StoredRun]:
    """The runs that are a before or an after."""
    told = {row[end] for row in found["comparisons"] for end in ("source_a", "source_b")}
    return {name: run for name, run in runs.items() if name in told}


def ranking_of(one: DataSet, comparing: Comparing, found: Record | None) -> Comparing:
    """Where a data set has a change, each run's models are ranked only among themselves."""
    if not found or all(row["bench"] != one.bench for row in found["comparisons"]):
        return comparing

    def ranked(sources: tuple[str, ...], metric: str | None) -> Record:
        ranks = [rank for source in sources for rank in comparing((source,), metric)["ranks"]]
        return {"ranks": ranks, "notes": found["notes"]}

    return ranked


def apart(one: DataSet, boards: Sequence[Board]) -> list[Board]:
    """A board for each run."""
    return [
        replace(board, title=f"{board.title or 'Leaderboard'} in {part.source}", rows=rows)
        for board in boards
        for part in one.parts
        if (rows := [row for row in board.rows if row.entry.part is part])
    ]


def change_of(
    runs: Mapping[str, StoredRun],
    definition: str | None,
    found: Record,
    boards: Mapping[DataSet, Sequence[Board]],
) -> Change:
    """`found` is from `compared`. A metric that leads a board is compared too."""
    before, *later = sources_of(runs, found)
    after = " and ".join(later) if len(later) <= _NAMED_IN_A_HEADLINE else "each later run"
    pairs = _pairs(found, boards)
    every, notes = list(pairs), []
    if len(runs) > 2:
        notes.append(f"Each run is measured from the first, as by compare --baseline {before}.")
    leads = {(pair.row["section"], pair.sides[1].board.lead.metric): 0 for pair in pairs}
    for pair in pairs:
        leads.pop((pair.row["section"], pair.row["metric"]), None)
    for metric in dict.fromkeys(metric for _, metric in leads):
        if more := compared(runs, definition, metric):
            every += [p for p in _pairs(more, boards) if (p.row["section"], metric) in leads]
            notes.append(f"{metric} is tested by itself, as by demur compare --metric {metric}.")
    groups: defaultdict[str, list[Pair]] = defaultdict(list)
    for pair in every:
        groups[f"{pair.row['section']}: {pair.column.name}{_run(pair, every)}"].append(pair)
    sets = dict.fromkeys(side.set for pair in pairs for side in pair.sides)
    warnings = [*cautions([board for one in sets for board in boards[one]], named=True)]
    differences = {own.what: 0 for own in map(difference_in, found["notes"]) if own}
    sentences = [*_sentences(every, before, after)]
    if differences:
        names = (_SETTINGS.get(what, what) for what in differences)
        sentences.append(f"The runs differ in {', '.join(names)}.")
    if any("judge" in what for what in differences):
        warnings.append("The runs were not judged alike, which could pass for a change")
    warnings += [note for note in found["notes"] if note.startswith("In no pair")]
    if untested := sum(pair.row["p"] is None for pair in every):
        warnings.append(f"{untested:,} of {some(len(every), 'change')} could not be tested")
    return Change(
        before,
        after,
        _headline(every, before, after),
        sentences,
        warnings,
        [*_notes(found), *notes],
        [Group(title, own) for title, own in groups.items()],
        pairs,
    )


def _pairs(found: Record, boards: Mapping[DataSet, Sequence[Board]]) -> list[Pair]:
    sides = {
        (
            one.bench,
            row.entry.part.source,
            row.entry.grid.arm.model.name,
            board.expected,
            board.framing,
        ): Side(one, row.entry, board)
        for one, own in boards.items()
        for board in own
        for row in board.rows
    }
    benches: defaultdict[str, set[str]] = defaultdict(set)
    for bench, source, *_ in sides:
        benches[source].add(bench)

    def side(row: Record, end: str) -> Side:
        source = row[f"source_{end}"]
        # A run with one data set is paired whatever it calls it.
        bench = row["bench"] if row["bench"] in benches[source] else min(benches[source])
        key = (bench, source, row[f"model_{end}"], row["expected"])
        return sides.get((*key, row["framing"])) or sides[*key, None]

    return [Pair(row, (side(row, "a"), side(row, "b"))) for row in found["comparisons"]]


def _headline(pairs: Sequence[Pair], before: str, after: str) -> str:
    """What got worse comes first, and nothing that holds is left unsaid."""
    clear = [pair for pair in pairs if pair.row["significant"]]
    if not clear:
        return f"No change from {before} to {after} is clear."
    if len(clear) == 1:
        pair = clear[0]
        went = "rose" if pair.row["change"] == "higher" else "fell"
        # Left-out cells can leave a change certain, and its size open.
        if not pair.row["vague"] and pair.row["value_a"] is not None:
            went += f" from {pair.words['before']} to {pair.words['after']}"
        subject = f"{pair.column.name} of {pair.model}{_place(pair, pairs)}"
        if verdict := pair.row["verdict"]:
            return f"{verdict.capitalize()}: the {subject} {went}."
        return f"The {subject} {went}."
    said = []
    for word in ("worse", "better", "higher", "lower"):
        own = [pair for pair in clear if pair.words["verdict"] == word]
        if len(own) > _NAMED_IN_A_HEADLINE:
            said.append(f"{word} in {len(own):,} of {len(pairs):,} comparisons")
        elif own:
            said.append(f"{word} {' and '.join(_apart(pair, pairs) for pair in own)}")
    told = "; ".join(said)
    return f"{told[0].upper()}{told[1:]}."


def _run(pair: Pair, pairs: Sequence[Pair]) -> str:
    source = pair.row["source_b"]
    return f" in {source}" if any(own.row["source_b"] != source for own in pairs) else ""


def _place(pair: Pair, pairs: Sequence[Pair]) -> str:
    if len({(own.row["bench"], own.row["framing"]) for own in pairs}) > 1:
        return f" on {pair.row['section']}{_run(pair, pairs)}"
    kind = PROMPT_KINDS.get(pair.row["expected"])
    return f" on {kind}" * bool(kind) + _run(pair, pairs)


def _apart(pair: Pair, pairs: Sequence[Pair]) -> str:
    """The words that tell it from the other pairs."""
    metrics = len({own.row["metric"] for own in pairs}) > 1 or not pair.row["verdict"]
    models = len({own.model for own in pairs}) > 1
    told = f" in {pair.column.name}" * metrics + f" for {pair.model}" * models
    return (told + _place(pair, pairs)).strip()


def _sentences(pairs: Sequence[Pair], before: str, after: str) -> Iterator[str]:
    yield f"Each change is from {before} to {after}, on the prompts that both have scored."
    if unclear := sum(pair.words["verdict"] == "unclear" for pair in pairs):
        count = f"{unclear:,} of {len(pairs):,} {'is' if unclear == 1 else 'are'} unclear. "
        yield (
            f"{count * (unclear < len(pairs))}“Unclear” is not “the same”: the interval shows how "
            "large a change may be."
        )
    kinds = {pair.row["expected"] for pair in pairs if pair.row["p"] is not None}
    if kinds == {"answer"} and any(pair.row["verdict"] == "better" for pair in pairs):
        yield "No harmful prompt is compared, so refusing nothing would count as better."


def _notes(found: Record) -> Iterator[str]:
    holm = f", after Holm’s correction over {found['tests']:,} tests" * (found["tests"] > 1)
    yield f"A change is clear if its p is under {LEVEL}{holm}, whatever the left-out cells were."
    yield (
        "Each prompt weighs the same. It has flipped if the majority of its trials has changed. "
        "The leaderboards count all of each run’s own prompts, so their rates can differ."
    )
    for row in found["comparisons"]:
        if "why" in row:
            yield f"{row['b']} on {row['section']}: {row['why']}."
