"""`demur figures`."""

from collections.abc import Iterator

from demur.api import options
from demur.api.notices import say
from demur.api.options import File, Files, Names
from demur.api.results import Rows, View, shown
from demur.engine.errors import InputError
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_sources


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
    from demur.protocols.tiered.figures.known import read_known
    from demur.report.figures.choosing import saved

    runs = open_sources(options.files(sources), say, options.maybe_path(models))
    known = read_known(runs, options.maybe_path(lineage), options.maybe_path(capability), say)
    formats, wanted = options.columns(format), options.names(only)
    found, absent = saved(runs, options.path(to), formats, wanted, definition, **known)
    if not found:
        raise InputError(
            "There is nothing to draw. Give a source with scored replies to an over-refusal, "
            "tiered or grounded data set, or a folder of `demur verify`."
        )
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
