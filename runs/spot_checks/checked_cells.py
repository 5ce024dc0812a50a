"""Cells that a better judge has also labelled, each drawn with a known chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Checked:
    """One grid's checks, in its shape. `toward` names who made them: people, or a judge.

    `chance` is each cell's chance of being checked, and 0 for a cell that no draw covered.
    `drawn` marks those that were. `labels` has their label codes, and NONE for a drawn cell
    that is not labelled yet and for all others. `guesses` holds the cheap judge's label codes,
    where those are not the grid's own. `correct` is 1 or 0 where a check marked an answer as right
    or wrong, and else NONE. An `audit` is a cascade's, and no spot check.
    """

    toward: str
    chance: NDArray[np.float64]
    drawn: NDArray[np.bool_]
    labels: NDArray[np.int8]
    guesses: NDArray[np.int8] | None = None
    correct: NDArray[np.int8] | None = None

    @property
    def audit(self) -> bool:
        return self.guesses is not None
