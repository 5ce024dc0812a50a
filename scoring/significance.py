"""P-values for paired clusters, and their correction for many comparisons."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, ndtr, stdtr

# Differences are counted in whole steps, of which the largest has at most this many.
_STEPS = 360
# The most additions spent on an exact distribution.
_EXACT_WORK = 50_000_000


def sign_flip(differences: ArrayLike) -> float:
    """The two-sided p-value of the sum, if each cluster's difference could have had either sign.

    With differences of 1, 0 and -1 it is McNemar's exact test. It takes no random draws, so it
    can go as low as Holm's correction needs. Only hundreds of unequal differences are
    approximated, by the normal distribution.
    """
    values = np.asarray(differences, dtype=np.float64)
    values = values[values != 0]
    if not values.size:
        return 1.0
    steps = _in_steps(np.abs(values))
    lesser = int(min(steps[values > 0].sum(), steps[values < 0].sum()))
    if steps.max() == 1:
        tail = bdtr(lesser, int(steps.sum()), 0.5)
    elif len(steps) * lesser <= _EXACT_WORK:
        tail = _chances(steps, lesser).sum()
    else:
        tail = ndtr((2 * lesser + 1 - steps.sum()) / sqrt(np.square(steps).sum()))
    return min(2 * float(tail), 1.0)


def jackknife_t(value: float, without_each: ArrayLike, df: float) -> float:
    """The two-sided p-value that a statistic is 0, from its values with each cluster left out.

    Those are centred (Tukey's jackknife), so a shift that all clusters share is not noise.
    """
    others = np.asarray(without_each, dtype=np.float64)
    if not value or df < 1 or not np.isfinite(others).all():
        return 1.0
    error = sqrt((len(others) - 1) * others.var())
    return 2 * float(stdtr(df, -abs(value) / error)) if error else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted for the chance of any false finding among them (Holm 1979)."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]


def _chances(steps: NDArray[np.int64], most: int) -> NDArray[np.float64]:
    """Of each sum up to `most`, if a coin decides whether each of the steps is taken."""
    chances = np.zeros(most + 1)
    chances[0] = 1
    for step, count in enumerate(np.bincount(steps).tolist()):
        if 0 < step < count:
            # Equal steps are taken all at once.
            for own in (chances[start::step] for start in range(min(step, most + 1))):
                own[:] = np.convolve(own, _heads(count)[: len(own)])[: len(own)]
        elif step:
            for _ in range(count):
                chances[step:] += chances[:-step]
                chances /= 2
    return chances


@lru_cache(maxsize=1024)
def _heads(coins: int) -> NDArray[np.float64]:
    """The chance of each number of heads."""
    ways = accumulate(range(coins), lambda last, k: last * (coins - k) // (k + 1), initial=1)
    whole = 1 << coins
    return np.array([own / whole for own in ways])


def _in_steps(sizes: NDArray[np.float64]) -> NDArray[np.int64]:
    """The sizes as whole numbers. Rounding is blind to the signs, so the test stays valid."""
    shares = sizes / sizes.max()
    steps = _fewest_steps(np.unique(shares.round(9))[:_STEPS].tobytes())
    whole: NDArray[np.int64] = np.rint(shares * steps).astype(np.int64)
    return whole


@lru_cache(maxsize=256)
def _fewest_steps(shares: bytes) -> int:
    multiples = np.arange(1, _STEPS + 1)[:, None] * np.frombuffer(shares)
    fits = np.abs(multiples - multiples.round()).max(axis=1) < 1e-4
    return int(fits.argmax()) + 1 if fits.any() else _STEPS
