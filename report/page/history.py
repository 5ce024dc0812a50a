"""What `demur compare --trend` finds in a report's sources, if they are spread over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from demur.report.compare.compare import Record
from demur.report.compare.trend import trend_of
from demur.report.compare.trend_tables import (
    Series,
    series_of,
    trend_headlines,
    trend_notes,
    trend_tables,
)
from demur.report.figures.roster import roster_of
from demur.report.figures.trend import trend_drawings
from demur.report.page.picks import pick
from demur.report.page.pictures import Picture, Pictures
from demur.report.page.privacy import without_folders
from demur.report.page.sets import DataSet, entry_of
from demur.report.scores.differences import difference_in
from demur.report.scores.groups import forms
from demur.report.text.blocks import Table
from demur.runs.store.stored import StoredRun


@dataclass(frozen=True)
class History:
    """`benches` are the data sets whose runs it tells of, in place of a ranking's finding."""

    headline: str
    sentences: list[str]
    pictures: list[Picture]
    # Each with, for each row, what a click on its value opens.
    tables: list[tuple[Table, list[str | None]]]
    notes: list[str]
    benches: set[str]

    def tells(self, one: DataSet) -> bool:
        return one.bench in self.benches


def trend_in(
    runs: Mapping[str, StoredRun], whole: Mapping[str, StoredRun], definition: str | None
) -> Record | None:
    """`whole` still has a log's times. It has the names of framings too, which may be private."""
    framed = any("framing" in form.columns for run in whole.values() for form in forms(run))
    found = trend_of(runs if framed else whole, definition, located=True)
    # Two dated runs are a before and an after.
    return None if found is None or (len(runs) == 2 and not found["period"]) else found


def latest(runs: Mapping[str, StoredRun], found: Record | None) -> dict[str, StoredRun]:
    """The run in which a trend ends, if there is a trend."""
    every = series_of(found) if found else []
    ends = [list(own.values())[-1] for series in every for own in series.values() if own]
    last = sorted(ends, key=lambda point: point["when"])[-1:]
    return {point["side"].source: runs[point["side"].source] for point in last}


def history_of(
    found: Record, runs: Mapping[str, StoredRun], sets: Sequence[DataSet], drawn: Pictures
) -> History:
    tests = [row for row in (*found["steps"], *found["overall"]) if row["p"] is not None]
    # A note may hold a system prompt, a token or a path.
    notes = (
        own.without_values if (own := difference_in(note)) else without_folders(note)
        for note in trend_notes(found)
    )
    return History(
        _headline(tests),
        trend_headlines(found) if any(row["significant"] for row in tests) else [],
        [drawn.picture(drawing, sets) for drawing in trend_drawings(found, roster_of(runs))],
        [
            (table, _picks(table, series, sets))
            for table, series in zip(trend_tables(found), series_of(found), strict=True)
        ],
        list(dict.fromkeys(note.replace("`", "") for note in notes)),
        {row["bench"] for row in tests} if len(runs) > 2 else set(),
    )


def _picks(table: Table, series: Series, sets: Sequence[DataSet]) -> list[str | None]:
    """A table with values has a row for each point, in their order, and some rows besides."""
    points = [point for own in series.values() for point in own.values()][::-1]
    picks: list[str | None] = []
    for row in table.rows:
        is_next = "value" in table.header and points and row[1] == points[-1]["when"]
        picks.append(_pick(points.pop(), sets) if is_next else None)
    return picks


def _pick(point: Record, sets: Sequence[DataSet]) -> str:
    one, entry = entry_of(sets, side := point["side"])
    where = {"expected": point["expected"]} if one.protocol.apart else {}
    where |= {"framing": point["framing"]} if point["framing"] else {}
    if point["dated_by"] != "column":
        return pick(one, [entry], point["metric"], where=where)
    prompts = (entry.part.prompts[row] for row in side.prompts.rows.tolist())
    return pick(
        one, [entry], point["metric"], where=where, prompts=prompts, only=f"from {point['when']}"
    )


def _headline(tests: Sequence[Record]) -> str:
    said = []
    for word in ("worse", "better", "higher", "lower"):
        if own := [row for row in tests if (row["verdict"] or row["change"]) == word]:
            # A single step says when, as the span from first to last does not.
            steps = [row for row in own if row["b"] - row["a"] == 1] or own
            first = min(steps, key=lambda row: row["p"])
            others = ", and at other times" * (len({row["to"] for row in steps}) > 1)
            said.append(f"{word} from {first['from']} to {first['to']}{others}")
    return f"Over time: {'; '.join(said)}." if said else "No change over time is clear."
