"""Whether versions of a model differ on the same prompts."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from demur.scoring.intervals import TAIL, Estimate, mover_difference, wilson
from demur.scoring.rank_tests import Floats, Tested, Unsupported
from demur.scoring.significance import sign_flip

FEWEST_CLUSTERS = 5


def cochran_q(table: NDArray[np.bool_]) -> tuple[float, float]:
    """Q and p for `table` [pairs, versions], whose rows count as independent (Cochran 1950)."""
    k, columns, rows = table.shape[1], table.sum(axis=0), table.sum(axis=1)
    spread = int((rows * (k - rows)).sum())
    q = k * (k - 1) * float(np.square(columns - rows.sum() / k).sum()) / spread if spread else 0.0
    return q, float(stats.chi2.sf(q, k - 1))


def mcnemar(gained: int, lost: int) -> tuple[float, float]:
    """Chi-square and p from the discordant pairs, with the correction of Edwards (1948)."""
    statistic = max(abs(gained - lost) - 1, 0) ** 2 / max(gained + lost, 1)
    return statistic, float(stats.chi2.sf(statistic, 1))


def clustered_change(rates: Floats, clusters: NDArray[np.int64]) -> Tested:
    """Whether the columns of `rates` [prompts, versions] differ; the effect is last less first.

    It is the score test on each cluster's summed differences. With one trial of each prompt it is
    McNemar's without correction, for two versions. Their p is that of flipping the clusters' signs,
    which is right for few clusters too. Raises Unsupported.
    """
    _, own, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    count = len(sizes)
    if count < FEWEST_CLUSTERS:
        raise Unsupported(
            f"too few clusters: the versions share {count} independent prompts, "
            f"and it takes {FEWEST_CLUSTERS}"
        )
    steps = (rates[:, 1:] - rates[:, :1]).T
    # Rounded, so that rates which cancel within a cluster leave no direction to test.
    sums = np.column_stack([np.bincount(own, step) for step in steps]).round(12)
    weights, _, rank, _ = np.linalg.lstsq(sums, np.ones(count), rcond=1e-9)
    statistic = max(float(sums.sum(axis=0) @ weights), 0.0)
    p = float(stats.chi2.sf(statistic, rank)) if rank else 1.0
    if len(steps) == 1:
        p = sign_flip(sums[:, 0])
    change = round(float(sums[:, -1].sum() / len(rates)), 11) + 0.0
    spread = float(np.square(sums[:, -1] - change * sizes).sum())
    if spread > 1e-12:
        error = sqrt(count / (count - 1) * spread) / len(rates)
        margin = float(stats.t.ppf(1 - TAIL, count - 1)) * error
        low, high = -margin, margin
    else:
        # Every cluster moved alike, which shows no error: combine each rate's own bounds.
        means = rates.mean(axis=0).clip(0, 1)
        last, first = (wilson(round(means[k] * count), count) for k in (-1, 0))
        centre, below, above = (value or 0.0 for value in mover_difference(last, first))
        low, high = below - centre, above - centre
    return Tested(statistic, p, Estimate(change, max(change + low, -1.0), min(change + high, 1.0)))
