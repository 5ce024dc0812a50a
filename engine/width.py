"""How many calls a lane may have in flight."""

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


class Width:
    """Climbs with each success while the lane is in use, and halves when calls time out.

    A width that the user chose stays at its ceiling. Any other starts low, and stops climbing
    once latency shows that more calls would only wait at the server.
    """

    def __init__(self, ceiling: int, *, chosen: bool) -> None:
        self.ceiling = ceiling
        self.now = ceiling if chosen else min(ceiling, OPENING)
        self._chosen = chosen
        self._exact = float(self.now)
        self._cut_at = 0.0
        self._opened_at = 0
        self._opening: list[float] = []
        self._usual_s: float | None = None
        self._recent_s = 0.0

    def succeeded(self, turn: int, latency_s: float, in_flight: int) -> None:
        """`turn` counts the lane's attempts in the order in which they were sent."""
        if self.now == self.ceiling or self._queueing(turn, latency_s):
            return
        # Replies come in bunches, so a lane that is half full was full a moment ago.
        if 2 * in_flight >= self.now:
            self._exact = min(self.ceiling, self._exact + STEP)
            self.now = int(self._exact)
            if turn <= WARY_TURNS and self._usual_s is None and not self._opened_at:
                self.now = min(self.now, WARY_WIDTH)

    def reopen(self, turn: int) -> None:
        """The calls after `turn` may write more, so their latency is no sign of a queue."""
        self._opened_at, self._opening, self._usual_s = turn, [], None

    def timed_out(self, sent_at: float, now: float, in_flight: int) -> None:
        # Calls that were already on their way at the last cut say nothing new.
        if not self._chosen and sent_at > self._cut_at:
            self._cut_at = now
            self._exact = max(1.0, min(self._exact, in_flight + 1) / 2)
            self.now = int(self._exact)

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
