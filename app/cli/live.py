"""Progress on standard error: a live table on a terminal, plain lines anywhere else."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from demur.api.progress import done, progress_lines, rates, started, time_left
from demur.cli.output import console
from demur.report.text.blocks import printable
from demur.report.text.wording import dollars
from demur.runs.sweep.progress import ModelProgress
from demur.runs.sweep.sweep import Sweep

if TYPE_CHECKING:
    from rich.table import Table

REDRAW_S = 0.5


@asynccontextmanager
async def watching(sweep: Sweep) -> AsyncIterator[None]:
    live = sys.stderr.isatty() and not console(stderr=True).is_dumb_terminal
    showing = asyncio.create_task((_table if live else progress_lines)(sweep))
    try:
        yield
    finally:
        showing.cancel()
        await asyncio.wait([showing])


async def _table(sweep: Sweep) -> None:
    from rich.live import Live

    progress = await started(sweep)
    screen = console(stderr=True)
    with Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            live.update(_draw(sweep, progress.lines(), screen.width), refresh=True)
            await asyncio.sleep(REDRAW_S)


def _draw(sweep: Sweep, lines: Sequence[ModelProgress], width: int) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table

    refused = "refused" * any(grid.protocol.custom is None for grid in sweep.grids)
    numbers = ("done", "calls/s", "in flight", "retries", "cost", refused, "left")
    table = Table(
        Column("model", overflow="fold"),
        "",
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        caption=printable(" ".join(sweep.waiting.values())) or None,
        caption_justify="left",
        box=None,
        pad_edge=False,
        collapse_padding=width < 110,
    )
    for line in lines:
        bar = line.total and width >= 100 and ProgressBar(line.total, line.done, width=16)
        of_lane = (
            f"{line.calls_per_s:,.1f}",
            f"{line.in_flight:,}",
            f"{line.retries:,}",
            "?" if line.cost_usd is None else dollars(line.cost_usd),
        )
        table.add_row(
            printable(line.model),
            bar or "",
            done(line),
            *("" if line.shares_lane else figure for figure in of_lane),
            "(judge)" if line.total is None else rates(line, sweep),
            time_left(line),
        )
    return table
