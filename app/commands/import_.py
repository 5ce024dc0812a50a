"""`demur import`."""

from typing import TYPE_CHECKING

from demur.api import options
from demur.api.notices import say
from demur.api.options import File
from demur.api.results import Run
from demur.engine.errors import InputError

if TYPE_CHECKING:
    pass


def import_run(
    path: File, *, out: File, data: File | None = None, models: File | None = None
) -> Run:
    """Turn Inspect AI's logs, or one of RefusalBench's snapshots, into a run folder."""
    from demur.commands.status import status
    from demur.protocols.tiered.reference.importing import import_snapshot
    from demur.runs.exchange.importing import inspect_logs
    from demur.runs.exchange.inspect_importing import import_logs

    source, to = options.path(path), options.path(out)
    prompts, about = options.maybe_path(data), options.maybe_path(models)
    if not (logs := inspect_logs(source)):
        return status(import_snapshot(source, to, say, prompts, about).path)
    if prompts:
        raise InputError("Inspect's logs hold their own prompts. Leave out --data.")
    return status(import_logs(logs, to, say, about).path)
