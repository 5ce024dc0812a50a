"""When a lane's calls got through."""

from array import array
from bisect import bisect_left, bisect_right
from math import inf

# Providers count a limit over a second at the least, and over a minute at the most.
SHORTEST_WINDOW_S = 1.0
LONGEST_WINDOW_S = 60.0
# Fewer calls give only a rough rate.
FAIR_SAMPLE = 20
_STEP_S = 0.05


class Throughput:
    """A call counts from when it is sent, unless it is turned away. Its reply may take minutes."""

    def __init__(self, kept_s: float = 2 * LONGEST_WINDOW_S) -> None:
        self.began = inf
        self.lost_at = -inf
        self._kept_s = kept_s
        self._times = array("d")
        self._trim_at = -inf

    def add(self, now: float) -> None:
        if now >= self._trim_at:
            self._trim_at = now + self._kept_s / 8
            del self._times[: bisect_left(self._times, now - self._kept_s)]
            self.began = min(self.began, now)
        self._times.append(now)

    def take_back(self, sent_at: float) -> None:
        if after := bisect_right(self._times, sent_at):
            del self._times[after - 1]

    def since(self, start: float) -> int:
        return len(self._times) - bisect_left(self._times, start)

    def rate(self, start: float, end: float) -> float:
        """Calls a second. The opening calls leave together, and count as a whole window's."""
        if start <= self.began:
            return self.since(start) / max(end - self.began, SHORTEST_WINDOW_S)
        return self.since(start) / max(end - start, _STEP_S)

    def rates(self, start: float, end: float) -> list[float]:
        """Over each fair stretch that reaches `end`, from the shortest to the whole."""
        fair, at = [], end - SHORTEST_WINDOW_S
        while at >= max(start, self.began):
            if (count := self.since(at)) >= FAIR_SAMPLE:
                fair.append(count / (end - at))
            at -= _STEP_S
        return [*fair, self.rate(start, end)]
