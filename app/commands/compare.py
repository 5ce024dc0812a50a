"""`demur compare`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Annotated

from annotated_types import Ge

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files, Names, Resamples, Seed
from demur.api.results import Result, View, shown
from demur.engine.errors import InputError
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_sources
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
