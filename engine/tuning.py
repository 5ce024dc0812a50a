"""The event loop and collector settings of a process that does nothing but sweep."""

import asyncio
import gc
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_tuned(main: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`. It changes the whole process, so a library must not call it."""
    # With thousands of calls in flight, the collector's defaults take a third of the CPU.
    gc.set_threshold(50_000, 20, 100)
    gc.freeze()
    return asyncio.run(main)
