"""What is known of a grid's cells: the judge's labels, what is left out, and any checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.catalog.protocol import Counting
from demur.catalog.results import Outcome
from demur.report.scores.groups import Column
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.spot_checks.journal import checks_of
from demur.runs.store import cascade, chances
from demur.runs.store.grid import NONE, CellGrid, Mask
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Floats, Rate
from demur.scoring.misjudged import Shifts, shifts_of


@dataclass(frozen=True, eq=False)
class Evidence:
    """`binding` says that its data set has labelled spot checks, so no raw figure may lead."""

    grid: CellGrid
    definition: str | None
    checks: Checked | None
    binding: bool

    @cached_property
    def counting(self) -> Counting:
        return self.grid.counting(self.definition)

    def unknown(self, rate: Rate) -> Mask:
        """The cells that were asked, and that the rate can neither count nor rule out."""
        masks, lacking = self.counting.masks, self._left_out
        for name in rate.omits:
            lacking = lacking | masks[name]
        if not lacking.any():
            return lacking
        # Shares of labels and reasons have masks of their own, which hold only scored cells.
        return masks[rate.scope] & lacking & ~masks.get(rate.n, self.grid.scored)

    @cached_property
    def has_chances(self) -> bool:
        return bool(chances.with_chances(self.grid).any())

    def shifts(self, rate: Rate) -> Shifts:
        """What the offline judge's errors are expected to do to the rate, cell by cell."""
        masks = self.counting.masks
        others = (
            (chance, [(own[rate.hits], own[rate.n]) for own in each])
            for chance, each in (self._otherwise if rate.judged else ())
        )
        return shifts_of((masks[rate.hits], masks[rate.n]), others)

    @cached_property
    def _otherwise(self) -> list[tuple[Shifts, list[Mapping[str, Mask]]]]:
        return [
            (chance, [self.grid.relabelled(own).counting(self.definition).masks for own in labels])
            for chance, labels in chances.otherwise(self.grid)
        ]

    @cached_property
    def audit(self) -> "Audit":
        return Audit(self)

    @cached_property
    def _left_out(self) -> Mask:
        return self.grid.left_out


class Audit:
    """A grid's checks, flattened, with its masks by the cheap judge's labels and by theirs."""

    def __init__(self, evidence: Evidence) -> None:
        grid, checks = evidence.grid, evidence.checks
        if checks is None:
            nothing = np.zeros(grid.cells.shape)
            checks = Checked("", nothing, nothing > 0, np.full(nothing.shape, NONE, np.int8))
        marks = {} if checks.correct is None else {"correct": checks.correct}
        guessed = grid if checks.guesses is None else grid.relabelled(checks.guesses)
        self.judged = guessed.counting(evidence.definition).masks
        self.relabelled = grid.relabelled(checks.labels, **marks)
        self.truth = self.relabelled.counting(evidence.definition).masks
        # A block is a fact and no judge's opinion, so it needs no check.
        self.blocked = grid.with_outcome(Outcome.BLOCKED).ravel()
        self._chance = checks.chance.ravel()
        self.drawn = checks.drawn.ravel() & (self._chance > 0) & grid.scored.ravel() & ~self.blocked
        self.labelled = self.drawn & (checks.labels.ravel() != NONE)
        self.uncovered = (self._chance == 0) & ~self.blocked
        self.by_lot = (self._chance > 0) & (self._chance < 1) & ~self.blocked
        # What a cascade left unaudited is plainer than the rest, so it is no random part.
        self._extends = not checks.audit
        self._answered = self.labelled.sum() / self.drawn.sum() if self.drawn.any() else 1.0

    def chances(self, at: Column) -> Floats:
        """Of these scored cells, the chance that each checked one had; 0 for the others."""
        blocked = self.blocked[at]
        covered = 1 - self._extends * self.uncovered[at].sum() / max((~blocked).sum(), 1)
        # Missing at random: being covered and being labelled are two more draws.
        chance = self._chance[at] * covered * self._answered * self.labelled[at]
        return np.where(blocked, 1.0, chance)

    def is_unchecked(self, at: Column) -> bool:
        judged = at[~self.blocked[at]]
        return bool(len(judged) and (not self._answered or self.uncovered[judged].all()))


def evidence_of(run: StoredRun, definition: str | None) -> dict[CellGrid, Evidence]:
    """A grid's checks are its spot checks, or until any is labelled, its cascade's audit."""
    spot = {grid: checks_of(run, grid) for grid in run.grids}
    labelled = [
        grid
        for grid, checks in spot.items()
        if checks and ((checks.labels != NONE) & ~grid.with_outcome(Outcome.BLOCKED)).any()
    ]
    bound = {grid.arm.bench.name for grid in labelled}
    return {
        grid: Evidence(
            grid,
            definition,
            checks if grid in labelled else cascade.audit_of(run, grid) or checks,
            grid.arm.bench.name in bound,
        )
        for grid, checks in spot.items()
    }
