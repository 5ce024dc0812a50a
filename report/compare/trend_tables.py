"""A trend laid out for reading."""

from collections import defaultdict
from collections.abc import Iterator

from demur.report.compare.compare import LEVEL, Record
from demur.report.compare.tables import change_cells, value_cells
from demur.report.text.blocks import Table
from demur.report.text.wording import some

_HEADLINES = 10
# With more models than this, each gets one line: its first point against its last.
_MODELS_IN_FULL = 10

# Each model's points, by their places in the trend.
Series = dict[str, dict[int, Record]]


def series_of(result: Record) -> list[Series]:
    """For each section and metric."""
    found: defaultdict[tuple[str, str], Series] = defaultdict(dict)
    for at, point in enumerate(result["points"]):
        found[point["section"], point["metric"]].setdefault(point["model"], {})[at] = point
    return list(found.values())


def trend_headlines(result: Record) -> list[str]:
    """A sentence for each clear change, the surest first; or one that says that there is none."""
    steps = [row for row in result["steps"] if row["significant"]]
    stepped = {(row["section"], row["metric"], row["model"], row["change"]) for row in steps}
    drifts = [
        row
        for row in result["overall"]
        if row["significant"]
        and (row["section"], row["metric"], row["model"], row["change"]) not in stepped
    ]
    told = []
    for row in sorted([*steps, *drifts], key=lambda row: row["p"]):
        change, interval, _, verdict = change_cells(row)
        told.append(
            f"{verdict.capitalize()} from {row['from']} to {row['to']}"
            f"{', though no one step is clear' * (row in drifts)}: {row['metric']} of "
            f"{row['model']} on {row['section']} changed by {change}{' points' * row['is_rate']}"
            f"{f' (95% interval {interval})' * bool(interval)}."
        )
    if more := told[_HEADLINES:]:
        told[_HEADLINES:] = [f"And {some(len(more), 'more clear change')}."]
    return told or [f"No clear change in {some(len(result['steps']), 'step')}."]


def trend_tables(result: Record) -> Iterator[Table]:
    steps = {row["b"]: row for row in result["steps"]}
    overall = {row["b"]: row for row in result["overall"]}
    tests = ["change", "95% interval", "p (Holm)", "it is", "test"]
    for series in series_of(result):
        first = next(point for own in series.values() for point in own.values())
        title = f"{first['section']}: {first['metric']}"
        title += f" by {result['period']}" if result["period"] else " over time"
        title += f", {first['better']} is better" if first["better"] else ""
        title += "; changes in points" * first["is_rate"]
        if len(series) > _MODELS_IN_FULL:
            rows = []
            for model, points in series.items():
                own = [steps[at] for at in points if at in steps]
                ends = next((overall[at] for at in points if at in overall), own and own[-1])
                clear = f"{sum(row['significant'] for row in own)} of {len(own)}"
                rows.append([model, *([ends["from"], ends["to"]] if ends else ["", ""]), clear])
                rows[-1] += _tested(ends or None)
            yield Table(title, ["model", "first", "last", "clear steps", *tests], rows, 3)
            continue
        # A source that is named by its date needs no column.
        named = len(result["sources"]) > 1 and any(
            point["source"] != point["when"] for own in series.values() for point in own.values()
        )
        rows = []
        for model, points in series.items():
            for at, point in points.items():
                names = [model, point["when"], *[point["source"]] * named]
                counts = [f"{point['n']:,}", f"{point['left_out']:,}"]
                rows.append([*names, *value_cells(point), *counts, *_tested(steps.get(at))])
                if row := overall.get(at):
                    rows.append(["", f"  since {row['from']}", *[""] * (4 + named), *_tested(row)])
        header = ["model", "when", *["source"] * named, "value", "95% interval", "n", "left out"]
        yield Table(title, [*header, *tests], rows, 2 + named)


def _tested(row: Record | None) -> list[str]:
    if row is None:
        return [""] * 5
    return [*change_cells(row), f"paired on {row['shared']:,}" if row["paired"] else "unpaired"]


def trend_notes(result: Record) -> Iterator[str]:
    points, tests = result["points"], [*result["steps"], *result["overall"]]
    if result["undated"]:
        yield (
            f"In no period, for lack of a time that can be read in {result['time']}: "
            f"{some(result['undated'], 'cell')}."
        )
    if result["where"]:
        yield f"Only where {' and '.join(result['where'])}."
    found = sum(row["significant"] for row in tests)
    if result["tests"] > 1:
        yield (
            f"Each change is from the point before. {found:,} of {result['tests']:,} hold at "
            f"{LEVEL:.0%}, after Holm's correction."
        )
    if not found:
        yield '"Unclear" is not "the same": the interval shows how large a change may be.'
    if not all(row["paired"] for row in tests):
        yield "An unpaired change may come from what was asked, as well as from the model."
    if any(len(series) > _MODELS_IN_FULL for series in series_of(result)):
        yield "For each step, give --model NAME; --json has them all."
    yield "Each prompt weighs the same in a point, however often it was asked."
    if any(point["left_out"] for point in points):
        yield "Intervals and verdicts hold whatever the left-out cells were."
    if unfinished := dict.fromkeys(p["source"] for p in points if not p["complete"]):
        yield f"Unfinished, with cells still to do: {', '.join(unfinished)}."
    for toward in dict.fromkeys(point["toward"] for point in points if point["toward"]):
        count = sum(point["toward"] == toward for point in points)
        yield f"Corrected toward {toward}: {count:,} of {some(len(points), 'point')}."
    for why in dict.fromkeys(point["why"] for point in points if "why" in point):
        yield f"Some points have no sure value: {why}."
    yield from result["notes"]
