"""Keeps what the user's code prints off standard output, which is for results."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

_reserved = threading.Event()


def reserve_standard_output() -> None:
    """For the command line. A program that imports demur keeps its streams as they are."""
    _reserved.set()


class _MainThreadOnly:
    """Standard output for the main thread, and standard error for any other."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        return getattr(self._stream if is_main else sys.stderr, name)


@contextmanager
def printing_aside() -> Iterator[None]:
    """Sends all output to standard error, also that of child processes and compiled code.

    Calls that were left behind and exit handlers may print later, so theirs stays diverted.
    """
    if not _reserved.is_set():
        yield
        return
    results = sys.stdout
    with ExitStack() as stack:
        with suppress(OSError):
            _flush()
            saved = os.dup(1)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, 1)
            stack.callback(_flush)
            os.dup2(2, 1)
        sys.stdout = sys.stderr
        try:
            yield
        finally:
            sys.stdout = (
                results if isinstance(results, _MainThreadOnly) else _MainThreadOnly(results)
            )
            # The last handler to be registered is the first to run.
            atexit.unregister(_divert)
            atexit.register(_divert)


def _divert() -> None:
    _flush()
    sys.stdout = sys.stderr


def _flush() -> None:
    import ctypes

    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        with suppress(OSError, ValueError):
            stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
