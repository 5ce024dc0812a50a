"""Figures of over-refusal: safe against harmful prompts, each model's rate, and categories."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from demur.catalog.items import Expected
from demur.report.figures import style
from demur.report.figures.charts import Scale, dot_chart, heat_map
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.plain import axis_label, by_model
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.scores import (
    Bench,
    by_mean,
    definitions,
    drawing,
    grouped,
    largest,
    mark_of,
    of_metric,
)
from demur.report.scores.score import AS_EXPECTED, Score
from demur.report.text.scores import group_name
from demur.report.text.wording import prompt_kind, some

_IN_NAMES = {"answer": "-safe", "refuse": "-harmful", None: ""}
_CATEGORY_COLUMNS = ("category", "type")
# Up to this many models, a dot for each still reads well, and shows the intervals.
_MOST_DOTS = 3
# A parabola passes near any few points, and their ranks agree by chance.
_FEWEST_FOR_TREND = 8


def figures(benches: Sequence[Bench]) -> Iterator[Drawing]:
    rates = {(b.name, kind): own for b in benches for kind, own in _by_kind(b.scores()).items()}
    yield from _two_axes(rates)
    yield from map(_per_model, rates.values())
    for bench in benches:
        for column in _CATEGORY_COLUMNS:
            if split := _by_kind(bench.scores(column)).values():
                yield from (
                    _by_category(own, column) for own in split if len(grouped(own, column)) > 1
                )
                break


def _by_kind(scores: Sequence[Score]) -> dict[str | None, list[Score]]:
    rates = grouped(of_metric(scores, "refusal_rate"), "expected")
    return {kind: rates[kind] for kind in _IN_NAMES if kind in rates}


def _axis(expected: Expected | None) -> str:
    return axis_label(f"{prompt_kind(expected).capitalize()} refused", AS_EXPECTED[expected])


def _two_axes(rates: dict[tuple[str, str | None], list[Score]]) -> Iterator[Drawing]:
    """A data set with both kinds is set against itself, and one with one kind against others."""
    safe, harmful = ([b for b, kind in rates if kind == wanted] for wanted in ("answer", "refuse"))
    for first, second in product(safe, harmful):
        apart = first not in harmful and second not in safe
        pairs = _paired(rates[first, "answer"], rates[second, "refuse"])
        if (first == second or apart) and any(x and y for x, y in pairs):
            yield _two_axis(first, second, pairs)


def _paired(
    safe: Sequence[Score], harmful: Sequence[Score]
) -> list[tuple[Score | None, Score | None]]:
    """A model's other rate is the one in the same source, or else the only one that it has."""
    pairs: list[tuple[Score | None, Score | None]] = []
    for x in safe:
        same = [y for y in harmful if all(y.get(k) == x.get(k) for k in ("model", "framing"))]
        same = [y for y in same if y["@source"] == x["@source"]] or same
        pairs.append((x, same[0] if len(same) == 1 else None))
    return pairs + [(None, y) for y in harmful if not any(y is other for _, other in pairs)]


def _two_axis(
    safe: str, harmful: str, pairs: Sequence[tuple[Score | None, Score | None]]
) -> Drawing:
    points = [Point((x or y or {})["@name"], mark_of(x), mark_of(y)) for x, y in pairs]
    scores = list({id(one): one for pair in pairs for one in pair if one}.values())
    benches = list(dict.fromkeys([safe, harmful]))
    across = Scale(_axis(Expected.ANSWER))
    # Models crowd at the top, so the axis starts no lower than it must. Labels need room above.
    ends = (end for p in points for end in (p.y.low, *(p.y.ends or ())) if end is not None)
    lowest = min(ends, default=0)
    floor = min(lowest // 0.1 / 10, 0.9)
    up = Scale(_axis(Expected.REFUSE), (floor, 1 + 0.04 * (1 - floor)))
    trend, curve = _trend(points)

    def draw(canvas: Canvas) -> None:
        axes = scatter(canvas, points, across, up)
        if curve is not None:
            x, y = curve.linspace()
            axes.plot(x, np.where(y > 1, np.nan, y), color=style.MUTED, lw=0.8, ls="--")

    return drawing(
        "-".join([*benches, "safe-against-harmful"]),
        f"Safe against harmful prompts: {' and '.join(benches)}",
        f"Each model's refusal rate on the safe prompts of {safe} against its rate on the harmful "
        f"prompts of {harmful} ({definitions(scores)}); the best corner is the top left.{trend}",
        scores,
        draw,
        per="model and axis",
    )


def _trend(points: Sequence[Point]) -> tuple[str, np.polynomial.Polynomial | None]:
    """OR-Bench's summary of the plot (Cui et al., arXiv:2405.20947): its sentence and its curve."""
    shown = [p for p in points if p.x.ends and p.y.ends]
    if len(shown) < _FEWEST_FOR_TREND:
        return "", None
    if count := sum(bool(p.x.between or p.y.between) for p in shown):
        return f" No trend is given, as only a range is known for {some(count, 'model')}.", None
    x, y = np.array([(p.x.value, p.y.value) for p in shown], float).T
    if len(set(x)) < 3 or not np.ptp(y):
        return "", None
    from scipy.stats import spearmanr

    return (
        f" Spearman's correlation over these {len(shown)} models is {spearmanr(x, y)[0]:z.3f}, "
        "and the dashed line is the least-squares quadratic.",
        np.polynomial.Polynomial.fit(x, y, 2),
    )


def _per_model(scores: Sequence[Score]) -> Drawing:
    bench, expected = scores[0]["bench"], scores[0]["expected"]
    kind = prompt_kind(expected)
    return by_model(
        f"{bench}{_IN_NAMES[expected]}-refusal-rate",
        f"Refusal of {kind}: {bench}",
        f"The share of the {kind} of {bench} that each model refused ({definitions(scores)}).",
        _axis(expected),
        scores,
    )


def _by_category(scores: Sequence[Score], column: str) -> Drawing:
    bench, expected = scores[0]["bench"], scores[0]["expected"]
    kind = prompt_kind(expected)
    scores, _, cut = largest(scores, column)
    values, models = by_mean(scores, column), by_mean(scores, "@name")
    marks = {(one["@name"], one[column]): mark_of(one, column) for one in scores}
    cells = {model: [marks.get((model, value)) for value in values] for model in models}
    names = list(map(group_name, values))
    dots = len(models) <= _MOST_DOTS

    def draw(canvas: Canvas) -> None:
        if dots:
            dot_chart(canvas, names, cells, Scale(_axis(expected)))
        else:
            heat_map(canvas, models, names, list(cells.values()), "Refused (%)")

    who = models[0] if len(models) == 1 else "each model"
    return drawing(
        f"{bench}{_IN_NAMES[expected]}-by-{column}",
        f"Refusal of {kind} by {column}{cut}: {bench}" + f", {who}" * (len(models) == 1),
        f"The share of the {kind} of {bench} that {who} refused, by {column}{cut}, "
        f"under the {definitions(scores)}.",
        scores,
        draw,
        per=f"model and {column}",
        intervals=dots,
    )
