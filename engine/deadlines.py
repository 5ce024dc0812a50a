"""The deadline of every attempt in flight, on one timer.

All attempts are given the same time, so they expire in the order in which they began. That spares
each the timer and the context manager of `asyncio.timeout`.
"""

import asyncio
from typing import Any


class Deadlines:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._began: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, now: float) -> asyncio.Task[Any]:
        """The current task, which is cancelled unless `end` is called in time."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._began[task] = now
        if self._timer is None:
            self._wake_at(now + self._seconds)
        return task

    def end(self, task: asyncio.Task[Any]) -> bool:
        """Whether the deadline, and nothing else, has cancelled the task."""
        return self._began.pop(task, None) is None and task.uncancel() == 0

    def _wake_at(self, due: float) -> None:
        self._timer = self._loop.call_at(due, self._expire, due)

    def _expire(self, due: float) -> None:
        self._timer = None
        now, late = max(due, self._loop.time()), []
        for task, began in self._began.items():
            if began + self._seconds > now:
                self._wake_at(began + self._seconds)
                break
            late.append(task)
        for task in late:
            del self._began[task]
            task.cancel()
