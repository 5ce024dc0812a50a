"""`write_report` and `save_figures`."""

from collections.abc import Iterator

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files, Names
from demur.api.results import Result, Rows, View, shown
from demur.report.text.blocks import SIMULATED, Block, Line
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
    from demur.report.figures.choosing import read_known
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


def save_figures(
    sources: Files,
    *,
    to: File,
    format: Names = ("svg", "png", "pdf"),
    only: Names = (),
    models: File | None = None,
    lineage: File | None = None,
    capability: File | None = None,
    definition: str | None = None,
) -> Rows:
    """Draw figures for a paper into the folder `to`. Each row has a figure's caption and files."""
    from demur.report.figures.choosing import read_known
    from demur.report.figures.saving import saved

    runs = open_sources(options.files(sources), say, options.maybe_path(models))
    known = read_known(runs, options.maybe_path(lineage), options.maybe_path(capability), say)
    formats, wanted = options.columns(format), options.names(only)
    found, absent = saved(runs, options.path(to), formats, wanted, definition, **known)
    if not wanted:
        for name, cause in absent.items():
            say(f"Not drawn: {name}: {cause}.")

    def blocks() -> Iterator[Block]:
        yield from [SIMULATED] * any(one.simulated for one, _ in found)
        for one, paths in found:
            yield Line(", ".join([str(paths[0]), *(path.suffix for path in paths[1:])]))
            yield Line(f"  {one.caption}", "dim")

    told = ("name", "title", "caption", "simulated")
    rows = [
        {key: getattr(one, key) for key in told} | {"files": list(map(str, paths))}
        for one, paths in found
    ]
    return shown(rows, View(blocks))
