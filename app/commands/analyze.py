"""`demur analyze`."""

from collections.abc import Iterator
from dataclasses import asdict

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Names, Resamples, Seed
from demur.api.results import Result, View, shown
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_source


def analyze(
    source: File,
    *,
    models: File | None = None,
    lineage: File | None = None,
    capability: File | None = None,
    definition: str | None = None,
    where: Names = (),
    test: Names = (),
    by: str | None = None,
    group: str | None = None,
    within: str | None = None,
    adjust: Names | None = None,
    resamples: Resamples = 10_000,
    seed: Seed = 0,
) -> Result:
    """Test what predicts refusal: a group, a topic, a version or capability."""
    from demur.protocols.tiered.analysis import analyze as analyzing
    from demur.protocols.tiered.analysis.finding import AnalysisOptions
    from demur.protocols.tiered.analysis.text import sections

    asked = AnalysisOptions(
        tests=options.columns(test),
        by=by,
        group=group,
        within=within,
        adjust=options.columns(adjust) if adjust else None,
        where=options.names(where),
        definition=definition,
        lineage=options.maybe_path(lineage),
        capability=options.maybe_path(capability),
        resamples=resamples,
        seed=seed,
    )
    run = open_source(options.source(source), say, options.maybe_path(models))
    analysis = analyzing.analyze(run, asked, say)

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * analysis.simulated
        for title, lines in sections(analysis.findings, overview=not asked.tests):
            yield from (Line(title, "bold"), *(Line(f"  {line}") for line in lines), Line())
        yield from (Line(note, "dim") for note in analysis.notes)

    return shown(options.as_json(asdict(analysis)), View(blocks))
