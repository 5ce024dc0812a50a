"""Finds a limit that nobody has named, from the 429s that it causes.

The law is that of TCP's CUBIC. When losses pile up, the lane rests until one call gets through,
and takes the rate that got through before for the capacity. It goes on just under that, passes it
slowly, and then rises ever faster, until losses pile up again.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from demur.engine.pacing import SLACK_S
from demur.engine.throughput import FAIR_SAMPLE, LONGEST_WINDOW_S, SHORTEST_WINDOW_S, Throughput

# Losses pile up when there are this many more than the tolerated share of the calls (Page's CUSUM
# test). Fewer are scattered overload. A false alarm costs most while a lane is still opening up.
TOLERATED = 0.05
PILE = 4.0
FIRST_PILE = 8.0
MARGIN = 0.97
# The calls that it takes to climb from the margin back to the capacity. Every climb ends in
# losses, so each one that finds about the same capacity makes the next one longer.
FIRST_CLIMB = 100
LONGEST_CLIMB = 800
SURER = 3
ABOUT = 0.75
# A climb also lasts this many times as long as the window was shut, so that rests cost little.
CLIMB_PER_REST = 30
# A fast lane counts only so many calls a second, and a slow one does not crawl on a first guess.
MOST_COUNTED_PER_S = 100
FIRST_CLIMB_S = 10.0
# So many cuts, which have brought the rate down to this share, show that cutting does not help.
VAIN_CUTS = 3
FALLEN = 0.8
MOST_TOLERATED = 0.5
_CUTS_KEPT = 8
# The next probe waits for this share of the rest so far, within bounds that are in first backoffs.
_OF_REST = 1 / 4
_FIRST_REST = 1 / 16
_LONGEST_REST = 4
# A wait is named in whole seconds, so a window can seem this long.
_LONGEST_SEEN_S = LONGEST_WINDOW_S + 2


@dataclass(slots=True)
class _Rest:
    """From when losses pile up until a call that is sent alone, the probe, gets through."""

    since: float
    # The latest time at which the limit is known to be used up.
    full_at: float
    least_capacity: float
    probed_at: float = inf
    probe_failed: bool = False

    @property
    def shut_s(self) -> float:
        return self.full_at - self.since


class _Cut(NamedTuple):
    capacity: float
    together: float
    sent: int
    lost: int


class _Background:
    """The share of calls that is lost at any rate, as when a busy server sheds load at random.

    Under a limit, a cut ends the losses and costs no throughput. So when cut after cut has cost
    throughput and the losses go on, they are put up with.
    """

    def __init__(self) -> None:
        self.tolerated = TOLERATED
        # Since the last cut, while the lane was under its capacity.
        self.sent = self.lost = 0
        self._cuts: list[_Cut] = []

    def skip(self) -> None:
        """Leave a cut out of account."""
        self.sent = self.lost = 0

    def has_risen(self, capacity: float, together: float) -> bool:
        """Note a cut. `together` is the throughput of all the lanes that may share the limit."""
        cuts, cut = self._cuts, _Cut(capacity, together, self.sent, self.lost)
        self.sent = self.lost = 0
        if cut.sent >= FIRST_CLIMB / 2:
            self.tolerated = min(self.tolerated, _tolerance([cut]))
        # A much deeper cut than losses would explain mends a poor estimate.
        if cuts and not cuts[-1].capacity / 2 < capacity < cuts[0].capacity:
            cuts.clear()
        cuts.append(cut)
        del cuts[2:-_CUTS_KEPT]
        fallen = all(
            capacity < FALLEN * early.capacity and together < FALLEN * early.together
            for early in cuts[:2]
        )
        if len(cuts) <= VAIN_CUTS or not fallen:
            return False
        self.tolerated = _tolerance(cuts[1:])
        cuts.clear()
        return True


def _tolerance(cuts: list[_Cut]) -> float:
    share = sum(cut.lost for cut in cuts) / max(sum(cut.sent for cut in cuts), 1)
    return min(TOLERATED + 1.5 * share, MOST_TOLERATED)


class LearnedRate:
    """Holds nothing back until losses pile up. From then on, no call may leave before `next_at`.

    It adds its throughput to `provider`, which holds those of all that may share its limit.
    """

    def __init__(self, provider: list[Throughput]) -> None:
        self._through = Throughput()
        self.replies = Throughput(SHORTEST_WINDOW_S)
        self._provider = provider
        provider.append(self._through)
        self.forget()

    def forget(self) -> None:
        """Hold nothing back, as at the start."""
        self.next_at = 0.0
        self._background = _Background()
        self._pile = 0.0
        # When the pile began.
        self._replies_per_s = 0.0
        self._capacity = inf
        self._climb = FIRST_CLIMB
        self._climbed = 0.0
        self._rest: _Rest | None = None
        self._backoffs = _FIRST_REST
        self._refusal_s = 0.0
        self._first_full_at = inf
        self._full_at = self._resumed_at = -inf

    @property
    def is_resting(self) -> bool:
        return self._rest is not None

    def sending(self, now: float) -> None:
        if (rest := self._rest) is not None:
            if rest.probed_at == inf:
                # If it is not turned away as quickly as the others were, it has got through.
                doubt_s = min((now - rest.since) / 16, SHORTEST_WINDOW_S / 2)
                rest.probed_at, self.next_at = now, now + 1.5 * self._refusal_s + doubt_s
                return
            self._resume(rest, now)
            # The probe counts from now.
            self._through.add(now)
        self._through.add(now)
        self._background.sent += self._climbed < 1
        if self._pile > 0:
            self._pile -= self._background.tolerated
        if self._capacity < inf:
            gap_s = 1 / self._per_second()
            self.next_at = max(self.next_at, now - SLACK_S) + gap_s
            step = min(1, MOST_COUNTED_PER_S * gap_s) / self._climb
            self._climbed += max(step, gap_s / FIRST_CLIMB_S * (self._climb == FIRST_CLIMB))

    def withdrawn(self, now: float) -> None:
        """The latest call was not sent after all."""
        self.next_at = min(self.next_at, now)
        if self._rest is None:
            self._through.take_back(now)
        else:
            self._rest.probed_at = inf

    def throttled(self, sent_at: float, now: float, wait_s: float | None, backoff_s: float) -> None:
        self._refusal_s = min(now - sent_at, SHORTEST_WINDOW_S)
        rest, named_s = self._rest, 0.0
        if rest is not None and sent_at >= rest.probed_at:
            rest.probed_at, rest.probe_failed = inf, True
            # One second is the least that Retry-After can name, and means only "soon".
            named_s = wait_s if wait_s and wait_s != 1 else 0.0
        else:
            self._through.take_back(sent_at)
            self._through.lost_at = now
            if sent_at < self._resumed_at or not (rest or self._piles_up(now)):
                return
        if rest is None:
            rest = self._rest = _Rest(now, sent_at, self._least_capacity(now, now))
            again = self._through.since(self._resumed_at) < FAIR_SAMPLE and self._capacity < inf
            self._backoffs = min(2 * self._backoffs, _LONGEST_REST) if again else _FIRST_REST
        rest.full_at = max(rest.full_at, sent_at + named_s)
        gap_s = max(self._backoffs * backoff_s, _OF_REST * (now - rest.since))
        self.next_at = max(self.next_at, now + (named_s or min(gap_s, _LONGEST_REST * backoff_s)))

    def _per_second(self) -> float:
        return self._capacity * (MARGIN + (1 - MARGIN) * self._climbed**4)

    def _piles_up(self, now: float) -> bool:
        if self._pile < 1:
            self._replies_per_s = self.replies.since(now - SHORTEST_WINDOW_S) / SHORTEST_WINDOW_S
        self._background.lost += self._climbed < 1
        self._pile = max(self._pile, 0) + 1
        most = PILE if self._capacity < inf else FIRST_PILE
        return self._pile > most + FAIR_SAMPLE * (self._background.tolerated - TOLERATED)

    def _least_capacity(self, end: float, now: float) -> float:
        """The rate of the minute before `end`. The first minute leaves out the opening burst."""
        if now - self._through.began >= LONGEST_WINDOW_S:
            return self._through.since(end - LONGEST_WINDOW_S) / LONGEST_WINDOW_S
        return self._through.rate(self._first_full_at, end) if self._first_full_at < end else 0.0

    def _resume(self, rest: _Rest, now: float) -> None:
        self._rest, self._resumed_at, self._pile = None, now, 0.0
        end, before = rest.full_at, self._capacity
        # A block that is longer than any window was an outage, and says nothing of the capacity.
        if rest.shut_s > _LONGEST_SEEN_S:
            return
        # Over less than a window, what got through may be only the trickle of one that is full.
        start = min(max(self._full_at, end - _LONGEST_SEEN_S), end - SHORTEST_WINDOW_S)
        # Where nothing else got through in the stretch, the probe did.
        stretch_s = max(now - max(start, self._through.began), SHORTEST_WINDOW_S)
        alone = 1 / min(stretch_s, LONGEST_WINDOW_S)
        least = max(rest.least_capacity, self._least_capacity(end, now), alone)
        self._capacity = max(min(self._found(rest, start), self._per_second()), least)
        if not ABOUT < self._capacity / before < 1 / ABOUT:
            self._climb = FIRST_CLIMB
        elif self._climbed > 0.5:
            self._climb = min(SURER * self._climb, LONGEST_CLIMB)
        if rest.shut_s < SHORTEST_WINDOW_S:
            calls = int(CLIMB_PER_REST * rest.shut_s * self._capacity)
            self._climb = max(self._climb, min(calls, LONGEST_CLIMB))
        self._climbed = 0.0
        losing = (each for each in self._provider if each.lost_at > now - LONGEST_WINDOW_S)
        if start < self._first_full_at:
            # The opening burst is no rate that later cuts could be said to have cost.
            self._background.skip()
        elif self._background.has_risen(self._capacity, sum(e.rate(start, now) for e in losing)):
            # The last cuts were in vain, so the lane climbs as if it were well past the capacity.
            self._climb, self._climbed = FIRST_CLIMB, 2.0
        self._full_at, self._first_full_at = end, min(self._first_full_at, end)

    def _found(self, rest: _Rest, start: float) -> float:
        """The rate that got through, from about `start` until the limit was last seen full."""
        end = rest.full_at
        if rest.probe_failed:
            # A window has filled, and the stretch that filled it is the fastest one.
            window_s = min(2 * rest.shut_s, _LONGEST_SEEN_S)
            found = max(self._through.rates(min(start, end - window_s), end))
        else:
            found = self._through.rates(start, end)[0]
            if start < self._first_full_at:
                # The replies may be those of a bucket's opening burst.
                return found
        # Tokens may count only once they are written. The calls in flight then keep a window shut
        # for longer than the rate explains, and it is the replies that show what it holds.
        if rest.shut_s < SHORTEST_WINDOW_S and self._replies_per_s >= FAIR_SAMPLE:
            return max(found, self._replies_per_s)
        return found
