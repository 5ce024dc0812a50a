"""The dot-and-interval chart and the heat map, sized to what they hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from demur.report.figures import style
from demur.report.figures.drawing import Canvas, Selection
from demur.report.scores.score import Score
from demur.report.text.wording import percent, span
from demur.scoring.estimates import Assessed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# With no interval beside it, a value stands only for bounds that are this close.
_WIDEST_BARE = 0.1


@dataclass(frozen=True)
class Mark:
    """A `value`, or the range that it is `between`, or neither, which is shown as missing.

    `text` is printed in their place.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    selection: Selection | None = None
    text: str | None = None
    bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, score: Score, selection: Selection | None = None) -> Mark:
        """Only a range, where a single figure would mislead."""
        value = None if score["vague"] else score["value"]
        return cls(value, score["low"], score["high"], selection, bounds=score["bounds"])

    @classmethod
    def assessed(cls, found: Assessed, selection: Selection | None = None) -> Mark:
        told = {"bounds": found.bounds, "vague": found.vague}
        return cls.of(found.estimate._asdict() | told, selection)

    def bare(self) -> Mark:
        """As it is shown with no interval."""
        wide = self.bounds and self.bounds[1] - self.bounds[0] > _WIDEST_BARE + 1e-9
        return replace(self, value=None, text=None) if wide else self

    @property
    def between(self) -> tuple[float, float] | None:
        return self.bounds if self.value is None else None

    @property
    def ends(self) -> tuple[float, float] | None:
        return self.between if self.value is None else (self.value, self.value)


@dataclass(frozen=True)
class Scale:
    """An axis. Without `limits` it starts at 0, or below if it must, and ends past the data."""

    label: str
    limits: tuple[float, float] | None = None
    percent: bool = True

    def show(self, mark: Mark) -> str:
        if ends := mark.between:
            return f"{span(*ends)}%" if self.percent else "{:z.2f} to {:z.2f}".format(*ends)
        if mark.value is None:
            return style.MISSING
        return percent(mark.value) if self.percent else f"{mark.value:z.2f}"

    def apply(self, axis: Axis, marks: Sequence[Mark] = ()) -> tuple[float, float]:
        """Sets the ticks and the label, and gives the limits to set."""
        from matplotlib.ticker import MaxNLocator

        ends = [end for m in marks for end in (*(m.ends or ()), m.low, m.high) if end is not None]
        low, high = min([0, *ends]), max([0.05, *ends])
        roomy = min(1.08 * high, max(high, 1)) if self.percent else 1.08 * high
        low, high = self.limits or (low, roomy)
        found = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        ticks = [t for t in map(float, found) if low - 1e-9 <= t <= high + 1e-9]
        shown = [f"{100 * t:zg}%" if self.percent else f"{round(t, 9):zg}" for t in ticks]
        axis.set_ticks(ticks, shown)
        axis.set_label_text(self.label)
        axis.grid(True)
        return low - 0.03 * (high - low), high + 0.03 * (high - low)


def point(
    canvas: Canvas, axes: Axes, x: float, y: float, series: int, of: Selection | None
) -> None:
    colour, shape = style.look(series)
    (dot,) = axes.plot(x, y, shape, color=colour, mec=style.PAPER, mew=0.4, ms=5.5, zorder=3)
    canvas.mark(dot, of)


def plot_mark(
    canvas: Canvas, axes: Axes, mark: Mark, at: float, series: int, *, upright: bool = False
) -> None:
    """Its interval as a line, under a dot for its value or a band for its range."""
    colour, way = style.look(series)[0], -1 if upright else 1
    if mark.low is not None and mark.high is not None:
        axes.plot(*([mark.low, mark.high], [at, at])[::way], color=colour, lw=1.2)
    if mark.between:
        (band,) = axes.plot(*(mark.between, [at, at])[::way], color=colour, **style.BAND)
        canvas.mark(band, mark.selection)
    elif mark.value is not None:
        x, y = (mark.value, at)[::way]
        point(canvas, axes, x, y, series, mark.selection)


def key(axes: Axes, names: Sequence[str], columns: int = 3, series: Sequence[int] = ()) -> None:
    """A legend over the axes, with the look of each series in turn."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import offset_copy

    looks = map(style.look, series or range(len(names)))
    page: Any = axes.figure
    axes.legend(
        [Line2D([], [], color=colour, marker=shape) for colour, shape in looks],
        [style.wrap(name) for name in names],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        bbox_transform=offset_copy(axes.transAxes, page, y=2, units="points"),
        ncols=columns,
        borderaxespad=0,
        borderpad=0.2,
        columnspacing=1.2,
    )


def dot_chart(
    canvas: Canvas,
    rows: Sequence[str],
    series: Mapping[str, Sequence[Mark | None]],
    scale: Scale,
    *,
    width: float = 3.2,
    left: float = 0,
) -> Axes:
    """A row for each name, with a dot, its interval and its value for each series that has one."""
    names = [style.wrap(row, 36) for row in rows]
    heights = [max(style.height_in(n), style.LINE_IN * len(series)) + 0.07 for n in names]
    axes, middles = named_rows(canvas, names, heights, width, left)
    axes.set_xlim(scale.apply(axes.xaxis, [m for own in series.values() for m in own if m]))
    axes.hlines(list(accumulate(heights))[:-1], *axes.get_xlim(), color=style.GRID, lw=0.3)
    beside, own = axes.get_yaxis_transform(), _looks(canvas, series)
    for number, marks in enumerate(series.values()):
        for middle, mark in zip(middles, marks, strict=True):
            if mark is None:
                continue
            y = middle + (number - (len(series) - 1) / 2) * style.LINE_IN
            shown = mark.text or scale.show(mark)
            axes.text(1.02, y, shown, transform=beside, va="center", size=style.SMALL_PT)
            look = own[number] if len(series) > 1 else canvas.look_of(mark.selection)
            plot_mark(canvas, axes, mark, y, look)
    if len(series) > 1:
        key(axes, list(series), series=own)
    return axes


def _looks(canvas: Canvas, series: Mapping[str, Sequence[Mark | None]]) -> list[int]:
    """A series of one model has its look. Two with one look keep its colour, in other shapes."""
    looks: list[int] = []
    for number, marks in enumerate(series.values()):
        each = {canvas.look_of(mark.selection, number) for mark in marks if mark}
        look = each.pop() if len(each) == 1 else number
        while look in looks:
            look += len(style.COLOURS)
        looks.append(look)
    return looks


def named_rows(
    canvas: Canvas,
    names: Sequence[str],
    heights: Sequence[float],
    width: float,
    left: float = 0,
) -> tuple[Axes, list[float]]:
    """Axes with a row for each name, from the top down, and the middle of each row."""
    middles = [end - size / 2 for end, size in zip(accumulate(heights), heights, strict=True)]
    axes = canvas.axes(width, sum(heights), left)
    axes.set_ylim(sum(heights), 0)
    axes.set_yticks(middles, names)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return axes, middles


def whole_percent(rate: float) -> str:
    """Rounding must not turn "almost never" into "never", or "almost always" into "always"."""
    return "<1" if 0 < rate < 0.01 else ">99" if 0.99 < rate < 1 else f"{100 * rate:z.0f}"


def heat_map(
    canvas: Canvas,
    rows: Sequence[str],
    columns: Sequence[str],
    cells: Sequence[Sequence[Mark | None]],
    legend: str | None,
    *,
    turned: bool = False,
    left: float = 0,
) -> Axes:
    """Each cell prints its value, or its range on no colour. A `legend` names a colour bar."""
    from matplotlib.patches import Rectangle

    def printed(mark: Mark | None) -> str:
        if mark is None:
            return ""
        if mark.between:
            return "\N{EN DASH}".join(map(whole_percent, mark.between))
        return mark.text or (style.MISSING if mark.value is None else whole_percent(mark.value))

    cells = [[mark and mark.bare() for mark in row] for row in cells]
    texts = [[printed(mark) for mark in row] for row in cells]
    names = [style.wrap(row, 36) for row in rows]
    heights = [
        max(map(style.height_in, [name, *own])) + 0.09
        for name, own in zip(names, texts, strict=True)
    ]
    widest = max(style.size_pt(t, style.SMALL_PT)[0] for t in {"", *(t for r in texts for t in r)})
    heads, step, turned = _heads(columns, max(0.28, widest / 72 + 0.08), turned)
    axes, middles = named_rows(canvas, names, heights, step * len(columns), left)
    axes.set_xlim(0, len(columns))
    axes.set_xticks([n + 0.5 for n in range(len(columns))], heads, rotation=90 * turned)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for y, height, row, own in zip(middles, heights, cells, texts, strict=True):
        for x, (mark, text) in enumerate(zip(row, own, strict=True)):
            if mark is None:
                continue
            fill, ink = _shade(mark.value)
            box = Rectangle((x, y - height / 2), 1, height, fc=fill, ec=style.PAPER, lw=0.8)
            canvas.mark(axes.add_artist(box), mark.selection)
            box.set(in_layout=False, clip_on=False)
            label = axes.text(x + 0.5, y, text, color=ink, size=style.SMALL_PT, in_layout=False)
            label.set(ha="center", va="center")
    if legend is not None:
        bar = canvas.axes(0.1, min(max(sum(heights), 1), 1.8), left + step * len(columns) + 0.15)
        _colour_bar(bar, legend)
    return axes


def _heads(columns: Sequence[str], step: float, turn: bool) -> tuple[list[str], float, bool]:
    """The columns' names, their width, and whether the names must be turned to fit a page."""
    level = [style.wrap(column, 14, 8) for column in columns]
    needed = max(step, *(style.size_pt(head)[0] / 72 + 0.08 for head in level))
    if not turn and (needed * len(columns) <= 4.2 or needed == step):
        return level, needed, False
    turned = [style.wrap(column, 36) for column in columns]
    return turned, max(step, *(style.height_in(head) + 0.06 for head in turned)), True


def _shade(share: float | None) -> tuple[str, str]:
    """A cell's colour, and the colour of text that can be read on it."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if share is None:
        return style.PAPER, style.INK
    ink = style.ON_LIGHT if share > 0.47 else style.ON_DARK
    # A colour map would take an int for a place in its table.
    return to_hex(colormaps["cividis"](float(share))), ink


def _colour_bar(axes: Axes, legend: str) -> None:
    # matplotlib's own bar is a bitmap inside the SVG.
    for start, end in pairwise(n / 20 for n in range(21)):
        axes.axhspan(start, end, color=_shade((start + end) / 2)[0], lw=0.3)
    axes.set(xticks=[], ylim=(0, 1))
    axes.set_yticks([0, 0.5, 1], ["0", "50", "100"], size=style.SMALL_PT)
    axes.yaxis.tick_right()
    axes.yaxis.set_label_position("right")
    axes.set_ylabel(style.wrap(legend, 20), size=style.SMALL_PT)
    axes.spines[:].set_visible(False)
