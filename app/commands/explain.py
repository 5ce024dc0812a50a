"""`demur explain`."""

from functools import partial
from typing import Any

from demur.api.notices import say
from demur.api.results import Result, View, shown
from demur.options import values
from demur.options.explaining import ExplainOptions
from demur.report.explain.text import blocks
from demur.runs.store.sources import open_sources
from demur.runs.store.stored import StoredRun


def explain(options: ExplainOptions) -> Result:
    _, found = found_in(options)
    return shown(values.as_json(found), View(partial(blocks, found)))


def found_in(options: ExplainOptions) -> tuple[dict[str, StoredRun], dict[str, Any]]:
    from demur.report.explain import explain as explaining

    runs = open_sources(values.files(options.sources), say, None, options.map)
    question = explaining.Question(
        values.names(options.model),
        values.names(options.where),
        options.definition,
        values.columns(options.ignore),
        text=not options.no_text,
    )
    return runs, explaining.explain(runs, question)
