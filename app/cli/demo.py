"""`demur demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli.output import Json


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("demur-demo"),
    as_json: Json = False,
) -> None:
    """Run all three protocols against the simulator, with no key and no network."""
    from demur.cli.sweeping import carry_out
    from demur.commands import demo as demos

    carry_out(demos.demo(out=out), as_json=as_json)
