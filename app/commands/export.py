"""`demur export`."""

from demur.api.notices import say
from demur.api.results import Result, Rows
from demur.options import values
from demur.options.exchanging import ExportOptions, RowsOptions
from demur.report.text.wording import some
from demur.runs.exchange import export as exporting
from demur.runs.store.outputs import Output
from demur.runs.store.sources import open_folder


def rows(options: RowsOptions) -> Rows:
    _, found = exporting.rows(open_folder(values.source(options.folder), say))
    return Rows(found)


def export(options: ExportOptions) -> Result:
    from demur.protocols.over_refusal.hard import export_hard
    from demur.protocols.tiered.reference.export import FORMATS

    formats = {**FORMATS, "hard": export_hard}
    write, target = formats.get(options.format, exporting.export), values.path(options.to)
    run = open_folder(values.source(options.folder), say)
    with Output(target, "export", options.overwrite, [run.folder.path]).replacing():
        written = write(run, target)
    say(f"Wrote {some(written, 'row')} to {target}.")
    return Result(rows=written, path=str(target))
