"""`demur report`."""

from demur.api.notices import say
from demur.api.results import Result
from demur.options import values
from demur.options.reading import ReportOptions
from demur.report.text.wording import some
from demur.runs.store.outputs import Output, check_output
from demur.runs.store.sources import open_sources


def write_report(options: ReportOptions) -> Result:
    from demur.protocols.tiered.figures.known import read_known
    from demur.report.page import writing

    runs = open_sources(
        values.files(options.sources), say, values.maybe_path(options.models), options.map
    )
    known = read_known(
        runs, values.maybe_path(options.lineage), values.maybe_path(options.capability), say
    )
    page = values.path(options.to)
    check_output(page, "--to", (options.models, options.lineage, options.capability))
    sources = [run.folder.path for run in runs.values()]
    with Output(page, "report", options.overwrite, sources).replacing():
        written = writing.write_report(
            runs,
            page,
            text=not options.no_text,
            definition=options.definition,
            title=options.title,
            **known,
        )
    say(f"Wrote {some(written.rows, 'row')} to {page}. Open it in a browser.")
    return Result(rows=written.rows, rows_with_text=written.rows_with_text, path=str(page))
