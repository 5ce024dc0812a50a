"""`demur import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, present


def import_(
    path: Annotated[
        Path,
        Argument(metavar="PATH", help="A log or folder of logs, a snapshot, or adjudicated.csv."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The run folder to make.")],
    data: Annotated[
        Path | None,
        Option(metavar="PROMPTS", help="The prompts. Default: those of the repository above."),
    ] = None,
    models: flags.ModelsFile = None,
    as_json: Json = False,
) -> None:
    """Turn Inspect AI's logs, or one of RefusalBench's snapshots, into a run folder."""
    from demur.commands import import_ as import_command

    present(import_command.import_run(path, out=out, data=data, models=models), as_json=as_json)
