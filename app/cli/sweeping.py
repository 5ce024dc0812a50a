"""Runs a sweep in a terminal: signals, progress, the summary and the exit code."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

import typer

from demur.api.jobs import Brake, Job
from demur.api.results import FRUITLESS, INCOMPLETE, INTERRUPTED
from demur.cli.concluding import check_markdown, conclude, publish
from demur.cli.live import watching
from demur.cli.output import Terminal, present
from demur.engine.tuning import run_tuned
from demur.runs.store.status import Status
from demur.runs.sweep.signals import ENDING, HANGUP
from demur.runs.sweep.sweep import Sweep

WARNING_S = 5


def carry_out(job: Job, terminal: Terminal) -> None:
    with job.opening as sweep:
        check_markdown(terminal, plans=[sweep.plan])
        if sweep.sending.dry_run:
            present(job.forecast(sweep, asyncio.run(sweep.estimate())), as_json=terminal.as_json)
            return
        status = send(sweep)
    result = job.result(sweep, status)
    try:
        publish(result, terminal)
    except OSError:
        if not sweep.interrupted:
            raise
        # The terminal has closed, or the reader of a pipe went with the same signal.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        publish(result, terminal)
    if sweep.interrupted:
        raise typer.Exit(INTERRUPTED)
    conclude(result)
    if not status.complete:
        raise typer.Exit(INCOMPLETE)
    if not result.passed:
        raise typer.Exit(FRUITLESS)


def send(sweep: Sweep) -> Status:
    return run_tuned(_watch(sweep))


async def _watch(sweep: Sweep) -> Status:
    loop = asyncio.get_running_loop()
    running = asyncio.create_task(sweep.run(pause_s=WARNING_S if sys.stderr.isatty() else 0))
    brake = Brake(sweep, running)
    for number in ENDING:
        # Under `nohup` the run is meant to go on.
        if number == HANGUP and signal.getsignal(number) is signal.SIG_IGN:
            continue
        try:
            loop.add_signal_handler(number, brake, number)
        except NotImplementedError:
            signal.signal(number, lambda caught, _: loop.call_soon_threadsafe(brake, caught))
    async with watching(sweep):
        with suppress(asyncio.CancelledError):
            await running
    if sweep.interrupted and HANGUP:
        # The command is ending anyway, and one more of these must not cut its summary short.
        for number in (signal.SIGINT, HANGUP):
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_IGN)
    return sweep.status() if running.cancelled() else running.result()
