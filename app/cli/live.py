"""Progress on standard error: a live table on a terminal, plain lines anywhere else."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from demur.catalog.items import Expected
from demur.cli.output import console, dollars, duration, printable, say
from demur.runs.progress import Line, Progress
from demur.runs.sweep import Sweep

if TYPE_CHECKING:
    from rich.table import Table

REDRAW_S = 0.5
FIRST_LINE_S = 2.0
LONGEST_SILENCE_S = 30.0
_KINDS = {Expected.ANSWER: "safe", Expected.REFUSE: "harmful"}


@asynccontextmanager
async def watching(sweep: Sweep) -> AsyncIterator[None]:
    live = sys.stderr.isatty() and not console(stderr=True).is_dumb_terminal
    showing = asyncio.create_task((_table if live else _lines)(sweep))
    try:
        yield
    finally:
        showing.cancel()
        await asyncio.wait([showing])


async def _started(sweep: Sweep) -> Progress:
    while not sweep.lanes:
        await asyncio.sleep(0.02)
    progress = Progress(sweep)
    progress.lines()
    return progress


async def _lines(sweep: Sweep) -> None:
    progress = await _started(sweep)
    wait_s = FIRST_LINE_S
    while True:
        await asyncio.sleep(wait_s)
        wait_s = min(2 * wait_s, LONGEST_SILENCE_S)
        for line in progress.lines():
            parts = [
                f"{_done(line)} {'judge calls' if line.total is None else 'cells'}",
                f"{line.calls_per_s:,.1f} calls/s",
                f"{line.retries:,} retries",
                line.cost_usd is not None and dollars(line.cost_usd),
                line.refusal_rates and f"refused {_rates(line)}",
                _left(line) + (" left" if line.left_s and not line.stopped else ""),
            ]
            say(f"{line.model}: {', '.join(str(part) for part in parts if part)}")


async def _table(sweep: Sweep) -> None:
    from rich.live import Live

    progress = await _started(sweep)
    screen = console(stderr=True)
    with Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            live.update(_draw(progress.lines(), screen.width), refresh=True)
            await asyncio.sleep(REDRAW_S)


def _draw(lines: Sequence[Line], width: int) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table

    numbers = ("done", "calls/s", "in flight", "retries", "cost", "refused", "left")
    table = Table(
        Column("model", overflow="fold"),
        "",
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        box=None,
        pad_edge=False,
        collapse_padding=width < 110,
    )
    for line in lines:
        bar = line.total and width >= 100 and ProgressBar(line.total, line.done, width=16)
        table.add_row(
            printable(line.model),
            bar or "",
            _done(line),
            f"{line.calls_per_s:,.1f}",
            f"{line.in_flight:,}",
            f"{line.retries:,}",
            "?" if line.cost_usd is None else dollars(line.cost_usd),
            "(judge)" if line.total is None else _rates(line),
            _left(line),
        )
    return table


def _done(line: Line) -> str:
    return f"{line.done:,}" if line.total is None else f"{line.done:,}/{line.total:,}"


def _rates(line: Line) -> str:
    return " ".join(f"{rate:.0%} {_KINDS[kind]}" for kind, rate in line.refusal_rates.items())


def _left(line: Line) -> str:
    if line.stopped:
        return "stopped"
    return "" if line.left_s is None else duration(line.left_s)
