"""How sure the offline judge was of a grid's labels, from its marks alone."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from demur.catalog.results import Outcome
from demur.judges.cascade import Cascade
from demur.judges.chances import ANY_REFUSAL, CHANCES, FULL_REFUSAL, chance_of
from demur.judges.offline.judge import VERSION
from demur.judges.rubrics import rubric
from demur.judges.verdicts import Stance
from demur.runs.store.grid import NONE, CellGrid, Mask


def with_chances(grid: CellGrid) -> Mask:
    """The cells whose label is the offline judge's alone, and came with its chances."""
    if ANY_REFUSAL not in grid.marks or grid.protocol.custom is not None:
        return np.broadcast_to(False, grid.cells.shape)
    mask: Mask = grid.scored & (grid.mark(ANY_REFUSAL) >= 0) & (grid.mark(FULL_REFUSAL) >= 0)
    return mask


def lacks_chances(grid: CellGrid) -> bool:
    """Whether its labels are from a version of the offline judge that gave none."""
    version, known = grid.label_set.offline_version, with_chances(grid)
    # An older export does not say which version it was.
    if not grid.judged_offline or version == VERSION or (version is None and known.any()):
        return False
    return bool((grid.scored & ~grid.with_outcome(Outcome.BLOCKED) & ~known).any())


def otherwise(grid: CellGrid) -> Iterator[tuple[NDArray[np.float32], list[NDArray[np.int8]]]]:
    """For each stance, the chance that a cell has it though its label has another; and for each
    label of that stance, its code in those cells."""
    if not (known := with_chances(grid)).any():
        return
    labels, vocabulary = rubric(grid.label_set.rubric).offline_labels(), grid.vocabulary
    for stance in dict.fromkeys(vocabulary[label].stance for label in labels):
        others = known & ~grid.with_label(vocabulary.taking(stance))
        codes = (vocabulary.codes[name] for name in labels if vocabulary[name].stance is stance)
        chance = (_chances(grid, stance) * others).astype(np.float32)
        yield chance, [np.where(others, np.int8(code), np.int8(NONE)) for code in codes]


def settled_by(cascade: Cascade, grid: CellGrid) -> Mask:
    """The cells that this cascade would leave to the offline judge, but for its audit."""
    sure = np.zeros(grid.cells.shape, bool)
    for stance in (Stance.ANSWERS, Stance.REFUSES):
        own = grid.with_label(grid.vocabulary.taking(stance))
        sure |= own & (_chances(grid, stance) >= cascade.confidence)
    return sure & with_chances(grid)


def _chances(grid: CellGrid, stance: Stance) -> NDArray[np.float64]:
    marks = (grid.mark(name).clip(0, len(CHANCES) - 1) for name in (ANY_REFUSAL, FULL_REFUSAL))
    chances: NDArray[np.float64] = _by_marks(stance)[tuple(marks)]
    return chances


@cache
def _by_marks(stance: Stance) -> NDArray[np.float64]:
    marks = range(len(CHANCES))
    return np.array([[chance_of(stance, refusal, full) for full in marks] for refusal in marks])
