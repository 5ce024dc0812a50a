"""The leaderboards: scores and ranks laid out, each number with the rows that it counts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from demur.catalog.errors import InputError
from demur.report.compare.compare import Question, Record, compare
from demur.report.page.privacy import Redactor, without_folders
from demur.report.page.sets import DataSet, Entry, Part
from demur.report.presentation import Column, Presentation
from demur.report.scores.differences import difference_in
from demur.report.scores.groups import item_value
from demur.report.scores.notes import score_notes
from demur.report.scores.score import Score, ScoreOptions, score
from demur.report.text.scores import ByMetric, number_of, place_of, present
from demur.report.text.wording import prompt_kind
from demur.runs.store.stored import StoredRun
from demur.scoring.unknown import sure_extreme


@dataclass(frozen=True)
class Row:
    entry: Entry
    scores: ByMetric
    rank: Record | None

    @property
    def is_first(self) -> bool:
        """Whether `demur compare` finds it ahead of every other."""
        return bool(self.rank and self.rank["rank_high"] == 1)


@dataclass(frozen=True)
class Board:
    """Prompts that may be pooled. `lead` ranks the rows, and `total` is about all their cells."""

    title: str
    expected: str | None
    framing: str | None
    where: dict[str, str | None]
    lead: Column
    total: str
    columns: list[Column]
    rows: list[Row]

    def scored(self) -> "Board":
        """Without the models that have no score yet. What follows needs such a board."""
        rows = [row for row in self.rows if row.scores.get(self.lead.metric, {}).get("bounds")]
        return replace(self, rows=rows)

    @property
    def leads(self) -> list[Score]:
        return [row.scores[self.lead.metric] for row in self.rows]

    @property
    def lower_is_better(self) -> bool:
        return bool(self.leads[0]["better"] == "lower")

    def extreme(self, metric: str, *, highest: bool) -> Row | None:
        """The row that no other passes, whatever the left-out cells were; if there is one."""
        every = [row.scores[metric]["bounds"] for row in self.rows]
        k = sure_extreme(every, "higher" if highest else "lower")
        return None if k is None else self.rows[k]

    @property
    def best(self) -> Row | None:
        return self.extreme(self.lead.metric, highest=not self.lower_is_better)

    @property
    def worst(self) -> Row | None:
        return self.extreme(self.lead.metric, highest=self.lower_is_better)

    @property
    def contenders(self) -> list[Row]:
        """The rows that could be first."""
        return [row for row in self.rows if row.rank is None or row.rank["rank_low"] == 1]

    @property
    def range(self) -> tuple[str, str]:
        """The least and the most that the lead column shows."""
        shown = [x for s in self.leads for x in ([s["value"]] if _is_figure(s) else s["bounds"])]
        return number_of(self.leads[0], min(shown)), number_of(self.leads[0], max(shown))

    @property
    def is_open(self) -> bool:
        """Whether an end of its range is only a bound, which no model need have reached."""
        return not {number_of(s, s["value"]) for s in self.leads if _is_figure(s)} >= {*self.range}

    @property
    def is_unchecked(self) -> bool:
        return any("toward" in score and score["low"] is None for score in self.leads)


def _is_figure(score: Score) -> bool:
    return score["value"] is not None and not score["vague"]


# The comparison of some sources by a metric, or by each data set's first.
Comparing = Callable[[tuple[str, ...], str | None], Record]
_Group = tuple[str | None, str | None]


def leaderboards(
    one: DataSet, comparison: Comparing, redactor: Redactor
) -> tuple[list[Board], list[str]]:
    """The boards of a data set, and all that a reader must know before quoting them."""
    lines: defaultdict[_Group, dict[Entry, ByMetric]] = defaultdict(dict)
    notes: list[str] = []
    framed = False
    for part in one.parts:
        scores = [_public(row, redactor) for row in _scores(part, one.definition)]
        entries = {e.grid.arm.model.name: e for e in one.entries if e.part is part}
        for row in scores:
            framed |= "framing" in row
            group = (row["expected"] if one.protocol.apart else None, row.get("framing"))
            lines[group].setdefault(entries[row["model"]], {})[row["metric"]] = row
        source = f"{part.source}: " if len(one.parts) > 1 else ""
        notes += [source + note for note in score_notes(part.run, scores, public=True)]
    compared: dict[str, Record] = {}
    boards = []
    for (expected, framing), own in lines.items():
        columns = _columns(one.shown, list(own.values()))
        lead = _lead(columns, list(own.values()))
        if lead.metric not in compared:
            usual = one.protocol.compared or [one.entries[0].grid.counting().metrics[0].name]
            sources = tuple(part.source for part in one.parts)
            compared[lead.metric] = comparison(
                sources, None if lead.metric in usual else lead.metric
            )
        ranks = {
            (rank["source"], rank["model"]): rank
            for rank in compared[lead.metric]["ranks"]
            if (rank["bench"], rank["expected"], rank["metric"])
            == (one.bench, expected, lead.metric)
            and (not framed or rank["framing"] == framing)
        }
        rows = [
            Row(entry, line, ranks.get((entry.part.source, entry.grid.arm.model.name)))
            for entry, line in own.items()
        ]
        rows.sort(key=lambda row: _place(row, lead))
        where = {"expected": expected} if one.protocol.apart else {}
        where |= {"framing": framing} if framed else {}
        kind = prompt_kind(expected).capitalize() if one.protocol.apart else None
        title = ", ".join(filter(None, [kind, framing and f"framing {framing}"]))
        total = next(iter(rows[0].scores))
        boards.append(Board(title, expected, framing, where, lead, total, columns, rows))
    if len(one.parts) > 1:
        notes += _differences([n for own in compared.values() for n in own["notes"]], one.bench)
    return boards, list(dict.fromkeys(notes))


def _scores(part: Part, definition: str) -> list[Score]:
    # A table keeps the name of a framing, though not its system prompt.
    framings = {item_value(item, "framing") for item in part.items} if part.run.is_table else ()
    by = ["framing"] if len(framings) > 1 else []
    return score(part.run, ScoreOptions(by, definition=definition))[0]


def _public(row: Score, redactor: Redactor) -> Score:
    served: defaultdict[str, int] = defaultdict(int)
    for name, count in row["served_models"].items():
        served[without_folders(name)] += count
    settings = [redactor.settings(one) for one in row["settings"]]
    return row | {"settings": settings, "served_models": served}


def _columns(shown: Presentation, lines: Sequence[ByMetric]) -> list[Column]:
    columns = [column for column in present(shown.columns, lines) if column.on_page]
    columns.sort(key=lambda column: (column.metric != shown.ranked_by, not column.main))
    return columns or [Column(next(iter(lines[0])), main=True)]


def _lead(columns: Sequence[Column], lines: Sequence[ByMetric]) -> Column:
    """The first of the columns that have a value for the most models."""

    def known(column: Column) -> int:
        return sum(line.get(column.metric, {}).get("bounds") is not None for line in lines)

    return max(columns, key=known)


def comparing(runs: Mapping[str, StoredRun], definition: str | None) -> Comparing:
    """As `demur compare` has it: of whole sources, as Holm's correction spans data sets."""

    @cache
    def compared(sources: tuple[str, ...], metric: str | None) -> Record:
        question = Question(metric=metric, definition=definition, flips=0, ranks_only=True)
        try:
            return compare({source: runs[source] for source in sources}, question)
        except InputError:
            # One model, or no prompt that two were asked: there is nothing to rank.
            return {"ranks": [], "notes": []}

    return compared


def _place(row: Row, lead: Column) -> tuple[float, float]:
    return row.rank["rank"] if row.rank else float("inf"), place_of(row.scores.get(lead.metric))


def _differences(notes: Sequence[str], bench: str) -> Iterator[str]:
    """What differs between sources, without the values: those may be system prompts."""
    for found in filter(None, map(difference_in, notes)):
        if found.without_values.endswith(f" on {bench}."):
            yield f"The models or sources differ in {found.what}: see the method and settings."
