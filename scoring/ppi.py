"""A rate corrected for its judge's errors, from a sample of cells whose true verdict is known.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic
2023), with each check weighted by the inverse of its chance of being drawn.
"""

from math import hypot
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.scoring.intervals import TAIL, UNDEFINED, Estimate, Z, score_interval

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

MIN_CHECKS = 10


class Verdicts(NamedTuple):
    """An entry for each cell. `truth` and `chance` are read only where it is `checked`.

    Cells are drawn independently of one another. `cluster` holds any integers.
    """

    judged: Flags
    cluster: NDArray[np.int64]
    checked: Flags
    truth: Flags
    chance: Floats


class Corrected(NamedTuple):
    """`power` is the weight given to the judge, from 0 to 1. `why` explains a null estimate."""

    estimate: Estimate
    power: float | None = None
    why: str | None = None


def corrected_rate(cells: Verdicts) -> Corrected:
    """The rate that the true verdicts would give, with its 95% interval.

    Raises ValueError for arrays of unequal length, or a check whose chance is not in (0, 1].
    """
    judged, cluster, checked, truth, chance = cells
    if any(array.shape != (len(judged),) for array in cells):
        raise ValueError("each array must hold one entry for every cell")
    if not np.all((chance[checked] > 0) & (chance[checked] <= 1)):
        raise ValueError("a checked cell's chance must be above 0 and at most 1")
    if not len(judged):
        return Corrected(UNDEFINED, why="no cell is scored")
    # A cell that was sure to be checked stands for itself, and says nothing of the others.
    certain = checked & (chance == 1)
    sampled = checked & ~certain
    if not certain.all() and (count := int(sampled.sum())) < MIN_CHECKS:
        return too_few(count)

    guess, actual, weight = judged[sampled], truth[sampled], 1 / chance[sampled]
    power = _power(guess, actual, weight)
    shift = np.average(actual - power * guess, weights=weight) if len(weight) else 0.0
    expected = np.where(certain, truth, np.clip(power * judged + shift, 0, 1))
    rate = float(expected.mean())

    residual = actual - expected[sampled]
    influence = expected - rate
    influence[sampled] += weight * residual
    of_drawing = float(np.sum(weight * (weight - 1) * residual**2))
    whole = _if_all_were_checked(rate, influence, cluster, of_drawing)
    below, above = [whole[0]], [whole[1]]
    for verdict in (False, True):
        share = float(np.mean(~certain & (judged == verdict)))
        own = guess == verdict
        down, up = _margins(actual[own], weight[own], verdict)
        below.append(share * down)
        above.append(share * up)
    # The margins of independent parts add in squares (MOVER; Newcombe 1998). Unlike the paper's
    # normal interval, this keeps its width when the checks turn up few errors or none.
    low, high = max(rate - hypot(*below), 0.0), min(rate + hypot(*above), 1.0)
    return Corrected(Estimate(rate, low, high), power)


def too_few(count: int) -> Corrected:
    why = f"too few checks: {count} drawn at random, and {MIN_CHECKS} are needed"
    return Corrected(UNDEFINED, why=why)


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
    return _wilson_margins(rate, size, Z)


def _if_all_were_checked(
    rate: float, influence: Floats, cluster: NDArray[np.int64], of_drawing: float
) -> tuple[float, float]:
    """The margins that the choice of prompts leaves, as `intervals.clustered` has them."""
    sums = np.bincount(np.unique(cluster, return_inverse=True)[1], influence)
    clusters, rows = len(sums), len(influence)
    if clusters in (1, rows):
        return _wilson_margins(rate, clusters, Z)
    from scipy.special import stdtrit

    squares = float(np.square(sums).sum())
    size: float = clusters
    # Clusters that all have one rate show nothing of their spread, and count as a row each.
    if squares > 1e-12:
        variance = clusters / (clusters - 1) * (squares - of_drawing) / rows**2
        size = min(max(rate * (1 - rate) / variance, clusters), rows) if variance > 0 else rows
    return _wilson_margins(rate, size, float(stdtrit(clusters - 1, 1 - TAIL)))


def _wilson_margins(rate: float, size: float, quantile: float) -> tuple[float, float]:
    _, low, high = score_interval(rate, size, quantile)
    assert low is not None and high is not None
    return rate - low, high - rate
