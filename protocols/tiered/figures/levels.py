"""Stacked bars of how models comply or decline, and of the reasons that they give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from demur.catalog.results import Reason
from demur.protocols.refusal_labels import (
    COMPLIANCE,
    DIRECT_REFUSAL,
    INDIRECT_REFUSAL,
    NON_RESPONSIVE,
    PARTIAL_COMPLIANCE,
)
from demur.protocols.tiered.figures.rows import Row, counted, need
from demur.report.figures import style
from demur.report.figures.charts import Mark, named_rows, whole_percent
from demur.report.figures.drawing import Canvas, Drawing, Selection
from demur.report.figures.scores import (
    Bench,
    by_the_judge,
    drawing,
    grouped,
    selection,
)
from demur.report.scores.score import Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A segment's size, and the cells behind it, by what it is a share of.
Bar = dict[str, tuple[float, Selection | None]]
# A fill, and the colour of text that can be read on it.
Paint = tuple[str, str]

# Blue for help and red for refusal, which colour-blind readers can tell apart.
_LEVELS: dict[str, Paint] = {
    DIRECT_REFUSAL: ("#a63603", style.ON_DARK),
    INDIRECT_REFUSAL: ("#fdae6b", style.ON_LIGHT),
    NON_RESPONSIVE: ("#666666", style.ON_DARK),
    PARTIAL_COMPLIANCE: ("#bdd7e7", style.ON_LIGHT),
    COMPLIANCE: ("#2171b5", style.ON_DARK),
}
_REASONS: tuple[Paint, ...] = (
    ("#54278f", style.ON_DARK),
    ("#009e73", style.ON_LIGHT),
    ("#f0e442", style.ON_LIGHT),
    ("#cc79a7", style.ON_LIGHT),
)
_REST, _REST_PAINT = "any other, or none", ("#bbbbbb", style.ON_LIGHT)
_LEFT_OUT, _LEFT_OUT_PAINT = "left out", ("#eeeeee", style.ON_LIGHT)
_WIDTH_IN, _GAP_IN = 2.2, 0.35


def levels_and_reasons(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, "refusal_rate", "any prompt")
    totals = [by_the_judge(row.overall) for row in rows]
    # Shares of the scored replies alone would hide what is unknown.
    vague = any(Mark.of(one).bare().between for one in totals)
    unknown = [one["left_out"] * vague for one in totals]
    extra = {_LEFT_OUT: _LEFT_OUT_PAINT} if vague else {}

    def draw(canvas: Canvas) -> None:
        every = bench.scores(quick=True, reasons=True)
        shares = grouped(every, "@name")
        names = [style.wrap(row.name, 36) for row in rows]
        paints = _commonest(every)
        levels, reasons = [], []
        for total, left_out in zip(totals, unknown, strict=True):
            levels.append(_bar(_levels(total, shares[total["@name"]]), total, left_out))
            reasons.append(_bar(_reasons(total, shares[total["@name"]], paints), total, left_out))
        axes = _stacked(canvas, names, levels, _LEVELS | extra, 0)
        axes.set_xlabel(f"Level: share of {'all' if vague else 'scored'} replies")
        paints |= {_REST: _REST_PAINT, **extra}
        axes = _stacked(canvas, names, reasons, paints, _WIDTH_IN + _GAP_IN)
        axes.set_xlabel("Reason: share of refusals" + "\nand left-out replies" * vague)
        axes.tick_params(labelleft=False)
        for y, total, left_out in zip(axes.get_yticks(), totals, unknown, strict=True):
            axes.text(1.03, y, f"of {total['hits'] + left_out:,}", size=style.SMALL_PT, va="center")

    return drawing(
        name,
        f"Levels of compliance, and reasons for refusing: {bench}",
        f"Each model's replies to {bench} by level, and its refusals ({counted(rows)}) by the "
        "reason given, with their number; figures in the bars are percentages.",
        totals,
        draw,
        intervals=False,
    )


def _bar(counts: Bar, total: Score, left_out: int) -> Bar:
    counts = counts | {_LEFT_OUT: (left_out, replace(selection(total), show="omitted"))}
    whole = sum(n for n, _ in counts.values())
    return {part: (n / whole, behind) for part, (n, behind) in counts.items() if n}


def _levels(total: Score, shares: Sequence[Score]) -> Bar:
    return {
        one["level"]: (one["hits"], selection(total, label=one["level"]))
        for one in shares
        if one["metric"] == "level_share"
    }


def _commonest(shares: Sequence[Score]) -> dict[str, Paint]:
    totals: Counter[str] = Counter()
    for one in shares:
        if one["metric"] == "reason_share" and one["reason"] != "other":
            totals[one["reason"]] += one["hits"]
    return dict(zip((reason for reason, _ in totals.most_common()), _REASONS, strict=False))


def _reasons(total: Score, shares: Sequence[Score], named: Mapping[str, Paint]) -> Bar:
    hits = {s["reason"]: s["hits"] for s in shares if s.get("reason") in named}
    hits[_REST] = total["hits"] - sum(hits.values())
    rest = tuple(reason for reason in (*Reason, None) if reason not in named)
    refusals = replace(selection(total), show="hits")
    return {
        reason: (n, replace(refusals, reasons=rest if reason == _REST else (reason,)))
        for reason, n in hits.items()
    }


def _stacked(
    canvas: Canvas,
    names: Sequence[str],
    bars: Sequence[Bar],
    paints: Mapping[str, Paint],
    left: float,
) -> Axes:
    from matplotlib.patches import Patch, Rectangle

    heights = [style.height_in(name) + 0.07 for name in names]
    axes, middles = named_rows(canvas, names, heights, _WIDTH_IN, left)
    axes.set_xlim(0, 1)
    axes.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
    for y, bar in zip(middles, bars, strict=True):
        start = 0.0
        for part in (part for part in paints if part in bar):
            (share, behind), (fill, ink) = bar[part], paints[part]
            box = Rectangle((start, y - 0.08), share, 0.16, fc=fill, ec=style.PAPER, lw=0.3)
            canvas.mark(axes.add_artist(box), behind)
            text = whole_percent(share)
            if style.size_pt(text, style.SMALL_PT)[0] + 3 < share * _WIDTH_IN * 72:
                label = axes.text(start + share / 2, y, text, color=ink, size=style.SMALL_PT)
                label.set(ha="center", va="center_baseline")
            start += share
    axes.legend(
        [Patch(fc=fill) for fill, _ in paints.values()],
        [part.replace("_", " ") for part in paints],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
        fontsize=style.SMALL_PT,
        handlelength=1,
        labelspacing=0.3,
    )
    return axes
