"""`demur prompts`: build, validate and freeze a set of tiered prompts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from demur.cli import flags
from demur.cli.output import Json, present, say
from demur.engine.errors import InputError
from demur.report.text.wording import some

if TYPE_CHECKING:
    from demur.api.options import Sending
    from demur.api.results import Result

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
    from demur.commands import prompts

    result = prompts.build_prompts(source, out=out, min_chars=min_chars, max_chars=max_chars)
    _conclude(result, "Nothing was written.", as_json=as_json)


@app.command()
@flags.sharing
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
    sending: "Sending",
    as_json: Json = False,
) -> None:
    """List every problem of a prompt set."""
    from demur.cli.sweeping import carry_out
    from demur.commands import prompts

    if not audit and (judge or out or sending["config"] or sending["redo"]):
        raise InputError("--judge, --out, --config and --redo go with --audit. Add that.")
    result = prompts.validate_prompts(path, min_chars=min_chars, max_chars=max_chars)
    if not audit or not result["valid"]:
        _conclude(result, "No audit was run." if audit else "", as_json=as_json)
        return
    job = prompts.audit_prompts(
        path,
        judge=judge or (),
        out=out,
        judge_max_tokens=judge_max_tokens,
        judge_effort=judge_effort,
        min_chars=min_chars,
        max_chars=max_chars,
        **sending,
    )
    if not as_json:
        present(result, as_json=False)
    carry_out(job, as_json=as_json)


@app.command()
def freeze(
    path: Annotated[Path, Argument(metavar="DIR", help="A prompt folder.")],
    min_chars: MinChars = MIN_CHARS,
    max_chars: MaxChars = MAX_CHARS,
    as_json: Json = False,
) -> None:
    """Record the hashes of a valid set, so that any edit is caught."""
    from demur.commands import prompts

    result = prompts.freeze_prompts(path, min_chars=min_chars, max_chars=max_chars)
    _conclude(result, "Nothing was written.", as_json=as_json)


def _conclude(result: "Result", undone: str, *, as_json: bool) -> None:
    """Prints the findings, and ends the command if there are errors."""
    present(result, as_json=as_json)
    if not result["valid"]:
        counts = (some(len(result[f"{kind}s"]), kind) for kind in ("error", "warning"))
        say(f"{result['path']} is not valid: {', '.join(counts)}. {undone}".rstrip())
        raise typer.Exit(InputError.exit_code)
