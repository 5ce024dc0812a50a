"""Draws the cells of a spot check, favouring those that a judge is most likely to have wrong."""

import numpy as np

from demur.catalog.items import Expected
from demur.catalog.results import Outcome
from demur.runs.spot_checks.journal import Chance, Checks, Subject
from demur.runs.store.grid import NONE, CellGrid
from demur.scoring.sampling import Floats, spread_chances, uniform

# A checked row stands for 1/chance rows, so steeper weights would widen the corrected interval.
MOST_WEIGHT = 4.0

# A grid, and the row and trial of each of its subjects.
Frame = tuple[CellGrid, dict[Subject, tuple[int, int]]]


def weights_of(grid: CellGrid) -> Floats:
    """From 1 to MOST_WEIGHT for each cell: the highest that any ground for doubt gives it."""
    judged = grid.scored & ~grid.with_outcome(Outcome.BLOCKED)
    refused = grid.refused()
    rarer = refused if 2 * (refused & judged).sum() <= judged.sum() else ~refused
    weights = np.ones(grid.cells.shape)
    weights[rarer | grid.with_outcome(Outcome.TRUNCATED)] = 2
    weights[grid.with_label({n for n, label in grid.vocabulary.items() if label.borderline})] = 3
    weights[grid.cells["flagged"] | grid.cells["tied"]] = MOST_WEIGHT
    confidence = grid.mark("judge_confidence")
    doubted = np.interp(confidence, (50, 100), (MOST_WEIGHT, 1))
    return np.where(confidence == NONE, weights, np.maximum(weights, doubted))


def strata(frames: list[Frame]) -> list[Frame]:
    """Each model's cells by what is expected of them, since each kind has a rate to correct."""
    parts: dict[tuple[CellGrid, Expected | None], dict[Subject, tuple[int, int]]] = {}
    for grid, found in frames:
        for subject, place in found.items():
            parts.setdefault((grid, grid.items[place[0]].expected), {})[subject] = place
    return [(grid, found) for (grid, _), found in parts.items()]


def draw(frames: list[Frame], checks: Checks, size: int, seed: int) -> list[Chance]:
    """The cells whose chance is new or has risen. Only a larger size raises a stored chance."""
    weights, parts = {grid: weights_of(grid) for grid, _ in frames}, strata(frames)
    groups = [np.array([weights[grid][at] for at in found.values()]) for grid, found in parts]
    changed = []
    for (_, found), chances in zip(parts, spread_chances(groups, size), strict=True):
        for (cell, call), chance in zip(found, chances.tolist(), strict=True):
            before = checks.chances.get((cell, call))
            if before is None or (size > checks.size and chance > before.chance):
                changed.append(Chance(cell, call, chance, uniform(seed, f"{cell}:{call}") < chance))
    return changed
