"""95% intervals in closed form, for a rate and for a difference of two."""

from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

TAIL = 0.025
Z = NormalDist().inv_cdf(1 - TAIL)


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
    _check(hits, n)
    return score_interval(int(hits) / int(n), int(n), Z) if n else UNDEFINED


def clustered(hits: ArrayLike, n: ArrayLike) -> Estimate:
    """Wilson on the effective sample size, from each cluster's count of hits and of rows.

    Clusters with no rows are ignored. Raises ValueError unless 0 <= hits <= n in each.
    """
    hits, n = occupied(hits, n)
    clusters, total_hits, rows = len(n), int(hits.sum()), int(n.sum())
    if clusters == rows:
        return wilson(total_hits, rows)
    rate = total_hits / rows
    if clusters == 1:
        # No degree of freedom is left for a t quantile, so the cluster counts as one row.
        return score_interval(rate, 1, Z)
    # Worked in integers: rounding must not turn a variance of zero into a tiny one, which
    # would swing the effective size from its floor to its ceiling.
    residuals = (hits * rows - total_hits * n) / rows
    variance = clusters / (clusters - 1) * float(np.square(residuals).sum()) / rows**2
    size = min(max(rate * (1 - rate) / variance, clusters), rows) if variance else clusters
    from scipy.special import stdtrit

    return score_interval(rate, size, float(stdtrit(clusters - 1, 1 - TAIL)))


def bounds(hits: int, n: int, left_out: int) -> tuple[float, float] | None:
    """The rate if none of the left-out rows were hits, and if all were. None with no rows."""
    _check(hits, n)
    if left_out < 0:
        raise ValueError("the count of left-out rows cannot be negative")
    rows = n + left_out
    return (float(hits / rows), float((hits + left_out) / rows)) if rows else None


def mover_difference(a: Estimate, b: Estimate, correlation: float = 0.0) -> Estimate:
    """`a` minus `b`, with an interval recovered from theirs (MOVER; Newcombe 1998).

    `correlation` is that of the two estimates: 0 unless they come from the same prompts.
    """
    if a.value is None or b.value is None:
        return UNDEFINED
    difference = a.value - b.value
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(difference, None, None)

    def margin(x: float, y: float) -> float:
        return sqrt(max(x * x + y * y - 2 * correlation * x * y, 0.0))

    return Estimate(
        difference,
        difference - margin(a.value - a.low, b.high - b.value),
        difference + margin(a.high - a.value, b.value - b.low),
    )


def occupied(hits: ArrayLike, n: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The counts of the clusters that have rows. Raises ValueError for impossible counts."""
    hits, n = np.asarray(hits, dtype=np.int64), np.asarray(n, dtype=np.int64)
    if n.ndim != 1 or hits.shape != n.shape:
        raise ValueError("hits and n must each hold one count for every cluster")
    if np.any((hits < 0) | (hits > n)):
        raise ValueError("hits must lie between 0 and n")
    return hits[n > 0], n[n > 0]


def _check(hits: int, n: int) -> None:
    if not 0 <= hits <= n:
        raise ValueError("hits must lie between 0 and n")


def score_interval(rate: float, size: float, quantile: float) -> Estimate:
    pull = quantile**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Exact at the ends, where rounding could leave the rate outside its own interval.
    return Estimate(
        rate, 0.0 if rate == 0 else centre - margin, 1.0 if rate == 1 else centre + margin
    )
