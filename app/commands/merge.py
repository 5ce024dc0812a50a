"""`demur merge`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import to_builtins

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files
from demur.api.results import Run, run_of, view_of

if TYPE_CHECKING:
    pass


def merge(folders: Files, *, out: File) -> Run:
    """Join the shards of a run into one run folder. An earlier merge at `out` is added to."""
    from demur.commands.status import status
    from demur.report.text.status import merge_sentences
    from demur.runs.shards import merging

    where = options.path(out)
    done = merging.merge(list(map(options.path, options.files(folders))), where, say)
    run = status(where)
    view = replace(view_of(run), closing=[*merge_sentences(done), *view_of(run).closing])
    return run_of(run | to_builtins(done), view, where, complete=run.complete)
