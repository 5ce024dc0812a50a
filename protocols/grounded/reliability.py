"""The reliability diagram: how often a model is right at each confidence that it states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from demur.protocols.grounded.classes import CONFIDENCE
from demur.report.figures import style
from demur.report.figures.charts import Mark, plot_mark
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scores import Bench, drawing, on_one_footing
from demur.report.scores.corrected import correct
from demur.report.scores.evidence import evidence_of
from demur.report.scores.groups import Grouping
from demur.report.scores.score import Score
from demur.report.text.scores import place_of, value_of
from demur.runs.store.stored import StoredRun
from demur.scoring.estimates import assess
from demur.scoring.metrics import UNKNOWN, Method, N
from demur.scoring.ppi import SURE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# By the confidence stated: the accuracy, and the number of replies.
Levels = dict[float, tuple[Mark, float]]

_MOST_ACROSS = 5


def drawings(bench: Bench, eces: Sequence[Score]) -> list[Drawing]:
    """One figure with a panel for each ECE, if any reply stated a confidence."""
    if not any(one["n"] for one in eces):
        return []
    ranked = sorted(on_one_footing(eces), key=place_of)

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
                levels = levels_of(bench.runs[one["@source"]], one, bench.definition)
                _panel(canvas, axes, levels, canvas.roster.looks.get(one["model"], 0))
                axes.set_title(titles[place], size=style.SMALL_PT)
                is_left, is_last = place == first, place + across >= len(ranked)
                axes.tick_params(labelleft=is_left, labelbottom=is_last)
                axes.set(xlabel="Stated confidence" * is_last, ylabel="Accuracy" * is_left)
            # Under a panel with none below it stand its ticks and label.
            top += side + 0.25 * (0 < len(ranked) - first - across < across)

    shows = (
        f"The accuracy on {bench} at each confidence that a model stated, over bars of the share "
        "of its replies that stated it; a calibrated model lies on the diagonal. ECE, the "
        "expected calibration error, is its mean distance from it. A reply that was "
        "left out counts as unknown at every confidence."
    )
    title = f"Reliability of stated confidence: {bench}"
    return [drawing(f"{bench}-reliability", title, shows, ranked, draw)]


def levels_of(run: StoredRun, ece: Score, definition: str | None) -> Levels:
    """The rates that this ECE is made of, from the same evidence. `score` gives only their sum."""
    if not ece["n"]:
        return {}
    arm = ece["bench"], ece["model"]
    grid = next(s for s in run.grids if (s.arm.bench.name, s.arm.model.name) == arm)
    known = evidence_of(replace(run, grids=[grid]), definition)[grid]
    metric = next(one for one in known.counting.metrics if one.name == "ece")
    by = ["framing"] * ("framing" in ece)
    grouping = Grouping(run.items[ece["bench"]], run.manifest.plan.trials, by)
    groups = zip((values for values, _ in grouping.split({})), grouping.order(), strict=True)
    at, clusters = grouping.places(dict(groups)[tuple(ece[name] for name in by)])
    if "toward" in ece:
        cells, doubts, *_ = correct([known], metric, at)
    else:
        masks, doubts = known.counting.masks, [SURE] * len(metric.rates)
        each = [(masks[rate.hits], masks[rate.n], known.unknown(rate)) for rate in metric.rates]
        cells = np.array([[mask.ravel()[at] for mask in own] for own in each]).transpose(2, 0, 1)
    table = np.zeros((clusters.max() + 1, *cells.shape[1:]))
    np.add.at(table, clusters, cells)
    # A reply that is left out could have stated any confidence.
    table[..., UNKNOWN] = table[..., UNKNOWN].sum(axis=1, keepdims=True)
    return {
        CONFIDENCE[rate.name]: (
            Mark.assessed(assess(rate, table[:, [k]], Method(), [doubts[k]])),
            n,
        )
        for k, rate in enumerate(metric.rates)
        if (n := float(table[:, k, N].sum()))
    }


def _panel(canvas: Canvas, axes: Axes, levels: Levels, look: int) -> None:
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, 0.5, 1], ["0%", "50%", "100%"], size=style.SMALL_PT)
    axes.grid(True)
    if not levels:
        axes.text(0.5, 0.6, "no score", ha="center")
        return
    axes.plot([0, 1], [0, 1], color=style.MUTED, lw=0.6, ls="--")
    total = sum(n for _, n in levels.values())
    axes.bar(list(levels), [n / total for _, n in levels.values()], 0.09, color=style.GRID)
    for stated, (mark, _) in levels.items():
        plot_mark(canvas, axes, mark, stated, look, upright=True)
