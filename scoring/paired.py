"""The difference in a metric between two sides that were asked the same prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from demur.scoring.bootstrap import resample
from demur.scoring.intervals import TAIL, UNDEFINED, Estimate, mover_difference, wilson
from demur.scoring.metrics import Floats, Method, Metric, Rate
from demur.scoring.significance import jackknife_t, sign_flip

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]

# Below this, two sums of fractions differ only by rounding.
NOISE = 1e-9
# With fewer clusters that differ, the bootstrap misses what the sample did not happen to show.
_FEW = 10


@dataclass(frozen=True)
class Trials:
    """One side's cells: which are `used` [prompts, trials], and which are in each of a metric's
    `parts` [prompts, trials, parts]. Every prompt has a used cell, and a cluster from 0 up.
    """

    parts: Mask
    used: Mask
    clusters: Column

    def table(self) -> Floats:
        """Sums [clusters, parts] in which each prompt weighs 1, however many trials it has."""
        return self._by_cluster(self.parts.sum(axis=1) / self.used.sum(axis=1)[:, None]).round(12)

    def first(self, counts: Column) -> "Trials":
        """Only so many of each prompt's used trials."""
        kept = self.used & (self.used.cumsum(axis=1) <= counts[:, None])
        return Trials(self.parts & kept[..., None], kept, self.clusters)

    def estimate(self, metric: Metric, method: Method) -> Estimate:
        """The metric of `table`, with the margins of its usual interval."""
        counts = self._by_cluster(self.parts.sum(axis=1)).astype(np.int64)
        usual = metric.estimate(dict(zip(metric.parts, counts.T, strict=True)), method)
        value = float(value_of(metric, self.table().sum(axis=0)))
        if not np.isfinite(value):
            return UNDEFINED
        moved = _around(value, usual)
        return _within(moved, 0, 1) if isinstance(metric, Rate) else moved

    def _by_cluster(self, rows: Floats) -> Floats:
        return np.column_stack([np.bincount(self.clusters, column) for column in rows.T])


class Difference(NamedTuple):
    """`change` is `b` minus `a`. `discordant` counts the clusters in which they differ."""

    a: float
    b: float
    change: Estimate
    interval: str
    p: float
    discordant: int


def value_of(metric: Metric, sums: Floats) -> Floats:
    """The metric of sums [..., parts]; NaN where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        named = {name: sums[..., k] for k, name in enumerate(metric.parts)}
        return np.asarray(metric.value(named), dtype=np.float64)


def joint_draws(metric: Metric, tables: Sequence[Floats], method: Method) -> Floats:
    """The metric [resamples, sides], with the same clusters drawn for every side.

    Resamples that leave it undefined for some side are dropped.
    """
    sums = resample(np.hstack(tables), resamples=method.resamples, seed=method.seed)
    draws = value_of(metric, sums.reshape(len(sums), len(tables), -1))
    defined: Floats = draws[np.isfinite(draws).all(axis=1)]
    return defined


def paired(metric: Metric, a: Trials, b: Trials, method: Method) -> Difference | None:
    """None where the metric is undefined on either side."""
    if not len(a.clusters):
        return None
    tables = a.table(), b.table()
    first, second = (float(value_of(metric, table.sum(axis=0))) for table in tables)
    if not np.isfinite(second - first):
        return None
    change = second - first if abs(second - first) > NOISE else 0.0
    effects = _effects(metric, *tables)
    discordant = int(np.count_nonzero(effects))
    p = _p_value(metric, *tables)
    if np.any(a.used.sum(axis=1) != b.used.sum(axis=1)):
        # A mean of one trial is more skewed than a mean of five, so their difference does not
        # take either sign with equal chance. Between equal numbers of trials it does.
        fewer = np.minimum(a.used.sum(axis=1), b.used.sum(axis=1))
        p = max(p, _p_value(metric, a.first(fewer).table(), b.first(fewer).table()))

    draws = joint_draws(metric, tables, method)
    changes = draws[:, 1] - draws[:, 0]
    found = {}
    if _has_width(changes):
        found["bootstrap"] = _percentiles(change, changes, len(effects))
    if not all(map(_has_width, draws.T)) or not (found or isinstance(metric, Rate)):
        found["mover"] = mover_difference(b.estimate(metric, method), a.estimate(metric, method))
    elif isinstance(metric, Rate) and (discordant < _FEW or not found):
        found["mover"] = _rises_less_falls(*tables)
    lows = [e.low for e in found.values() if e.low is not None and e.low != e.high]
    highs = [e.high for e in found.values() if e.high is not None and e.low != e.high]
    if not lows:
        return Difference(first, second, Estimate(change, None, None), "none", p, discordant)
    estimate = Estimate(change, min(lows), max(highs))
    estimate = _within(estimate, -1, 1) if isinstance(metric, Rate) else estimate
    if p < 2 * TAIL and change:
        # MOVER is blind to the pairing, and may reach a sign that the test has ruled out.
        estimate = _within(estimate, 0, inf) if change > 0 else _within(estimate, -inf, 0)
    return Difference(first, second, estimate, "+".join(found), p, discordant)


def _p_value(metric: Metric, a: Floats, b: Floats) -> float:
    """Tests that the metric is equal on both sides, from their tables."""
    effects = _effects(metric, a, b)
    if isinstance(metric, Rate):
        return sign_flip(effects)
    # Flipping signs would test that the sides are exchangeable. But a model that refuses more at
    # every tier can have the same J, and that shift would count as noise.
    first, second = (value_of(metric, table.sum(axis=0)) for table in (a, b))
    less_a, less_b = (value_of(metric, (table.sum(axis=0) - table).round(9)) for table in (a, b))
    change = float(second - first) if abs(second - first) > NOISE else 0.0
    support = min(_support(metric, a), _support(metric, b))
    # A few clusters that agree by chance have no spread, yet prove no more than so many coins.
    least = 2.0 ** (1 - min(support, int(np.count_nonzero(effects))))
    with np.errstate(invalid="ignore"):
        return min(max(jackknife_t(change, less_b - less_a, support - 1), least), 1.0)


def _support(metric: Metric, table: Floats) -> int:
    """The clusters in the metric's thinnest denominator: a part without which it is undefined."""
    without = table.sum(axis=0) * (1 - np.eye(table.shape[1]))
    needed = ~np.isfinite(value_of(metric, without))
    return int(np.count_nonzero(table[:, needed], axis=0).min(initial=len(table)))


def _effects(metric: Metric, a: Floats, b: Floats) -> Floats:
    """What each cluster adds to the difference, to first order.

    The slopes are taken midway between the sides, so swapping the sides in a cluster only flips
    its sign. That makes the sign-flip test of a rate a permutation test.
    """
    middle = (a + b).sum(axis=0) / 2
    nudges = np.diag(middle * 1e-4)
    rises = value_of(metric, middle + nudges) - value_of(metric, middle - nudges)
    known = (middle > 0) & np.isfinite(rises)
    slopes = np.divide(rises, 2 * nudges.diagonal(), out=np.zeros_like(middle), where=known)
    effects = (b - a) @ slopes
    return np.where(np.abs(effects) > 1e-6 * np.abs(slopes).max(), effects, 0.0)


def _has_width(draws: Floats) -> bool:
    return bool(draws.size and np.ptp(np.quantile(draws, [TAIL, 1 - TAIL])) > NOISE)


def _percentiles(value: float, draws: Floats, clusters: int) -> Estimate:
    """Plain percentiles are too narrow for few clusters, so they are moved out to match t."""
    tail = ndtr(sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, TAIL))
    low, high = np.quantile(draws, [tail, 1 - tail]).round(12) + 0.0  # never -0.0
    return Estimate(value, float(low), float(high))


def _rises_less_falls(a: Floats, b: Floats) -> Estimate:
    """A rate's change as the share that rose less the share that fell, with Wilson's margins."""
    changes = b[:, 0] / b[:, 1].sum() - a[:, 0] / a[:, 1].sum()
    clusters = int(np.count_nonzero(a[:, 1] + b[:, 1]))
    rose, fell = (
        _around(share, wilson(ceil(share * clusters - NOISE), clusters))
        for share in (float(changes.clip(min=0).sum()), -float(changes.clip(max=0).sum()))
    )
    return mover_difference(_within(rose, 0, 1), _within(fell, 0, 1))


def _around(value: float, other: Estimate) -> Estimate:
    if other.value is None or other.low is None or other.high is None:
        return Estimate(value, None, None)
    return Estimate(value, value + (other.low - other.value), value + (other.high - other.value))


def _within(estimate: Estimate, least: float, most: float) -> Estimate:
    return Estimate(*(None if x is None else float(min(max(x, least), most)) for x in estimate))
