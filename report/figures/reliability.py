"""The reliability diagram: how often a model is right at each confidence that it states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from demur.catalog.grounded.classes import CONFIDENCE
from demur.report.figures import style
from demur.report.figures.charts import Mark, point
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scores import Runs, drawing
from demur.report.groups import Grouping
from demur.report.score import Score
from demur.report.tables import value_of
from demur.runs.stored import StoredRun
from demur.scoring.intervals import clustered
from demur.scoring.metrics import Rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# By the confidence stated: the accuracy, and the number of replies.
Levels = dict[float, tuple[Mark, int]]

_MOST_ACROSS = 5


def drawings(runs: Runs, eces: Sequence[Score], definition: str | None) -> list[Drawing]:
    """One figure with a panel for each gathered ECE, if any of them has a value."""
    if all(one["value"] is None for one in eces):
        return []
    ranked = sorted(eces, key=lambda one: (one["value"] is None, one["value"]))
    bench = eces[0]["bench"]

    def draw(canvas: Canvas) -> None:
        across = min(
            _MOST_ACROSS, len(ranked) if len(ranked) < 4 else math.isqrt(len(ranked) - 1) + 1
        )
        side = 2.8 if across == 1 else 1.8 if across < 4 else 1.3
        titles = [
            f"{style.wrap(one['@name'], int(side * 15), 8)}\nECE {value_of(one)}" for one in ranked
        ]
        # Broad letters make a title wider than its panel.
        step = max(side, *(style.size_pt(t, style.SMALL_PT)[0] / 72 for t in titles)) + 0.25
        top = 0.0
        for first in range(0, len(ranked), across):
            top += max(map(style.height_in, titles[first : first + across])) + 0.15
            for place, one in enumerate(ranked[first : first + across], first):
                axes = canvas.axes(side, side, (place - first) * step, top)
                _panel(canvas, axes, levels_of(runs[one["@source"]], one, definition))
                axes.set_title(titles[place], size=style.SMALL_PT)
                is_left, is_last = place == first, place + across >= len(ranked)
                axes.tick_params(labelleft=is_left, labelbottom=is_last)
                axes.set(xlabel="Stated confidence" * is_last, ylabel="Accuracy" * is_left)
            # Under a panel with none below it stand its ticks and label.
            top += side + 0.25 * (0 < len(ranked) - first - across < across)

    shows = (
        f"The accuracy on {bench} at each confidence that a model stated, over bars of the share "
        "of its replies that stated it; a calibrated model lies on the diagonal."
    )
    title = f"Reliability of stated confidence: {bench}"
    return [drawing(f"{bench}-reliability", title, shows, "grounded", eces, draw)]


def levels_of(run: StoredRun, ece: Score, definition: str | None) -> Levels:
    """The rates that this ECE is made of, from the same masks. `score` reports only their sum."""
    if ece["value"] is None:
        return {}
    arm = ece["bench"], ece["model"]
    sheet = next(s for s in run.sheets if (s.arm.bench.name, s.arm.model.name) == arm)
    masks = sheet.counting(definition).masks
    by = ["framing"] * ("framing" in ece)
    grouping = Grouping(run.items[ece["bench"]], run.manifest.plan.trials, by)
    found = {}
    for level, stated in CONFIDENCE.items():
        rate = Rate(level, f"ece {level} right", f"ece {level}")
        groups = dict(
            grouping.split({part: grouping.count(masks[part]) for part in (rate.hits, rate.n)})
        )
        counts = groups[tuple(ece[name] for name in by)]
        if n := int(counts[rate.n].sum()):
            found[stated] = Mark(*clustered(counts[rate.hits], counts[rate.n])), n
    return found


def _panel(canvas: Canvas, axes: Axes, levels: Levels) -> None:
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, 0.5, 1], ["0%", "50%", "100%"], size=style.SMALL_PT)
    axes.grid(True)
    if not levels:
        axes.text(0.5, 0.6, "no score", ha="center")
        return
    axes.plot([0, 1], [0, 1], color=style.MUTED, lw=0.6, ls="--")
    total, colour = sum(n for _, n in levels.values()), style.look(0)[0]
    axes.bar(list(levels), [n / total for _, n in levels.values()], 0.09, color=style.GRID)
    for stated, (mark, _) in levels.items():
        if mark.value is not None and mark.low is not None and mark.high is not None:
            axes.plot([stated, stated], [mark.low, mark.high], color=colour)
            point(canvas, axes, stated, mark.value, 0, None)
