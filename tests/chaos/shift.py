"""Decides, request by request, what befalls one process."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from chaos import schedule as s

OVERLOADED_SHARE = 0.2
WINDOW_S, WINDOW_REQUESTS = 0.1, 6
LULL_S = 0.25
_CUES = (*s.ENDINGS, s.SECOND_WRITER, s.SIGSTOP, s.QUIET_WORKER_KILL)
# What is done to a process, and not to the call that sets it off.
_DEEDS = (*_CUES, s.WORKER_KILL)


@dataclass(frozen=True)
class Asked:
    provider: str
    # The same for each attempt of a call.
    call: tuple
    streamed: bool = False
    # A request to a batch API, as opposed to a live call.
    batch: bool = False
    # The key that it came with: a worker's, on a cluster.
    sender: str | None = None


@dataclass(frozen=True)
class Death:
    """Of a worker. `at` is on the clock of the server's ledger."""

    kind: str
    worker: str
    at: int


@dataclass
class Outage:
    kind: str
    provider: str
    status: int
    until: float


class Shift:
    """The server's dealings with one process, which it knows by its key.

    It stays within what demur promises to ride out. A provider that has not answered yet fails
    once at most. Outages and rate windows aside, no call is failed on all of its attempts.
    """

    def __init__(self, key, life, attempts, chance, ticks):
        self.key, self.life = key, life
        self.requests = 0
        self.gone = asyncio.Event()
        self.over = False
        # Known to the driver before the server has read the end of its connections.
        self.dead = False
        # The ending that really came about.
        self.ending = None
        # What the driver is to do now. Replies are held back until it opens the gate.
        self.cue = None
        self.gate = asyncio.Event()
        self.gate.set()
        self.outage = None
        # The providers that have sent it a whole reply.
        self.answered = set()
        # Attempts that the process cannot know to have been free.
        self.doubtful = 0
        # When each provider's calls came, and the most that each model has had in flight.
        self.arrivals, self.peaks = defaultdict(list), Counter()
        # On a cluster: what kills a worker, whose call gave the cue, and what came of it.
        self.kill = self.victim = self.death = None
        self._ticks = ticks
        self._queue = deque()
        for kind, size in life.spells:
            self._queue += [(kind, size)] * (1 if kind in s.OUTAGES else size)
        self._queue += [(life.ending, 1)] if life.ending else []
        self._chance = chance
        # A worker's death costs its calls an attempt.
        deaths = sum(kind in s.WORKER_KILLS for kind, _ in life.spells)
        self._most_failures = 2 * attempts - 1 - deaths
        self._failures = Counter()
        self._failed = set()
        # For each call that was too slow, in which way.
        self._slow = {}
        self._window = deque(maxlen=WINDOW_REQUESTS)

    def treatment(self, asked):
        self.requests += 1
        self.arrivals[asked.provider].append(time.monotonic())
        kind = self._in_an_outage(asked) or self._next(asked)
        if kind != s.CALM:
            self._failures[asked.call] += 1
            self._failed.add(asked.provider)
        elif asked.batch:
            # The next poll looks just like this one.
            del self._failures[asked.call]
        if kind in (s.STALL, s.GATEWAY_TIMEOUT):
            self._slow[asked.call] = kind
        return kind

    def kill_worker(self, kind):
        self.death = Death(kind, self.victim, next(self._ticks))
        self.kill(self.victim)

    def has_lost(self, worker):
        return self.death is not None and self.death.worker == worker

    async def lull(self):
        """Waits until no more calls come."""
        seen = None
        while seen != (seen := self.requests):
            await asyncio.sleep(LULL_S)

    def end_stall(self):
        if self._upcoming() == s.STALL:
            self._queue.popleft()

    def window_wait_s(self):
        return self._window[0] + WINDOW_S - time.monotonic()

    def _upcoming(self):
        return self._queue[0][0] if self._queue and not (self.cue or self.dead) else None

    def _in_an_outage(self, asked):
        outage = self.outage
        if not outage or outage.provider != asked.provider or time.monotonic() > outage.until:
            return None
        if self._upcoming() in s.ENDINGS:
            self._next(asked)
        return outage.kind

    def _next(self, asked):
        live = not asked.batch
        # Such a reply is too slow for the gateway every time, unless it is streamed.
        if live and not asked.streamed and self._slow.get(asked.call) == s.GATEWAY_TIMEOUT:
            return s.GATEWAY_TIMEOUT
        kind = self._upcoming()
        if kind is None or (kind not in (s.CALM, *_DEEDS) and self._spares(asked, kind)):
            return s.CALM
        if kind == s.STALL and live:
            return kind
        _, size = self._queue.popleft()
        if kind in s.WORKER_KILLS:
            self.victim = asked.sender
        if kind == s.WORKER_KILL:
            self.kill_worker(kind)
        elif kind in _CUES:
            self.cue = kind
            if kind != s.KILL:
                self.gate.clear()
        elif kind in s.OUTAGES:
            status = self._chance.choice([500, 502, 503])
            self.outage = Outage(kind, asked.provider, status, time.monotonic() + size)
        return kind if self._strikes(asked, kind) else s.CALM

    def _spares(self, asked, kind):
        """Whether the fault waits for another request."""
        if asked.provider not in self.answered:
            return asked.provider in self._failed or kind in s.OUTAGES
        if kind in (s.STALL, s.GATEWAY_TIMEOUT) and asked.call in self._slow:
            return not asked.batch
        return self._failures[asked.call] >= self._most_failures

    def _strikes(self, asked, kind):
        if kind == s.OVERLOAD:
            return self._chance.random() < OVERLOADED_SHARE
        if kind == s.WINDOW:
            if len(self._window) == WINDOW_REQUESTS and self.window_wait_s() > 0:
                return True
            self._window.append(time.monotonic())
            return False
        if kind == s.GATEWAY_TIMEOUT:
            return not asked.streamed
        # The deadline of a request to a batch API is ten minutes, whatever --timeout is.
        return kind not in (*_DEEDS, s.STALL)
