"""One step of an endpoint's benchmark: its figures, and how it compares with the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from demur.bench.serving.stopwatch import Stopwatch, Timed
from demur.engine.calls import Outcome, Reply, Role
from demur.engine.room import CUT_OFF

# A rate within this share of another counts as the same.
NEAR = 0.9
# Each is a time of a `Timed`, and can be given a bound.
MEASURES = ("ttft", "first_answer", "inter_token", "latency")
PERCENTS = (50, 90, 99)
# With fewer calls, the 99th percentile is only the slowest of them.
FOR_P99 = 100


@dataclass(frozen=True)
class Step:
    """From `requests` on, the figures take in the judge's calls; so does `cells_per_s`.

    A step that is not `whole` was cut short or had errors, and is left out of comparisons. A
    percentile is None if nothing could be measured, or if it falls on a call that `failed`.
    """

    concurrency: int
    whole: bool
    cells: int
    failed: int
    blocked: int
    cells_per_s: float | None
    calls_per_s: float | None
    output_tokens_per_s: float | None
    goodput_per_s: float | None
    good_share: float | None
    ttft_p50_ms: float | None
    ttft_p90_ms: float | None
    ttft_p99_ms: float | None
    first_answer_p50_ms: float | None
    first_answer_p90_ms: float | None
    first_answer_p99_ms: float | None
    inter_token_p50_ms: float | None
    inter_token_p90_ms: float | None
    inter_token_p99_ms: float | None
    latency_p50_ms: float | None
    latency_p90_ms: float | None
    latency_p99_ms: float | None
    too_few_for_p99: bool
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    cached_input_share: float | None
    peak_in_flight: int
    requests: int
    retries: int
    throttled: int
    errors: int
    cost_usd: float | None
    cost_per_1000_cells_usd: float | None

    def ms(self, measure: str, percent: int) -> float | None:
        found: float | None = getattr(self, f"{measure}_p{percent}_ms")
        return found


@dataclass(frozen=True)
class Sent:
    """Attempts, as the lanes counted them, and the lines that the journal gained."""

    requests: int = 0
    retries: int = 0
    throttled: int = 0
    replies: Sequence[Reply] = ()


def summarise(
    concurrency: int, watch: Stopwatch, sent: Sent, bounds_ms: Mapping[str, float], *, whole: bool
) -> Step:
    asked = [call for call in watch.calls.values() if call.role is Role.TARGET]
    served = [call for call in asked if call.served]
    failed = sum(call.failed for call in asked)
    cells = len(asked) - failed
    made = [*asked, *(call for call in watch.asked_again if call.role is Role.TARGET)]
    duration_s = max(c.ended for c in made) - min(c.began for c in made) if made else 0

    def rate(count: int | None) -> float | None:
        return count / duration_s if duration_s and count is not None else None

    written = [call.usage.output if call.usage else None for call in made if call.served]
    good = _good(served, bounds_ms) if bounds_ms and asked else None
    costs = [r.cost_usd for r in sent.replies if r.outcome is not Outcome.ERROR or r.usage]
    cost_usd = None if None in costs else sum(filter(None, costs), 0.0)
    # A step that was cut short has cells that are asked and not yet judged.
    each_usd = cost_usd / cells if whole and cells and cost_usd is not None else None
    return Step(
        concurrency=concurrency,
        whole=whole,
        cells=cells,
        failed=failed,
        blocked=cells - len(served),
        cells_per_s=_cells_per_s([c for c in watch.calls.values() if not c.failed], concurrency),
        calls_per_s=rate(len(served)),
        output_tokens_per_s=None if None in written else rate(sum(filter(None, written))),
        goodput_per_s=rate(good),
        good_share=None if good is None else good / len(asked),
        **_percentiles(served, failed),
        **_tokens(served),
        peak_in_flight=watch.peak_in_flight,
        requests=sent.requests,
        retries=sent.retries,
        throttled=sent.throttled,
        errors=sum(r.outcome is Outcome.ERROR and r.detail != CUT_OFF for r in sent.replies),
        cost_usd=cost_usd,
        cost_per_1000_cells_usd=each_usd and 1000 * each_usd,
    )


def percentile_ms(ranked_s: Sequence[float], percent: int) -> float:
    return 1000 * ranked_s[math.ceil(len(ranked_s) * percent / 100) - 1]


def best(steps: Sequence[Step], by: str = "cells_per_s") -> Step | None:
    """The lowest concurrency that comes near the top rate."""
    rated = [(rate, step) for step in steps if step.whole and (rate := getattr(step, by))]
    top = max((rate for rate, _ in rated), default=0)
    return next((step for rate, step in rated if rate >= NEAR * top), None)


def has_levelled(steps: Sequence[Step]) -> bool:
    """Two doublings have gained nothing. One alone may be the luck of a few long replies."""
    return (chosen := best(steps)) is not None and chosen in steps[:-2]


def _times_s(served: Sequence[Timed], measure: str) -> list[float]:
    return [time for call in served if (time := getattr(call, f"{measure}_s")) is not None]


def _percentiles(served: Sequence[Timed], failed: int) -> dict[str, Any]:
    """A failed call ranks as the slowest, so that failing is no way to look fast."""
    found: dict[str, Any] = {"too_few_for_p99": False}
    for measure in MEASURES:
        ranked = sorted(_times_s(served, measure))
        ranked += [math.inf] * (failed if ranked else 0)
        found["too_few_for_p99"] |= 0 < len(ranked) < FOR_P99
        for percent in PERCENTS:
            ms = percentile_ms(ranked, percent) if ranked else math.inf
            found[f"{measure}_p{percent}_ms"] = ms if ms < math.inf else None
    return found


def _tokens(served: Sequence[Timed]) -> dict[str, Any]:
    used = [call.usage for call in served if call.usage]
    read = sum(usage.input for usage in used)
    return {
        "mean_input_tokens": read / len(used) if used else None,
        "mean_output_tokens": sum(usage.output for usage in used) / len(used) if used else None,
        "cached_input_share": sum(usage.cached for usage in used) / read if read else None,
    }


def _good(served: Sequence[Timed], bounds_ms: Mapping[str, float]) -> int | None:
    """The calls that are known to keep every bound. None if a bound is on what was not measured."""
    if served and not all(_times_s(served, measure) for measure in bounds_ms):
        return None

    def keeps(call: Timed, measure: str) -> bool:
        return any(time <= bounds_ms[measure] / 1000 for time in _times_s([call], measure))

    return sum(all(keeps(call, measure) for measure in bounds_ms) for call in served)


def _cells_per_s(calls: Sequence[Timed], concurrency: int) -> float | None:
    """The slower of the model and its judge, each while it had a call for every slot."""
    asked, judged = ([call for call in calls if call.role is role] for role in Role)
    if len(asked) <= 2 * concurrency:
        return None
    rates = [_steady_rate(asked, concurrency)]
    if len(judged) > 2 * concurrency:
        rates.append(_steady_rate(judged, concurrency) * len(asked) / len(judged))
    return min(rates)


def _steady_rate(calls: Sequence[Timed], concurrency: int) -> float:
    # The first calls start together and the last leave slots idle, which a long sweep would hardly
    # notice. Between them, as much is half done at one end as at the other.
    ends = sorted(call.ended for call in calls)[concurrency - 1 : -concurrency]
    return (len(ends) - 1) / max(ends[-1] - ends[0], 0.001)
