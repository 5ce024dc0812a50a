"""The event loop and collector settings that suit thousands of calls in flight."""

import asyncio
import gc
import selectors
import sys
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_EVENTS_PER_TURN = 64
_EVENTS_PER_POLL = 512


class _FewAtATime(selectors.DefaultSelector):
    """Hands the loop a few of the ready sockets at each turn.

    Given thousands at once, the loop takes them all through each step before any goes on to the
    next. No new call then leaves until the last reply is read, and they all come back together.
    """

    def __init__(self) -> None:
        super().__init__()
        self._ready: deque[tuple[selectors.SelectorKey, int]] = deque()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = self._ready
        if not ready:
            found = super().select(timeout)
            if len(found) <= _EVENTS_PER_TURN:
                return found
            # A new connection has a call waiting to leave, so it goes ahead of the replies.
            found.sort(key=lambda event: not event[1] & selectors.EVENT_WRITE)
            ready.extend(found[:_EVENTS_PER_POLL])
        taken = [ready.popleft() for _ in range(min(len(ready), _EVENTS_PER_TURN))]
        # A socket may have been closed meanwhile. One that is still ready is reported again.
        registered = self.get_map()
        return [event for event in taken if registered.get(event[0].fd) is event[0]]


def run_on_own_loop(main: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`."""
    with asyncio.Runner(loop_factory=None if sys.platform == "win32" else _new_loop) as runner:
        return runner.run(main)


def run_tuned(main: Coroutine[Any, Any, T]) -> T:
    tune_collector()
    return run_on_own_loop(main)


def tune_collector() -> None:
    """It changes the whole process, so a library must not call it."""
    # With thousands of calls in flight, the collector's defaults take a third of the CPU.
    gc.set_threshold(50_000, 20, 100)
    gc.freeze()


def speed_up_sockets(loop: asyncio.AbstractEventLoop) -> None:
    """Has aiofastnet make the loop's outgoing connections, where it can be imported.

    asyncio does TLS in Python, and fills a buffer of 256 kB for each connection.
    """
    if loop.get_exception_handler() is not None:
        return
    with suppress(ImportError):
        import aiofastnet

        for name in ("create_connection", "start_tls"):
            setattr(loop, name, partial(getattr(aiofastnet, name), loop))
        loop.set_exception_handler(_mend)


def _mend(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Makes up for two faults of aiofastnet 1.2, and reports all else."""
    error, callback = context.get("exception"), getattr(context.get("handle"), "_callback", None)
    read_on = getattr(getattr(callback, "__self__", None), "_retry_ssl_read", None)
    if read_on and isinstance(error, NotImplementedError):
        # After a pause in a long reply, it fails to read what it has received already.
        read_on()
    elif error is not ConnectionResetError:
        # The bare class stands for a hang-up during a handshake, which the call is told of too.
        loop.default_exception_handler(context)


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop(_FewAtATime())
    # The same clock, without the wrapper: it is read several times for each call.
    loop.time = time.monotonic  # type: ignore[method-assign]
    speed_up_sockets(loop)
    return loop
