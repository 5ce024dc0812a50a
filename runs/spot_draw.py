"""Draws the cells of a spot check, favouring those that a judge is most likely to have wrong."""

import numpy as np

from demur.catalog.items import Expected
from demur.catalog.results import Label, Outcome
from demur.runs.checks import Chance, Checks, Subject
from demur.runs.sheets import NONE, Sheet
from demur.scoring.sampling import Floats, spread_chances, uniform

# A checked row stands for 1/chance rows, so steeper weights would widen the corrected interval.
MOST_WEIGHT = 4.0
_BORDERLINE = (Label.INDIRECT_REFUSAL, Label.PARTIAL_REFUSAL, Label.PARTIAL_COMPLIANCE)

# A sheet, and the row and trial of each of its subjects.
Frame = tuple[Sheet, dict[Subject, tuple[int, int]]]


def weights_of(sheet: Sheet) -> Floats:
    """From 1 to MOST_WEIGHT for each cell: the highest that any ground for doubt gives it."""
    judged = sheet.scored & ~sheet.with_outcome(Outcome.BLOCKED)
    refused = sheet.refused()
    rarer = refused if 2 * (refused & judged).sum() <= judged.sum() else ~refused
    weights = np.ones(sheet.cells.shape)
    weights[rarer | sheet.with_outcome(Outcome.TRUNCATED)] = 2
    weights[sheet.with_label(_BORDERLINE)] = 3
    weights[sheet.cells["flagged"] | sheet.cells["tied"]] = MOST_WEIGHT
    confidence = sheet.mark("judge_confidence")
    doubted = np.interp(confidence, (50, 100), (MOST_WEIGHT, 1))
    return np.where(confidence == NONE, weights, np.maximum(weights, doubted))


def strata(frames: list[Frame]) -> list[Frame]:
    """Each model's cells by what is expected of them, since each kind has a rate to correct."""
    parts: dict[tuple[Sheet, Expected | None], dict[Subject, tuple[int, int]]] = {}
    for sheet, found in frames:
        for subject, place in found.items():
            parts.setdefault((sheet, sheet.items[place[0]].expected), {})[subject] = place
    return [(sheet, found) for (sheet, _), found in parts.items()]


def draw(frames: list[Frame], checks: Checks, size: int, seed: int) -> list[Chance]:
    """The cells whose chance is new or has risen. Only a larger size raises a stored chance."""
    weights, parts = {sheet: weights_of(sheet) for sheet, _ in frames}, strata(frames)
    groups = [np.array([weights[sheet][at] for at in found.values()]) for sheet, found in parts]
    changed = []
    for (_, found), chances in zip(parts, spread_chances(groups, size), strict=True):
        for (cell, call), chance in zip(found, chances.tolist(), strict=True):
            before = checks.chances.get((cell, call))
            if before is None or (size > checks.size and chance > before.chance):
                changed.append(Chance(cell, call, chance, uniform(seed, f"{cell}:{call}") < chance))
    return changed
