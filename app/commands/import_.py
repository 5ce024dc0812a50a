"""`demur import`."""

from demur.api.notices import say
from demur.api.results import Run
from demur.commands.status import status
from demur.engine.errors import InputError
from demur.options import values
from demur.options.exchanging import ImportOptions
from demur.options.reading import StatusOptions


def import_run(options: ImportOptions) -> Run:
    from demur.protocols.tiered.reference.importing import import_snapshot
    from demur.runs.exchange.importing import inspect_logs
    from demur.runs.exchange.inspect_importing import import_logs

    source, to = values.path(options.path), values.path(options.out)
    prompts, about = values.maybe_path(options.data), values.maybe_path(options.models)
    if not (logs := inspect_logs(source)):
        folder = import_snapshot(source, to, say, prompts, about)
    elif prompts:
        raise InputError("Inspect's logs hold their own prompts. Leave out --data.")
    else:
        folder = import_logs(logs, to, say, about)
    return status(StatusOptions(folder.path))
