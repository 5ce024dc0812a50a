"""`demur measure`: a judge against people's labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli.flags import Texts
from demur.cli.output import Json, present


def measure(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A run folder, DIR@N, or a file of labels or replies."),
    ],
    against: Annotated[
        str | None,
        Option(
            metavar="FILE|DIR@N",
            help="The labels to trust. Default: the file's own, or the run's spot checks.",
        ),
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="The column of people's labels.")
    ] = None,
    judge_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The column of a judge's labels. Default: judge offline."),
    ] = None,
    definition: Annotated[
        str, Option(metavar="NAME", help="A partial refusal is a refusal (soft) or not (strict).")
    ] = "soft",
    by: Annotated[Texts, Option(metavar="COL,COL", help="Split by model, or any column.")] = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the rows where they differ, as .csv or .jsonl."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a judge against people's labels."""
    from demur.commands import measure as measure_command

    result = measure_command.measure(
        source,
        against=against,
        column=column,
        judge_column=judge_column,
        definition=definition,
        by=by or (),
        to=to,
    )
    present(result, as_json=as_json)
