"""The `demur` command. Each subcommand imports what it needs when it runs, so help is instant."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from demur import __version__
from demur.cli import (
    analyze,
    bench,
    compare,
    demo,
    figures,
    generate,
    importing,
    listing,
    measure,
    merge,
    prompts,
    report,
    results,
    run,
    select,
    simulate,
    spot_check,
    verify,
)
from demur.cli.output import say
from demur.engine.errors import DemurError
from demur.providers.functions.output import reserve_standard_output
from demur.runs.sweep.signals import forgiving

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    # A traceback that shows local variables could show a key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "resume": run.resume,
    "status": results.status,
    "score": results.score,
    "analyze": analyze.analyze,
    "compare": compare.compare,
    "figures": figures.figures,
    "report": report.report,
    "judge": run.judge,
    "measure": measure.measure,
    "spot-check": spot_check.spot_check,
    "generate": generate.generate,
    "verify": verify.verify,
    "select": select.select,
    "export": results.export,
    "import": importing.import_,
    "merge": merge.merge,
    "list": listing.list_,
    "demo": demo.demo,
    "simulate": simulate.simulate,
    "bench": bench.bench,
}
for name, command in COMMANDS.items():
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(prompts.app, name="prompts")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"demur {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Measure when language models refuse, and whether they were right to.

    Start with `demur demo`, which needs no key.
    """


def main() -> None:
    reserve_standard_output()
    sys.stderr = forgiving(sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="demur")
    except DemurError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
