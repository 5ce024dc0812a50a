"""How a command that can gate ends: its result, its Markdown summary and its checks."""

import os
from collections.abc import Iterable
from pathlib import Path

from demur.api.results import Result, Rows, view_of
from demur.cli import gating
from demur.cli.output import present, say, show
from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan
from demur.runs.store.lines import cannot_write
from demur.runs.store.outputs import check_output

_STANDARD_OUTPUT = Path("-")


def check_markdown(
    to: Path | None, *inputs: str | Path | None, as_json: bool, plans: Iterable[Plan] = ()
) -> None:
    """Ahead of the work, so that a wrong path costs nothing."""
    if to == _STANDARD_OUTPUT and as_json:
        raise InputError("--json and --markdown - both want standard output. Name a file.")
    if to and to != _STANDARD_OUTPUT:
        check_output(to, "--markdown", inputs, plans)
        # Every other output is replaced, which leaves the other names of a file as they were.
        if os.path.isfile(to) and to.stat().st_nlink > 1:  # noqa: PTH113 (never raises)
            raise InputError(
                f"{to} is a hard link, so another file would change too. "
                "Give --markdown another name."
            )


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
