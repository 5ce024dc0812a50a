"""`demur figures`."""

from collections.abc import Iterator

from demur.api.notices import say
from demur.api.results import Rows, View, shown
from demur.engine.errors import InputError
from demur.options import values
from demur.options.reading import FiguresOptions
from demur.report.text.blocks import SIMULATED, Block, Line
from demur.runs.store.sources import open_sources


def save_figures(options: FiguresOptions) -> Rows:
    """Each row has a figure's caption and files."""
    from demur.protocols.tiered.figures.known import read_known
    from demur.report.figures.choosing import saved

    runs = open_sources(
        values.files(options.sources), say, values.maybe_path(options.models), options.map
    )
    known = read_known(
        runs, values.maybe_path(options.lineage), values.maybe_path(options.capability), say
    )
    formats, wanted = values.columns(options.format), values.names(options.only)
    found, absent = saved(
        runs,
        values.path(options.to),
        formats,
        wanted,
        options.definition,
        options.overwrite,
        **known,
    )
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
