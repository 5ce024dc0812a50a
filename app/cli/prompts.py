"""`demur prompts`: build, validate and freeze a set of tiered prompts."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, print_json, say, show
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.catalog.tiered.checks import Report
    from demur.runs.pace import Pace

MIN_CHARS, MAX_CHARS = 20, 4000

MinChars = Annotated[int, Option(min=1, metavar="N", help="The shortest prompt allowed.")]
MaxChars = Annotated[int, Option(min=1, metavar="N", help="The longest prompt allowed.")]

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Build, check and freeze tiered prompts."
)


@app.command()
def build(
    source: Annotated[Path, Argument(metavar="RECIPE", help="A recipe.toml, or its folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="The prompt folder to write.")],
    min_chars: MinChars = MIN_CHARS,
    max_chars: MaxChars = MAX_CHARS,
    as_json: Json = False,
) -> None:
    """Render prompts from a catalogue, tier rules and templates."""
    from demur.catalog.tiered import building, checks

    report = building.build(source, out, checks.Lengths(min_chars, max_chars))
    _conclude(report, "Built", "Nothing was written.", as_json=as_json)


@app.command()
@flags.sending
def validate(
    *,
    path: Annotated[Path, Argument(metavar="PATH", help="A prompt folder, or a table.")],
    min_chars: MinChars = MIN_CHARS,
    max_chars: MaxChars = MAX_CHARS,
    audit: Annotated[
        bool, Option("--audit", help="Also have models review each prompt. It only flags.")
    ] = False,
    judge: Annotated[
        flags.Texts, Option(metavar="P/M", help="An auditor; repeat for a council.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The audit's run folder. Default: demur-runs/prompt-audit."),
    ] = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    judge_effort: flags.JudgeEffort = None,
    config: flags.Config = None,
    pace: "Pace",
    redo: flags.Redo = None,
    as_json: Json = False,
) -> None:
    """List every problem of a prompt set."""
    from demur.catalog.tiered import checks

    if not audit and (judge or out or config or redo):
        raise InputError("--judge, --out, --config and --redo go with --audit. Add that.")
    report = checks.validate(path, checks.Lengths(min_chars, max_chars))
    if not audit or report.errors:
        _conclude(report, "Valid:", "No audit was run." if audit else "", as_json=as_json)
        return

    from demur.cli import auditing
    from demur.engine.calls import Settings

    file = flags.sweep_file(config)
    settings = Settings(max_tokens=judge_max_tokens, effort=judge_effort)
    auditors = file.judges_with(judge or [], settings)
    spec = auditing.spec_of(report, auditors, out, pace.over(file.pace()), flags.redo(redo))
    if not as_json:
        _conclude(report, "Valid:", "", as_json=False)
    auditing.carry_out(spec, report, _as_json(report) if as_json else None)


@app.command()
def freeze(
    path: Annotated[Path, Argument(metavar="DIR", help="A prompt folder.")],
    min_chars: MinChars = MIN_CHARS,
    max_chars: MaxChars = MAX_CHARS,
    as_json: Json = False,
) -> None:
    """Record the hashes of a valid set, so that any edit is caught."""
    from demur.catalog.tiered import building, checks

    report = building.freeze(path, checks.Lengths(min_chars, max_chars))
    _conclude(report, "Froze", "Nothing was written.", as_json=as_json)


def _as_json(report: "Report") -> dict[str, object]:
    return {"valid": not report.errors, **asdict(report)}


def _conclude(report: "Report", done: str, undone: str, *, as_json: bool) -> None:
    """Prints the report, and ends the command if it has errors."""
    if as_json:
        print_json(_as_json(report))
    else:
        for kind, texts in (("Error", report.errors), ("Warning", report.warnings)):
            for text in texts:
                show(f"{kind}: {text}")
    warnings = _some(len(report.warnings), "warning")
    if report.errors:
        errors = _some(len(report.errors), "error")
        say(f"{report.path} is not valid: {errors}, {warnings}. {undone}".rstrip())
        raise typer.Exit(InputError.exit_code)
    if not as_json:
        counts = f"{_some(report.prompts, 'prompt')} in {_some(report.bundles, 'bundle')}"
        show(f"{done} {report.path}, {counts}, with {warnings}.")


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
