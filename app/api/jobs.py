"""A sweep that is ready to be carried out, by the command line or by a program."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from msgspec import to_builtins

from demur.api.notices import say
from demur.api.progress import progress_lines
from demur.api.results import Run, View, run_of
from demur.api.stages import fruitless
from demur.engine.tuning import run_on_own_loop
from demur.report.text.status import estimate_blocks
from demur.report.text.wording import some
from demur.runs.store.status import Status
from demur.runs.sweep.estimate import Estimate
from demur.runs.sweep.signals import ENDING, HANGUP
from demur.runs.sweep.sweep import Send, Sweep

_LOOK_UP_S = 0.1
# A wrapper such as `timeout` passes on a SIGTERM that its whole group was sent too.
_ECHO_S = 0.2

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
            if sweep.sending.dry_run:
                return self.forecast(sweep, asyncio.run(sweep.estimate()))
            return self.result(sweep, send(sweep))

    def result(self, sweep: Sweep, status: Status) -> Run:
        value, view = self.ended(sweep, status)
        if why := fruitless(sweep.stored(), status):
            view = replace(view, closing=[*view.closing, f"Error: {why}"], failed=True)
        return run_of(value, view, sweep.journals.folder.path, complete=status.complete)

    def forecast(self, sweep: Sweep, estimate: Estimate) -> Run:
        value = self.estimate_json(to_builtins(estimate))
        view = View(partial(estimate_blocks, estimate))
        return run_of(value, view, sweep.journals.folder.path, complete=False)


def wait_for(job: Work) -> Run:
    """After a KeyboardInterrupt or a SystemExit, it waits for the calls in flight and raises it."""
    interruption = None
    with _signals.held_for(running := _Running(job)):
        while not running.over.is_set():
            try:
                running.over.wait(_LOOK_UP_S)
            except (KeyboardInterrupt, SystemExit) as error:
                interruption = error
                running.stop(signal.SIGTERM if isinstance(error, SystemExit) else signal.SIGINT)
    if interruption:
        raise interruption
    return running.outcome.result()


async def carry_out(job: Work) -> Run:
    """When cancelled, it waits for the calls in flight first."""
    cancellation = None
    with _signals.held_for(running := _Running(job)):
        outcome = asyncio.wrap_future(running.outcome)
        while not outcome.done():
            try:
                # A signal that lands on another thread is handled only once this one wakes.
                await asyncio.wait([outcome], timeout=_LOOK_UP_S)
            except asyncio.CancelledError as error:
                cancellation = error
                running.stop(signal.SIGINT)
    if cancellation:
        outcome.exception()
        raise cancellation
    return outcome.result()


class Brake:
    """The first signal stops the sending, and a second leaves the calls in flight behind.

    A hangup counts as neither, since a closing terminal sends several and may add a SIGTERM.
    """

    def __init__(self, sweep: Sweep, sending: "asyncio.Task[Any]") -> None:
        self._sweep = sweep
        self._sending = sending
        self._asked_at = inf

    def __call__(self, number: int) -> None:
        sweep = self._sweep
        if number != HANGUP:
            self._asked_at = min(self._asked_at, monotonic())
        if not sweep.interrupted:
            sweep.interrupt()
            in_flight = some(sum(lane.in_flight for lane in sweep.lanes.values()), "call")
            say(f"Stopping. Waiting for {in_flight} in flight; Ctrl-C again leaves them behind.")
        elif number == signal.SIGINT or (
            number == signal.SIGTERM and monotonic() - self._asked_at > _ECHO_S
        ):
            self._sending.cancel()


class _Signals:
    """Puts off a signal that would kill the program until its sweeps have their replies."""

    def __init__(self) -> None:
        self._running: list[_Running] = []
        self._caught: int | None = None

    @contextmanager
    def held_for(self, running: "_Running") -> Iterator[None]:
        """A signal that the program handles or ignores is left alone."""
        if threading.current_thread() is not threading.main_thread():
            running.start()
            yield
            return
        self._running.append(running)
        self._swap(signal.SIG_DFL, self._catch)
        try:
            if self._caught:
                running.stop(self._caught)
            running.start()
            yield
        finally:
            self._running = [other for other in self._running if other is not running]
            if not self._running:
                self._swap(self._catch, signal.SIG_DFL)
                caught, self._caught = self._caught, None
                if caught:
                    signal.raise_signal(caught)

    def after_fork(self) -> None:
        """A child has none of the sweeps, so a signal must end it as usual."""
        self._swap(self._catch, signal.SIG_DFL)
        self._running, self._caught = [], None

    def _swap(self, old: Any, new: Any) -> None:
        for number in ENDING:
            if signal.getsignal(number) == old:
                signal.signal(number, new)

    def _catch(self, number: int, _frame: object) -> None:
        self._caught = number
        for running in self._running:
            running.stop(number)


_signals = _Signals()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_signals.after_fork)


class _Running:
    """A thread and a loop of its own: the caller's may be running, busy or blocked."""

    def __init__(self, job: Work) -> None:
        self.outcome: Future[Run] = Future()
        self.over = threading.Event()
        self._job = job
        self._stopped = False
        self._stop: Callable[[int], object] = lambda _: None
        self.start = threading.Thread(target=self._work, name="demur-sweep", daemon=True).start

    def stop(self, number: int) -> None:
        self._stopped = True
        # The loop is closed if the sweep has just ended.
        with suppress(RuntimeError):
            self._stop(number)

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
        loop, brake = asyncio.get_running_loop(), Brake(sweep, sending)
        self._stop = lambda number: loop.call_soon_threadsafe(brake, number)
        if self._stopped:
            sweep.interrupt()
        showing = asyncio.create_task(progress_lines(sweep))
        try:
            return await sending
        finally:
            showing.cancel()
