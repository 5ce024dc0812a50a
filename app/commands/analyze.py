"""`demur analyze`."""

from collections.abc import Iterator
from dataclasses import asdict

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.options import values
from demur.options.reading import AnalyzeOptions
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_source


def analyze(options: AnalyzeOptions) -> Result:
    from demur.protocols.tiered.analysis import analyze as analyzing
    from demur.protocols.tiered.analysis.finding import AnalysisOptions
    from demur.protocols.tiered.analysis.text import sections

    asked = AnalysisOptions(
        tests=values.columns(options.test),
        by=options.by,
        group=options.group,
        within=options.within,
        adjust=values.columns(options.adjust) if options.adjust else None,
        where=values.names(options.where),
        definition=options.definition,
        lineage=values.maybe_path(options.lineage),
        capability=values.maybe_path(options.capability),
        resamples=options.resamples,
        seed=options.seed,
    )
    run = open_source(
        values.source(options.source), say, values.maybe_path(options.models), options.map
    )
    analysis = analyzing.analyze(run, asked, say)

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * analysis.simulated
        for title, lines in sections(analysis.findings, overview=not asked.tests):
            yield from (Line(title, "bold"), *(Line(f"  {line}") for line in lines), Line())
        yield from (Line(note, "dim") for note in analysis.notes)

    return shown(values.as_json(asdict(analysis)), View(blocks))
