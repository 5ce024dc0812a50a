"""The difference in a metric between two sides that were asked different prompts.

Unknown cells, the judge's doubt and checks count as they do for paired sides.
"""

from math import ceil, floor, hypot

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, stdtr, stdtrit

from demur.scoring.estimates import NOISE
from demur.scoring.intervals import TAIL, Estimate, effective_size, kish, mover_difference
from demur.scoring.metrics import HITS, Floats, Method, N, is_share
from demur.scoring.misjudged import Leeway
from demur.scoring.paired import Difference, Pair, Trials, despite, extremes_of
from demur.scoring.ppi import SURE


def unpaired(*readings: Pair, method: Method) -> tuple[Difference, float, int] | None:
    """B minus A in the first reading, with the p-value and the direction that hold in all.

    None where the metric is undefined. A cluster that is on both sides counts on each, which errs
    toward no change.
    """
    assessed = [[side.assess(method) for side in pair] for pair in readings]
    if any(side.bounds is None for pair in assessed for side in pair):
        return None
    tests, reached = [], []
    for pair, both in zip(readings, assessed, strict=True):
        (a_below, a_above), (b_below, b_above) = (side.misjudged or (0, 0) for side in both)
        leeway = Leeway(b_below + a_above, b_above + a_below)
        for a, b in extremes_of(*pair):
            change, low, high = mover_difference(b.estimate(method), a.estimate(method))
            if change is None or low is None or high is None:
                return None
            change *= abs(change) > NOISE
            p = _p_value(a, b, change, change - low if change > 0 else high - change)
            tests.append((change, despite(leeway, change, p)))
            if pair is readings[0]:
                reached.append((low - leeway.below, change, high + leeway.above))
    ways = {int(np.sign(change)) for change, _ in tests}
    way = ways.pop() if len(ways) == 1 else 0
    p = max(p for _, p in tests) if way else 1.0
    first, second = (side.estimate.value for side in assessed[0])
    least, most = readings[0][0].metric.limits
    # The interval must not reach a sign that the test has ruled out.
    low = max(min(r[0] for r in reached), 0.0 if p < 2 * TAIL and way > 0 else least - most)
    high = min(max(r[2] for r in reached), 0.0 if p < 2 * TAIL and way < 0 else most - least)
    whole = Estimate(None if first is None or second is None else second - first, low, high)
    bounds, vague = (reached[0][1], reached[-1][1]), any(side.vague for side in assessed[0])
    return Difference(first, second, whole, bounds, vague, "mover", None), p, way


def _p_value(a: Trials, b: Trials, change: float, margin: float) -> float:
    """`margin` is that of the change's 95% interval, on the side of 0."""
    if not change:
        return 1.0
    if is_share(a.metric) and all(doubt == SURE for doubt in (*a.doubts, *b.doubts)):
        return _fisher(*((a, b) if change > 0 else (b, a)))
    df = min(kish(np.bincount(side.clusters)) for side in (a, b)) - 1
    if df < 1:
        return 1.0
    return 2 * float(stdtr(df, stdtrit(df, TAIL) * abs(change) / hypot(margin, NOISE)))


def _fisher(lower: Trials, higher: Trials) -> float:
    """Fisher's exact test on the effective sample sizes, with its one tail doubled."""
    tables = [side.table[:, 0] for side in (lower, higher)]
    rates = [float(own[:, HITS].sum() / own[:, N].sum()) for own in tables]
    few, many = (max(round(effective_size(own[:, HITS], own[:, N])), 1) for own in tables)
    # Parts of a hit are rounded toward no change.
    hits = ceil(rates[0] * few - 1e-6), floor(rates[1] * many + 1e-6)
    # The hypergeometric tail. Importing scipy.stats for it would take 45 MB.
    both = sum(hits)
    own = np.arange(max(both - many, 0), hits[0] + 1)
    ways = _log_choose(few, own) + _log_choose(many, both - own) - _log_choose(few + many, both)
    return min(2 * float(np.exp(ways).sum()), 1.0)


def _log_choose(n: int, k: NDArray[np.int64] | int) -> Floats:
    logs: Floats = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return logs
