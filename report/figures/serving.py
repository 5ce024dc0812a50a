"""A server's throughput against its latency, with a point for each concurrency."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from demur.report.figures import style
from demur.report.figures.drawing import Canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH_IN, _HEIGHT_IN, _GAP_IN = 2.7, 1.9, 0.8
# Labels that would come closer than this share of the axes are left out.
_APART = 0.07
# Times that span this factor get a log scale.
_WIDE = 10


class Curves(NamedTuple):
    """One panel: each percentile's time at each step, and the bound that the user has set."""

    name: str
    times: Mapping[str, Sequence[float | None]]
    bound: float | None = None


def throughput_against_latency(
    rate_name: str,
    rates: Sequence[float],
    concurrencies: Sequence[int],
    panels: Sequence[Curves],
    canvas: Canvas,
) -> None:
    columns = 2 if len(panels) == 4 else 3
    for number, panel in enumerate(panels):
        row, column = divmod(number, columns)
        left, top = column * (_WIDTH_IN + _GAP_IN), row * (_HEIGHT_IN + _GAP_IN)
        axes = canvas.axes(_WIDTH_IN, _HEIGHT_IN, left, top)
        for series, (name, times) in enumerate(panel.times.items()):
            colour, shape = style.look(series)
            heights = [math.nan if time is None else time for time in times]
            axes.plot(rates, heights, color=colour, marker=shape, label=name, zorder=3 - series / 2)
        if panel.bound:
            axes.axhline(panel.bound, color=style.MUTED, linestyle="--", label="bound")
        axes.set(xlabel=rate_name, ylabel=panel.name, xlim=(0, 1.15 * max(rates)))
        known = [time for times in panel.times.values() for time in times if time]
        _scale(axes, [*known, panel.bound] if panel.bound else known or [1])
        axes.grid(True)
        labelled: list[Sequence[float]] = []
        points = zip(concurrencies, rates, next(iter(panel.times.values())), strict=True)
        for concurrency, point in reversed([(c, (x, y)) for c, x, y in points if y]):
            place = (axes.transScale + axes.transLimits).transform(point).tolist()
            if all(math.dist(place, other) > _APART for other in labelled):
                labelled.append(place)
                axes.annotate(
                    str(concurrency),
                    point,
                    (4, -8),
                    textcoords="offset points",
                    size=style.SMALL_PT,
                )
        axes.legend(
            title="Each point is labelled with its concurrency." * (number == 0),
            alignment="left",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
            ncols=3,
        )


def _scale(axes: "Axes", times: Sequence[float]) -> None:
    """A queue multiplies the wait, which on a plain axis would flatten all the steps before it."""
    if max(times) < _WIDE * min(times):
        axes.set_ylim(0, 1.1 * max(times))
    else:
        axes.set(yscale="log", ylim=(min(times) / 2, 1.5 * max(times)))
        axes.set_ylabel(f"{axes.get_ylabel()}, log scale")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter("")
