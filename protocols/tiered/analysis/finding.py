"""What is asked of the tests, and what each gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demur.protocols.tiered.analysis.cells import Cells
from demur.scoring.rank_tests import Tested, Unsupported

LEVEL = 0.05


@dataclass(frozen=True)
class AnalysisOptions:
    """With no `tests`, all run. None stands for a test's own default, and "none" for no column."""

    tests: Sequence[str] = ()
    by: str | None = None
    group: str | None = None
    within: str | None = None
    adjust: Sequence[str] | None = None
    where: Sequence[str] = ()
    definition: str | None = None
    lineage: Path | None = None
    capability: Path | None = None
    resamples: int = 10_000
    seed: int = 0


@dataclass(kw_only=True)
class Finding:
    """One result. Where `unsupported` gives a cause, there is no effect and no p.

    Its interval and p hold whatever the left-out cells were. `plain` has those of the scored
    cells alone, as papers give them, where they differ.
    """

    test: str
    subject: str
    bench: str = ""
    expected: str | None = None
    framing: str | None = None
    definition: str = ""
    simulated: bool = False
    by: str | None = None
    group: str | None = None
    within: dict[str, str] = field(default_factory=dict)
    method: str | None = None
    effect: str | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    statistic: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    correction: str | None = None
    plain: dict[str, Any] | None = None
    n: int = 0
    unit: str = "cells"
    left_out: int = 0
    left_out_by: dict[str, int] = field(default_factory=dict)
    sentence: str = ""
    unsupported: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def leave_out(self, counts: dict[str, int]) -> None:
        self.left_out_by |= {cause: count for cause, count in counts.items() if count}
        self.left_out = sum(self.left_out_by.values())

    def record(self, method: str, effect: str, tested: Tested, plain: Tested) -> None:
        self.method, self.effect = method, effect
        self.statistic, self.p, (self.value, self.low, self.high) = tested
        self.plain = None if plain == tested else summary(plain)

    def give_up(self, cause: Unsupported | str) -> "Finding":
        self.unsupported, self.sentence = str(cause), f"Not tested: {cause}."
        return self

    @property
    def is_clear(self) -> bool:
        """Whether chance is an unlikely cause, after any correction."""
        p = self.p if self.p_adjusted is None else self.p_adjusted
        return p is not None and p < LEVEL


def summary(tested: Tested) -> dict[str, Any]:
    return {"low": tested.effect.low, "high": tested.effect.high, "p": tested.p}


def check_groups(cells: Cells, column: str) -> None:
    """Raises Unsupported unless a column splits the cells that were asked."""
    asked = cells.usable()[0]
    if not asked.scored.any():
        raise Unsupported("no cell has a label")
    if not (count := asked.count(column)):
        raise Unsupported(
            f"no {column} is known. Name another column with --test and --by, "
            "or describe the models in a file for --models"
        )
    if count == 1:
        raise Unsupported(f"there is only one {column}, {next(iter(asked.groups(column)))}")
