"""What a server lets in: its limits, in buckets or in windows, its overload and its slots."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import count

from demur.bench.simulator.chance import draw
from demur.bench.simulator.config import Config

REQUESTS = "requests"
OVERLOAD = "overload"
OVERLOAD_WAIT_S = 1.0

# An amount for each token limit that a provider keeps, by the name that its headers use.
Tokens = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Reading:
    per_minute: float
    remaining: int
    full_in_s: float


@dataclass(frozen=True, slots=True)
class Admission:
    """`exceeded` names the limit that turns the request away, and is empty if none does.

    `too_large` means that the request alone is over a minute's tokens, so no wait can help.
    """

    readings: Mapping[str, Reading] = field(default_factory=dict)
    exceeded: str = ""
    wait_s: float = 0.0
    too_large: bool = False


def slots(config: Config) -> AbstractAsyncContextManager[None]:
    """Held while a reply is written. The requests of all models queue for it in order."""
    return asyncio.Semaphore(config.slots) if config.slots else nullcontext()


class Throttle:
    """A request limit and any number of token limits. A request turned away takes nothing."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tpm = config.tpm
        self._buckets = {REQUESTS: self._limit(config.rpm)} if config.rpm else {}
        self._arrivals = count()

    def admit(self, tokens: Tokens) -> Admission:
        config = self._config
        if config.overload and draw(config.seed, OVERLOAD, next(self._arrivals)) < config.overload:
            return Admission(exceeded=OVERLOAD, wait_s=OVERLOAD_WAIT_S)
        costs = {REQUESTS: 1} if REQUESTS in self._buckets else {}
        if self._tpm:
            for name, cost in tokens.items():
                if cost > self._tpm:
                    return Admission(exceeded=name, too_large=True)
                if name not in self._buckets:
                    self._buckets[name] = self._limit(self._tpm)
            costs.update(tokens)
        waits = {name: self._buckets[name].wait_s(cost) for name, cost in costs.items()}
        wait_s = max(waits.values(), default=0.0)
        if not wait_s:
            for name, cost in costs.items():
                self._buckets[name].take(cost)
        exceeded = max(waits, key=waits.__getitem__) if wait_s else ""
        if not config.limit_headers:
            return Admission({}, exceeded, math.ceil(wait_s))
        return Admission({name: self._buckets[name].reading() for name in costs}, exceeded, wait_s)

    def _limit(self, per_minute: float) -> "_Bucket | _Window":
        kind, seconds = self._config.window, self._config.window_s
        if kind == "bucket":
            return _Bucket(per_minute, seconds)
        return _Window(per_minute, seconds, fixed=kind == "fixed")

    def settle(self, reserved: Tokens, settled: Tokens) -> None:
        if self._tpm:
            for name, cost in settled.items():
                self._buckets[name].take(cost - reserved[name])


class _Bucket:
    """Holds so many seconds' worth, or two of the largest requests up to a minute's worth."""

    def __init__(self, per_minute: float, seconds: float) -> None:
        self._per_minute = per_minute
        self._per_s = per_minute / 60
        self._size = self._per_s * seconds
        self._used = 0.0
        self._refilled_at = time.monotonic()

    def wait_s(self, cost: int) -> float:
        self._prepare_for(cost)
        return max(0.0, self._used + cost - self._size) / self._per_s

    def take(self, cost: int) -> None:
        """A negative cost is a refund. Output, being counted afterwards, can overdraw."""
        self._prepare_for(cost)
        self._used = max(0.0, self._used + cost)

    def reading(self) -> Reading:
        remaining = max(0, int(self._size - self._used))
        return Reading(self._per_minute, remaining, self._used / self._per_s)

    def _prepare_for(self, cost: int) -> None:
        now = time.monotonic()
        self._used = max(0.0, self._used - (now - self._refilled_at) * self._per_s)
        self._refilled_at = now
        self._size = max(self._size, cost, min(2 * cost, self._per_minute))


class _Window:
    """Counts a cost until its fixed window ends, or else for so many seconds.

    An empty window takes any request, so that one larger than the window is not refused for ever.
    """

    def __init__(self, per_minute: float, seconds: float, *, fixed: bool) -> None:
        self._per_minute = per_minute
        self._seconds = seconds
        self._fixed = fixed
        self._size = per_minute * seconds / 60
        self._used = 0
        # When each cost stops counting, soonest first.
        self._costs: deque[tuple[float, int]] = deque()

    def wait_s(self, cost: int) -> float:
        now = self._expire()
        used, free_at = self._used, now
        for until, counted in self._costs:
            if used + cost <= self._size:
                break
            used, free_at = used - counted, until
        return free_at - now

    def take(self, cost: int) -> None:
        """A refund comes off the newest costs, so that it never outlasts what it refunds."""
        now = self._expire()
        until = (now - now % self._seconds if self._fixed else now) + self._seconds
        while cost < 0 and self._costs:
            until, counted = self._costs.pop()
            self._used -= counted
            cost += counted
        if cost > 0:
            self._costs.append((until, cost))
            self._used += cost

    def reading(self) -> Reading:
        now = self._expire()
        full_in_s = self._costs[-1][0] - now if self._costs else 0.0
        return Reading(self._per_minute, max(0, int(self._size - self._used)), full_in_s)

    def _expire(self) -> float:
        now = time.monotonic()
        while self._costs and self._costs[0][0] <= now:
            self._used -= self._costs.popleft()[1]
        return now
