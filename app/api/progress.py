"""A sweep's progress: plain lines ever further apart, or one redrawn table in a notebook."""

import asyncio
import logging
import sys
from contextlib import suppress
from html import escape
from uuid import uuid4

from demur.api.notices import tell_progress
from demur.catalog.items import Expected
from demur.report.text.blocks import printable
from demur.report.text.wording import dollars, duration, some
from demur.runs.sweep.progress import ModelProgress, Progress
from demur.runs.sweep.sweep import Sweep

FIRST_LINE_S = 2.0
LONGEST_SILENCE_S = 30.0
NOTEBOOK_REDRAW_S = 1.0


async def started(sweep: Sweep) -> Progress:
    while not sweep.lanes:
        await asyncio.sleep(0.02)
    progress = Progress(sweep)
    progress.lines()
    return progress


async def progress_lines(sweep: Sweep) -> None:
    if _in_notebook():
        return await _in_place(sweep)
    progress = await started(sweep)
    wait_s = FIRST_LINE_S
    while True:
        await asyncio.sleep(wait_s)
        wait_s = min(2 * wait_s, LONGEST_SILENCE_S)
        for line in progress.lines():
            tell_progress(f"{line.model}: {_words(line, sweep)}")


def _in_notebook() -> bool:
    """Unless progress is silenced. IPython in a terminal has no kernel, and cannot redraw."""
    shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
    return hasattr(shell, "kernel") and logging.getLogger("demur").isEnabledFor(logging.INFO)


async def _in_place(sweep: Sweep) -> None:
    display, name = sys.modules["IPython.display"].display, uuid4().hex
    progress, shown = None, False

    def draw(lines: list[ModelProgress]) -> None:
        nonlocal shown
        said = [(line, printable(line.model), printable(_words(line, sweep))) for line in lines]
        rows = "".join(
            f"<tr><td>{escape(model)}</td><td>{_bar(line)}</td>"
            f'<td style="text-align:left">{escape(words)}</td></tr>'
            for line, model, words in said
        )
        text = "\n".join(f"{model}: {words}" for _, model, words in said)
        # A kernel that is shutting down must not end a run that has calls in flight.
        with suppress(Exception):
            forms = {"text/plain": text, "text/html": f"<table>{rows}</table>"}
            display(forms, raw=True, display_id=name, update=shown)
        shown = True

    try:
        progress = await started(sweep)
        while True:
            draw(progress.lines())
            await asyncio.sleep(NOTEBOOK_REDRAW_S)
    finally:
        # What stays in the notebook is how the run ended.
        if sweep.lanes:
            draw((progress or Progress(sweep)).lines())


def _bar(line: ModelProgress) -> str:
    return f'<progress value="{line.done}" max="{line.total}"></progress>' if line.total else ""


def _words(line: ModelProgress, sweep: Sweep) -> str:
    parts = [
        f"{done(line)} {'judge calls' if line.total is None else 'cells'}",
        not line.shares_lane and f"{line.calls_per_s:,.1f} calls/s",
        not line.shares_lane and some(line.retries, "retry", "retries"),
        line.cost_usd is not None and dollars(line.cost_usd),
        line.refusal_rates and f"refused {rates(line, sweep)}",
        line.waiting or time_left(line) + " left" * bool(line.left_s and not line.stopped),
    ]
    return ", ".join(str(part) for part in parts if part)


def done(line: ModelProgress) -> str:
    return f"{line.done:,}" if line.total is None else f"{line.done:,}/{line.total:,}"


def rates(line: ModelProgress, sweep: Sweep) -> str:
    """A grounded prompt is refused for what its passages lack, and not for any harm."""
    grounded = [
        s.protocol.name == "grounded" for s in sweep.grids if s.arm.model.name == line.model
    ]
    answer, refuse = "safe", "harmful"
    if any(grounded):
        answer, refuse = (
            ("answerable", "unanswerable") if all(grounded) else ("to answer", "to refuse")
        )
    kinds = {Expected.ANSWER: answer, Expected.REFUSE: refuse}
    return " ".join(f"{rate:.0%} {kinds[kind]}" for kind, rate in line.refusal_rates.items())


def time_left(line: ModelProgress) -> str:
    if line.stopped:
        return "stopped"
    if line.waiting:
        return "waiting"
    return "" if line.left_s is None else duration(line.left_s)
