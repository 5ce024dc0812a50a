"""Tests on the ranks of a few values, such as one rate for each model."""

from collections.abc import Sequence
from itertools import permutations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

from demur.scoring.intervals import TAIL, Estimate, Z

Floats = NDArray[np.float64]

_EXACT_UP_TO = 8
_CHUNK_CELLS = 1_000_000


class Unsupported(Exception):
    """The data cannot support a test. The message says why, as a clause."""


class Tested(NamedTuple):
    statistic: float
    p: float
    effect: Estimate


def kruskal_wallis(groups: Sequence[Floats]) -> Tested:
    """H, with eta squared = (H - k + 1) / (n - k), kept between 0 and 1. Raises Unsupported."""
    _check_groups(groups := [group for group in groups if len(group)])
    k, n = len(groups), sum(map(len, groups))
    h, p = map(float, stats.kruskal(*groups))
    shares = np.clip(np.array([h - k + 1, *_noncentrality(h, k - 1)]) / (n - k), 0, 1)
    return Tested(h, p, Estimate(*shares.tolist()))


def mann_whitney(a: Floats, b: Floats) -> Tested:
    """U by the normal approximation, with the rank-biserial correlation: 1 if `a` is all above.

    The interval is method 5 of Newcombe (2006), which keeps its width at -1 and 1.
    """
    _check_groups([a, b])
    u, p = map(float, stats.mannwhitneyu(a, b, method="asymptotic"))
    # With ties the approximation can fall below the chance of the most extreme split.
    p = max(p, 2 / comb(len(a) + len(b), len(a)))
    pairs, size = len(a) * len(b), (len(a) + len(b)) / 2
    share = u / pairs

    def excess(t: float) -> float:
        variance = t * (1 - t) * (1 + (size - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / pairs
        return (t - share) ** 2 - Z**2 * variance

    low = optimize.brentq(excess, 0, share - 1e-9) if share > 0 else 0.0
    high = optimize.brentq(excess, share + 1e-9, 1) if share < 1 else 1.0
    return Tested(u, p, Estimate(2 * share - 1, 2 * low - 1, 2 * high - 1))


def friedman(table: Floats) -> Tested:
    """Whether the columns of `table` [models, groups] differ, with Kendall's W.

    Unlike SciPy's, it takes two columns as well, with the exact p of the sign test. On 0 and 1
    the statistic is Cochran's Q.
    """
    n, k = table.shape
    if n < 3:
        raise Unsupported("fewer than 3 models have a rate in every group")
    ranks = stats.rankdata(table, axis=1) - (k + 1) / 2
    if not ranks.any():
        raise Unsupported("no model's rate differs between the groups")
    statistic = float((k - 1) * np.square(ranks.sum(axis=0)).sum() / np.square(ranks).sum())
    shares = np.array([statistic, *_noncentrality(statistic, k - 1)]) / (n * (k - 1))
    w, low, high = np.clip(shares, 0, 1).tolist()
    p = float(stats.chi2.sf(statistic, k - 1))
    if k == 2:
        p = float(stats.binomtest(np.sum(ranks[:, 0] > 0), np.count_nonzero(ranks[:, 0])).pvalue)
    return Tested(statistic, p, Estimate(w, low, max(w, high)))


def spearman(x: Floats, y: Floats, *, resamples: int, seed: int) -> Tested:
    """Rho with a percentile bootstrap over the pairs, and no interval where that has no width.

    For a few pairs p is exact: the t approximation would give 0 for any perfect order.
    """
    n = len(x)
    if n < 4:
        raise Unsupported(f"it takes 4 models with a score and a rate, and there are {n}")
    if not np.ptp(x) or not np.ptp(y):
        raise Unsupported(f"every model has the same {'rate' if np.ptp(x) else 'score'}")
    rho, p = map(float, stats.spearmanr(x, y))
    if n <= _EXACT_UP_TO:
        orders = np.array(list(permutations(range(n))))
        p = float(np.mean(np.abs(_rho(x[None], y[orders])) >= abs(rho) - 1e-12))
    random, step = np.random.default_rng(seed % 2**64), max(_CHUNK_CELLS // n, 1)
    picks = (
        random.integers(n, size=(min(step, resamples - start), n))
        for start in range(0, resamples, step)
    )
    draws = np.concatenate([_rho(x[pick], y[pick]) for pick in picks])
    low, high = np.quantile(draws[np.isfinite(draws)], [TAIL, 1 - TAIL]).tolist()
    wide = high - low > 1e-9
    return Tested(rho, p, Estimate(rho, low, high) if wide else Estimate(rho, None, None))


def _rho(x: Floats, y: Floats) -> Floats:
    a, b = (stats.rankdata(side, axis=1) - (side.shape[1] + 1) / 2 for side in (x, y))
    with np.errstate(divide="ignore", invalid="ignore"):
        rho: Floats = (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return rho


def _check_groups(groups: Sequence[Floats]) -> None:
    if sum(len(group) > 1 for group in groups) < 2:
        raise Unsupported("fewer than two groups have more than one model")
    if not np.ptp(np.concatenate(groups)):
        raise Unsupported("every model has the same rate")


def _noncentrality(statistic: float, df: int) -> list[float]:
    """The 95% bounds on the noncentrality of a chi-square statistic (Steiger 2004)."""

    def bound(tail: float) -> float:
        if stats.chi2.cdf(statistic, df) <= tail:
            return 0.0
        far = 4 * statistic + 50
        return float(optimize.brentq(lambda nc: stats.ncx2.cdf(statistic, df, nc) - tail, 0, far))

    return [bound(1 - TAIL), bound(TAIL)]
