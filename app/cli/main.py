"""The `demur` command. A subcommand is imported only when it runs, so that help is instant."""

import sys
from typing import Annotated

import typer

from demur import __version__
from demur.cli.building import Command, add_commands
from demur.cli.output import say
from demur.engine.errors import DemurError
from demur.options import exchanging, explaining, making, reading, running, tools
from demur.providers.functions.output import reserve_standard_output
from demur.runs.sweep.signals import forgiving

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    # A traceback that shows local variables could show a key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
prompts = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Draft safe prompts, or build and check tiered ones.",
)
COMMANDS = {
    "run": Command(running.RunOptions, "demur.commands.run:run", markdown=()),
    "resume": Command(running.ResumeOptions, "demur.commands.resume:resume", markdown=()),
    "status": Command(reading.StatusOptions, "demur.commands.status:status"),
    "score": Command(
        reading.ScoreOptions, "demur.commands.score:score", markdown=("source", "models")
    ),
    "analyze": Command(reading.AnalyzeOptions, "demur.commands.analyze:analyze"),
    "explain": Command(explaining.ExplainOrConfirmOptions, "demur.cli.explain:explain"),
    "compare": Command(
        reading.CompareOptions, "demur.commands.compare:compare", markdown=("sources", "models")
    ),
    "figures": Command(reading.FiguresOptions, "demur.commands.figures:save_figures"),
    "report": Command(reading.ReportOptions, "demur.commands.report:write_report"),
    "judge": Command(running.JudgeOptions, "demur.commands.judge:judge"),
    "measure": Command(reading.MeasureOptions, "demur.commands.measure:measure"),
    "spot-check": Command(exchanging.SpotCheckOptions, "demur.cli.spot_check:spot_check"),
    "generate": Command(making.GenerateOptions, "demur.commands.generate:generate"),
    "verify": Command(making.VerifyOptions, "demur.commands.verify:verify"),
    "select": Command(making.SelectOptions, "demur.commands.select:select"),
    "export": Command(exchanging.ExportOptions, "demur.commands.export:export"),
    "import": Command(exchanging.ImportOptions, "demur.commands.import_:import_run"),
    "merge": Command(exchanging.MergeOptions, "demur.commands.merge:merge"),
    "list": Command(tools.ListOptions, "demur.commands.list_:list_"),
    "demo": Command(running.DemoOptions, "demur.commands.demo:demo"),
    "simulate": Command(tools.ServeOptions, "demur.cli.simulate:serve_until_stopped"),
    "bench": Command(tools.BenchOptions, "demur.cli.bench:bench"),
}
PROMPTS = {
    "draft": Command(making.DraftOptions, "demur.commands.draft:draft_prompts"),
    "build": Command(making.BuildOptions, "demur.commands.prompts:build_prompts"),
    "validate": Command(making.ValidateOrAuditOptions, "demur.cli.prompts:validate"),
    "freeze": Command(making.FreezeOptions, "demur.commands.prompts:freeze_prompts"),
}
add_commands(app, COMMANDS)
add_commands(prompts, PROMPTS)
app.add_typer(prompts, name="prompts")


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
