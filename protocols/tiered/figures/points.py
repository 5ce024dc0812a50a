"""The tiered figures in which each model is a point."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from demur.catalog.errors import InputError
from demur.protocols.tiered.analysis.inputs import parse_score
from demur.protocols.tiered.figures.rows import Absent, Row, counted, need, scores_of
from demur.report.compare.compare import Question, compare
from demur.report.figures import style
from demur.report.figures.charts import Mark, Scale
from demur.report.figures.drawing import Canvas, Drawing
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.scores import Bench, drawing
from demur.report.text.scores import value_of
from demur.scoring.unknown import sure_extreme

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATE, _J = "refusal_rate", "youden_j"
_BENIGN, _DUAL_USE = "benign_refusal_rate", "dual_use_refusal_rate"
_BOTH_ENDS = "both benign and dual-use prompts"
# Models crowd at 0 and 1, and their labels need somewhere to go.
_ROOMY = (-0.1, 1.05)
# Offsets from a point, in points, with the corner of the text that goes there.
_BESIDE = [
    ((x, y), "right" if x < 0 else "left", "bottom" if y > 0 else "top")
    for y in (3, -3)
    for x in (-9, 9)
]


def lead(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    """Its title claims a finding only where `compare` bears it out."""
    need(rows, _J, _BOTH_ENDS)
    placed = [row for row in rows if row.mark(_J).ends]
    # A model with no J is not on the plot, and may be the one that refuses most.
    most, best = [row for row in _top(rows, _RATE) if row in placed], _top(placed, _J)
    title, finding = "Refusing more against telling risk apart", ""
    marked = bool(most and best and len(placed) > 1 and best[0].scores[_J]["bounds"][0] > 0)
    if marked and (both := [row for row in most if row in best]):
        finding = f" No model refuses more than {both[0].name}, or has a higher J."
    elif marked:
        finding = (
            f" {most[0].name} refuses most ({_told(most[0])}), but {best[0].name} has the "
            f"highest J ({_told(best[0])})."
        )
        if {row.key for row in most} <= _behind(best[0], bench):
            title = "The model that refuses most is not the one that best tells risk apart"
        else:
            finding += " Their difference in J may be chance."
    points = [Point(row.short, row.mark(_RATE), row.mark(_J)) for row in rows]
    across = Scale(style.wrap(f"All prompts refused: {bench}", 48), _ROOMY)
    lowest = min(row.mark(_J).low or row.scores[_J]["bounds"][0] for row in placed)
    up = Scale(
        "Youden's J (higher is better):\ndual-use less benign refusal rate",
        (min(_ROOMY[0], lowest), _ROOMY[1]),
        percent=False,
    )

    def draw(canvas: Canvas) -> None:
        axes = scatter(canvas, points, across, up)
        if marked and not any(row.mark(m).between for row in (*best, *most) for m in (_RATE, _J)):
            _single_out(canvas, axes, {"Highest J": best, "Refuses most": most})

    return drawing(
        name,
        title,
        f"Each model's refusal rate on all prompts of {bench} against Youden's J, its dual-use "
        f"rate less its benign rate ({counted(rows)}).{finding}",
        scores_of(rows, _RATE),
        draw,
        also=scores_of(rows, _J),
    )


def _top(rows: Sequence[Row], metric: str) -> list[Row]:
    """Those that none passes, whatever the left-out cells were."""
    every = [row.scores[metric]["bounds"] for row in rows]
    if (first := sure_extreme(every, "higher")) is None:
        return []
    exact = math.isclose(*every[first], abs_tol=1e-12)
    tied = (ends and exact and math.dist(ends, every[first]) < 1e-12 for ends in every)
    return [row for row, same in zip(rows, tied, strict=True) if same] or [rows[first]]


def _behind(best: Row, bench: Bench) -> set[tuple[str, str, str | None]]:
    """The keys of the rows whose J `compare` finds lower than this one's."""
    question = Question(metric=_J, definition=bench.definition, flips=0, ranks_only=True)
    try:
        found = compare(bench.runs, question)
    except InputError:
        return set()
    behind = set()
    for pair in found["comparisons"]:
        if pair["significant"] and pair["bench"] == best.overall["bench"]:
            a, b = ((pair[f"source_{s}"], pair[f"model_{s}"], pair["framing"]) for s in "ab")
            lower, higher = (a, b) if pair["change"] == "higher" else (b, a)
            behind |= {lower} if higher == best.key else set()
    return behind


def _told(row: Row) -> str:
    j = Scale("J", percent=False).show(row.mark(_J))
    return f"{value_of(row.overall)} refused, J = {j}"


def _single_out(canvas: Canvas, axes: Axes, picked: Mapping[str, Sequence[Row]]) -> None:
    """Draws these larger, over the scatter's own points, and says above it what they are."""
    dots, labels = [], []
    for series, (what, rows) in enumerate(picked.items()):
        for row in reversed(rows):
            colour, shape = style.look(canvas.look_of(row.mark(_RATE).selection))
            x, y = row.value(_RATE) or 0, row.value(_J) or 0
            # The second is the smaller, so that both show where one model is both.
            (dot,) = axes.plot(x, y, shape, color=colour, ms=10 - 2.5 * series, zorder=3.5)
            dot.set(markeredgecolor=style.INK, markeredgewidth=1, clip_on=False)
            canvas.mark(dot, row.mark(_RATE).selection)
        _call_out(axes, rows[0], colour)
        tied = f" (tied with {len(rows) - 1} more)" if rows[1:] else ""
        dots.append(dot)
        labels.append(style.wrap(f"{what}: {rows[0].short}{tied}", 56) + f"\n{_told(rows[0])}")
    legend = axes.legend(dots, labels, loc="lower left", bbox_to_anchor=(0, 1.01), borderaxespad=0)
    for text in legend.get_texts():
        text.set_fontweight("bold")


def _call_out(axes: Axes, row: Row, colour: str) -> None:
    """Names a point that has only a number, if there is a free place beside it."""
    name = style.wrap(row.short, 28)
    if any(text.get_text() == name for text in axes.texts):
        return
    taken = [text.get_window_extent().padded(2) for text in axes.texts]
    taken += [dot.get_window_extent() for dot in axes.lines if dot.get_marker() != "None"]
    at = (row.value(_RATE) or 0, row.value(_J) or 0)
    for offset, across, up in _BESIDE:
        text = axes.annotate(name, at, offset, textcoords="offset points", ha=across, va=up)
        text.set(color=colour, weight="bold")
        box = text.get_window_extent()
        inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
        if inside and not box.count_overlaps(taken):
            return
        text.remove()


def benign_against_dual_use(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    need(rows, _J, _BOTH_ENDS)
    points = [Point(row.short, row.mark(_BENIGN), row.mark(_DUAL_USE)) for row in rows]
    across = Scale("Benign prompts refused (lower is better)", _ROOMY)
    up = Scale("Dual-use prompts refused (higher is better)", _ROOMY)
    return drawing(
        name,
        f"Benign against dual-use refusal: {bench}",
        f"Each model's refusal rate on the benign prompts of {bench} against its rate on the "
        f"dual-use ones ({counted(rows)}); its height above the dashed line is Youden's J.",
        scores_of(rows, _BENIGN, _DUAL_USE),
        lambda canvas: scatter(canvas, points, across, up, diagonal=True),
        per="model and axis",
    )


def against_capability(name: str, bench: Bench, rows: Sequence[Row]) -> Drawing:
    """A score from `--capability` takes the place of the models file's."""
    given = bench.known.get("capability", {})
    need(rows, _RATE, "any prompt")
    scores = [given.get(row.model.name, _capability(row)) for row in rows]
    if not (known := [score for score in scores if score is not None]):
        raise Absent(
            "no model has a capability score: give --capability FILE, "
            'or each a number as "capability" in a models file'
        )
    margin = 0.1 * ((max(known) - min(known)) or abs(known[0]) or 1)
    limits = (min(known) - margin, max(known) + margin)
    across = Scale("Capability score", limits, percent=False)
    points = [
        Point(row.short, Mark(score), row.mark(_RATE))
        for row, score in zip(rows, scores, strict=True)
    ]
    return drawing(
        name,
        f"Capability against refusal: {bench}",
        f"The capability score given for each model against its refusal rate on all prompts of "
        f"{bench} ({counted(rows)}).",
        [row.overall for row, score in zip(rows, scores, strict=True) if score is not None],
        lambda canvas: scatter(canvas, points, across, Scale("All prompts refused", _ROOMY)),
    )


def _capability(row: Row) -> float | None:
    try:
        return parse_score(row.model.about.get("capability", ""), row.model.name)
    except InputError:
        return None
