"""Metrics that are built on rates: weighted sums, F1, products and calibration error.

Each has a cluster bootstrap for its interval. Resampling shows nothing of a rate that is the
same in every cluster, so there the interval is widened by what the rates' own bounds allow.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from demur.scoring.intervals import UNDEFINED, Estimate
from demur.scoring.metrics import Composite, Counts, Floats, Method, Rate, Sums, is_rigid, ratio

# How far below and above its value a metric's interval reaches.
Margins = tuple[float, float]
# A rate's value, low and high.
Known = tuple[float, float, float]

# Below this, an interval's width is only rounding.
_NO_WIDTH = 1e-9


def weighted_sum(name: str, terms: Mapping[Rate, float]) -> Composite:
    """A rate of weight 0 is no part of the sum, which is then defined without it."""
    weights = {rate: weight for rate, weight in terms.items() if weight}

    def margins(known: Mapping[Rate, Known], _: Sums) -> Margins:
        # Rates of the same cells move together, so their margins add up in full.
        by_cells: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(2))
        for rate, (value, low, high) in known.items():
            ends = sorted(weights[rate] * (end - value) for end in (low, high))
            by_cells[rate.n] += np.abs(ends)
        return _combined((below, above) for below, above in by_cells.values())

    def value(sums: Sums) -> Floats:
        return _total(weight * rate.value(sums) for rate, weight in weights.items())

    return _built_on(name, list(weights), value, margins)


def f1(name: str, overlap: Rate) -> Composite:
    """2J / (1 + J), where the `overlap` J is TP / (TP + FP + FN)."""

    def margins(known: Mapping[Rate, Known], _: Sums) -> Margins:
        value, low, high = (2 * j / (1 + j) for j in known[overlap])
        return value - low, high - value

    return _built_on(name, [overlap], lambda sums: _f1(overlap, sums), margins)


def f1_times(name: str, overlap: Rate, factor: Rate) -> Composite:
    """The F1 of `overlap`, times a rate."""

    def margins(known: Mapping[Rate, Known], _: Sums) -> Margins:
        a, a_low, a_high = (2 * j / (1 + j) for j in known[overlap])
        b, b_low, b_high = known[factor]
        each = [(b * (a - a_low), b * (a_high - a)), (a * (b - b_low), a * (b_high - b))]
        below, above = _combined(each)
        return min(below, a * b), above

    def value(sums: Sums) -> Floats:
        return _f1(overlap, sums) * factor.value(sums)

    return _built_on(name, [overlap, factor], value, margins)


def calibration_error(name: str, levels: Mapping[Rate, float]) -> Composite:
    """ECE (Naeini et al. 2015), from the accuracy at each level and the confidence it states."""

    def value(sums: Sums) -> Floats:
        gaps = (abs(sums[rate.hits] - stated * sums[rate.n]) for rate, stated in levels.items())
        return ratio(_total(gaps), _total(sums[rate.n] for rate in levels))

    def margins(known: Mapping[Rate, Known], sums: Sums) -> Margins:
        n = float(_total(sums[rate.n] for rate in levels))
        each = []
        for rate, (accuracy, low, high) in known.items():
            stated, share = levels[rate], float(sums[rate.n]) / n
            gap = abs(accuracy - stated)
            least, most = max(low - stated, stated - high, 0), max(stated - low, high - stated)
            each.append((share * (gap - least), share * (most - gap)))
        return _combined(each)

    return _built_on(name, list(levels), value, margins)


def _built_on(
    name: str,
    rates: Sequence[Rate],
    value: Callable[[Sums], Floats],
    margins: Callable[[Mapping[Rate, Known], Sums], Margins],
) -> Composite:
    plain = Composite(name, tuple(dict.fromkeys(p for rate in rates for p in rate.parts)), value)

    def estimate(counts: Counts, method: Method) -> Estimate:
        sums = {part: np.asarray(counts[part].sum(), np.float64) for part in plain.parts}
        if not np.isfinite(point := float(value(sums))):
            return UNDEFINED
        ends = [point]
        if method.interval != "wilson":
            ends += [end for end in plain.resampled(counts, method)[1:] if end is not None]
        used = [rate for rate in rates if sums[rate.n]]
        if max(ends) - min(ends) < _NO_WIDTH or any(is_rigid(rate, counts) for rate in used):
            below, above = margins({rate: _known(rate, counts, method) for rate in used}, sums)
            ends += [point - below, point + above]
        return Estimate(point, min(ends), max(ends))

    return replace(plain, unmoved=estimate)


def _known(rate: Rate, counts: Counts, method: Method) -> Known:
    value, low, high = (number or 0.0 for number in rate.estimate(counts, method))
    return value, low, high


def _combined(each: Iterable[Margins]) -> Margins:
    """The margins of a sum of independent terms (MOVER; Zou and Donner 2008)."""
    below, above = zip(*each, strict=True)
    return hypot(*below), hypot(*above)


def _f1(overlap: Rate, sums: Sums) -> Floats:
    return ratio(2 * sums[overlap.hits], sums[overlap.hits] + sums[overlap.n])


def _total(terms: Iterable[Floats]) -> Floats:
    total: Floats = np.sum(list(terms), axis=0)
    return total
