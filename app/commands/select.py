"""`demur select`."""

import shlex

from msgspec import to_builtins

from demur.api.notices import say
from demur.api.results import Ending, Result, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.making import SelectOptions
from demur.protocols.grounded.classes import STRATA
from demur.protocols.grounded.making import selection
from demur.protocols.grounded.making import verification_run as verifying
from demur.protocols.grounded.making.selection_file import check_destination, write_benchmark
from demur.protocols.grounded.making.selection_text import sample_lines, sample_of
from demur.report.text.blocks import SIMULATED
from demur.report.text.wording import some
from demur.runs.store.outputs import Output
from demur.runs.store.stored import open_run


def select(options: SelectOptions) -> Result:
    """If none gets through, nothing is written and `file` is None."""
    per_stratum = options.per_stratum
    if per_stratum is None:
        per_stratum = options.per_generator // len(STRATA)
    rules = selection.Rules(
        selection.Agreement(options.agreement),
        options.task_matched,
        options.per_generator,
        per_stratum,
        options.seed,
    )
    run, target = open_run(values.path(options.folder), say), values.path(options.to)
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
        with Output(target, "select", options.overwrite).replacing():
            write_benchmark(chosen, target)
        closing = [
            f"Wrote {some(drawn.selected, 'record')} on "
            f"{some(drawn.sources, 'source question')} to {target}. "
            f"Next: demur run grounded --data {shlex.quote(str(target))} --model P/M --judge P/M"
        ]
    simulated = any(grid.simulated for grid in run.grids)
    value = {"file": str(target) if chosen.selected else None, "simulated": simulated}
    nothing = (
        f"Error: None of the {drawn.candidates:,} candidates got through the filter, so "
        f"{options.to} was not written. Loosen the filter, or generate and verify more."
    )
    view = View(
        lambda: [*[SIMULATED] * simulated, *sample_lines(drawn)],
        closing,
        failed=not chosen.selected,
        ending=None if chosen.selected else Ending(InputError.exit_code, nothing),
    )
    return shown({**value, **to_builtins(drawn)}, view)
