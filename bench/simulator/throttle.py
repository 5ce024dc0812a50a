"""A limit on requests, enforced second by second as providers do: 600 a minute is 10 a second."""

import time
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Admission:
    """`wait_s` is 0 for a request that may go ahead."""

    rpm: float
    wait_s: float
    remaining: int
    full_in_s: float


class Throttle:
    """A bucket that holds one second of traffic, or one request if that is more."""

    def __init__(self, rpm: float) -> None:
        self._rpm = rpm
        self._per_s = rpm / 60
        self._size = self._level = max(1.0, self._per_s)
        self._filled_at = time.monotonic()

    def admit(self) -> Admission:
        now = time.monotonic()
        self._level = min(self._size, self._level + (now - self._filled_at) * self._per_s)
        self._filled_at = now
        wait_s = max(0.0, (1 - self._level) / self._per_s)
        if not wait_s:
            self._level -= 1
        full_in_s = (self._size - self._level) / self._per_s
        return Admission(self._rpm, wait_s, int(self._level), full_in_s)
