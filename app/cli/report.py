"""`demur report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, present


def report(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE", help="Run folders, or tables of labels.")
    ],
    to: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    no_text: Annotated[
        bool, Option("--no-text", help="Leave out every prompt and reply, to publish the page.")
    ] = False,
    models: flags.ModelsFile = None,
    lineage: flags.Lineage = None,
    capability: flags.Capability = None,
    definition: flags.Definition = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's title.")] = None,
    as_json: Json = False,
) -> None:
    """Write one HTML page, with the findings, figures and replies."""
    from demur.commands import report as report_command

    result = report_command.write_report(
        sources,
        to=to,
        no_text=no_text,
        models=models,
        lineage=lineage,
        capability=capability,
        definition=definition,
        title=title,
    )
    present(result, as_json=as_json)
