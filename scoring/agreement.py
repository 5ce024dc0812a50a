"""How far judges agree, beyond chance."""

import numpy as np
from numpy.typing import ArrayLike


def krippendorff_alpha(votes: ArrayLike) -> float | None:
    """Nominal alpha of `votes` [units, judges]: codes from 0, and negative for no vote.

    None where no unit has two votes, or all votes are the same (Krippendorff 2011).
    """
    table = np.asarray(votes)
    labels = np.unique(table[table >= 0])
    counts = np.array([(table == label).sum(axis=1) for label in labels], float).T
    counts = counts[counts.sum(axis=1) > 1] if len(labels) else np.empty((0, 0))
    cast, totals = counts.sum(axis=1), counts.sum(axis=0)
    expected = totals.sum() ** 2 - (totals**2).sum()
    if not expected:
        return None
    observed = ((cast**2 - (counts**2).sum(axis=1)) / (cast - 1)).sum()
    return float(1 - (totals.sum() - 1) * observed / expected)


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> float | None:
    """Kappa of two judges' votes: codes from 0, and negative for no vote (Cohen 1960).

    It covers the units that both voted on. None where there is none, or chance alone would
    have them agree on all.
    """
    one, other = np.asarray(first), np.asarray(second)
    both = (one >= 0) & (other >= 0)
    one, other = one[both], other[both]
    # In whole numbers, so that the undefined case is met exactly.
    n, agreed = len(one), int((one == other).sum())
    chance = sum(int((one == code).sum()) * int((other == code).sum()) for code in np.unique(one))
    return None if chance == n * n else (n * agreed - chance) / (n * n - chance)
