"""The threads that the user's code runs on, so that it can hold up neither the run nor the exit."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any, TypeVar

T = TypeVar("T")


class Daemons(ThreadPoolExecutor):
    """Starts a thread whenever none is idle: the lanes bound the calls in flight.

    The base class joins its threads at exit, and is here only because asyncio asks for it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._idle = Semaphore(0)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Raises RuntimeError if the system allows no more threads."""
        if not self._idle.acquire(blocking=False):
            Thread(target=self._serve, name="demur-function", daemon=True).start()
        future: Future[T] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        return future

    def _serve(self) -> None:
        while True:
            future, job = self._jobs.get()
            settle: Callable[[], None] | None = None
            if future.set_running_or_notify_cancel():
                try:
                    settle = partial(future.set_result, job())
                except BaseException as error:
                    settle = partial(future.set_exception, error)
            # Idle first, or the call that follows this one would start a thread of its own.
            self._idle.release()
            if settle:
                settle()


@cache
def daemons() -> Daemons:
    return Daemons()


@cache
def side_loop() -> asyncio.AbstractEventLoop:
    """The one event loop of all async functions, for as long as their modules' clients live.

    It is not the engine's, whose deadlines must hold even if a function blocks.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(daemons())

    def serve() -> None:
        while True:
            # A task that raises one of these stops its loop, besides failing.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    Thread(target=serve, name="demur-function-loop", daemon=True).start()
    return loop
