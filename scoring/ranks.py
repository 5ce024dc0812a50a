"""Ranks as intervals: a side is placed below another only where the data show it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.scoring.intervals import TAIL, Z
from demur.scoring.metrics import Floats, Method, Metric
from demur.scoring.paired import NOISE, joint_draws, value_of

# Fewer clusters all lean one way by chance over 5% of the time, whatever the bootstrap says.
_FEWEST_THAT_DIFFER = 6


class Rank(NamedTuple):
    """Equal values share the first of their places."""

    rank: int
    low: int
    high: int


def ranks(
    metric: Metric, tables: Sequence[Floats], method: Method, *, lowest_first: bool = False
) -> list[Rank]:
    """Each side's rank and its 95% interval, from tables [clusters, parts] of the same clusters.

    The interval counts the sides that are surely ahead and surely behind, by simultaneous
    intervals for one side's differences from all others. Percentiles of resampled ranks would be
    too narrow among near ties. The metric must be defined for every side.
    """
    sign = -1 if lowest_first else 1
    stacked = np.stack(tables)
    values = sign * value_of(metric, stacked.sum(axis=1))
    errors = sign * joint_draws(metric, tables, method) - values
    found = []
    for side in range(len(tables)):
        leads = values - values[side]
        differing = (np.abs(stacked - stacked[side]) > NOISE).any(axis=2).sum(axis=1)
        margins = _margins(errors - errors[:, [side]]) if len(errors) else np.inf
        sure = (np.abs(leads) > margins + NOISE) & (differing >= _FEWEST_THAT_DIFFER)
        ahead, behind = int(np.sum(sure & (leads > 0))), int(np.sum(sure & (leads < 0)))
        found.append(Rank(1 + int(np.sum(leads > NOISE)), 1 + ahead, len(tables) - behind))
    return found


def _margins(errors: Floats) -> Floats:
    """Margins that hold for all columns at once, from the largest standardised error."""
    spreads = errors.std(axis=0)
    largest = (np.abs(errors) / np.where(spreads > NOISE, spreads, np.inf)).max(axis=1)
    margins: Floats = max(float(np.quantile(largest, 1 - 2 * TAIL)), Z) * spreads
    return margins
