"""Finds a limit that nobody has named, from the 429s that it causes."""

from bisect import bisect_left
from collections import deque
from enum import Enum, auto
from math import exp2, sqrt

from demur.engine.pacing import SLACK_S

# After a cut the rate stays just under the estimate, passes it after this long, and then rises
# ever faster, as TCP's CUBIC does. Each 429 idles the lane, so they must be far apart.
PROBE_AFTER_S = 10.0
PROBE_AFTER_CALLS = 50
MARGIN = 0.95
DEEPEST_CUT = 0.8
ROUGH_HASTE = 3.5
DOUBLING_S = 0.3
DOUBLING_CALLS = 4
# Only a server that makes the lane wait long can bring it below this rate.
SLOW_PER_S = 8.0
# Some 429s come at random, from a busy upstream, and slowing down does not help. After this many
# cuts with no relief the lane tries going unpaced, and stays so while its losses are no worse.
DOUBT_AFTER = 6
DOUBT_BELOW = 0.5
MOST_TOLERATED = 0.55
PATIENCE = 10.0
_REMEMBERED = 8192


class _Grounds(Enum):
    BURST = auto()  # the opening calls, which show the size of a bucket and little of its rate
    ROUGH = auto()  # calls that were sent unpaced
    PACED = auto()


class LearnedRate:
    """Holds nothing back until the first 429."""

    def __init__(self) -> None:
        self.next_at = 0.0
        self._estimate: float | None = None
        self._grounds = _Grounds.ROUGH
        self._cut_at = self._resumed_at = 0.0
        self._run = 0
        self._sent: deque[float] = deque(maxlen=_REMEMBERED)
        self._lost: deque[float] = deque(maxlen=_REMEMBERED)
        # The calls between cuts, for as long as no cut has brought relief.
        self._short_runs: list[int] = []
        self._fallen_from = 0.0
        self._doubt_after = DOUBT_AFTER
        self._tolerated = self._patience = 0.0
        self._floor = SLOW_PER_S

    def per_second(self, now: float) -> float | None:
        if self._estimate is None:
            return None
        elapsed = max(0.0, now - self._resumed_at)
        if self._grounds is _Grounds.BURST:
            return self._estimate * exp2(min(elapsed / DOUBLING_S, self._run / DOUBLING_CALLS, 20))
        progress = min(elapsed / PROBE_AFTER_S, self._run / PROBE_AFTER_CALLS)
        if self._grounds is _Grounds.ROUGH:
            progress *= ROUGH_HASTE
        return self._estimate * (MARGIN + (1 - MARGIN) * progress**3)

    def sending(self, now: float) -> None:
        self._sent.append(now)
        self._run += 1
        if self._tolerated:
            self._patience = min(self._patience + self._tolerated, PATIENCE)
        if self._estimate is not None and (rate := self.per_second(now)):
            self.next_at = max(self.next_at, now - SLACK_S) + 1 / rate

    def throttled(self, sent_at: float, now: float, resume_at: float, *, stuck: bool) -> None:
        """`stuck` says that the call was the first after a wait, which was then too short."""
        self._lost.append(sent_at)
        self._floor = min(self._floor, 0.5 / max(resume_at - now, 1e-3))
        if self._tolerated:
            self._patience -= 1
            if self._patience >= 0:
                return
            # It was a limit after all. The sooner that showed, the longer until the next try.
            self._doubt_after = DOUBT_AFTER * (1 if self._run > 100 else 2)
            self._tolerated = 0.0
        if self._estimate is not None and (stuck or sent_at < self._cut_at):
            self._resumed_at, self._run = resume_at, 0
            if self._grounds is not _Grounds.PACED and not stuck:
                self._estimate = max(self._accepted_per_second(self._cut_at, 1.0), self._floor)
            return
        self._estimate = max(self._cut(sent_at, now), self._floor)
        fallen = self._estimate <= max(DOUBT_BELOW * self._fallen_from, self._floor)
        if len(runs := self._short_runs) >= self._doubt_after and fallen:
            self._tolerated = min(MOST_TOLERATED, 1.5 * len(runs) / max(sum(runs), 1) + 0.03)
            self._estimate, self._patience = None, PATIENCE
            runs.clear()
        self._cut_at, self._resumed_at, self._run = now, resume_at, 0

    def _cut(self, sent_at: float, now: float) -> float:
        rate, grounds, age_s = self.per_second(sent_at), self._grounds, sent_at - self._sent[0]
        if rate is None:
            self._grounds = _Grounds.BURST if age_s < 0.05 else _Grounds.ROUGH
            return self._accepted_per_second(now, 1.0)
        # While the server still counts the opening rush, a 429 says little about the pace.
        rushed = grounds is _Grounds.ROUGH and age_s < 1.5
        self._grounds = _Grounds.ROUGH if rushed else _Grounds.PACED
        accepted = self._accepted_per_second(now, max(1.0, 8 / rate))
        if grounds is _Grounds.BURST:
            # A rate that keeps doubling passes the limit well before it has emptied the bucket,
            # and by the more, the larger the bucket that the opening calls showed.
            per_doubling = max(rate * DOUBLING_S, DOUBLING_CALLS)
            return max(accepted, rate / (1 + 2 * sqrt((self._estimate or 0) / per_doubling)))
        if rate > 1.05 * (self._estimate or 0):
            self._short_runs.clear()
        else:
            self._fallen_from = self._fallen_from if self._short_runs else rate
            self._short_runs.append(self._run)
        return min(rate, max(accepted, DEEPEST_CUT * rate))

    def _accepted_per_second(self, now: float, span_s: float) -> float:
        sent = len(self._sent) - bisect_left(self._sent, now - span_s)
        lost = sum(at >= now - span_s for at in self._lost)
        return max(sent - lost, 1) / span_s
