"""A gate's verdicts, and the exit code that CI acts on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from demur.cli.output import say

if TYPE_CHECKING:
    from demur.report.scores.gate import Check

GATE_FAILED = 4


def conclude(checks: Sequence["Check"]) -> None:
    """Says each verdict on standard error, failures last. Raises typer.Exit if any failed."""
    if not checks:
        return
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
