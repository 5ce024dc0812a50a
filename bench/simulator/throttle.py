"""Limits, enforced second by second as providers do: 600 a minute is 10 a second."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

REQUESTS = "requests"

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


class Throttle:
    """A request limit and any number of token limits. A request turned away takes nothing."""

    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self._tpm = tpm
        self._buckets = {REQUESTS: _Bucket(rpm)} if rpm else {}

    def admit(self, tokens: Tokens) -> Admission:
        costs = {REQUESTS: 1} if REQUESTS in self._buckets else {}
        if self._tpm:
            for name, cost in tokens.items():
                if cost > self._tpm:
                    return Admission(exceeded=name, too_large=True)
                if name not in self._buckets:
                    self._buckets[name] = _Bucket(self._tpm)
            costs.update(tokens)
        waits = {name: self._buckets[name].wait_s(cost) for name, cost in costs.items()}
        wait_s = max(waits.values(), default=0.0)
        if not wait_s:
            for name, cost in costs.items():
                self._buckets[name].take(cost)
        readings = {name: self._buckets[name].reading() for name in costs}
        return Admission(readings, max(waits, key=waits.__getitem__) if wait_s else "", wait_s)

    def settle(self, reserved: Tokens, settled: Tokens) -> None:
        if self._tpm:
            for name, cost in settled.items():
                self._buckets[name].take(cost - reserved[name])


class _Bucket:
    """Holds one second's worth or two of the largest requests, but at most a minute's worth."""

    def __init__(self, per_minute: float) -> None:
        self._per_minute = per_minute
        self._size = self._per_s = per_minute / 60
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
