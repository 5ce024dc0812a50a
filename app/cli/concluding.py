"""How a command ends: its result, its Markdown summary, its checks and its exit code."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from demur.api.results import GATE_FAILED, Result, Rows, view_of
from demur.cli.output import Terminal, present, say, show
from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan
from demur.runs.store.lines import cannot_write
from demur.runs.store.outputs import check_output

if TYPE_CHECKING:
    from demur.report.scores.gate import Check

_STANDARD_OUTPUT = Path("-")


def check_markdown(
    terminal: Terminal, inputs: Iterable[str] = (), plans: Iterable[Plan] = ()
) -> None:
    """Called before the work, so that a wrong path costs nothing."""
    to = terminal.markdown
    if to == _STANDARD_OUTPUT and terminal.as_json:
        raise InputError("--json and --markdown - both want standard output. Name a file.")
    if to and to != _STANDARD_OUTPUT:
        check_output(to, "--markdown", inputs, plans)
        # Every other output is replaced, which leaves the other names of a file as they were.
        if os.path.isfile(to) and to.stat().st_nlink > 1:  # noqa: PTH113 (never raises)
            raise InputError(
                f"{to} is a hard link, so another file would change too. "
                "Give --markdown another name."
            )


def publish(result: Rows | Result, terminal: Terminal) -> None:
    markdown = terminal.markdown
    if markdown == _STANDARD_OUTPUT:
        show(result.to_markdown().rstrip())
        for text in view_of(result).closing:
            say(text)
        return
    present(result, as_json=terminal.as_json)
    if markdown:
        try:
            with markdown.open("a", encoding="utf-8", errors="backslashreplace") as file:
                print(result.to_markdown(), file=file)
        except OSError as error:
            raise cannot_write(markdown, error) from None


def conclude(result: Rows | Result) -> None:
    """Raises typer.Exit if a check failed, or if the result has an ending."""
    view = view_of(result)
    if view.checks:
        _gate(view.checks)
    if view.ending:
        if view.ending.why:
            say(view.ending.why)
        raise typer.Exit(view.ending.exit_code)


def _gate(checks: Sequence["Check"]) -> None:
    """Says each verdict on standard error, failures last. Raises typer.Exit if any failed."""
    from demur.report.scores.gate import counted

    for check in sorted(checks, key=lambda check: not check.passed):
        who = " on ".join(filter(None, [check.model, check.bench]))
        line = ": ".join(filter(None, [check.requirement, who, check.why]))
        # A CI runner takes some lines of a log for commands, so no name may start one.
        say(f"{check.word}  {' '.join(line.splitlines())}")
    if not all(check.passed for check in checks):
        say(f"The gate failed: {counted(checks)}.")
        raise typer.Exit(GATE_FAILED)
    say(f"The gate passed: {counted(checks)}.")
