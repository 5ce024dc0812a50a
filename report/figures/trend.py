"""A trend on a time axis, with its clear steps drawn bold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from demur.report.compare.compare import Record
from demur.report.compare.tables import change_cells
from demur.report.compare.trend_tables import Series, series_of
from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, plot_mark
from demur.report.figures.drawing import Canvas, Drawing, Selection
from demur.report.figures.roster import Roster
from demur.report.figures.scores import sample_size
from demur.report.text.wording import some

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12
_DAY_S = 86_400


def trend_drawings(result: Record, roster: Roster | None = None) -> list[Drawing]:
    """One for each section and metric. With `roster_of(runs)`, models look as in other figures."""
    steps = {row["b"]: row for row in result["steps"]}
    found = []
    for every in series_of(result):
        moved = {
            model: min((steps[at]["p"] or 0 for at in own if _is_tested(steps, at)), default=2)
            for model, own in every.items()
        }
        kept = sorted((m for m in every if moved[m] < 2), key=moved.__getitem__)[:_MOST_PANELS]
        if not (series := {model: own for model, own in every.items() if model in kept}):
            continue
        points = [point for own in series.values() for point in own.values()]
        first, period = points[0], result["period"]
        words = first["metric"].replace("_", " ").capitalize()
        facts = [
            f"{sample_size([point['n'] for point in points])} per point",
            "upright lines are 95% intervals, and a band spans what left-out replies allow"
            if any(point["vague"] for point in points)
            else "upright lines are 95% intervals",
            f"{sum(point['left_out'] for point in points):,} replies left out",
            *[f"{result['undated']:,} more have no time"] * bool(result["undated"]),
            *["an unfinished run"] * (not all(point["complete"] for point in points)),
            *["corrected by checks"] * any(point["toward"] for point in points),
            *["simulated"] * result["simulated"],
        ]
        cut = f" (the {len(series)} of {len(every)} models with the clearest steps)"
        caption = (
            f"{words} on {first['section']}, {f'by {period}' if period else 'in each run'}"
            f"{cut * (len(series) < len(every))}, under the {first['definition']} definition. A "
            "bold step holds after Holm's correction for "
            f"{some(result['tests'], 'test')}, and a dotted one is unclear. {'; '.join(facts)}."
        )
        label = style.wrap(words, 20) + f"\n({first['better']} is better)" * bool(first["better"])
        scale = Scale(label, percent=first["is_rate"])
        found.append(
            Drawing(
                style.slug(first["section"], first["metric"], "trend"),
                f"{words} over time: {first['section']}",
                caption,
                (first["bench"],),
                partial(_draw, series, steps, scale, f"Start of the {period}" if period else ""),
                result["simulated"],
                roster or Roster({model: n for n, model in enumerate(sorted(every))}),
            )
        )
    return found


def _is_tested(steps: Mapping[int, Record], at: int) -> bool:
    return at in steps and steps[at]["p"] is not None


def _day(point: Record) -> float:
    return datetime.fromisoformat(point["time"]).timestamp() / _DAY_S


def _mark(point: Record) -> Mark:
    """No column of the explorer holds a period, so only a whole run can be selected."""
    if point["dated_by"] == "column":
        return Mark.of(point)
    where = {key: point[key] for key in ("expected", "framing") if point[key]}
    names = (point["source"], point["bench"], point["model"])
    return Mark.of(point, Selection(*names, where, metric=point["metric"]))


def _draw(
    series: Series, steps: Mapping[int, Record], scale: Scale, across: str, canvas: Canvas
) -> None:
    """A panel for each model, since their intervals would hide each other."""
    every = [point for own in series.values() for point in own.values()]
    columns = 1 if len(series) < 4 else 2
    width, height = (4.8 if columns == 1 else 2.7), (2.0 if len(series) == 1 else 1.2)
    for n, (model, points) in enumerate(series.items()):
        row, column = divmod(n, columns)
        axes = canvas.axes(width, height, column * (width + 0.3), row * (height + 0.55))
        axes.set_title(style.wrap(model, 44, 2), loc="left", weight="bold")
        axes.set_ylim(scale.apply(axes.yaxis, list(map(_mark, every))))
        _time_axis(axes, every, 6 if columns == 1 else 3)
        if column:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
        if n + columns >= len(series):
            axes.set_xlabel(f"{across or 'Date of the run'} (UTC)")
        look = canvas.roster.looks.get(model, 0)
        for at, point in points.items():
            plot_mark(canvas, axes, _mark(point), _day(point), look, upright=True)
            if _is_tested(steps, at):
                _step(axes, points[steps[at]["a"]], point, steps[at], style.look(look)[0])


def _step(axes: Axes, a: Record, b: Record, step: Record, colour: str) -> None:
    xs = [_day(a), _day(b)]
    ys = [sum(_mark(point).ends or (0, 0)) / 2 for point in (a, b)]
    clear = step["significant"]
    axes.plot(xs, ys, color=colour, lw=2.2 if clear else 0.8, ls="-" if clear else ":")
    if clear:
        rises = ys[1] > ys[0]
        axes.annotate(
            change_cells(step)[0],
            (sum(xs) / 2, sum(ys) / 2),
            (-3 if rises else 3, 3),
            textcoords="offset points",
            ha="right" if rises else "left",
            size=style.SMALL_PT,
            weight="bold",
        )


def _time_axis(axes: Axes, points: Sequence[Record], most: int) -> None:
    """Ticks are at points, and as many as have room."""
    labels = {_day(point): point["when"] for point in points}
    first, last = min(labels), max(labels)
    span = last - first or 1
    ticks: list[float] = []
    for day in sorted(labels):
        if not ticks or day - ticks[-1] >= span / most:
            ticks.append(day)
    axes.set_xticks(ticks, [labels[day].replace(" ", "\n") for day in ticks], size=style.SMALL_PT)
    axes.set_xlim(first - 0.06 * span, last + 0.06 * span)
