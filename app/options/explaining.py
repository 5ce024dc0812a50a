"""The options of `demur explain`."""

from dataclasses import field
from typing import Annotated

from demur.options.fields import Flag, Options
from demur.options.reading import Definition, Where
from demur.options.shared import Files, Map, Names


class ExplainOptions(Options):
    """Find the words and column values that go with refusals, or with a change."""

    sources: Annotated[
        Files,
        Flag("SOURCE", "A run folder or a table; or two, the earlier first.", verbatim=True),
    ] = field(kw_only=False)
    map: Map = None
    model: Annotated[Names, Flag("NAME", "Only this model; repeat for more.")] = ()
    where: Where = ()
    definition: Definition = None
    ignore: Annotated[Names, Flag("COL,COL", "Columns not to search.")] = ()
    no_text: Annotated[
        bool, Flag(help="Show no word of any prompt: search only the columns that name groups.")
    ] = False
