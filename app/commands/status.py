"""`demur status`."""

from functools import partial

from msgspec import to_builtins

from demur.api.notices import say
from demur.api.results import Run, View, run_of
from demur.options import values
from demur.options.reading import StatusOptions
from demur.report.text.status import status_blocks, status_sentences
from demur.runs.store.folder import Folder
from demur.runs.store.status import read_status


def status(options: StatusOptions) -> Run:
    where = values.path(options.folder)
    found = read_status(Folder(where, say))
    view = View(partial(status_blocks, found), list(status_sentences(found, stops=True)))
    return run_of(to_builtins(found), view, where, complete=found.complete)
