"""`demur import`."""

from typing import TYPE_CHECKING

from demur.api.notices import say
from demur.api.results import Run
from demur.commands.status import status
from demur.options import values
from demur.options.exchanging import ImportOptions
from demur.options.reading import StatusOptions

if TYPE_CHECKING:
    pass


def import_run(options: ImportOptions) -> Run:
    from demur.runs.exchange.importing import import_any

    given = values.maybe_path(options.data), values.maybe_path(options.models)
    folder = import_any(values.path(options.path), values.path(options.out), say, *given)
    return status(StatusOptions(folder.path))
