"""How many of a lane's calls got through, and when."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from math import inf

# Providers count a limit over a second at the least, and over a minute at the most.
SHORTEST_WINDOW_S = 1.0
LONGEST_WINDOW_S = 60.0
# Fewer calls give only a rough rate.
FAIR_SAMPLE = 20
_MARK_S = 0.05


@dataclass(slots=True)
class _Mark:
    at: float
    count: int


class Throughput:
    """A call counts from when it is sent, unless it is turned away. Its reply may take minutes."""

    def __init__(self) -> None:
        self.began = inf
        self.lost_at = -inf
        self._count = 0
        self._marks: deque[_Mark] = deque(maxlen=int(2 * LONGEST_WINDOW_S / _MARK_S))
        self._mark_at = -inf

    def add(self, now: float) -> None:
        if now >= self._mark_at:
            self._mark_at = now + _MARK_S
            self._marks.append(_Mark(now, self._count))
            self.began = min(self.began, now)
        self._count += 1

    def take_back(self, sent_at: float) -> None:
        self._count -= 1
        for mark in reversed(self._marks):
            if mark.at <= sent_at:
                break
            mark.count -= 1

    def since(self, start: float) -> int:
        first = bisect_left(self._marks, start, key=lambda mark: mark.at)
        return self._count - self._marks[first].count if first < len(self._marks) else 0

    def rate(self, start: float, end: float) -> float:
        """Calls a second. The opening calls leave together, and count as a whole window's."""
        if start <= self.began:
            return self.since(start) / max(end - self.began, SHORTEST_WINDOW_S)
        return self.since(start) / max(end - start, _MARK_S)

    def rates(self, start: float, end: float) -> list[float]:
        """Over each fair stretch that reaches `end`, from the shortest to the whole."""
        fair = [
            (self._count - mark.count) / (end - mark.at)
            for mark in reversed(self._marks)
            if start <= mark.at <= end - SHORTEST_WINDOW_S
            and self._count - mark.count >= FAIR_SAMPLE
        ]
        return [*fair, self.rate(start, end)]
