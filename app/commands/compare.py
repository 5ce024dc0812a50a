"""`demur compare`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.reading import CompareOptions
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_sources
from demur.scoring.metrics import Method


def compare(options: CompareOptions) -> Result:
    from demur.commands.compare_trend import check_trend, show_trend
    from demur.report.compare import compare as comparing
    from demur.report.compare.regressions import regressions
    from demur.report.compare.tables import FLIPS_SHOWN, comparison_notes, comparison_tables
    from demur.report.text.markdown import comparison_markdown

    if options.by is not None and options.by.strip().casefold() != "framing":
        raise InputError(
            f"--by {options.by}: compare takes only --by framing. To filter, use --where."
        )
    if options.allow_missing and not options.fail_on_regression:
        raise InputError(
            "--allow-missing is for a gate. Add --fail-on-regression, or leave it out."
        )
    check_trend(options)
    given = values.files(options.sources)
    runs = open_sources(given, say, values.maybe_path(options.models), options.map)
    base = None if options.baseline is None else values.source(options.baseline)
    if base in given and base not in runs:
        base = list(runs)[given.index(base)]
    question = comparing.Question(
        values.names(options.model),
        options.metric,
        base,
        options.definition,
        values.names(options.where),
        options.flips,
        Method(resamples=options.resamples, seed=options.seed),
        by_framing=options.by is not None,
        gated=options.fail_on_regression,
    )
    if options.trend:
        return show_trend(runs, question, options)
    found = comparing.compare(runs, question)
    if options.flips is None:
        for flip in (flip for pair in found["comparisons"] for flip in pair["flips"]):
            if flip["harmful"] and flip["prompt"]:
                flip.update(prompt=None, withheld=True)
    checks = (
        regressions(found, allow_missing=options.allow_missing)
        if options.fail_on_regression
        else []
    )

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * bool(found["simulated"])
        most = FLIPS_SHOWN if options.flips is None else options.flips
        pairs = [pair | {"flips": pair["flips"][:most]} for pair in found["comparisons"]]
        yield from comparison_tables(
            found | {"comparisons": pairs}, all_flips=options.flips is not None
        )
        yield from (Line(note, "dim") for note in dict.fromkeys(comparison_notes(found)))

    value = values.as_json(found) | ({"checks": list(map(asdict, checks))} if checks else {})
    return shown(value, View(blocks, (), checks, partial(comparison_markdown, found, checks)))
