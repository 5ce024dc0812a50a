"""A sweep that is ready to be carried out, by the command line or by a program."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import to_builtins

from demur.api.notices import say
from demur.api.progress import progress_lines
from demur.api.results import Run, View, run_of
from demur.api.stages import fruitless
from demur.engine.tuning import run_on_own_loop
from demur.report.status_text import estimate_blocks
from demur.report.wording import some
from demur.runs.estimate import Estimate
from demur.runs.status import Status
from demur.runs.sweep import Send, Sweep

_LOOK_UP_S = 0.1

# One sweep or several. It is handed the way to send them, and so owns no loop and no signal.
Work = Callable[[Send], Run]


@dataclass(frozen=True)
class Job:
    """`opening` holds the folder while its block lasts. `ended` gives the JSON and its view."""

    opening: AbstractContextManager[Sweep]
    ended: Callable[[Sweep, Status], tuple[dict[str, Any], View]]
    estimate_json: Callable[[dict[str, Any]], dict[str, Any]] = field(default=lambda own: own)

    def __call__(self, send: Send) -> Run:
        with self.opening as sweep:
            if sweep.pace.dry_run:
                return self.forecast(sweep, asyncio.run(sweep.estimate()))
            return self.result(sweep, send(sweep))

    def result(self, sweep: Sweep, status: Status) -> Run:
        value, view = self.ended(sweep, status)
        if why := fruitless(sweep.stored(), status):
            view = replace(view, closing=[*view.closing, f"Error: {why}"], failed=True)
        return run_of(value, view, sweep.books.folder.path, complete=status.complete)

    def forecast(self, sweep: Sweep, estimate: Estimate) -> Run:
        value = self.estimate_json(to_builtins(estimate))
        view = View(partial(estimate_blocks, estimate))
        return run_of(value, view, sweep.books.folder.path, complete=False)


def wait_for(job: Work) -> Run:
    """After a KeyboardInterrupt, it waits for the calls in flight and then raises it."""
    running = _Running(job)
    interruption = None
    while not running.over.is_set():
        try:
            running.over.wait(_LOOK_UP_S)
        except KeyboardInterrupt as error:
            interruption = error
            running.stop()
    if interruption:
        raise interruption
    return running.outcome.result()


async def carry_out(job: Work) -> Run:
    """When cancelled, it waits for the calls in flight first."""
    running = _Running(job)
    outcome = asyncio.wrap_future(running.outcome)
    cancellation = None
    while not outcome.done():
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError as error:
            cancellation = error
            running.stop()
    if cancellation:
        outcome.exception()
        raise cancellation
    return outcome.result()


def stop(sweep: Sweep, sending: "asyncio.Task[Any]") -> None:
    """The first time, nothing more is sent. The second leaves the calls in flight behind."""
    if sweep.interrupted:
        sending.cancel()
        return
    sweep.interrupt()
    in_flight = some(sum(lane.in_flight for lane in sweep.lanes.values()), "call")
    say(f"Stopping. Waiting for {in_flight} in flight; Ctrl-C again leaves them behind.")


class _Running:
    """A thread and a loop of its own: the caller's may be running, busy or blocked."""

    def __init__(self, job: Work) -> None:
        self.outcome: Future[Run] = Future()
        self.over = threading.Event()
        self._job = job
        self._stopped = False
        self._stop: Callable[[], object] = lambda: None
        threading.Thread(target=self._work, name="demur-sweep", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        # The loop is closed if the sweep has just ended.
        with suppress(RuntimeError):
            self._stop()

    def _work(self) -> None:
        try:
            run = self._job(lambda sweep: run_on_own_loop(self._send(sweep)))
        except BaseException as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(run)
        finally:
            self.over.set()

    async def _send(self, sweep: Sweep) -> Status:
        sending = asyncio.create_task(sweep.run())
        self._stop = partial(asyncio.get_running_loop().call_soon_threadsafe, stop, sweep, sending)
        if self._stopped:
            sweep.interrupt()
        showing = asyncio.create_task(progress_lines(sweep))
        try:
            return await sending
        finally:
            showing.cancel()
