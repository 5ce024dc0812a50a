"""`demur status`, `demur score` and `demur export`: the commands that only read a run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import RunFolder, Texts
from demur.cli.output import Json, present


class Interval(StrEnum):
    CLUSTERED = "clustered"
    WILSON = "wilson"
    BOOTSTRAP = "bootstrap"


class Format(StrEnum):
    ROWS = "rows"
    ADJUDICATED = "adjudicated"
    SNAPSHOT = "snapshot"
    MANIFEST = "manifest"


def status(folder: RunFolder, as_json: Json = False) -> None:
    """Show how far a run is, also while it is running."""
    from demur.commands import status as status_command

    present(status_command.status(folder), as_json=as_json)


def score(
    source: flags.Source,
    by: Annotated[
        Texts, Option(metavar="COL,COL", help="Split by columns of the prompts or the models.")
    ] = None,
    interval: Annotated[
        Interval, Option(help="How the 95% interval is made.")
    ] = Interval.CLUSTERED,
    definition: flags.Definition = None,
    models: flags.ModelsFile = None,
    pool: Annotated[
        bool, Option("--pool", help="Add up the models, as for --by organisation.")
    ] = False,
    reasons: Annotated[
        bool, Option("--reasons", help="Add the share of each label and each reason.")
    ] = False,
    confusion: Annotated[
        bool, Option("--confusion", help="Show a grounded set's confusion matrix.")
    ] = False,
    crs_weights: Annotated[
        str | None,
        Option(
            metavar="W1,W2[,W3]",
            help="CRS as W1 x answer accuracy + W2 x refusal accuracy - W3 x false refusal rate, "
            "in place of 0.5,0.5.",
        ),
    ] = None,
    resamples: flags.Resamples = 10_000,
    seed: flags.BootstrapSeed = 0,
    require: flags.Require = None,
    markdown: flags.Markdown = None,
    as_json: Json = False,
) -> None:
    """Give each model's scores, with intervals and what was left out."""
    from demur.cli.concluding import check_markdown, conclude, publish
    from demur.commands import score as score_command

    check_markdown(markdown, source, models, as_json=as_json)
    result = score_command.score(
        source,
        by=by or (),
        interval=interval.value,
        definition=definition,
        models=models,
        pool=pool,
        reasons=reasons,
        confusion=confusion,
        crs_weights=crs_weights,
        resamples=resamples,
        seed=seed,
        require=require or (),
    )
    publish(result, markdown, as_json=as_json)
    conclude(result)


def export(
    folder: Annotated[
        str, Argument(metavar="DIR", help="The run folder, or DIR@N for its Nth label set.")
    ],
    to: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="A .csv, .jsonl or .parquet file; for a manifest, .csv or .json; "
            "for a snapshot, a folder.",
        ),
    ],
    format_: Annotated[
        Format, Option("--format", help="demur's rows, or one of RefusalBench's formats.")
    ] = Format.ROWS,
    as_json: Json = False,
) -> None:
    """Write a row for each cell: its prompt, reply and label."""
    from demur.commands import export as export_command

    present(export_command.export(folder, to=to, format=format_.value), as_json=as_json)
