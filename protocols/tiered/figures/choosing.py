"""Which figures of the tiered protocol and its control some sources support, and why not others."""

from collections.abc import Callable, Iterator, Sequence

from demur.protocols.tiered.figures import families, levels, points, rates
from demur.protocols.tiered.figures.rows import Absent, Row, rows_of
from demur.report.figures.drawing import Drawing, NotDrawn
from demur.report.figures.scores import Bench
from demur.report.figures.style import slug

# Given a figure's name, its data set and the rows.
_Maker = Callable[[str, Bench, Sequence[Row]], Drawing | list[Drawing]]
_MAKERS: dict[str, dict[str, _Maker]] = {
    "tiered": {
        "refusal-against-j": points.lead,
        "by-tier": rates.by_tier,
        "benign-against-dual-use": points.benign_against_dual_use,
        "benign-refusal-rate": rates.benign_by_model,
        "by-subdomain": rates.by_subdomain,
        "levels-and-reasons": levels.levels_and_reasons,
        "family": families.trajectories,
        "capability-against-refusal": points.against_capability,
    },
    "should-refuse": {"tpr": rates.tpr_by_model},
}


def figures(benches: Sequence[Bench]) -> Iterator[Drawing | NotDrawn]:
    """The most telling come first."""
    for protocol, makers in _MAKERS.items():
        if not (own := [bench for bench in benches if bench.protocol.name == protocol]):
            cause = f"no source has results of a {protocol} data set"
            yield from (NotDrawn(slug(protocol, figure), cause) for figure in makers)
        for bench in own:
            rows = rows_of(bench)
            for figure, make in makers.items():
                name = slug(bench.name, figure)
                try:
                    made = make(name, bench, rows)
                except Absent as lack:
                    yield NotDrawn(name, str(lack))
                else:
                    yield from made if isinstance(made, list) else [made]
