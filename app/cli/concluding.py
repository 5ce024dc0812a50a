"""How a command that can gate ends: its result, its Markdown summary and its checks."""

from pathlib import Path

from demur.api.results import Result, Rows, view_of
from demur.cli import gating
from demur.cli.output import present, say, show
from demur.engine.errors import InputError
from demur.runs.export import is_run_file
from demur.runs.lines import cannot_write

_STANDARD_OUTPUT = Path("-")


def check_markdown(to: Path | None, *, as_json: bool) -> None:
    """Ahead of the work, so that a wrong path costs nothing."""
    if to == _STANDARD_OUTPUT and as_json:
        raise InputError("--json and --markdown - both want standard output. Name a file.")
    if to and to != _STANDARD_OUTPUT and (to.is_dir() or not to.parent.is_dir()):
        raise InputError(f"Cannot write {to}. Give --markdown a file in a folder that exists.")
    if to and is_run_file(to):
        raise InputError(f"{to} is one of a run's own files. Give --markdown another name.")


def publish(result: Rows | Result, markdown: Path | None, *, as_json: bool) -> None:
    if markdown == _STANDARD_OUTPUT:
        show(result.to_markdown().rstrip())
        for text in view_of(result).closing:
            say(text)
        return
    present(result, as_json=as_json)
    if markdown:
        try:
            with markdown.open("a", encoding="utf-8", errors="backslashreplace") as file:
                print(result.to_markdown(), file=file)
        except OSError as error:
            raise cannot_write(markdown, error) from None


def conclude(result: Rows | Result) -> None:
    if checks := view_of(result).checks:
        gating.conclude(checks)
