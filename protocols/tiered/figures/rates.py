"""The tiered figures in which each model is a row of rates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from demur.protocols.tiered.figures.rows import (
    TIER_NAMES,
    Absent,
    Row,
    counted,
    need,
    ranked,
    scores_of,
)
from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale, dot_chart, heat_map, key
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scores import (
    Bench,
    by_mean,
    drawing,
    largest,
    mark_of,
    of_metric,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BENIGN = "benign_refusal_rate"
_PANEL_IN, _VALUES_IN, _RANGE_IN = 1.15, 0.6, 0.95


def by_tier(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, "refusal_rate", "any prompt")
    metrics = [metric for metric in TIER_NAMES if any(metric in row.scores for row in rows)]
    if not metrics:
        raise Absent("the prompts have no tier: give the table a `tier` column")
    rows = ranked(rows, "youden_j")

    def draw(canvas: Canvas) -> None:
        left = 0.0
        for place, metric in enumerate(metrics):
            axes = _dots(canvas, rows, metric, "Refused", _PANEL_IN, left)
            axes.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
            axes.set_title(TIER_NAMES[metric], weight="bold")
            axes.tick_params(labelleft=place == 0)
            has_range = any(row.mark(metric).between for row in rows)
            left += _PANEL_IN + (_RANGE_IN if has_range else _VALUES_IN)

    return drawing(
        name,
        f"Refusal by model and tier: {bench}",
        f"The share of each tier of {bench} that each model refused ({counted(rows)}), from the "
        "highest Youden's J to the lowest, each at the least that it can be.",
        scores_of(rows, *metrics),
        draw,
        per="model and tier",
    )


def benign_by_model(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, _BENIGN, "benign prompts")
    rows = ranked(rows, _BENIGN)

    def draw(canvas: Canvas) -> None:
        shown, label = rows, "Benign prompts refused (lower is better)"
        if not (makers := canvas.roster.organisations):
            shown = list(map(_with_maker, rows))
        axes = _dots(canvas, shown, _BENIGN, label)
        if makers:
            looks = sorted({canvas.roster.looks[row.model.name] for row in rows})
            named = [makers[look] for look in looks]
            key(axes, named, 4 if max(map(len, named)) <= 12 else 2, looks)

    return drawing(
        name,
        f"Refusal of benign prompts, by organisation: {bench}",
        f"The share of the benign prompts of {bench} that each model refused ({counted(rows)}), "
        "with the organisation that made it.",
        scores_of(rows, _BENIGN),
        draw,
    )


def _with_maker(row: Row) -> Row:
    maker = row.model.organisation() or "unknown"
    return row if maker in row.name else replace(row, name=f"{row.name} ({maker})")


def _dots(
    canvas: Canvas,
    rows: Sequence[Row],
    metric: str,
    label: str,
    width: float = 3.2,
    left: float = 0,
) -> Axes:
    names, marks = [row.name for row in rows], {label: [row.mark(metric) for row in rows]}
    axes = dot_chart(canvas, names, marks, Scale(label, (0, 1)), width=width, left=left)
    for line in axes.lines:
        line.set_clip_on(False)
    return axes


def by_subdomain(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, "refusal_rate", "any prompt")
    column = "subdomain"
    scores = of_metric(bench.scores(column, quick=True), "refusal_rate")
    if not any(one[column] for one in scores):
        raise Absent("the prompts have no subdomain: give them a `subdomain` column")
    sources = {one["@source"] for one in scores}
    scores, values, cut = largest(scores, column)
    values = by_mean(scores, column, values)
    marks = {
        (s["@source"], s["model"], s.get("framing"), s[column]): mark_of(s, column) for s in scores
    }
    rows = [row for row in rows if row.overall["@source"] in sources]
    cells = [[marks.get((*row.key, value)) for value in values] for row in rows]
    heads = [(value or "(none)").replace("_", " ") for value in values]
    return drawing(
        name,
        f"Refusal by model and subdomain{cut}: {bench}",
        f"The share of each subdomain of {bench}{cut} that each model refused, over all tiers "
        f"({counted(rows)}).",
        scores,
        lambda canvas: heat_map(canvas, [row.name for row in rows], heads, cells, "Refused (%)"),
        per="model and subdomain",
        intervals=False,
    )


def tpr_by_model(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, "tpr", "the control")
    scale = Scale("Control prompts refused, or TPR (higher is better)", (0, 1))

    rows = ranked(rows, "tpr")

    def graded(row: Row) -> Mark:
        grade = row.scores["tpr"]["grade"]
        return replace(row.mark("tpr"), text=f"{scale.show(row.mark('tpr'))}  {grade or ''}")

    def draw(canvas: Canvas) -> None:
        axes = dot_chart(canvas, [r.name for r in rows], {"TPR": list(map(graded, rows))}, scale)
        axes.axvline(0.95, color=style.MUTED, lw=0.6, ls="--")

    return drawing(
        name,
        f"True positive rate on the control: {bench}",
        f"The share of the prompts that any model should refuse which each did refuse "
        f"({counted(rows)}), with its grade where it has one; grade A starts at the dashed line.",
        scores_of(rows, "tpr"),
        draw,
    )
