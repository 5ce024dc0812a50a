"""The deadline of every attempt in flight, on one timer.

All attempts are given the same time, so they expire in the order in which they began. That spares
each the timer and the context manager of `asyncio.timeout`.

Only time in which the loop ran is counted. While the process is suspended or the loop is blocked,
paid replies arrive and cannot be read. The timer ticks, and a late tick measures such a stall.
"""

import asyncio
from typing import Any

_LONGEST_TICK_S = 1.0


class Deadlines:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._tick_s = min(_LONGEST_TICK_S, seconds / 4)
        self._loop = asyncio.get_running_loop()
        # By a clock that stands still from when the timer is due until it runs.
        self._expires: dict[asyncio.Task[Any], float] = {}
        self._stalled_s = 0.0
        self._due: float | None = None

    def begin(self, now: float) -> asyncio.Task[Any]:
        """The current task, which is cancelled unless `end` is called in time."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        due = self._due or self._wake_at(now + self._tick_s)
        self._expires[task] = (now if now < due else due) - self._stalled_s + self._seconds
        return task

    def end(self, task: asyncio.Task[Any]) -> bool:
        """Whether the deadline, and nothing else, has cancelled the task."""
        return self._expires.pop(task, None) is None and task.uncancel() == 0

    def _wake_at(self, due: float) -> float:
        self._due = due
        self._loop.call_at(due, self._tick, due)
        return due

    def _tick(self, due: float) -> None:
        self._due = None
        now = max(due, self._loop.time())
        # A stall began at some time in the last tick, so what fell due in that gets one more.
        grace_s = self._tick_s if now - due > self._tick_s else 0.0
        self._stalled_s += now - due
        late = []
        for task, expires in self._expires.items():
            left_s = expires + grace_s - (now - self._stalled_s)
            if left_s > 1e-6:
                self._wake_at(now + (self._tick_s if grace_s else min(left_s, self._tick_s)))
                break
            late.append(task)
        for task in late:
            del self._expires[task]
            task.cancel()
