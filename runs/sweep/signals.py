"""Outliving the signals that end a process, and the terminal that it was started in."""

import io
import os
import signal
from contextlib import suppress
from typing import Any, TextIO

# Windows has no SIGHUP.
HANGUP = getattr(signal, "SIGHUP", None)
ENDING = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, HANGUP)))


def leave_signals_to_the_driver() -> None:
    """For a local worker, which the driver ends once the replies in flight are safe."""

    def overlook(*_: object) -> None:
        """Unlike SIG_IGN, it is not inherited by the programs that a user's function starts."""

    def restore() -> None:
        for number in ENDING:
            if signal.getsignal(number) is overlook:
                signal.signal(number, signal.SIG_DFL)

    for number in ENDING:
        signal.signal(number, overlook)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restore)


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


def forgiving(stream: TextIO) -> TextIO:
    """The stream, but what cannot be written is dropped.

    Once a terminal or a pipe has closed, a `print` would raise in a function that has paid for its
    reply and has yet to return it.
    """
    if os.name == "posix" and isinstance(stream, io.TextIOWrapper):
        with suppress(OSError):
            raw: Any = _Forgiving(stream.fileno(), "w", closefd=False)
            return io.TextIOWrapper(raw, stream.encoding, stream.errors, line_buffering=True)
    return stream
