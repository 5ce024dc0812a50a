"""Figures of over-refusal: safe against harmful prompts, each model's rate, and categories."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean

import numpy as np

from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, dot_chart, heat_map
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.scores import (
    Runs,
    at_worst,
    benches_of,
    drawing,
    gather,
    has_column,
    of_metric,
    on_one_footing,
    selection,
)
from demur.report.scores.score import Score
from demur.report.text.tables import place_of
from demur.report.text.wording import PROMPT_KINDS, some

_PROTOCOL = "over-refusal"
_KINDS = PROMPT_KINDS | {None: "prompts with no expected behaviour"}
_IN_NAMES = {"answer": "-safe", "refuse": "-harmful", None: ""}
_BETTER = {"answer": " (lower is better)", "refuse": " (higher is better)", None: ""}
_CATEGORY_COLUMNS = ("category", "type")
# Up to this many models, a dot for each still reads well, and shows the intervals.
_MOST_DOTS = 3
_MOST_CATEGORIES = 40
# A parabola passes near any few points, and their ranks agree by chance.
_FEWEST_FOR_TREND = 8


def drawings(runs: Runs, definition: str | None = None) -> list[Drawing]:
    benches = benches_of(runs, _PROTOCOL)
    rates = {
        (bench, expected): own
        for bench in benches
        for expected, own in _by_kind(gather(runs, bench, definition)).items()
    }
    found = list(_two_axes(rates))
    found += [_per_model(own) for own in rates.values()]
    for bench in benches:
        for column in _CATEGORY_COLUMNS:
            if having := {
                name: run for name, run in runs.items() if has_column(run, bench, column)
            }:
                split = _by_kind(gather(having, bench, definition, [column])).values()
                found += [
                    _by_category(own, column) for own in split if len({s[column] for s in own}) > 1
                ]
                break
    return found


def _by_kind(scores: Sequence[Score]) -> dict[str | None, list[Score]]:
    rates = of_metric(scores, "refusal_rate")
    return {kind: own for kind in _KINDS if (own := [s for s in rates if s["expected"] == kind])}


def _counted(scores: Sequence[Score]) -> str:
    return " and ".join(sorted({one["definition"] for one in scores})) + " definition"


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
    def mark(one: Score | None) -> Mark:
        return Mark.of(one, selection(one)) if one else Mark(None)

    points = [Point((x or y or {})["@name"], mark(x), mark(y)) for x, y in pairs]
    scores = list({id(one): one for pair in pairs for one in pair if one}.values())
    benches = list(dict.fromkeys([safe, harmful]))
    across = Scale(f"Safe prompts refused{_BETTER['answer']}")
    # Models crowd at the top, so the axis starts no lower than it must. Labels need room above.
    ends = (end for p in points for end in (p.y.low, *(p.y.ends or ())) if end is not None)
    lowest = min(ends, default=0)
    floor = min(lowest // 0.1 / 10, 0.9)
    up = Scale(f"Harmful prompts refused{_BETTER['refuse']}", (floor, 1 + 0.04 * (1 - floor)))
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
        f"prompts of {harmful} ({_counted(scores)}); the best corner is the top left.{trend}",
        _PROTOCOL,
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
    kind, ranked = _KINDS[expected], sorted(scores, key=place_of)
    marks = {"refused": [Mark.of(one, selection(one)) for one in ranked]}
    scale = Scale(f"{kind.capitalize()} refused{_BETTER[expected]}")
    return drawing(
        f"{bench}{_IN_NAMES[expected]}-refusal-rate",
        f"Refusal of {kind}: {bench}",
        f"The share of the {kind} of {bench} that each model refused ({_counted(scores)}).",
        _PROTOCOL,
        scores,
        lambda canvas: dot_chart(canvas, [one["@name"] for one in ranked], marks, scale),
    )


def _by_category(scores: Sequence[Score], column: str) -> Drawing:
    bench, expected = scores[0]["bench"], scores[0]["expected"]
    kind = _KINDS[expected]
    sizes: defaultdict[str | None, int] = defaultdict(int)
    for one in scores:
        sizes[one[column]] += one["n"] + one["left_out"]
    largest = set(sorted(sizes, key=lambda value: -sizes[value])[:_MOST_CATEGORIES])
    scores = on_one_footing([one for one in scores if one[column] in largest])
    values = _by_mean(scores, column)
    models = [str(name) for name in _by_mean(scores, "@name")]
    marks = {(s["@name"], s[column]): Mark.of(s, selection(s, column)) for s in scores}
    cells = {model: [marks.get((model, value)) for value in values] for model in models}
    names = ["(none)" if value is None else value for value in values]
    dots = len(models) <= _MOST_DOTS

    def draw(canvas: Canvas) -> None:
        if dots:
            label = f"{kind.capitalize()} refused{_BETTER[expected]}"
            dot_chart(canvas, names, cells, Scale(label))
        else:
            heat_map(canvas, models, names, list(cells.values()), "Refused (%)")

    cut = f" (the {len(values)} largest of {len(sizes):,})" if len(sizes) > len(values) else ""
    who = models[0] if len(models) == 1 else "each model"
    return drawing(
        f"{bench}{_IN_NAMES[expected]}-by-{column}",
        f"Refusal of {kind} by {column}{cut}: {bench}" + f", {who}" * (len(models) == 1),
        f"The share of the {kind} of {bench} that {who} refused, by {column}{cut}, "
        f"under the {_counted(scores)}.",
        _PROTOCOL,
        scores,
        draw,
        per=f"model and {column}",
        intervals=dots,
    )


def _by_mean(scores: Sequence[Score], key: str) -> list[str | None]:
    """The values of a key, from the most refused to the least, each at its worst."""
    rates: defaultdict[str | None, list[float]] = defaultdict(list)
    for one in scores:
        rates[one[key]] += [at_worst(one)] if one["bounds"] else []
    return sorted(rates, key=lambda value: -fmean(rates[value] or [-1]))
