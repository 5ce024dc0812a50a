"""`demur merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from demur.cli.output import Json, present


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The shards' run folders.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The run folder to make, or an earlier merge to add to.")
    ],
    as_json: Json = False,
) -> None:
    """Join the shards of a run into one run folder.

    It removes duplicates, and names any conflict or missing shard.
    """
    from demur.cli.sweeping import INCOMPLETE
    from demur.commands import merge as merge_command

    merged = merge_command.merge(folders, out=out)
    present(merged, as_json=as_json)
    if not merged.complete:
        raise Exit(INCOMPLETE)
