"""`demur report`."""

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files
from demur.api.results import Result
from demur.report.text.wording import some
from demur.runs.store.outputs import check_output
from demur.runs.store.sources import open_sources


def write_report(
    sources: Files,
    *,
    to: File,
    no_text: bool = False,
    models: File | None = None,
    lineage: File | None = None,
    capability: File | None = None,
    definition: str | None = None,
    title: str | None = None,
) -> Result:
    """Write one HTML page that opens offline, with the findings, figures and replies."""
    from demur.protocols.tiered.figures.known import read_known
    from demur.report.page import writing

    runs = open_sources(options.files(sources), say, options.maybe_path(models))
    known = read_known(runs, options.maybe_path(lineage), options.maybe_path(capability), say)
    page = options.path(to)
    check_output(page, "--to", (models, lineage, capability))
    written = writing.write_report(
        runs, page, text=not no_text, definition=definition, title=title, **known
    )
    say(f"Wrote {some(written.rows, 'row')} to {page}. Open it in a browser.")
    return Result(rows=written.rows, rows_with_text=written.rows_with_text, path=str(page))
