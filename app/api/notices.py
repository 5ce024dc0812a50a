"""Notices and progress go to standard error, through the `demur` logger."""

import logging
import sys
from contextlib import suppress

from demur.report.text.blocks import printable


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a notebook or a live table replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        # A closed terminal or pipe must not end a run that has calls in flight.
        with suppress(OSError, ValueError):
            print(record.getMessage(), file=sys.stderr, flush=True)


_log = logging.getLogger("demur")
if not _log.handlers:
    _log.addHandler(_StandardError())
    _log.propagate = False
if not _log.level:
    _log.setLevel(logging.INFO)


def say(text: str) -> None:
    _log.warning(printable(text))


def tell_progress(text: str) -> None:
    _log.info(printable(text))
