"""One step of an endpoint's benchmark: its figures, and how it compares with the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from demur.engine.calls import Outcome, Reply, Role
from demur.engine.room import CUT_OFF

# A rate within this share of another counts as the same.
NEAR = 0.9


@dataclass(frozen=True)
class Step:
    """The counts take in the judge's calls; the times and `peak_in_flight` are the model's.

    A step that is not `whole` was cut short or had errors, and is left out of comparisons.
    """

    concurrency: int
    whole: bool
    cells: int
    cells_per_s: float | None
    latency_p50_ms: float | None
    latency_p90_ms: float | None
    latency_p99_ms: float | None
    peak_in_flight: int
    requests: int
    retries: int
    throttled: int
    errors: int
    cost_usd: float | None


@dataclass(frozen=True)
class Sent:
    """Attempts, as the lanes counted them."""

    requests: int
    retries: int
    throttled: int


def summarise(concurrency: int, calls: Sequence[Reply], sent: Sent, *, whole: bool) -> Step:
    good = [call for call in calls if call.outcome is not Outcome.ERROR]
    asked = [call for call in good if call.role is Role.TARGET]
    latencies_s = sorted(call.latency_s for call in asked)
    p50, p90, p99 = (percentile_ms(latencies_s, p) if asked else None for p in (50, 90, 99))
    costs = [call.cost_usd for call in calls if call.outcome is not Outcome.ERROR or call.usage]
    return Step(
        concurrency=concurrency,
        whole=whole,
        cells=len(asked),
        cells_per_s=_rate(asked, good, concurrency),
        latency_p50_ms=p50,
        latency_p90_ms=p90,
        latency_p99_ms=p99,
        peak_in_flight=_peak_in_flight(asked),
        requests=sent.requests,
        retries=sent.retries,
        throttled=sent.throttled,
        errors=sum(call.outcome is Outcome.ERROR and call.detail != CUT_OFF for call in calls),
        cost_usd=None if None in costs else sum(cost or 0.0 for cost in costs),
    )


def percentile_ms(ranked_s: Sequence[float], percent: int) -> float:
    return 1000 * ranked_s[math.ceil(len(ranked_s) * percent / 100) - 1]


def best(steps: Sequence[Step]) -> Step | None:
    """The lowest concurrency that comes near the top rate."""
    rated = [(step.cells_per_s, step) for step in steps if step.whole and step.cells_per_s]
    top = max((rate for rate, _ in rated), default=0)
    return next((step for rate, step in rated if rate >= NEAR * top), None)


def has_levelled(steps: Sequence[Step]) -> bool:
    """Two doublings have gained nothing. One alone may be the luck of a few long replies."""
    return (chosen := best(steps)) is not None and chosen in steps[:-2]


def _rate(asked: Sequence[Reply], good: Sequence[Reply], concurrency: int) -> float | None:
    """The slower of the model and its judge, each while it had a call for every slot."""
    if len(asked) <= concurrency:
        return None
    rates = [_steady_rate(asked, concurrency)]
    judged = [call for call in good if call.role is Role.JUDGE]
    if len(judged) > concurrency:
        rates.append(_steady_rate(judged, concurrency) * len(asked) / len(judged))
    return min(rates)


def _steady_rate(calls: Sequence[Reply], concurrency: int) -> float:
    # The last calls drain with slots idle, which a long sweep would hardly notice.
    count = len(calls) - concurrency
    ended = sorted(call.time for call in calls)[count - 1]
    began = min(call.time - call.latency_s for call in calls)
    return count / max(ended - began, 0.001)


def _peak_in_flight(calls: Sequence[Reply]) -> int:
    # Times are stored to the millisecond, so a call may seem to overlap the one before it.
    starts = [(call.time - max(call.latency_s - 0.002, 0.0001), 1) for call in calls]
    changes = sorted([*starts, *((call.time, -1) for call in calls)])
    return max(accumulate(change for _, change in changes), default=0)
