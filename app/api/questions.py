"""`compare`, `analyze` and `measure`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from annotated_types import Ge

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files, Names, Resamples, Seed
from demur.api.results import Result, View, shown
from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.report.text.wording import some
from demur.runs.store.folder import Folder, replace_file
from demur.runs.store.outputs import check_output
from demur.runs.store.sources import open_source, open_sources
from demur.scoring.metrics import Method


def compare(
    sources: Files,
    *,
    model: Names = (),
    metric: str | None = None,
    baseline: File | None = None,
    by: str | None = None,
    definition: str | None = None,
    where: Names = (),
    models: File | None = None,
    flips: Annotated[int, Ge(0)] | None = None,
    resamples: Resamples = 10_000,
    seed: Seed = 0,
    fail_on_regression: bool = False,
    allow_missing: bool = False,
) -> Result:
    """Compare models or runs, paired on the prompts that they share."""
    from demur.report.compare import compare as comparing
    from demur.report.compare.regressions import regressions
    from demur.report.compare.tables import FLIPS_SHOWN, comparison_notes, comparison_tables
    from demur.report.text.markdown import comparison_markdown

    if by is not None and by.strip().casefold() != "framing":
        raise InputError(f"--by {by}: compare takes only --by framing. To filter, use --where.")
    if allow_missing and not fail_on_regression:
        raise InputError(
            "--allow-missing is for a gate. Add --fail-on-regression, or leave it out."
        )
    given = options.files(sources)
    runs = open_sources(given, say, options.maybe_path(models))
    base = None if baseline is None else options.source(baseline)
    if base in given and base not in runs:
        base = list(runs)[given.index(base)]
    question = comparing.Question(
        options.names(model),
        metric,
        base,
        definition,
        options.names(where),
        flips,
        Method(resamples=resamples, seed=seed),
        by_framing=by is not None,
        gated=fail_on_regression,
    )
    found = comparing.compare(runs, question)
    checks = regressions(found, allow_missing=allow_missing) if fail_on_regression else []

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * bool(found["simulated"])
        most = FLIPS_SHOWN if flips is None else flips
        pairs = [pair | {"flips": pair["flips"][:most]} for pair in found["comparisons"]]
        yield from comparison_tables(found | {"comparisons": pairs}, all_flips=flips is not None)
        yield from (Line(note, "dim") for note in dict.fromkeys(comparison_notes(found)))

    value = options.as_json(found) | ({"checks": list(map(asdict, checks))} if checks else {})
    return shown(value, View(blocks, (), checks, partial(comparison_markdown, found, checks)))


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


def measure(
    source: File,
    *,
    against: File | None = None,
    column: str | None = None,
    judge_column: str | None = None,
    definition: str = "soft",
    by: Names = (),
    to: File | None = None,
) -> Result:
    """Measure a judge against people's labels. `to` takes the rows where they differ."""
    from demur.report.judge_quality import quality as judge_quality
    from demur.report.judge_quality.pairs import pair_up
    from demur.report.judge_quality.tables import quality_notes, quality_tables
    from demur.runs.exchange.export import csv_lines

    judged, trusted = options.source(source), None if against is None else options.source(against)
    if target := options.maybe_path(to):
        _check_target(target, [Path(name) for name in (judged, trusted) if name])
    if column and column.casefold() == "checked_label":
        say("A file's checks are not weighted by their chances. For that, measure the run folder.")
    pairs = pair_up(judged, trusted, column, judge_column, say)
    found = judge_quality.measure(pairs, definition, options.columns(by))
    if target:
        rows = found["differences"]
        if target.suffix.lower() == ".csv":
            replace_file(target, csv_lines(judge_quality.DIFFERENCE, rows))
        else:
            replace_file(target, (encode(row) + b"\n" for row in rows))
        say(f"Wrote {some(len(rows), 'row')} to {target}.")

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * bool(found["simulated"])
        yield from quality_tables(found)
        yield from (Line(note, "dim") for note in quality_notes(found))

    return shown(options.as_json(found), View(blocks))


def _check_target(to: Path, inputs: list[Path]) -> None:
    if to.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell a format from {to}. End it in .csv or .jsonl.")
    check_output(to, "--to", inputs)
    if Folder(to.parent, say).exists():
        raise InputError(f"{to} is among a run's own files. Give --to a file in another folder.")
