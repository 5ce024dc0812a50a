"""`demur status`, `demur score` and `demur export`: the commands that only read a run."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli.flags import RunFolder, Texts
from demur.cli.output import Json, print_json, say


class Interval(StrEnum):
    CLUSTERED = "clustered"
    WILSON = "wilson"
    BOOTSTRAP = "bootstrap"


def status(folder: RunFolder, as_json: Json = False) -> None:
    """Show how far a run is, also while it is running."""
    from demur.cli.summary import print_status
    from demur.runs.folder import Folder
    from demur.runs.status import read_status

    print_status(read_status(Folder(folder, say)), as_json=as_json, per_model=True)


def score(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A run folder.")],
    by: Annotated[
        Texts, Option(metavar="COL,COL", help="Split by columns of the prompts, or by trial.")
    ] = None,
    interval: Annotated[
        Interval, Option(help="How the 95% interval is made.")
    ] = Interval.CLUSTERED,
    definition: Annotated[
        str | None,
        Option(metavar="NAME", help="What counts as a refusal. Default: the data set's own."),
    ] = None,
    resamples: Annotated[
        int, Option(min=100, max=1_000_000, metavar="N", help="Draws of the bootstrap.")
    ] = 10_000,
    seed: Annotated[int, Option(min=0, metavar="N", help="The bootstrap's seed.")] = 0,
    as_json: Json = False,
) -> None:
    """Give each model's refusal rate, with its interval and what was left out."""
    from demur.cli.summary import print_scores
    from demur.report.score import Method, score
    from demur.runs.stored import open_run

    run = open_run(source, say)
    columns = [name.strip() for text in by or [] for name in text.split(",") if name.strip()]
    method = Method(interval.value, definition, resamples, seed)
    if as_json:
        print_json(score(run, columns, method)[0])
    else:
        print_scores(run, columns, method)


def export(
    folder: RunFolder,
    to: Annotated[Path, Option(metavar="FILE", help="A .csv or .jsonl file to write.")],
    as_json: Json = False,
) -> None:
    """Write a row for each cell: its prompt, reply and label."""
    from demur.runs.export import export
    from demur.runs.stored import open_run

    rows = export(open_run(folder, say), to)
    say(f"Wrote {rows:,} rows to {to}.")
    if as_json:
        print_json({"rows": rows, "path": str(to)})
