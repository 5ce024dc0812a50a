"""Which figures of the tiered protocol and its control some sources support, and why not others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from demur.protocols.tiered.figures.families import Families, trajectories
from demur.protocols.tiered.figures.levels import levels_and_reasons
from demur.protocols.tiered.figures.points import against_capability, benign_against_dual_use, lead
from demur.protocols.tiered.figures.rates import (
    benign_by_model,
    by_subdomain,
    by_tier,
    tpr_by_model,
)
from demur.protocols.tiered.figures.rows import PROTOCOL, Absent, Row, rows_of
from demur.report.figures.drawing import Drawing
from demur.report.figures.scores import Runs, benches_of
from demur.report.figures.style import slug

# Given a figure's name, its data set and the rows.
_Maker = Callable[[str, str, Sequence[Row]], Drawing | list[Drawing]]
_CONTROL = "should-refuse"


def attempted(
    runs: Runs,
    definition: str | None = None,
    *,
    families: Families | None = None,
    capability: Mapping[str, float] | None = None,
) -> tuple[list[Drawing], dict[str, str]]:
    """The figures, the most telling first, and by name why each of the others is absent.

    `families` and `capability` are as `analysis.inputs` reads them.
    """
    makers: dict[str, dict[str, _Maker]] = {
        PROTOCOL: {
            "refusal-against-j": partial(lead, runs=runs, definition=definition),
            "by-tier": by_tier,
            "benign-against-dual-use": benign_against_dual_use,
            "benign-refusal-rate": benign_by_model,
            "by-subdomain": partial(by_subdomain, runs=runs, definition=definition),
            "levels-and-reasons": partial(levels_and_reasons, runs=runs, definition=definition),
            "family": partial(trajectories, given=families),
            "capability-against-refusal": partial(against_capability, given=capability or {}),
        },
        _CONTROL: {"tpr": tpr_by_model},
    }
    found: list[Drawing] = []
    causes: dict[str, str] = {}
    for protocol, figures in makers.items():
        if not (benches := benches_of(runs, protocol)):
            cause = f"no source has results of a {protocol} data set"
            causes |= {slug(protocol, figure): cause for figure in figures}
        for bench in benches:
            rows = rows_of(runs, bench, definition)
            for figure, make in figures.items():
                name = slug(bench, figure)
                try:
                    made = make(name, bench, rows)
                except Absent as lack:
                    causes[name] = str(lack)
                else:
                    found += made if isinstance(made, list) else [made]
    return found, causes
