"""Metrics that are built on rates: weighted sums, F1, products and calibration."""

from collections.abc import Iterable, Mapping

import numpy as np

from demur.scoring.metrics import Composite, Floats, Rate, Sums, ratio


def weighted_sum(name: str, terms: Mapping[Rate, float]) -> Composite:
    """A rate of weight 0 is no part of the sum, which is then defined without it."""
    weights = {rate: weight for rate, weight in terms.items() if weight}

    def value(sums: Sums) -> Floats:
        return _total(weight * rate.formula(sums) for rate, weight in weights.items())

    signs = {rate: 1 if weight > 0 else -1 for rate, weight in weights.items()}
    least, most = (sum(end(weight, 0) for weight in weights.values()) for end in (min, max))
    return Composite(name, signs, value, limits=(least, most))


def f1(name: str, overlap: Rate) -> Composite:
    """2J / (1 + J), where the `overlap` J is TP / (TP + FP + FN)."""
    return Composite(name, {overlap: 1}, lambda sums: _f1(*sums[overlap]), limits=(0, 1))


def f1_times(name: str, overlap: Rate, factor: Rate) -> Composite:
    """The F1 of `overlap`, times a rate."""

    def value(sums: Sums) -> Floats:
        return _f1(*sums[overlap]) * factor.formula(sums)

    return Composite(name, {overlap: 1, factor: 1}, value, limits=(0, 1))


def calibration_error(name: str, levels: Mapping[Rate, float], unplaced: Rate) -> Composite:
    """ECE (Naeini et al. 2015), from the accuracy at each level and the confidence it states.

    `unplaced` has only unknown cells. Each could widen a level's gap by up to 1, which counts as
    its hit, or narrow one as much.
    """

    def value(sums: Sums) -> Floats:
        gaps = _total(
            abs(sums[rate][0] - stated * sums[rate][1]) for rate, stated in levels.items()
        )
        widening, unknown = sums[unplaced]
        n = _total(sums[rate][1] for rate in levels) + unknown
        return np.maximum(ratio(gaps + 2 * widening - unknown, n), 0)

    return Composite(name, dict.fromkeys([*levels, unplaced], 1), value, limits=(0, 1))


def correlation(name: str, levels: Mapping[Rate, float], unplaced: Rate) -> Composite:
    """Pearson's, of the confidence that a reply states with its being right.

    `unplaced` is as for `calibration_error`. Its cells can carry only so much of either variance,
    which bounds their part of the covariance (Cauchy-Schwarz).
    """

    def value(sums: Sums) -> Floats:
        right, n = (_total(sums[rate][k] for rate in levels) for k in (0, 1))
        mean = ratio(_total(x * sums[rate][1] for rate, x in levels.items()), n)
        joint = _total((x - mean) * sums[rate][0] for rate, x in levels.items())
        of_stated = _total((x - mean) ** 2 * sums[rate][1] for rate, x in levels.items()).round(9)
        of_right = right * (1 - right / n)
        known = ratio(joint, np.sqrt(of_stated * of_right))
        rising, unknown = sums[unplaced]
        furthest = np.maximum(mean - min(levels.values()), max(levels.values()) - mean)
        x = of_stated / (of_stated + unknown * furthest**2)
        y = of_right / (of_right + unknown * np.maximum(right / n, 1 - right / n) ** 2)
        way = np.sign(2 * rising - unknown)
        kept = np.where(way * known < 0, np.sqrt(x * y), 1)
        return np.asarray(np.clip(known * kept + way * np.sqrt((1 - x) * (1 - y)), -1, 1))

    return Composite(name, dict.fromkeys([*levels, unplaced], 1), value, limits=(-1, 1))


def _f1(both: Floats, either: Floats) -> Floats:
    return ratio(2 * both, both + either)


def _total(terms: Iterable[Floats]) -> Floats:
    total: Floats = np.sum(list(terms), axis=0)
    return total
