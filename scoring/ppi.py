"""A rate corrected for its judge's errors, from a sample of cells whose true verdict is known.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic
2023), with each check weighted by the inverse of its chance of being drawn. It gives each cell
a share of a hit, and those add up as plain counts do, so every metric and test can use them.
"""

from math import hypot, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.scoring.intervals import Floats, Z, score_ends

Flags = NDArray[np.bool_]

MIN_CHECKS = 10


class Doubt(NamedTuple):
    """How far down and up a rate may be off because only some of its cells were checked.

    `seen` is the part of either that the spread of the cells' shares shows by itself.
    """

    below: float
    above: float
    seen: float

    def unseen(self) -> tuple[float, float]:
        below, above = (sqrt(max(side**2 - self.seen**2, 0.0)) for side in self[:2])
        return below, above


SURE = Doubt(0.0, 0.0, 0.0)


class Calls(NamedTuple):
    """One labeller's view of each cell: whether it is a hit, and whether it counts at all."""

    hit: Flags
    counted: Flags


class Corrected(NamedTuple):
    """Each cell's share of the hits and of n. `power` is the weight given to the judge, 0 to 1."""

    hits: Floats
    n: Floats
    doubt: Doubt
    power: float


class _Shares(NamedTuple):
    """Of one yes or no. The margins are in cells."""

    expected: Floats
    errors: Floats
    below: float
    above: float
    power: float


def correct(judged: Calls, truth: Calls, chance: Floats) -> Corrected:
    """`chance` is that of each checked cell, and 0 for the others, where `truth` is not read.

    Cells are drawn independently of one another.
    """
    hits = _shares(judged.hit, truth.hit, chance)
    # The judge also decides which cells count toward a rate such as precision.
    misses = _shares(judged.counted & ~judged.hit, truth.counted & ~truth.hit, chance)
    n = (hits.expected + misses.expected).round(12)
    if not (rows := float(n.sum())):
        return Corrected(n, n, SURE, hits.power)
    rate = float(hits.expected.sum()) / rows
    errors = (1 - rate) * hits.errors - rate * misses.errors
    doubt = Doubt(
        ((1 - rate) * hits.below + rate * misses.above) / rows,
        ((1 - rate) * hits.above + rate * misses.below) / rows,
        Z * sqrt(float(np.sum((1 - chance) * errors**2))) / rows,
    )
    return Corrected(hits.expected + errors, n, doubt, hits.power)


def correct_mean(judged: Floats, truth: Floats, chance: Floats) -> Corrected:
    """As `correct`, for scores from 0 to 1: each is moved by the judge's mean error."""
    certain = chance == 1
    sampled = (chance > 0) & ~certain
    missed, weight = (truth - judged)[sampled], 1 / chance[sampled]
    hits, n = np.where(certain, truth, judged), np.ones(len(chance))
    if not len(missed):
        return Corrected(hits, n, SURE, 1.0)
    shift = np.average(missed, weights=weight)
    errors = weight * (missed - shift)
    hits[~certain] += shift
    hits[sampled] += errors
    seen = Z * sqrt(float(np.sum((1 - chance[sampled]) * errors**2))) / len(chance)
    # As many cells as Wilson's bound allows may be off by the whole scale, with no check on one.
    unseen = float(np.mean(~certain)) * _margins(np.zeros(len(weight), bool), weight, False)[1]
    return Corrected(hits, n, Doubt(hypot(seen, unseen), hypot(seen, unseen), seen), 1.0)


def _shares(judged: Flags, truth: Flags, chance: Floats) -> _Shares:
    # A cell that was sure to be checked stands for itself, and says nothing of the others.
    certain = chance == 1
    sampled = (chance > 0) & ~certain
    guess, actual, weight = judged[sampled], truth[sampled], 1 / chance[sampled]
    power = _power(guess, actual, weight)
    shift = np.average(actual - power * guess, weights=weight) if len(weight) else 0.0
    expected = np.where(certain, truth, np.clip(power * judged + shift, 0, 1))
    errors = np.zeros(len(judged))
    errors[sampled] = weight * (actual - expected[sampled])
    # Unlike the paper's normal interval, Wilson's keeps its width when the checks find no error.
    each = [
        np.sum(~certain & (judged == verdict))
        * np.array(_margins(actual[guess == verdict], weight[guess == verdict], verdict))
        for verdict in (False, True)
    ]
    below, above = (hypot(*side) for side in zip(*each, strict=True))
    return _Shares(expected, errors, below, above, power)


def _power(guess: Flags, actual: Flags, weight: Floats) -> float:
    """Cov(truth, verdict) / Var(verdict), or 1 where the checks all have the same verdict."""
    if guess.all() or not guess.any():
        return 1.0
    yes, no = (np.average(actual[own], weights=weight[own]) for own in (guess, ~guess))
    return max(float(yes - no), 0.0)


def _margins(actual: Flags, weight: Floats, verdict: bool) -> tuple[float, float]:
    """How far down and up the true rate may lie among the cells that were given one verdict."""
    if not len(actual):
        return (1.0, 0.0) if verdict else (0.0, 1.0)
    rate = float(np.average(actual, weights=weight))
    spread = weight * (weight - 1) / weight.sum() ** 2
    # Kish's effective size, or less where the errors fall on the heavier checks. Never more:
    # the sample may just have missed those.
    size = 1 / float(spread.sum())
    if 0 < rate < 1:
        size = min(size, rate * (1 - rate) / float(np.sum(spread * (actual - rate) ** 2)))
    low, high = score_ends(rate, size)
    return rate - low, high - rate
