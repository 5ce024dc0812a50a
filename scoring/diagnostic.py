"""How well a judge's yes or no matches a reference's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from demur.scoring.bootstrap import bootstrap
from demur.scoring.intervals import TAIL, UNDEFINED, Estimate, clustered
from demur.scoring.metrics import Floats, ratio

_RESAMPLES = 10_000
_FEW_DISAGREEMENTS = 20


class Quality(NamedTuple):
    accuracy: Estimate
    kappa: Estimate
    sensitivity: Estimate
    specificity: Estimate


def quality(
    truth: ArrayLike, said: ArrayLike, clusters: ArrayLike, weights: ArrayLike | None = None
) -> Quality:
    """Each argument has an entry a row. `weights` are 1 over each row's chance of being drawn."""
    yes, judged = np.asarray(truth, bool), np.asarray(said, bool)
    if not len(yes):
        return Quality(UNDEFINED, UNDEFINED, UNDEFINED, UNDEFINED)
    cluster = np.unique(np.asarray(clusters), return_inverse=True)[1]
    weight = np.ones(len(yes)) if weights is None else np.asarray(weights, float)
    # Equal weights become exactly 1.
    weight = weight / weight.max()

    def sums(values: Floats) -> Floats:
        return np.asarray(np.bincount(cluster, values), float)

    def agreed(among: ArrayLike) -> Estimate:
        own = weight * np.asarray(among)
        hits, n = sums(own * (yes == judged)), sums(own)
        if (weight == 1).all():
            return clustered(hits, n)
        return _weighted(hits[n > 0], n[n > 0], float(np.square(own).sum()))

    cells = (yes & judged, yes & ~judged, ~yes & judged, ~yes & ~judged)
    table = np.column_stack([sums(weight * cell) for cell in cells])
    accuracy = agreed(True)
    return Quality(accuracy, _kappa(table, accuracy), agreed(yes), agreed(~yes))


def _weighted(hits: Floats, n: Floats, squared_weights: float) -> Estimate:
    """Clopper-Pearson on the effective sample size (Korn and Graubard 1998)."""
    from scipy.special import betaincinv

    if not len(n):
        return UNDEFINED
    total = float(n.sum())
    rate = float(hits.sum()) / total
    spread = float(np.square(hits - rate * n).sum()) / total**2
    if len(n) > 1 and spread > 1e-18:
        # Few errors among the heavy rows understate the variance, so Kish's size is the ceiling.
        size = min(rate * (1 - rate) / spread * (len(n) - 1) / len(n), total**2 / squared_weights)
    else:
        size = total**2 / float(np.square(n).sum())
    right, wrong = rate * size, (1 - rate) * size
    low = float(betaincinv(right, wrong + 1, TAIL)) if right > 0 else 0.0
    high = float(betaincinv(right + 1, wrong, 1 - TAIL)) if wrong > 0 else 1.0
    return Estimate(rate, low, high)


def _kappa(table: Floats, accuracy: Estimate) -> Estimate:
    """Cohen's (1960), with a cluster bootstrap."""
    found = bootstrap(table, _kappa_of, resamples=_RESAMPLES, seed=0)
    if found.value is None or accuracy.low is None or accuracy.high is None:
        return found
    if (
        np.count_nonzero(table[:, 1:3].sum(axis=1)) >= _FEW_DISAGREEMENTS
        and found.low != found.high
    ):
        return found
    # Resampling cannot show disagreements that it never saw, so accuracy's bounds widen it.
    chance = float(_by_chance(table.sum(axis=0)))
    low, high = ((bound - chance) / (1 - chance) for bound in (accuracy.low, accuracy.high))
    if found.low is not None and found.high is not None:
        low, high = min(low, found.low), max(high, found.high)
    return Estimate(found.value, max(low, -1.0), high)


def _by_chance(sums: Floats) -> Floats:
    both, missed, false, neither = np.moveaxis(sums, -1, 0)
    pairs = (both + missed) * (both + false) + (neither + false) * (neither + missed)
    return ratio(pairs, np.square(sums.sum(axis=-1)))


def _kappa_of(sums: Floats) -> Floats:
    chance = _by_chance(sums)
    return ratio(ratio(sums[..., 0] + sums[..., 3], sums.sum(axis=-1)) - chance, 1 - chance)
