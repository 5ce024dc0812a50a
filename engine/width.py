"""How many calls a lane may have in flight."""

from math import exp, expm1, inf, sqrt

OPENING = 16
# Latency this many times the opening calls' own means that the server is queueing them.
QUEUEING = 2.0
NOISE_S = 0.05
# Half as many again with each round of replies. Doubling would overshoot a limit by too much.
STEP = 0.5
# Quick replies say nothing of the slow calls still out, which may all be cut off while thinking.
# So until the opening calls are back, or this many have been sent, a lane gets only so wide.
WARY_TURNS = 8 * OPENING
WARY_WIDTH = 24
# Calls that leave in a bunch all meet a limit before the first 429 is back. So the early ones
# leave this far apart, as in TCP's paced slow start, unless that would hold up the next round.
SPREAD_TURNS = 16 * OPENING
SPREAD_S = 0.002


class Backlog:
    """The calls that one provider holds, against what it can clear in half the timeout.

    Its models may share one queue. Latency shows a queue only once calls have been through it, when
    those behind them are doomed. The pace of the replies shows it at once, by Little's law.
    """

    def __init__(self, lanes: int, timeout_s: float) -> None:
        self.lanes = lanes
        self.in_flight = 0
        self.allowed_s = timeout_s / 2
        self.quickest_s = inf
        self._began = self._replied_at = inf
        self._replies = 0.0

    def replied(self, now: float, latency_s: float) -> None:
        if latency_s < self.quickest_s:
            self.quickest_s = latency_s
            self._began = min(self._began, now - latency_s)
        self._replies, self._replied_at = self._recent(now) + 1, now

    def clears(self, now: float) -> float:
        """The calls that it answers in `allowed_s`, as a mean in which old replies fade."""
        if not self._replies:
            return 0.0
        return self._recent(now) / max(-expm1((self._began - now) / self.allowed_s), 1e-9)

    @property
    def sureness(self) -> float:
        """What is left of `clears` less a standard error: the first replies may have been short."""
        return 1 - 1 / sqrt(self._replies)

    def _recent(self, now: float) -> float:
        return self._replies and self._replies * exp((self._replied_at - now) / self.allowed_s)


class Width:
    """Climbs with each success while the lane is in use, and falls when the backlog is too long.

    A width that the user chose stays at its ceiling. Any other starts with its share of the
    provider's opening calls, and stops climbing once more calls would only wait at the server.
    """

    def __init__(self, ceiling: int, backlog: Backlog, *, chosen: bool) -> None:
        self.ceiling = ceiling
        self.now = ceiling if chosen else min(ceiling, max(1, OPENING // backlog.lanes))
        # How long the lane waits after each call that leaves.
        self.gap_s = 0.0
        self._chosen = chosen
        self._backlog = backlog
        self._in_flight = 0
        self._report(0 if chosen else self.now)
        self._exact = float(self.now)
        self._cut_at = 0.0
        self._opened_at = 0
        self._opening: list[float] = []
        self._usual_s: float | None = None
        self._recent_s = 0.0

    def succeeded(
        self, turn: int, now: float, latency_s: float, in_flight: int, leaving: int
    ) -> None:
        """`turn` counts the lane's attempts in the order in which they were sent.

        The calls that are `leaving` would be in flight but for `gap_s`.
        """
        if self._chosen:
            return
        backlog = self._backlog
        backlog.replied(now, latency_s)
        self._report(in_flight)
        spreads = turn <= SPREAD_TURNS and self.now * SPREAD_S < backlog.quickest_s
        self.gap_s = SPREAD_S if spreads else 0.0
        queueing, clears = self._queueing(turn, latency_s), backlog.clears(now)
        if backlog.in_flight >= clears:
            # A model that is slow whatever its load gains nothing from a narrower lane.
            if latency_s > QUEUEING * backlog.quickest_s:
                self._set(self._exact - STEP)
        # Replies come in bunches, so a lane that is half full was full a moment ago.
        elif not queueing and 2 * (in_flight + leaving) >= self.now and self.now < self.ceiling:
            if (surely := clears * backlog.sureness) <= backlog.in_flight:
                return
            self._set(max(self._exact + STEP, min(OPENING, surely / backlog.lanes)))
            if turn <= WARY_TURNS and self._usual_s is None and not self._opened_at:
                self.now = min(self.now, WARY_WIDTH)

    def reopen(self, turn: int) -> None:
        """The calls after `turn` may write more, so their latency is no sign of a queue."""
        self._opened_at, self._opening, self._usual_s = turn, [], None

    def timed_out(self, sent_at: float, now: float, in_flight: int) -> None:
        """Halve the width, unless the backlog is so short that the call was slow by itself."""
        # Calls that were already on their way at the last cut say nothing new.
        if self._chosen or sent_at <= self._cut_at:
            return
        backlog = self._backlog
        self._report(in_flight)
        if 4 * backlog.in_flight * backlog.allowed_s >= backlog.clears(now) * (now - sent_at):
            self._cut_at = now
            self._set(min(self._exact, in_flight + 1) / 2)

    def _set(self, exact: float) -> None:
        self._exact = max(1.0, min(exact, self.ceiling))
        self.now = int(self._exact)

    def _report(self, in_flight: int) -> None:
        self._backlog.in_flight += in_flight - self._in_flight
        self._in_flight = in_flight

    def _queueing(self, turn: int, latency_s: float) -> bool:
        self._recent_s += (latency_s - self._recent_s) / OPENING
        if self._usual_s is None:
            # The first calls sent are a fair sample. The first to come back are the short ones.
            turn -= self._opened_at
            if 0 < turn <= OPENING:
                self._opening.append(latency_s)
            if len(self._opening) == OPENING or (self._opening and turn > 16 * OPENING):
                self._usual_s = sum(self._opening) / len(self._opening)
            return False
        return self._recent_s > QUEUEING * self._usual_s + NOISE_S
