"""The seeded cluster bootstrap, for metrics with no interval in closed form."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demur.scoring.intervals import TAIL, UNDEFINED, Estimate, Floats, clustered

Statistic = Callable[[Floats], ArrayLike]

# The most resamples x patterns drawn at once: 16 MB of weights.
_CHUNK_CELLS = 2_000_000


def resample(counts: ArrayLike, *, resamples: int, seed: int) -> Floats:
    """Column sums [resamples, k] of `counts` [clusters, k], drawing clusters with replacement.

    The result depends on the seed and on which rows there are, but not on their order.
    """
    table = np.asarray(counts, dtype=np.float64)
    if table.ndim != 2:
        raise ValueError("counts must have one row for every cluster")
    if resamples < 1:
        raise ValueError("there must be at least one resample")
    sums = np.zeros((resamples, table.shape[1]))
    if not table.size:
        return sums
    # Clusters with equal counts are interchangeable, so only how many of each are drawn matters.
    patterns, repeats = _patterns(table)
    shares = repeats / len(table)
    # NumPy refuses a negative seed.
    random = np.random.default_rng(seed % 2**64)
    step = max(_CHUNK_CELLS // len(patterns), 1)
    for start in range(0, resamples, step):
        chunk = sums[start : start + step]
        chunk[:] = random.multinomial(len(table), shares, size=len(chunk)) @ patterns
    return sums


def bootstrap(counts: ArrayLike, statistic: Statistic, *, resamples: int, seed: int) -> Estimate:
    """The statistic of the summed `counts` [clusters, k], with its percentile interval.

    `statistic` maps sums [..., k] to values [...], NaN where it is undefined. Such resamples are
    left out of the interval. The interval has no width if every resample gives the same value.
    """
    table = np.asarray(counts, dtype=np.float64)
    sums = resample(table, resamples=resamples, seed=seed)
    if not len(table):
        return UNDEFINED
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(np.asarray(statistic(table.sum(axis=0))))
        draws = np.asarray(statistic(sums), dtype=np.float64)
    if not np.isfinite(value):
        return UNDEFINED
    draws = draws[np.isfinite(draws)]
    if not draws.size:
        return Estimate(value, None, None)
    low, high = np.quantile(draws, [TAIL, 1 - TAIL])
    return Estimate(value, float(low), float(high))


def bootstrap_rate(hits: ArrayLike, n: ArrayLike, *, resamples: int, seed: int) -> Estimate:
    """A rate from each cluster's hits and rows; `clustered` where the bootstrap has no width."""
    table = np.column_stack([np.asarray(hits), np.asarray(n)])
    estimate = bootstrap(table[table[:, 1] > 0], _rate, resamples=resamples, seed=seed)
    return clustered(hits, n) if estimate.low == estimate.high else estimate


def _rate(sums: Floats) -> Floats:
    return sums[..., 0] / sums[..., 1]


def _patterns(table: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct rows and how often each occurs; much faster than `np.unique(axis=0)`."""
    rows = table[np.lexsort(table.T)]
    starts = np.flatnonzero(np.append(True, np.any(rows[1:] != rows[:-1], axis=1)))
    return rows[starts], np.diff(starts, append=len(rows))
