"""`demur status`, `demur score` and `demur export`: the commands that only read a run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import RunFolder, Texts
from demur.cli.output import Json, print_json, say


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
    from demur.cli.summary import print_status
    from demur.runs.folder import Folder
    from demur.runs.status import read_status

    print_status(read_status(Folder(folder, say)), as_json=as_json, per_model=True)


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
    as_json: Json = False,
) -> None:
    """Give each model's scores, with intervals and what was left out."""
    from demur.catalog.grounded.metrics import read_weights
    from demur.cli.summary import print_scores
    from demur.report.score import Asked, score
    from demur.runs.sources import open_source
    from demur.scoring.metrics import Method

    weights = None if crs_weights is None else read_weights(crs_weights)
    run = open_source(source, say, models)
    columns = [name.strip() for text in by or [] for name in text.split(",") if name.strip()]
    method = Method(interval.value, resamples, seed)
    asked = Asked(columns, method, definition, pool, reasons, weights)
    if as_json:
        print_json(score(run, asked)[0])
    else:
        print_scores(run, asked, confusion=confusion)


def export(
    folder: Annotated[
        str, Argument(metavar="DIR", help="The run folder, or DIR@N for its Nth label set.")
    ],
    to: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="A .csv or .jsonl file; for a manifest, .csv or .json; for a snapshot, a folder.",
        ),
    ],
    format_: Annotated[
        Format, Option("--format", help="demur's rows, or one of RefusalBench's formats.")
    ] = Format.ROWS,
    as_json: Json = False,
) -> None:
    """Write a row for each cell: its prompt, reply and label."""
    from demur.runs.export import export
    from demur.runs.reference_export import FORMATS
    from demur.runs.sources import open_folder

    rows = FORMATS.get(format_, export)(open_folder(folder, say), to)
    say(f"Wrote {rows:,} rows to {to}.")
    if as_json:
        print_json({"rows": rows, "path": str(to)})
