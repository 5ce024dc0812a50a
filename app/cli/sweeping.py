"""Runs a sweep in a terminal: signals, progress, the summary and the exit code."""

import asyncio
import gc
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress

import typer

from demur.cli.live import watching
from demur.cli.output import say
from demur.cli.summary import print_estimate, print_scores, print_status
from demur.report.score import Asked
from demur.runs.status import Status
from demur.runs.sweep import Sweep

INCOMPLETE = 3
INTERRUPTED = 130
WARNING_S = 5


def carry_out(opening: AbstractContextManager[Sweep], *, as_json: bool) -> None:
    with opening as sweep:
        if sweep.pace.dry_run:
            print_estimate(asyncio.run(sweep.estimate()), as_json=as_json)
            return
        sweep, status = drive(nullcontext(sweep))
    if not as_json and status.cells.scored and not sweep.interrupted:
        print_scores(sweep.stored(), Asked())
    print_status(status, as_json=as_json, per_model=False)
    if sweep.interrupted:
        raise typer.Exit(INTERRUPTED)
    if not status.complete:
        raise typer.Exit(INCOMPLETE)


def drive(opening: AbstractContextManager[Sweep]) -> tuple[Sweep, Status]:
    # With thousands of calls in flight, the collector's defaults take a third of the CPU.
    gc.set_threshold(50_000, 20, 100)
    with opening as sweep:
        gc.freeze()
        return sweep, asyncio.run(_watch(sweep))


async def _watch(sweep: Sweep) -> Status:
    loop = asyncio.get_running_loop()
    running = asyncio.create_task(sweep.run(pause_s=WARNING_S if sys.stderr.isatty() else 0))

    def interrupt() -> None:
        if sweep.interrupted:
            running.cancel()
            return
        sweep.interrupt()
        in_flight = sum(lane.in_flight for lane in sweep.lanes.values())
        say(
            f"Stopping. Waiting for {in_flight:,} calls in flight; Ctrl-C again leaves them behind."
        )

    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, interrupt)
        except NotImplementedError:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt))
    async with watching(sweep):
        with suppress(asyncio.CancelledError):
            return await running
    return sweep.status()
