"""The options of `demur explain`."""

from dataclasses import field
from typing import Annotated

from demur.options.fields import Flag, Options
from demur.options.reading import Definition, Where
from demur.options.shared import (
    Count,
    File,
    Files,
    JudgeEffort,
    JudgeMaxTokens,
    Map,
    Model,
    Models,
    Names,
    Revisions,
    WithSending,
)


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


class ConfirmOptions(ExplainOptions, WithSending):
    """Ask the source's model again, with each trigger replaced and with it put in.

    It edits only prompts that are labelled safe, or that the judges find harmless. Given again
    with the same folder, it sends only what is missing.
    """

    judge: Annotated[
        Models,
        Flag("P/M", "Checks prompts and labels replies; repeat for a council. The first edits."),
    ] = ()
    ask: Annotated[Model | None, Flag("P/M", "The model to ask, for a log or a table.")] = None
    term: Annotated[Names, Flag("WORDS", "Test this in place of the triggers found.")] = ()
    limit: Annotated[Count, Flag("N", "The most prompts for each trigger and edit.")] = 40
    out: Annotated[File | None, Flag("DIR", "The run folder. Default: SOURCE-confirmed.")] = None
    judge_max_tokens: JudgeMaxTokens = None
    judge_effort: JudgeEffort = None
    revision: Revisions = None


class ExplainOrConfirmOptions(ConfirmOptions):
    """Find the words and column values that go with refusals, or with a change.

    It sends nothing, unless --confirm is given. That is a run like any other, with a folder
    and a budget.
    """

    confirm: Annotated[
        bool, Flag(help="Test whether each trigger is a cause, by editing safe prompts.")
    ] = False
