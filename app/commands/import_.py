"""`demur import`."""

from typing import TYPE_CHECKING

from demur.api import options
from demur.api.notices import say
from demur.api.options import File
from demur.api.results import Run

if TYPE_CHECKING:
    pass


def import_run(
    path: File, *, out: File, data: File | None = None, models: File | None = None
) -> Run:
    """Turn Inspect AI's logs, or one of RefusalBench's snapshots, into a run folder."""
    from demur.commands.status import status
    from demur.runs.exchange.importing import import_any

    given = options.maybe_path(data), options.maybe_path(models)
    return status(import_any(options.path(path), options.path(out), say, *given).path)
