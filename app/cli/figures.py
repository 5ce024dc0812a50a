"""`demur figures`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, present


def figures(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE", help="Run folders, DIR@N for label sets, or tables."),
    ],
    *,
    to: Annotated[Path, Option(metavar="DIR", help="The folder to write them to.")],
    formats: Annotated[
        Texts, Option("--format", metavar="svg,png,pdf", help="Default: all three.")
    ] = None,
    only: Annotated[
        Texts, Option(metavar="NAME", help="Only figures with this in their name; repeat for more.")
    ] = None,
    models: flags.ModelsFile = None,
    lineage: flags.Lineage = None,
    capability: flags.Capability = None,
    definition: flags.Definition = None,
    as_json: Json = False,
) -> None:
    """Draw figures for a paper, and print their captions."""
    from demur.commands import figures as figures_command

    result = figures_command.save_figures(
        sources,
        to=to,
        format=formats or ("svg", "png", "pdf"),
        only=only or (),
        models=models,
        lineage=lineage,
        capability=capability,
        definition=definition,
    )
    present(result, as_json=as_json)
