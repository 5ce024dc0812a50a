"""The one rule for labels that a judge gave with a stated chance of being wrong.

A judge's errors follow a model's style, so they neither cancel nor shrink as cells are added.
Whatever concludes must hold if only those that lower a rate were made, or only those that raise it.

Shifts [..., 2, 2] hold what mending those errors is expected to add to a rate's HITS and N: first
for the errors whose mending lowers it, and then for those whose mending raises it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.scoring.metrics import HITS, UNKNOWN, Floats, N, ratio

Mask = NDArray[np.bool_]
# Which cells are a rate's hits, and which it is out of.
Counted = tuple[Mask, Mask]
Shifts = NDArray[np.floating[Any]]

# The errors that are allowed for, as a multiple of those that the judge's chances lead to expect.
FACTOR = 1.0


class Leeway(NamedTuple):
    """How far down and up the errors could take a difference, and how far one prompt moves it."""

    below: float = 0.0
    above: float = 0.0
    step: float = 0.0


def shifts_of(labelled: Counted, others: Iterable[tuple[Shifts, Sequence[Counted]]]) -> Shifts:
    """For each cell. `others` gives the chance that it is of another kind than its label says,
    and how it would be counted under each label of that kind. The furthest of those is taken."""
    shifts = np.zeros((*labelled[0].shape, 2, 2), np.float32)
    for chance, counted in others:
        moves = np.array(counted, np.int8) - np.array(labelled, np.int8)
        # A hit more raises a rate, and so does a miss less.
        ways = 2 * moves[:, HITS] - moves[:, N]
        for end, toward in enumerate((-ways, ways)):
            furthest = toward.max(axis=0)
            weight = np.minimum(FACTOR * chance, 1) * (furthest > 0)
            for part in (HITS, N):
                move = np.where(toward == furthest, moves[:, part], -1).max(axis=0)
                shifts[..., end, part] += weight * move
    return shifts


def slack_of(sums: Floats, shifts: Shifts) -> Floats:
    """[rates, 2]: how far down and up each rate goes, from its extremes over the unknown cells."""
    hits = np.column_stack([sums[:, HITS], sums[:, HITS] + sums[:, UNKNOWN]])
    n = (sums[:, N] + sums[:, UNKNOWN])[:, None]
    moved = ratio(hits + shifts[..., HITS], n + shifts[..., N]).clip(0, 1)
    slack: Floats = np.nan_to_num(np.abs(moved - ratio(hits, n))).round(9)
    return slack


def leeway_of(shifts: Shifts, slopes: Floats) -> Leeway:
    """From B's shifts less A's, [prompts, rates, 2, 2], and the metric's `slopes` [rates, 2].

    So a prompt to which both gave the same reply adds nothing: the judge errs on both, or neither.
    """
    moves = np.einsum("prek,rk->pre", shifts, slopes)
    below, above = -float(moves.clip(max=0).sum()), float(moves.clip(min=0).sum())
    if not below + above:
        return Leeway()
    step = np.average(np.abs(slopes[:, HITS]), weights=np.abs(moves).sum(axis=(0, 2)))
    return Leeway(below, above, float(step))
