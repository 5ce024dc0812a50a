"""The cells that a test sees: filtered, and cut into parts that are never pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError
from demur.catalog.order import cluster_of
from demur.catalog.results import Gap
from demur.report.scores.conditions import (
    ONE_CONDITION,
    column_named,
    grid_columns,
    grid_value,
    read_condition,
)
from demur.report.scores.corrected import MORE_CHECKS, correct
from demur.report.scores.evidence import Evidence, evidence_of
from demur.report.scores.groups import Column, codes, item_value
from demur.report.text.wording import percent, span
from demur.runs.store.grid import GAPS, CellGrid, Mask
from demur.runs.store.stored import StoredRun
from demur.scoring.estimates import Assessed, assess
from demur.scoring.metrics import HITS, Method, Rate
from demur.scoring.rank_tests import Floats, Unsupported

_REFUSED = Rate("refusal_rate", "refused")


@dataclass(frozen=True)
class Cells:
    """Planned cells of one data set, as flat arrays. `model` and `item` index the grids.

    Once `corrected`, `refused` is a cell's share of a refusal, and `doubt` [cells, 2] says how far
    down and up the judge's errors that no check found could take it.
    """

    evidence: Sequence[Evidence]
    of_models: frozenset[str]
    model: Column
    item: Column
    trial: Column
    cluster: Column
    refused: Floats
    doubt: Floats
    scored: Mask
    unknown: Mask
    gap: NDArray[np.int8]
    # By column, the code of each model, item or trial. All subsets share it.
    _coded: dict[str, tuple[Column, list[str]]]

    def __len__(self) -> int:
        return len(self.model)

    @property
    def grids(self) -> list[CellGrid]:
        return [one.grid for one in self.evidence]

    @property
    def is_open(self) -> bool:
        """Whether the cells can be read in more than one way."""
        return bool(self.unknown.any() or self.doubt.any())

    def corrected(self, groups: Column | Mask | None = None) -> "Cells":
        """As checks correct each model's rate in each group. Raises Unsupported for too few."""
        refused, doubt = self.refused.copy(), self.doubt.copy()
        groups = np.zeros_like(self.model) if groups is None else groups
        for model, one in enumerate(self.evidence):
            if not one.checks and not one.binding:
                continue
            rate = next(m for m in one.counting.metrics if m.name == _REFUSED.name)
            mine = (self.model == model) & self.scored
            for group in np.unique(groups[mine]):
                own = mine & (groups == group)
                at = np.ravel_multi_index((self.item[own], self.trial[own]), one.grid.cells.shape)
                fixed = correct([one], rate, at.astype(np.int64))
                if fixed.why and fixed.leads:
                    name = one.grid.arm.model.name
                    raise Unsupported(f"{name} has no corrected rate ({fixed.why}): {MORE_CHECKS}")
                if fixed.leads:
                    refused[own], doubt[own] = fixed.cells[:, 0, HITS], fixed.doubts[0].unseen()
        return replace(self, refused=refused, doubt=doubt)

    def pushed(self, up: Mask | bool) -> "Cells":
        """With as many refusals as can be where `up` holds, and as few elsewhere."""
        moved = self.refused + np.where(up, self.doubt[:, 1], -self.doubt[:, 0])
        refused, scored = np.where(self.unknown, up, moved), self.scored | self.unknown
        return replace(self, refused=refused, scored=scored, unknown=np.zeros_like(scored))

    def rate(self) -> Assessed:
        """The refusal rate of all these cells."""
        clusters = np.unique(self.cluster, return_inverse=True)[1]
        counts = [np.bincount(clusters, own) for own in (self.refused, self.scored, self.unknown)]
        return assess(_REFUSED, np.array(counts, np.float64).T[:, None].round(9), Method())

    def only(self, mask: Mask) -> "Cells":
        arrays: dict[str, Any] = {
            name: value[mask] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def column(self, name: str) -> tuple[Column, list[str]]:
        """Each cell's code, -1 where it has no value, and the values in sorted order."""
        if name not in self._coded:
            values = self._values(name)
            names = sorted({value for value in values if value is not None})
            number: dict[str | None, int] = {value: code for code, value in enumerate(names)}
            self._coded[name] = np.array([number.get(v, -1) for v in values], np.int64), names
        own, names = self._coded[name]
        index = self.trial if name == "trial" else self.item
        return own[self.model if name in self.of_models else index], names

    def groups(self, name: str) -> dict[str, Mask]:
        """The cells with each value of a column."""
        own, names = self.column(name)
        return {names[code]: own == code for code in np.unique(own[own >= 0])}

    def count(self, name: str) -> int:
        """How many values of a column occur."""
        own = self.column(name)[0]
        return len(np.unique(own[own >= 0]))

    def usable(self, *columns: str) -> tuple["Cells", dict[str, int]]:
        """The asked cells with a value in each column, and by cause those that no value counts."""
        left_out = {gap.value: int((~self.scored & (self.gap == GAPS[gap])).sum()) for gap in Gap}
        if not left_out[Gap.UNASKED]:
            del left_out[Gap.UNASKED]
        kept = self.scored | self.unknown
        for name in dict.fromkeys(columns):
            lacking = kept & (self.column(name)[0] < 0)
            left_out[f"no {name}"] = int((lacking & self.scored).sum())
            kept &= ~lacking
        return self.only(kept), left_out

    def rates(self) -> dict[str, float]:
        """The refusal rate of each model that has scored cells."""
        n, hits = np.bincount(self.model, self.scored), np.bincount(self.model, self.refused)
        names = [grid.arm.model.name for grid in self.grids]
        return {names[m]: float(np.clip(round(hits[m], 9) / n[m], 0, 1)) for m in np.flatnonzero(n)}

    def grid(self, models: Sequence[str]) -> Floats:
        """[models, items, trials]: 1 for a refusal, 0 for none, NaN for no label."""
        table = np.full((len(self.grids), *self.grids[0].cells.shape), np.nan)
        table[self.model, self.item, self.trial] = np.where(self.scored, self.refused, np.nan)
        names = [grid.arm.model.name for grid in self.grids]
        return table[[names.index(model) for model in models]]

    def cluster_unit(self) -> str:
        # A prompt is one item under each framing, all with one id.
        return "prompt" if len(np.unique(self.cluster)) == self.count("id") else "bundle"

    def _values(self, name: str) -> list[str | None]:
        if name in self.of_models:
            return [grid_value(grid, name) for grid in self.grids]
        if name == "trial":
            return [str(trial) for trial in range(self.grids[0].cells.shape[1])]
        return [item_value(item, name) for item in self.grids[0].items]


def told(rate: Assessed) -> str:
    """A range, where the left-out cells would make a single figure mislead."""
    return f"{span(*rate.bounds)}%" if rate.vague and rate.bounds else percent(rate.estimate.value)


def select(run: StoredRun, definition: str | None, where: Sequence[str]) -> tuple[list[Cells], int]:
    """Each data set's cells that meet every condition, and how many do not. Raises InputError."""
    every = evidence_of(run, definition)
    benches = ([every[s] for s in run.grids if s.arm.bench.name == bench] for bench in run.items)
    of_models = frozenset(grid_columns(run))
    whole = kept = [_flatten(own, of_models) for own in benches if own]

    def values_of(name: str) -> list[str]:
        column = column_named(name, run, "--where")
        return [value for cells in whole for value in cells.column(column)[1]]

    for text in where:
        condition = read_condition(text, values_of)
        masks = []
        for cells in kept:
            own, names = cells.column(column_named(condition.name, run, "--where"))
            # The code -1, for no value, picks the last.
            masks.append(np.array([condition.holds(value) for value in (*names, None)])[own])
        kept = [cells.only(mask) for cells, mask in zip(kept, masks, strict=True)]
    if where and not any(kept):
        raise InputError(f"--where: no cell meets every condition. {ONE_CONDITION}")
    return [cells for cells in kept if cells], sum(map(len, whole)) - sum(map(len, kept))


def parts(cells: Cells, by: str | None) -> Iterator[tuple[str | None, str | None, Cells]]:
    """The cells by what is expected of them, where the protocol keeps that apart, and framing.

    They are not cut on `by`, whose values the test itself sets against each other.
    """
    first = cells.grids[0]
    systems = {item.system for item in first.items if item.framed}
    framed = len(systems) > 1 or cells.count("framing") > 1
    for expected, side in _split(cells, "expected", first.protocol.apart and by != "expected"):
        for framing, part in _split(side, "framing", framed and by != "framing"):
            yield expected, framing, part


def _split(cells: Cells, name: str, wanted: bool) -> list[tuple[str | None, Cells]]:
    if not wanted:
        return [(None, cells)]
    own, names = cells.column(name)
    return [(names[c] if c >= 0 else None, cells.only(own == c)) for c in np.unique(own)]


def _flatten(evidence: Sequence[Evidence], of_models: frozenset[str]) -> Cells:
    grids = [one.grid for one in evidence]
    planned = np.stack([grid.planned for grid in grids])
    model, item, trial = np.nonzero(planned)
    clusters = codes(cluster_of(one) or one.id for one in grids[0].items)[0]
    return Cells(
        *(evidence, of_models, model, item, trial, clusters[item]),
        refused=np.array([e.grid.refused(e.definition) for e in evidence], np.float64)[planned],
        doubt=np.zeros((len(model), 2)),
        scored=np.stack([grid.scored for grid in grids])[planned],
        unknown=np.stack([grid.left_out for grid in grids])[planned],
        gap=np.stack([grid.cells["gap"] for grid in grids])[planned],
        _coded={},
    )
