"""A metric's value and interval, with its unknown cells and the doubt of its judge or checks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import hypot
from typing import NamedTuple

import numpy as np

from demur.scoring import unknown
from demur.scoring.bootstrap import bootstrap, bootstrap_rate
from demur.scoring.intervals import UNDEFINED, Estimate, clustered, mean_ends, score_ends
from demur.scoring.metrics import (
    HITS,
    UNKNOWN,
    Composite,
    Floats,
    Mean,
    Method,
    Metric,
    N,
    Rate,
    ratio,
    value_of,
)
from demur.scoring.misjudged import Shifts, slack_of
from demur.scoring.ppi import SURE, Doubt
from demur.scoring.unknown import HIGHEST, LOWEST

Ends = tuple[float, float]

# Below this, two sums of fractions differ only by rounding.
NOISE = 1e-9
# Where a rate is tried between its ends, since a metric such as ECE may be least in between.
_TRIED = np.linspace(0, 1, 101)


class Assessed(NamedTuple):
    """`bounds` are the value at the extremes of the unknown cells.

    It is `vague` where they reach past the interval of the known cells, so that the value alone
    would mislead. `why` explains a value that is withheld. `misjudged` is how far below and above
    its bounds the judge's errors could take it.
    """

    estimate: Estimate
    bounds: Ends | None = None
    vague: bool = False
    why: str | None = None
    misjudged: Ends | None = None


def assess(
    metric: Metric,
    table: Floats,
    method: Method,
    doubts: Sequence[Doubt] = (),
    shifts: Shifts | None = None,
) -> Assessed:
    """`doubts` are those of the metric's rates, where checks have corrected them. Where none have,
    `shifts` [rates, 2, 2] are those of a judge that states its chances."""
    sums = table.sum(axis=0)
    ends, slack, misjudged = unknown.bounds(metric, sums), None, None
    if shifts is not None and ends is not None:
        slack = slack_of(sums, shifts)
        misjudged = _reach(metric, sums, slack)
    spans = method.interval == "clustered" or method.gated
    if not sums[:, UNKNOWN].any():
        found = estimate(metric, table, method, doubts, slack if spans else None)
        return Assessed(found, ends, misjudged=misjudged)
    found = plain = estimate(metric, unknown.known(table), method, doubts)
    if spans:
        found = estimate(metric, table, method, doubts, slack)
    if unknown.mostly_unknown(metric, sums):
        return Assessed(found._replace(value=None), ends, True, unknown.MOSTLY_UNKNOWN, misjudged)
    if ends is None or plain.low is None or plain.high is None:
        return Assessed(found, ends, misjudged=misjudged)
    vague = ends[0] < plain.low - NOISE or ends[1] > plain.high + NOISE
    return Assessed(found, ends, vague, misjudged=misjudged)


def estimate(
    metric: Metric,
    table: Floats,
    method: Method,
    doubts: Sequence[Doubt] = (),
    slack: Floats | None = None,
) -> Estimate:
    """The value of the known cells, with an interval that spans the unknown ones and `slack`."""
    sums = table.sum(axis=0)
    if unknown.bounds(metric, sums) is None:
        return UNDEFINED
    doubts = doubts or [SURE] * len(sums)
    if isinstance(metric, Composite):
        each = [_rate(rate, table[:, k], method, doubts[k]) for k, rate in enumerate(metric.rates)]
        least, most = _composite(metric, table, method, each)
        below, above = (0.0, 0.0) if slack is None else _reach(metric, sums, slack)
        ends = [least - below, most + above]
    else:
        own = (0.0, 0.0) if slack is None else _reach(metric, sums, slack)
        shares = _rate(metric, table[:, 0], method, doubts[0], own)
        ends = [metric.limits[0] + metric.span * end for end in shares]
    value, low, high = np.clip([float(value_of(metric, sums)), *ends], *metric.limits).tolist()
    return Estimate(value if np.isfinite(value) else None, low, high)


def margins(metric: Metric, sums: Floats, each: Sequence[Ends]) -> Ends:
    """How far down and up the metric goes as each of its rates moves between its own ends.

    Rates of the same cells move together, so their margins add up in full. The others add in
    squares (MOVER; Zou and Donner 2008).
    """
    by_cells: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for rate, moves in zip(metric.rates, _moves(metric, sums, each), strict=True):
        by_cells[rate.scope] += moves
    below, above = zip(*by_cells.values(), strict=True)
    return hypot(*below), hypot(*above)


def _moves(metric: Metric, sums: Floats, each: Sequence[Ends]) -> Iterator[Ends]:
    """How far down and up each rate alone takes the metric."""
    point = float(value_of(metric, sums))
    for k, (low, high) in enumerate(each):
        tried = np.repeat(sums[None], len(_TRIED), axis=0)
        tried[:, k, HITS] = (low + (high - low) * _TRIED) * sums[k, N]
        moves = np.nan_to_num(value_of(metric, tried) - point)
        yield -float(moves.min(initial=0)), float(moves.max(initial=0))


def _reach(metric: Metric, sums: Floats, slack: Floats) -> Ends:
    """How far down and up the slack of its rates takes the metric. It is no chance error, so it
    adds up in full."""
    if isinstance(metric, Rate):
        return float(slack[0, 0]), float(slack[0, 1])
    rates = np.nan_to_num(ratio(sums[:, HITS], sums[:, N]))
    each = (rates[:, None] + slack * [-1, 1]).clip(0, 1).tolist()
    below, above = np.sum(list(_moves(metric, sums, each)), axis=0).round(9).tolist()
    return below, above


def _rate(rate: Rate, counts: Floats, method: Method, doubt: Doubt, slack: Ends = (0, 0)) -> Ends:
    """From 0 to 1, also for a mean."""
    hits, n, lacking = counts.T
    if (rows := float(n.sum() + lacking.sum())) <= 0:
        return 0.0, 1.0
    least, most = (np.cumsum([hits.sum(), lacking.sum()]) / rows).clip(0, 1).tolist()
    low: float | None
    high: float | None
    # Scores that are all one or the other of two points are a plain rate.
    graded = isinstance(rate, Mean) and (rate.span > 1 or bool(np.any(hits.round(9) % 1)))
    if graded and (method.interval != "bootstrap" or doubt != SURE):
        low, high = mean_ends(hits, n, lacking)
        # The errors that the checks found are in the spread of the scores already.
        doubt = Doubt(*doubt.unseen(), 0.0)
    elif method.interval == "wilson":
        low, high = score_ends(least, rows)[0] - slack[0], score_ends(most, rows)[1] + slack[1]
    elif method.interval == "bootstrap" and doubt == SURE:
        drawn = [
            bootstrap_rate(own, n + lacking, resamples=method.resamples, seed=method.seed)
            for own in ((hits, hits + lacking) if lacking.any() else (hits,))
        ]
        low, high = (drawn[0].low or 0) - slack[0], (drawn[-1].high or 0) + slack[1]
    else:
        _, low, high = clustered(hits, n, lacking, slack)
    assert low is not None and high is not None
    if doubt == SURE:
        return low, high
    share = float(n.sum()) / rows
    low = least - hypot(least - low, share * doubt.below)
    return max(low, 0.0), min(most + hypot(high - most, share * doubt.above), 1.0)


def _composite(metric: Composite, table: Floats, method: Method, each: Sequence[Ends]) -> Ends:
    """The bootstrap knows how the rates move together, and their own intervals know of what the
    sample did not happen to show. The default interval holds both."""
    reached: list[float] = []
    for end in (LOWEST, HIGHEST) if table[..., UNKNOWN].any() else (LOWEST,):
        whole = unknown.extreme(metric, table, end)
        sums = whole.sum(axis=0)
        point = float(value_of(metric, sums))
        drawn = [point] + ([] if method.interval == "wilson" else _resampled(metric, whole, method))
        if method.interval != "bootstrap" or np.ptp(drawn) < NOISE or _any_rigid(whole):
            below, above = margins(metric, sums, each)
            ends = {LOWEST: point - below, HIGHEST: point + above}
            drawn += [ends[end]] if table[..., UNKNOWN].any() else ends.values()
        reached += drawn
    return min(reached), max(reached)


def _resampled(metric: Metric, table: Floats, method: Method) -> list[float]:
    def statistic(sums: Floats) -> Floats:
        return value_of(metric, sums.reshape(*sums.shape[:-1], -1, 2))

    flat = table[..., :UNKNOWN].reshape(len(table), -1)
    found = bootstrap(
        flat[flat.any(axis=1)], statistic, resamples=method.resamples, seed=method.seed
    )
    return [end for end in found[1:] if end is not None]


def _any_rigid(table: Floats) -> bool:
    """Whether some rate is the same in every cluster, so that resampling shows nothing of it."""
    hits, n = table[..., HITS], table[..., N]
    same = np.all(hits * n.sum(axis=0) == n * hits.sum(axis=0), axis=0)
    return bool(np.any(same & n.any(axis=0)))
