"""How a benchmark on another thread, which Ctrl-C does not reach, is told to end."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_halt: ContextVar[Event | None] = ContextVar("halt", default=None)


class Halted(BaseException):
    """Unwinds a benchmark as KeyboardInterrupt does, ending its child processes on the way."""


@contextmanager
def halted_on_leaving() -> Iterator[None]:
    """Covers the threads that `asyncio.to_thread` starts inside the block."""
    halt = Event()
    token = _halt.set(halt)
    try:
        yield
    finally:
        halt.set()
        _halt.reset(token)


def check_halt() -> None:
    if (halt := _halt.get()) and halt.is_set():
        raise Halted
