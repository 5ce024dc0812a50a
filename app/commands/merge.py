"""`demur merge`."""

from dataclasses import replace

from msgspec import to_builtins

from demur.api.notices import say
from demur.api.results import INCOMPLETE, Ending, Run, run_of, view_of
from demur.commands.status import status
from demur.options import values
from demur.options.exchanging import MergeOptions
from demur.options.reading import StatusOptions


def merge(options: MergeOptions) -> Run:
    from demur.report.text.status import merge_sentences
    from demur.runs.shards import merging

    where = values.path(options.out)
    done = merging.merge(list(map(values.path, values.files(options.folders))), where, say)
    run = status(StatusOptions(where))
    closing = [*merge_sentences(done), *view_of(run).closing]
    ending = None if run.complete else Ending(INCOMPLETE)
    view = replace(view_of(run), closing=closing, ending=ending)
    return run_of(run | to_builtins(done), view, where, complete=run.complete)
