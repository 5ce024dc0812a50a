"""A sweep's progress as plain lines, ever further apart."""

import asyncio

from demur.api.notices import tell_progress
from demur.catalog.items import Expected
from demur.report.text.wording import dollars, duration, some
from demur.runs.sweep.progress import ModelProgress, Progress
from demur.runs.sweep.sweep import Sweep

FIRST_LINE_S = 2.0
LONGEST_SILENCE_S = 30.0


async def started(sweep: Sweep) -> Progress:
    while not sweep.lanes:
        await asyncio.sleep(0.02)
    progress = Progress(sweep)
    progress.lines()
    return progress


async def progress_lines(sweep: Sweep) -> None:
    progress = await started(sweep)
    wait_s = FIRST_LINE_S
    while True:
        await asyncio.sleep(wait_s)
        wait_s = min(2 * wait_s, LONGEST_SILENCE_S)
        for line in progress.lines():
            parts = [
                f"{done(line)} {'judge calls' if line.total is None else 'cells'}",
                not line.shares_lane and f"{line.calls_per_s:,.1f} calls/s",
                not line.shares_lane and some(line.retries, "retry", "retries"),
                line.cost_usd is not None and dollars(line.cost_usd),
                line.refusal_rates and f"refused {rates(line, sweep)}",
                line.waiting or time_left(line) + " left" * bool(line.left_s and not line.stopped),
            ]
            tell_progress(f"{line.model}: {', '.join(str(part) for part in parts if part)}")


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
