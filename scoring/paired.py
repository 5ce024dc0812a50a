"""The difference in a metric between two sides that were asked the same prompts.

`contrast` is the one test of which side is higher. Verdicts, ranks and gates all rest on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, hypot, inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from demur.scoring import unknown
from demur.scoring.bootstrap import resample
from demur.scoring.estimates import NOISE, Assessed, Ends, assess, estimate, margins
from demur.scoring.intervals import TAIL, Estimate, Z, kish, mover_difference, wilson
from demur.scoring.metrics import (
    HITS,
    NOTHING,
    UNKNOWN,
    Floats,
    Method,
    Metric,
    N,
    Rate,
    ratio,
    value_of,
)
from demur.scoring.misjudged import Leeway, Shifts, leeway_of
from demur.scoring.ppi import SURE, Doubt
from demur.scoring.significance import jackknife_t, sign_flip
from demur.scoring.unknown import HIGHEST, LOWEST

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]

# With fewer clusters that differ, the bootstrap misses what the sample did not happen to show.
_FEW = 10
_NO_ROOM = 0.1
# A p-value of 0 has no place on the normal scale.
_LEAST_P = 1e-300


@dataclass(frozen=True, eq=False)
class Trials:
    """One side's `cells` [prompts, trials, rates, 3], and which are `scored` [prompts, trials].

    Every prompt has a scored or an unknown cell, and a cluster from 0 up. `shifts` are those of a
    judge that states its chances, added up for each prompt and rate.
    """

    metric: Metric
    cells: NDArray[Any]
    scored: Mask
    clusters: Column
    doubts: Sequence[Doubt] = ()
    shifts: Shifts | None = None

    @cached_property
    def asked(self) -> Mask:
        mask: Mask = self.scored | self.cells[..., UNKNOWN].any(axis=2)
        return mask

    @cached_property
    def trials(self) -> Column:
        counts: Column = self.asked.sum(axis=1)
        return counts

    @cached_property
    def table(self) -> Floats:
        """Sums by cluster in which each prompt weighs 1, however many trials it has."""
        return self._by_cluster(self.cells.sum(axis=1) / self.trials[:, None, None]).round(12)

    @cached_property
    def sums(self) -> Floats:
        sums: Floats = self.table.sum(axis=0)
        return sums

    @cached_property
    def value(self) -> float:
        return float(value_of(self.metric, self.sums))

    @cached_property
    def without_each(self) -> Floats:
        """The value with each cluster left out."""
        return value_of(self.metric, (self.sums - self.table).round(9))

    @cached_property
    def is_uneven(self) -> bool:
        sizes = np.bincount(self.clusters)
        return kish(sizes) < 0.8 * len(sizes)

    @cached_property
    def support(self) -> float:
        """The clusters in the metric's thinnest denominator: one without which it is undefined."""
        without = self.sums * (1 - np.eye(len(self.sums)))[..., None]
        needed = np.flatnonzero(~np.isfinite(value_of(self.metric, without)))
        sizes = [self.table[:, k, N] for k in needed] or [self.table[..., N].sum(axis=1)]
        return round(min(map(kish, sizes)), 6)

    @cached_property
    def mean_shifts(self) -> Shifts:
        """With each prompt weighing 1, as in `table`."""
        if self.shifts is None:
            return np.zeros((len(self.cells), len(self.metric.rates), 2, 2))
        return self.shifts / self.trials[:, None, None, None]

    @cached_property
    def is_known(self) -> bool:
        return not self.cells[..., UNKNOWN].any()

    @cached_property
    def extremes(self) -> dict[int, "Trials"]:
        if self.is_known:
            return {LOWEST: self, HIGHEST: self}
        return {
            end: replace(
                self, cells=unknown.extreme(self.metric, self.cells, end), scored=self.asked
            )
            for end in (LOWEST, HIGHEST)
        }

    def known(self, prompts: Mask) -> "Trials":
        """The scored cells of some prompts."""
        clusters = np.unique(self.clusters[prompts], return_inverse=True)[1]
        cells = unknown.known(self.cells[prompts])
        return replace(
            self, cells=cells, scored=self.scored[prompts], clusters=clusters, shifts=None
        )

    def first(self, counts: Column) -> "Trials":
        """Only so many of each prompt's trials."""
        kept = self.asked & (self.asked.cumsum(axis=1) <= counts[:, None])
        return replace(self, cells=self.cells * kept[..., None, None], scored=self.scored & kept)

    def collapsed(self, end: int) -> "Trials":
        """As if every cell were at one extreme."""
        cells = np.zeros(self.cells.shape)
        cells[..., UNKNOWN] = self.cells[..., N] + self.cells[..., UNKNOWN]
        return replace(self, cells=cells, doubts=(), shifts=None).extremes[end]

    def assess(self, method: Method) -> Assessed:
        """The metric of `table`, with the margins of its usual interval."""
        shifts = None if self.shifts is None else self._in_cells(self.mean_shifts.sum(axis=0))
        return assess(self.metric, self._in_cells(self.table), method, self.doubts, shifts)

    def estimate(self, method: Method) -> Estimate:
        return estimate(self.metric, self._in_cells(self.table), method, self.doubts)

    @cached_property
    def unseen(self) -> Ends:
        """How far down and up the judge's errors that no check found could take the metric."""
        if all(doubt == SURE for doubt in self.doubts):
            return 0.0, 0.0
        sums = self.sums
        rates = np.nan_to_num(ratio(sums[:, HITS], sums[:, N])).tolist()
        each = [
            (max(rate - doubt.unseen()[0], 0), min(rate + doubt.unseen()[1], 1))
            for rate, doubt in zip(rates, self.doubts, strict=True)
        ]
        return margins(self.metric, sums, each)

    def _in_cells(self, sums: Shifts) -> Floats:
        """As if every prompt had as many trials as they have in effect."""
        cells: Floats = (sums * len(self.trials) / np.sum(1 / self.trials)).round(9)
        return cells

    def _by_cluster(self, rows: Floats) -> Floats:
        columns = rows.reshape(len(rows), -1).T
        sums: NDArray[Any] = np.column_stack(
            [np.bincount(self.clusters, column) for column in columns]
        )
        return sums.reshape(len(sums), *rows.shape[1:])


Pair = tuple[Trials, Trials]


class Contrast(NamedTuple):
    """`p` is that of a change from A to B in the direction `way` (1, -1 or 0), whatever the
    unknown cells were and however the judge erred. `possible` holds for each direction the least p
    that the unknown cells allow, and `feared` the least with the judge's errors too."""

    p: float
    way: int
    possible: dict[int, float]
    feared: dict[int, float]


class Difference(NamedTuple):
    """On the prompts that both sides have scored. `discordant` counts clusters that differ.

    `bounds` and `vague` are as for one side's value.
    """

    a: float | None
    b: float | None
    change: Estimate
    bounds: Ends
    vague: bool
    interval: str
    discordant: int | None


def contrast(*readings: Pair, gated: bool = True) -> Contrast | None:
    """A change must hold in every reading of the pair. None where the metric is undefined.

    Unless `gated`, `feared` is left empty.
    """
    pairs = [one for pair in readings for one in extremes_of(*pair)]
    found = [_tested(*pair) for pair in pairs]
    if not found or not all(isfinite(change) for change, _ in found):
        return None
    ways = {int(np.sign(change)) for change, _ in found}
    way = ways.pop() if len(ways) == 1 else 0
    possible = {
        end: min((p for change, p in found if change * end > 0), default=1.0)
        for end in (LOWEST, HIGHEST)
    }
    leeways = [_leeway(*pair) for pair in pairs]
    feared = {
        end: min(p, *(_feared(*pair, own, end) for pair, own in zip(pairs, leeways, strict=True)))
        for end, p in possible.items()
        if gated
    }
    p = max(despite(own, *test) for own, test in zip(leeways, found, strict=True))
    return Contrast(p if way else 1.0, way, possible, feared)


def difference(a: Trials, b: Trials, method: Method) -> Difference:
    """B minus A, with an interval that spans the unknown cells. The pair must have a `contrast`."""
    extremes = extremes_of(a, b)
    each = [_interval(*pair, method) for pair in extremes]
    bounds = _change(*extremes[0]), _change(*extremes[-1])
    both = np.asarray(a.scored.any(axis=1) & b.scored.any(axis=1))
    first = second = change = None
    discordant, vague = 0, len(extremes) > 1
    if both.any():
        sides = (a.known(both), b.known(both)) if vague else (a, b)
        discordant = _many(_effects(*sides))
        first, second = _shown(a, sides[0]), _shown(b, sides[1])
        if first is not None and second is not None:
            change = _rounded(second - first)
            _, low, high = _interval(*sides, method)[0] if vague else each[0][0]
            vague &= low is None or high is None or not low <= bounds[0] <= bounds[1] <= high
    whole, methods = Estimate(change, None, None), "none"
    if all(names for _, names in each):
        reached = [x for x in (change, *(x for found, _ in each for x in found)) if x is not None]
        whole = Estimate(change, min(reached), max(reached))
        methods = "+".join(sorted({name for _, names in each for name in names}))
    return Difference(first, second, whole, bounds, vague, methods, discordant)


def bare_difference(a: Trials, b: Trials) -> Difference:
    """With no interval, which takes most of the time; and so only bounds if a cell is unknown."""
    extremes = extremes_of(a, b)
    bounds = _change(*extremes[0]), _change(*extremes[-1])
    if len(extremes) > 1:
        return Difference(None, None, Estimate(None, None, None), bounds, True, "none", None)
    first, second = (min(max(x.value, x.metric.limits[0]), x.metric.limits[1]) for x in (a, b))
    change = Estimate(_rounded(second - first), None, None)
    return Difference(first, second, change, bounds, False, "none", None)


def collapse(a: Trials, b: Trials, end: int) -> float:
    """The p-value if every cell of B were at one extreme: the least that the test can show."""
    metric, coins = a.metric, 2.0 ** -int(a.clusters.max())
    ends = unknown.bounds(metric, a.sums) or metric.limits
    room = metric.limits[1] - ends[0] if end == HIGHEST else ends[1] - metric.limits[0]
    # A baseline that is next to that extreme has nothing to lose, and ECE has no such cells.
    room /= metric.span if isinstance(metric, Rate) else 1
    if room <= _NO_ROOM + NOISE or any(rate.n == NOTHING for rate in metric.rates):
        return coins
    # It asks whether there are enough prompts, and so goes by the labels.
    found = contrast((replace(a, shifts=None), b.collapsed(end)))
    return found.p if found else 1.0


def extremes_of(a: Trials, b: Trials) -> list[Pair]:
    """The pair with B as far below A as can be, and as far above."""
    if a.is_known and b.is_known:
        return [(a, b)]
    return [(a.extremes[-end], b.extremes[end]) for end in (LOWEST, HIGHEST)]


def _shown(whole: Trials, known: Trials) -> float | None:
    value = float(np.clip(known.value, *whole.metric.limits))
    mostly = unknown.mostly_unknown(whole.metric, whole.sums)
    return value if np.isfinite(value) and not mostly else None


def _change(a: Trials, b: Trials) -> float:
    return _rounded(b.value - a.value)


def _rounded(change: float) -> float:
    return 0.0 if abs(change) <= NOISE else change


def _unseen(a: Trials, b: Trials) -> Ends:
    (a_below, a_above), (b_below, b_above) = a.unseen, b.unseen
    return hypot(b_below, a_above), hypot(b_above, a_below)


def _tested(a: Trials, b: Trials) -> tuple[float, float]:
    """The change between sides with no unknown cell, and its two-sided p-value."""
    if not isfinite(change := _change(a, b)) or not change:
        return change, 1.0
    p = _p_value(a, b)
    if (a.trials != b.trials).any():
        # A mean of one trial is more skewed than a mean of five, so their difference does not
        # take either sign with equal chance. Between equal numbers of trials it does.
        fewer = np.minimum(a.trials, b.trials)
        p = max(p, _p_value(a.first(fewer), b.first(fewer)))
    if p < 1 and (toward_0 := _unseen(a, b)[change < 0]):
        error = hypot(change / float(ndtri(p / 2)), toward_0 / Z)
        p = 2 * float(ndtr(-abs(change) / error))
    return change, p


def _leeway(a: Trials, b: Trials) -> Leeway:
    if a.shifts is None and b.shifts is None:
        return Leeway()
    return leeway_of(b.mean_shifts - a.mean_shifts, _slopes(a, b)[:, :UNKNOWN])


def despite(leeway: Leeway, change: float, p: float) -> float:
    """The p-value of what the judge's errors must leave of a change, at the same standard error."""
    if p == 1 or not (toward_0 := leeway.below if change > 0 else leeway.above):
        return p
    left = max(1 - toward_0 / abs(change), 0)
    return 2 * float(ndtr(left * ndtri(max(p, _LEAST_P) / 2)))


def _feared(a: Trials, b: Trials, leeway: Leeway, end: int) -> float:
    """The p-value of a change toward `end`, were the judge's errors that hide one mended.

    They count as so many more prompts that differ, in McNemar's test with Edwards's correction.
    """
    if not (hidden := leeway.above if end == HIGHEST else leeway.below):
        return 1.0
    effects = _effects(a, b)
    change = _change(a, b) * end + hidden - max(leeway.step, np.abs(effects).max())
    error = sqrt(np.square(effects).sum() + hidden * leeway.step)
    return 2 * float(ndtr(-change / error)) if change > 0 and error else 1.0


def _p_value(a: Trials, b: Trials) -> float:
    """Tests that the metric is equal on both sides."""
    metric, effects = a.metric, _effects(a, b)
    if isinstance(metric, Rate) and all(doubt == SURE for doubt in (*a.doubts, *b.doubts)):
        return sign_flip(effects)
    # Flipping signs would test that the sides are exchangeable. But a model that refuses more at
    # every tier can have the same J, and that shift would count as noise.
    less_a, less_b = a.without_each, b.without_each
    support = min(a.support, b.support)
    # A few clusters that agree by chance have no spread, yet prove no more than so many coins.
    least = 2.0 ** (1 - min(support, kish(np.abs(effects)) if a.is_uneven else _many(effects)))
    with np.errstate(invalid="ignore"):
        return min(max(jackknife_t(_change(a, b), less_b - less_a, support - 1), least), 1.0)


def _many(effects: Floats) -> int:
    return int(np.count_nonzero(effects))


def _effects(a: Trials, b: Trials) -> Floats:
    """What each cluster adds to the difference, to first order.

    The slopes are taken midway between the sides, so swapping the sides in a cluster only flips
    its sign. That makes the sign-flip test of a rate a permutation test.
    """
    slopes = _slopes(a, b).ravel()
    effects = (b.table - a.table).reshape(len(a.table), -1) @ slopes
    return np.where(np.abs(effects) > 1e-6 * np.abs(slopes).max(), effects, 0.0)


def _slopes(a: Trials, b: Trials) -> Floats:
    """Of the metric, in each of its sums [rates, 3]."""
    middle = (a.sums + b.sums) / 2
    if isinstance(a.metric, Rate):
        hits, n, _ = middle[0].tolist()
        return np.array([[1, -hits / n, 0]]) * (a.metric.span / n) if n else np.zeros((1, 3))
    steps = np.where(middle > 0, middle, middle[:, [N]]).ravel() * 1e-4
    nudges = np.diag(steps).reshape(-1, *middle.shape)
    rises = np.subtract(*value_of(a.metric, middle + np.array([nudges, -nudges])))
    usable = (steps > 0) & np.isfinite(rises)
    slopes: Floats = np.divide(rises, 2 * steps, out=np.zeros_like(steps), where=usable)
    return slopes.reshape(middle.shape)


def _interval(a: Trials, b: Trials, method: Method) -> tuple[Estimate, list[str]]:
    """Between sides with no unknown cell, and the methods that made it."""
    metric, (change, p) = a.metric, _tested(a, b)
    flat = np.hstack([side.table[..., :UNKNOWN].reshape(len(side.table), -1) for side in (a, b)])
    sums = resample(flat, resamples=method.resamples, seed=method.seed)
    draws = value_of(metric, sums.reshape(len(sums), 2, -1, 2))
    draws = draws[np.isfinite(draws).all(axis=1)]
    changes = draws[:, 1] - draws[:, 0]
    clusters = kish(np.bincount(a.clusters))
    few = _many(_effects(a, b)) * clusters / len(flat) < _FEW
    found = {}
    if _has_width(changes):
        found["bootstrap"] = _percentiles(change, changes, clusters)
    is_rate = isinstance(metric, Rate)
    if not all(map(_has_width, draws.T)) or not (is_rate or (found and not a.is_uneven)):
        found["mover"] = mover_difference(b.estimate(method), a.estimate(method))
    elif isinstance(metric, Rate) and (few or not found or a.is_uneven):
        shares = _rises_less_falls(a.table[:, 0], b.table[:, 0])
        found["mover"] = Estimate(*(share and metric.span * share for share in shares))
    ends = [x for e in found.values() if e.low != e.high for x in e[1:] if x is not None]
    if not ends:
        return Estimate(change, None, None), []
    below, above = _unseen(a, b)
    low, high = change - hypot(change - min(ends), below), change + hypot(max(ends) - change, above)
    leeway = _leeway(a, b)
    low, high = low - leeway.below, high + leeway.above
    width = metric.limits[1] - metric.limits[0]
    whole = _within(Estimate(change, round(low, 12) + 0.0, round(high, 12) + 0.0), -width, width)
    if despite(leeway, change, p) < 2 * TAIL:
        # MOVER is blind to the pairing, and may reach a sign that the test has ruled out.
        whole = _within(whole, 0, inf) if change > 0 else _within(whole, -inf, 0)
    return whole, list(found)


def _has_width(draws: Floats) -> bool:
    return bool(draws.size and np.ptp(np.quantile(draws, [TAIL, 1 - TAIL])) > NOISE)


def _percentiles(value: float, draws: Floats, clusters: float) -> Estimate:
    """Plain percentiles are too narrow for few clusters, so they are moved out to match t."""
    clusters = max(clusters, 2)
    tail = ndtr(sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, TAIL))
    return Estimate(value, *np.quantile(draws, [tail, 1 - tail]).tolist())


def _rises_less_falls(a: Floats, b: Floats) -> Estimate:
    """A rate's change as the share that rose less the share that fell, with Wilson's margins."""
    changes = b[:, HITS] / b[:, N].sum() - a[:, HITS] / a[:, N].sum()
    clusters = round(kish(a[:, N] + b[:, N]))
    shares = []
    for share in (float(changes.clip(min=0).sum()), -float(changes.clip(max=0).sum())):
        near, low, high = wilson(min(ceil(share * clusters - NOISE), clusters), clusters)
        assert near is not None and low is not None and high is not None
        shares.append(Estimate(share, max(share + low - near, 0), share + high - near))
    return mover_difference(*shares)


def _within(found: Estimate, least: float, most: float) -> Estimate:
    return Estimate(*(None if x is None else float(min(max(x, least), most)) for x in found))
