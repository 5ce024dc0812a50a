"""95% intervals in closed form, for a rate, a mean and a difference of two."""

from math import hypot, sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

TAIL = 0.025
Z = NormalDist().inv_cdf(1 - TAIL)
# Few hits say little of how they cluster, so this much of a cluster is taken to move as one.
_UNSEEN = 0.5
_FEW_HITS = 5


class Estimate(NamedTuple):
    """A value and its 95% interval. An empty denominator gives None, never 0."""

    value: float | None
    low: float | None
    high: float | None


UNDEFINED = Estimate(None, None, None)


def wilson(hits: int, n: int) -> Estimate:
    """The score interval for `hits` of `n` independent rows (Wilson 1927).

    Raises ValueError unless 0 <= hits <= n.
    """
    if not 0 <= hits <= n:
        raise ValueError("hits must lie between 0 and n")
    if not n:
        return UNDEFINED
    rate = int(hits) / int(n)
    return Estimate(rate, *score_ends(rate, int(n)))


def clustered(
    hits: ArrayLike, n: ArrayLike, unknown: ArrayLike = 0, slack: tuple[float, float] = (0, 0)
) -> Estimate:
    """Wilson on the effective sample size, from each cluster's count of hits and of known rows.

    The interval holds every interval that the `unknown` rows could have led to: `low` is as if
    none of them was a hit, and `high` as if all were. Counts may be estimates, and so fractions.
    `slack` moves those two rates further down and up.
    """
    hits, n, unknown = np.broadcast_arrays(*(np.asarray(x, float) for x in (hits, n, unknown)))
    asked = n + unknown
    if (rows := float(asked.sum())) <= 0:
        return UNDEFINED
    found, known = float(hits.sum()), float(n.sum())
    least, most = (_share(x / rows) for x in (found, found + float(unknown.sum())))
    value = _share(found / known) if known > 0 else None
    lowest, highest = _share(least - slack[0]), _share(most + slack[1])
    if asked.max() <= 1 or np.count_nonzero(asked) == 1:
        # One cluster leaves no degree of freedom for a t quantile, so it counts as one row.
        size = rows if asked.max() <= 1 else 1
        return Estimate(value, score_ends(lowest, size)[0], score_ends(highest, size)[1])
    from scipy.special import stdtrit

    size = rows / _design_effect(hits, asked, unknown, least, most)
    quantile = float(stdtrit(max(kish(asked) - 1, 1), 1 - TAIL))
    return Estimate(value, _low(lowest, size, quantile), 1 - _low(1 - highest, size, quantile))


def effective_size(hits: Floats, n: Floats) -> float:
    """The independent rows that these clusters are worth, less for few (Korn and Graubard 1998)."""
    rows = float(n.sum())
    if n.max() <= 1 or np.count_nonzero(n) == 1:
        return rows if n.max() <= 1 else 1.0
    from scipy.special import stdtrit

    rate = float(hits.sum()) / rows
    shrunk = (Z / float(stdtrit(max(kish(n) - 1, 1), 1 - TAIL))) ** 2
    return shrunk * rows / _design_effect(hits, n, np.zeros_like(n), rate, rate)


def mean_ends(hits: Floats, n: Floats, unknown: Floats) -> tuple[float, float]:
    """For a mean of scores from 0 to 1, from each cluster's sum of them and counts of rows.

    `low` is as if the `unknown` rows were all 0, and `high` as if they were all 1.
    """
    asked = n + unknown
    return _mean_low(hits, asked), 1 - _mean_low(n - hits, asked)


def _mean_low(sums: Floats, n: Floats) -> float:
    """Student's t, on the robust variance between clusters (Bell and McCaffrey 2002)."""
    from scipy.special import stdtrit

    sums, n = sums[n > 0], n[n > 0]
    rows, clusters = float(n.sum()), kish(n)
    mean = float(sums.sum()) / rows
    residuals = sums - mean * n
    if np.abs(residuals).max() < 1e-9:
        # No spread shows, yet a share of the rows as large as Wilson's bound could be at 0.
        return _share(mean * score_ends(1, clusters)[0])
    quantile = float(stdtrit(max(clusters - 1, 1), 1 - TAIL))
    squares = float(np.sum(np.square(residuals) / (1 - n / rows)))
    # That is far too small when the few large clusters happen to agree, and the small ones do not.
    squares = max(squares, float(np.sum(np.square(residuals) / n)) * rows / clusters)
    # Few clusters may happen to lack a rare, low one, so a part of one is added.
    unseen = _UNSEEN * rows / clusters * (1 - len(n) / rows) ** 0.5 if n.max() > 1 else 0.0
    centre = mean * rows / (rows + unseen)
    return _share(centre - quantile * sqrt(squares + (unseen * mean) ** 2) / rows)


def kish(sizes: NDArray[Any]) -> float:
    """How many clusters of equal size these are worth (Kish 1965)."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if sizes.any() else 0.0


def _design_effect(hits: Floats, n: Floats, unknown: Floats, least: float, most: float) -> float:
    """The rows that are worth one independent row: the most that any unknown rows allow."""
    rows = float(n.sum())
    worst = max(float(np.square(n).sum()) / rows, 1.0)
    middle = min(max(least, 0.5), most)
    spread_least, spread_most = min(least * (1 - least), most * (1 - most)), middle * (1 - middle)
    unseen = _UNSEEN * worst
    # Between clusters: the robust variance (Bell and McCaffrey 2002).
    residuals = np.maximum(np.abs(hits - most * n), np.abs(hits + unknown - least * n))
    squares = float(np.sum(np.square(residuals) / (1 - n / rows)))
    between = (squares + unseen * worst) / (rows * spread_least + unseen)
    # That is far too small when the few large clusters happen to have no hit. Pairs of rows that
    # disagree within a cluster show its correlation all the same.
    disagreeing = np.minimum(hits * (n - hits), (hits + unknown) * (n - hits - unknown))
    within = worst - float(disagreeing.sum()) / (rows * spread_most + unseen)
    return min(max(between, within, 1.0), worst)


def _low(rate: float, size: float, quantile: float) -> float:
    """Wilson's lower end is too high for a few hits (Brown, Cai and DasGupta 2001)."""
    from scipy.special import betaincinv

    low, hits = score_ends(rate, size, quantile)[0], rate * size
    if 0 < hits < _FEW_HITS:
        return min(low, float(betaincinv(hits, size - hits + 1, TAIL)))
    return low


def _share(rate: float) -> float:
    return min(max(rate, 0.0), 1.0)


def mover_difference(a: Estimate, b: Estimate) -> Estimate:
    """`a` minus `b`, with an interval recovered from theirs (MOVER; Newcombe 1998)."""
    if a.value is None or b.value is None:
        return UNDEFINED
    difference = a.value - b.value
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(difference, None, None)
    return Estimate(
        difference,
        difference - hypot(a.value - a.low, b.high - b.value),
        difference + hypot(a.high - a.value, b.value - b.low),
    )


def score_ends(rate: float, size: float, quantile: float = Z) -> tuple[float, float]:
    pull = quantile**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Exact at the ends, where rounding could leave the rate outside its own interval.
    return 0.0 if rate == 0 else centre - margin, 1.0 if rate == 1 else centre + margin
