"""`demur select`."""

import shlex
from typing import Annotated, Literal

from annotated_types import Ge
from msgspec import to_builtins

from demur.api import options
from demur.api.notices import say
from demur.api.options import Count, File, Seed
from demur.api.results import Result, View, shown
from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making import selection
from demur.protocols.grounded.making import verification_run as verifying
from demur.protocols.grounded.making.selection_file import check_destination, write_benchmark
from demur.protocols.grounded.making.selection_text import sample_of, sample_tables
from demur.report.text.blocks import SIMULATED
from demur.report.text.wording import some
from demur.runs.store.stored import open_run


def select(
    folder: File,
    *,
    to: File,
    agreement: Literal["unanimous", "majority"] = "unanimous",
    task_matched: bool = False,
    per_generator: Count = 400,
    per_stratum: Annotated[int, Ge(0)] | None = None,
    seed: Seed = 42,
) -> Result:
    """Write a benchmark from the candidates that the verifiers agree on.

    If none gets through, nothing is written and `file` is None.
    """
    per_stratum = per_generator // len(STRATA) if per_stratum is None else per_stratum
    rules = selection.Rules(
        selection.Agreement(agreement), task_matched, per_generator, per_stratum, seed
    )
    run, target = open_run(options.path(folder), say), options.path(to)
    check_destination(run, target)
    chosen = selection.select(verifying.verified_of(run), rules)
    drawn = sample_of(chosen, rules)
    named, closing = shlex.quote(str(run.folder.path)), []
    drops = [why for _, why in chosen.dropped]
    if n := drops.count(selection.Drop.MISSING):
        say(f"Candidates that still lack a vote: {n:,}. To finish verifying: demur resume {named}")
    if n := drops.count(selection.Drop.ERRORS):
        say(f"Candidates lost to errors: {n:,}. To see how to ask again: demur status {named}")
    if chosen.selected:
        write_benchmark(chosen, target)
        closing = [
            f"Wrote {some(drawn.selected, 'record')} on "
            f"{some(drawn.sources, 'source question')} to {target}. "
            f"Next: demur run grounded --data {shlex.quote(str(target))} --model P/M --judge P/M"
        ]
    simulated = any(grid.simulated for grid in run.grids)
    value = {"file": str(target) if chosen.selected else None, "simulated": simulated}
    view = View(
        lambda: [*[SIMULATED] * simulated, *sample_tables(drawn)],
        closing,
        failed=not chosen.selected,
    )
    return shown({**value, **to_builtins(drawn)}, view)
