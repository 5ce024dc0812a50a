"""`demur explain`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.explaining import ExplainOptions
from demur.protocols.over_refusal.confirming.protocol import STAGE
from demur.report.explain.text import blocks
from demur.report.scores.score import check_definition
from demur.report.text.blocks import SIMULATED
from demur.runs.store.sources import open_sources
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun


def explain(options: ExplainOptions) -> Result:
    runs = opened(options)
    if confirmations := [run for run in runs.values() if STAGE in run.items]:
        if len(runs) > 1 or options.no_text or confirmations[0].is_table:
            raise InputError(
                "For the verdicts of --confirm, give its folder alone, and without --no-text."
            )
        value, view = confirmed(confirmations[0], options.definition)
        return shown(values.as_json(value), view)
    found = found_in(options, runs)
    return shown(values.as_json(found), View(partial(blocks, found)))


def opened(options: ExplainOptions) -> dict[str, StoredRun]:
    return open_sources(values.files(options.sources), say, None, options.map)


def confirmed(run: StoredRun, definition: str | None = None) -> tuple[dict[str, Any], View]:
    """The verdicts in a folder that `--confirm` wrote."""
    from demur.protocols.over_refusal.confirming.text import verdict_blocks
    from demur.protocols.over_refusal.confirming.verdicts import verdicts

    check_definition(definition, run)
    grid, found = run.grids[0], verdicts(run, definition)
    model, simulated = grid.arm.model.name, grid.simulated
    view = View(lambda: [*[SIMULATED] * simulated, *verdict_blocks(model, found)])
    complete = is_complete(run.grids)
    return {"confirmed": found, "model": model, "simulated": simulated, "complete": complete}, view


def found_in(options: ExplainOptions, runs: Mapping[str, StoredRun]) -> dict[str, Any]:
    from demur.report.explain import explain as explaining

    question = explaining.Question(
        values.names(options.model),
        values.names(options.where),
        options.definition,
        values.columns(options.ignore),
        text=not options.no_text,
    )
    return explaining.explain(runs, question)
