"""Keeps what the user's code prints off standard output, which is for results."""

import atexit
import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

_reserved = threading.Event()
_kept: list[object] = []


def reserve_standard_output() -> None:
    """For the command line. A program that imports demur keeps its streams as they are."""
    _reserved.set()
    _unlock_standard_error()


def _unlock_standard_error() -> None:
    """Takes the buffer, and so its lock, from under standard error.

    Python aborts at exit if a thread that was left behind holds that lock.
    """
    stream = sys.stderr
    if isinstance(stream, io.TextIOWrapper) and isinstance(stream.buffer, io.BufferedWriter):
        # Freeing it would close the file beneath.
        _kept.append(stream)
        stream.flush()
        raw: Any = stream.buffer.raw
        unlocked = io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True)
        sys.stderr = sys.__stderr__ = unlocked  # type: ignore[misc]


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
        _replace(sys.stderr)
        try:
            yield
        finally:
            _replace(results if isinstance(results, _MainThreadOnly) else _MainThreadOnly(results))
            # The last handler to be registered is the first to run.
            atexit.unregister(_divert)
            atexit.register(_divert)


def _divert() -> None:
    _flush()
    _replace(sys.stderr)


def _replace(standard_output: TextIO | _MainThreadOnly) -> None:
    # `print` holds no reference to its stream, and crashes if another thread frees that halfway.
    _kept.append(sys.stdout)
    sys.stdout = standard_output


def _flush() -> None:
    import ctypes

    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        with suppress(OSError, ValueError):
            stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
