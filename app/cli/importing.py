"""`demur import`: one of RefusalBench's snapshots becomes a run folder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, say


def import_(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A snapshot's folder, or a lone adjudicated.csv.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The run folder to make.")],
    data: Annotated[
        Path | None,
        Option(metavar="PROMPTS", help="The prompts. Default: those of the repository above."),
    ] = None,
    models: flags.ModelsFile = None,
    as_json: Json = False,
) -> None:
    """Turn one of RefusalBench's snapshots into a run folder."""
    from demur.cli.summary import print_status
    from demur.runs.importing import import_snapshot
    from demur.runs.status import read_status

    folder = import_snapshot(path, out, say, data, models)
    print_status(read_status(folder), as_json=as_json, per_model=True)
