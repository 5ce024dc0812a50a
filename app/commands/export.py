"""`demur export`."""

from typing import TYPE_CHECKING, Literal

from demur.api import options
from demur.api.notices import say
from demur.api.options import File
from demur.api.results import Result, Rows
from demur.report.text.wording import some
from demur.runs.exchange import export as exporting
from demur.runs.store.sources import open_folder

if TYPE_CHECKING:
    pass


def rows(folder: File) -> Rows:
    """A row for each cell, as `export` writes it. All replies are read into memory."""
    _, found = exporting.rows(open_folder(options.source(folder), say))
    return Rows(found)


def export(
    folder: File,
    *,
    to: File,
    format: Literal["rows", "adjudicated", "snapshot", "manifest"] = "rows",
) -> Result:
    """Write a row for each cell to .csv, .jsonl or .parquet, or one of RefusalBench's formats."""
    from demur.protocols.tiered.reference.export import FORMATS

    write, target = FORMATS.get(format, exporting.export), options.path(to)
    written = write(open_folder(options.source(folder), say), target)
    say(f"Wrote {some(written, 'row')} to {target}.")
    return Result(rows=written, path=str(target))
