"""One result from a test that was run on each reading of the unknown cells."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from scipy.stats import rankdata

from demur.scoring.intervals import Estimate
from demur.scoring.rank_tests import Floats, Tested, Unsupported

T = TypeVar("T")

_STEPS = np.linspace(0.1, 1, 10)


def held(
    known: Tested,
    test: Callable[[T], Tested],
    extremes: tuple[T, T],
    null: float | None,
    between: Iterable[T] = (),
) -> Tested:
    """The known cells' effect, with the largest p of any reading and an interval that spans all.

    `extremes` make the effect lowest and highest. Where one cannot be tested, that end of the
    interval is open. `null` is the effect's value for no difference, and p is 1 if it lies between
    them. A test with no direction has none, and needs the readings `between` as well.
    """

    def tried(reading: T) -> Tested | None:
        try:
            return test(reading)
        except Unsupported:
            return None

    lowest, highest = map(tried, extremes)
    others = list(map(tried, between))
    found = [one for one in (known, lowest, highest, *others) if one]
    if null is None:
        holds = all(others)
    else:
        sides = {np.sign((one.effect.value or 0) - null) for one in found}
        holds = bool((sides == {1} and lowest) or (sides == {-1} and highest))
    ends = [x for one in found for x in one.effect if x is not None]
    bounded = any(one.effect.low is not None for one in found)
    low, high = (
        min(ends) if lowest and bounded else None,
        max(ends) if highest and bounded else None,
    )
    p = max(one.p for one in found) if holds else 1.0
    return Tested(known.statistic, p, Estimate(known.effect.value, low, high))


def on_the_way(start: Floats, end: Floats) -> list[Floats]:
    """Groups that have changed places differ again, so they may be most alike halfway."""
    return [start + step * (end - start) for step in _STEPS]


def centred_ranks(values: Floats) -> Floats:
    """Along the last axis."""
    ranks: Floats = rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2
    return ranks


def extreme_ranks(least: Floats, most: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The centred ranks with the lowest and the highest weighted sum, of values between bounds.

    Each pair whose order is open is put in the order that suits, along the last axis.
    """
    behind = np.sign(least[..., None] - most[..., None, :])
    ahead = np.sign(most[..., None] - least[..., None, :])
    heavier = np.sign(weights[:, None] - weights)
    middle, room = (ahead + behind).sum(axis=-1) / 4, (heavier * (ahead - behind)).sum(axis=-1) / 4
    return middle - room, middle + room
