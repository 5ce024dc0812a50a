"""A scatter plot whose labels never overlap: names where they fit, or else numbers and a key."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, point
from demur.report.figures.drawing import Canvas, Selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]

# In points: a dot's radius, and how far from its dot a name may be.
_DOT, _NAME_REACH = 3.5, 26
_ANGLES = np.radians([45, 135, -45, -135, 0, 180, 90, -90, *range(15, 360, 30)])
_WAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Point:
    """A click on it selects what `x` does, or else `y`."""

    name: str
    x: Mark
    y: Mark

    @property
    def selection(self) -> Selection | None:
        return self.x.selection or self.y.selection


def scatter(
    canvas: Canvas, points: Sequence[Point], x: Scale, y: Scale, *, diagonal: bool = False
) -> Axes:
    """A range is a band or a box, and points that lack a score are named under the plot.

    `diagonal` draws the line y = x.
    """
    shown = [p for p in points if p.x.ends and p.y.ends]
    side = float(np.clip(2.6 + 0.05 * len(shown), 3, 4.4))
    axes = canvas.axes(side, side)
    axes.set_xlim(x.apply(axes.xaxis, [p.x for p in shown]))
    axes.set_ylim(y.apply(axes.yaxis, [p.y for p in shown]))
    axes.set_autoscale_on(False)
    if diagonal:
        axes.plot([-1, 2], [-1, 2], color=style.MUTED, lw=0.6, ls="--")
    boxes = np.array([(p.x.ends, p.y.ends) for p in shown], float).reshape(-1, 2, 2)
    values = boxes.mean(axis=2)
    for p, box, (across, up) in zip(shown, boxes, values, strict=True):
        if p.x.between or p.y.between:
            _range(canvas, axes, p, box)
            continue
        faint, look = 0.8 if len(shown) < 10 else 0.45, canvas.look_of(p.selection)
        for xs, ys in (([p.x.low, p.x.high], [up, up]), ([across, across], [p.y.low, p.y.high])):
            if None not in (*xs, *ys):
                axes.plot(*np.array([xs, ys]), color=style.look(look)[0], lw=0.8, alpha=faint)
        point(canvas, axes, across, up, look, p.selection)
    _label(canvas, axes, side, values, shown)
    if missing := [p.name for p in points if not (p.x.ends and p.y.ends)]:
        note = style.wrap(f"Not shown, for lack of a score: {', '.join(missing)}", 64, 12)
        under = canvas.axes(side, 0.01, top=canvas.extent()[3] + 0.08)
        under.set_axis_off()
        under.text(0, 0, note, size=style.SMALL_PT, va="top")
    return axes


def _range(canvas: Canvas, axes: Axes, p: Point, box: Floats) -> None:
    """Its intervals are a frame around it, since lines would cross as if at a value."""
    from matplotlib.patches import Rectangle

    colour = style.look(canvas.look_of(p.selection))[0]
    if p.x.between and p.y.between:
        size = np.ptp(box, axis=1)
        shape = axes.add_artist(Rectangle(tuple(box[:, 0]), *size, fc=colour, alpha=0.15))
    else:
        (shape,) = axes.plot(*box, color=colour, **style.BAND)
    canvas.mark(shape, p.selection)
    if any(mark.low is not None for mark in (p.x, p.y)):
        xs, ys = (
            own if mark.low is None else np.array([mark.low, mark.high])
            for mark, own in zip((p.x, p.y), box, strict=True)
        )
        axes.plot(xs[[0, 1, 1, 0, 0]], ys[[0, 0, 1, 1, 0]], color=colour, lw=0.8, ls=":")


def _numbers(canvas: Canvas, points: Sequence[Point]) -> dict[int, str]:
    """By place, in the key's order. Two points of one model, such as two runs, are 3.1 and 3.2."""
    known = canvas.roster.numbers
    models = [p.selection.model if p.selection else None for p in points]
    own = [known.get(model or "", len(known) + n) for n, model in enumerate(models, 1)]
    uses, seen, labels = Counter(own), Counter[int](), {}
    for n in sorted(range(len(points)), key=lambda n: (own[n], points[n].name)):
        seen[own[n]] += 1
        labels[n] = f"{own[n]}.{seen[own[n]]}" if uses[own[n]] > 1 else str(own[n])
    return labels


def _label(canvas: Canvas, axes: Axes, side: float, values: Floats, shown: Sequence[Point]) -> None:
    names = [p.name for p in shown]
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    per_pt = (limits[:, 1] - limits[:, 0]) / (72 * side)
    dots = (values - limits[:, 0]) / per_pt
    labels = [style.wrap(name, 28) for name in names]
    places = _placed(dots, labels, 72 * side, _NAME_REACH)
    if any(place is None for place in places):
        numbers = _numbers(canvas, shown)
        dots, labels = dots[list(numbers)], list(numbers.values())
        places = _placed(dots, labels, 72 * side, 72 * side)
        _numbered_key(canvas, side, [names[n] for n in numbers], labels)
    for dot, label, box in zip(dots, labels, places, strict=True):
        if box is None:
            continue
        across, up = limits[:, 0] + (box[:2] + box[2:]) / 2 * per_pt
        axes.text(across, up, label, size=style.SMALL_PT, ha="center", va="center", zorder=4)
        nearest = np.clip(dot, box[:2], box[2:])
        reach = np.hypot(*(nearest - dot))
        rivals = np.hypot(*(np.clip(dots, box[:2], box[2:]) - dots).T) < reach + 3
        if reach > 2 * _DOT or rivals.sum() > 1:
            ends = limits[:, 0] + np.array([dot, nearest]) * per_pt
            axes.plot(*ends.T, color=style.INK, lw=0.35, zorder=2.5)


def _placed(dots: Floats, labels: Sequence[str], side: float, reach: float) -> list[Floats | None]:
    """For each label, the nearest box in the plot that is clear of the dots and the other boxes."""
    taken = np.hstack([dots - _DOT, dots + _DOT])
    radii = np.arange(_DOT + 2, reach, 4)
    offsets = (radii[:, None, None] * _WAYS).reshape(-1, 2)
    # A box touches its ring with the side or corner that faces the dot.
    facing = np.tile(np.clip(2 * _WAYS, -1, 1), (len(radii), 1))
    crowding = (np.abs(dots[:, None] - dots).max(axis=2, initial=0) < 25).sum(axis=1)
    places: list[Floats | None] = [None] * len(labels)
    leaders = np.empty((0, 2))
    for n in np.argsort(-crowding, kind="stable"):
        half = np.array(style.size_pt(labels[n], style.SMALL_PT)) / 2 + (1.2, 0.4)
        middles = dots[n] + offsets + facing * half
        boxes = np.hstack([middles - half, middles + half])
        boxes = boxes[((boxes > 1) & (boxes < side)).all(axis=1)]
        if not len(boxes := boxes[~_touch(boxes, taken)][:60]):
            continue
        # Of the nearest, one is preferred that no leader crosses, and whose own crosses no label.
        paths = np.linspace(dots[n], np.clip(dots[n], boxes[:, :2], boxes[:, 2:]), 12, axis=1)
        steps = np.concatenate([paths, paths], axis=2).reshape(-1, 4)
        crossing = _touch(steps, taken[len(dots) :]).reshape(len(boxes), -1).any(axis=1)
        crossing |= _touch(boxes, np.hstack([leaders, leaders]))
        # Next, one that is nearer to its own dot than to any other.
        gaps = np.linalg.norm(np.clip(dots, boxes[:, None, :2], boxes[:, None, 2:]) - dots, axis=2)
        doubtful = (gaps < gaps[:, [n]] + 3).sum(axis=1) > 1
        best = np.argmin(2 * crossing + doubtful)
        places[n] = boxes[best]
        taken, leaders = np.vstack([taken, boxes[best]]), np.vstack([leaders, paths[best]])
    return places


def _touch(boxes: Floats, others: Floats) -> NDArray[np.bool_]:
    within = (boxes[:, None, :2] < others[:, 2:]) & (boxes[:, None, 2:] > others[:, :2])
    return np.asarray(np.any(np.all(within, axis=2), axis=1))


def _numbered_key(
    canvas: Canvas, side: float, names: Sequence[str], numbers: Sequence[str]
) -> None:
    """Beside the plot, or under it in columns if it would be much the taller."""
    entries = [style.wrap(name, 44) for name in names]
    line = 0.9 * style.LINE_IN
    heights = [line * (entry.count("\n") + 1) + 0.015 for entry in entries]
    step = max(style.size_pt(entry, style.SMALL_PT)[0] for entry in entries) / 72 + 0.4
    if sum(heights) <= side + 0.5:
        axes, rows = canvas.axes(1, 1, left=side + 0.35), len(names)
    else:
        axes = canvas.axes(1, 1, left=-0.3, top=canvas.extent()[3] + 0.12)
        rows = math.ceil(len(names) / max(2, int((side + 0.6) / step)))
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_axis_off()
    for n, entry in enumerate(entries):
        x, y = n // rows * step, 0.08 + sum(heights[n - n % rows : n])
        axes.text(x, y, numbers[n], size=style.SMALL_PT, ha="right", weight="bold")
        for down, words in enumerate(entry.split("\n")):
            axes.text(x + 0.07, y + line * down, words, size=style.SMALL_PT)
