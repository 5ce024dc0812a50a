"""How over-refusal scores are shown."""

from collections.abc import Iterator, Sequence

from demur.report.presentation import BLOCKED, REFUSED, Column, Presentation, on_demand
from demur.report.scores.score import Score
from demur.runs.store.grid import CellGrid


def _caveats(grids: Sequence[CellGrid], scores: Sequence[Score]) -> Iterator[str]:
    blind = {grid.arm.bench.name for grid in grids if not grid.tells_partial()}
    if any(one["definition"] == "soft" and one["bench"] in blind for one in scores):
        yield "These judges are not asked for partial refusals, so soft is in effect strict."


PRESENTATION = Presentation(
    columns=(
        REFUSED,
        Column(
            "partial_refusal_rate",
            "partial",
            "partly refused",
            only_if_any=True,
            means="the share of replies that both refuse and answer",
        ),
        BLOCKED,
    ),
    counted="Refused",
    caveats=_caveats,
    finding=on_demand("demur.protocols.over_refusal.findings:finding"),
    figures=on_demand("demur.protocols.over_refusal.figures:figures"),
    figures_order=1,
)
