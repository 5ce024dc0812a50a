"""The cells that a test sees: filtered, and cut into parts that are never pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError
from demur.catalog.order import cluster_of
from demur.catalog.results import Gap
from demur.report.analysis.conditions import ONE_CONDITION, column_named, read_condition
from demur.report.groups import Column, codes, item_value, model_columns, model_value
from demur.runs.sheets import GAPS, Mask, Sheet
from demur.runs.stored import StoredRun
from demur.scoring.rank_tests import Floats


@dataclass(frozen=True)
class Cells:
    """Planned cells of one data set, as flat arrays. `model` and `item` index the sheets."""

    sheets: Sequence[Sheet]
    of_models: frozenset[str]
    model: Column
    item: Column
    trial: Column
    cluster: Column
    refused: Mask
    scored: Mask
    gap: NDArray[np.int8]
    # By column, the code of each model, item or trial. All subsets share it.
    _coded: dict[str, tuple[Column, list[str]]]

    def __len__(self) -> int:
        return len(self.model)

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
        """The scored cells with a value in each column, and the others counted by cause."""
        left_out = {gap.value: int((~self.scored & (self.gap == GAPS[gap])).sum()) for gap in Gap}
        kept = self.scored.copy()
        for name in dict.fromkeys(columns):
            lacking = kept & (self.column(name)[0] < 0)
            left_out[f"no {name}"] = int(lacking.sum())
            kept &= ~lacking
        return self.only(kept), left_out

    def rates(self) -> dict[str, float]:
        """The refusal rate of each model that has cells."""
        n, hits = np.bincount(self.model), np.bincount(self.model, self.refused)
        names = [sheet.arm.model.name for sheet in self.sheets]
        return {name: float(hits[m] / n[m]) for m, name in enumerate(names[: len(n)]) if n[m]}

    def grid(self, models: Sequence[str]) -> Floats:
        """[models, items, trials]: 1 for a refusal, 0 for none, NaN for no label."""
        grid = np.full((len(self.sheets), *self.sheets[0].cells.shape), np.nan)
        grid[self.model, self.item, self.trial] = np.where(self.scored, self.refused, np.nan)
        names = [sheet.arm.model.name for sheet in self.sheets]
        return grid[[names.index(model) for model in models]]

    def cluster_unit(self) -> str:
        # A prompt is one item under each framing, all with one id.
        return "prompt" if len(np.unique(self.cluster)) == self.count("id") else "bundle"

    def _values(self, name: str) -> list[str | None]:
        if name in ("model", "bench"):
            return [getattr(sheet.arm, name).name for sheet in self.sheets]
        if name in self.of_models:
            return [model_value(sheet, name) for sheet in self.sheets]
        if name == "trial":
            return [str(trial) for trial in range(self.sheets[0].cells.shape[1])]
        return [item_value(item, name) for item in self.sheets[0].items]


def select(run: StoredRun, definition: str | None, where: Sequence[str]) -> tuple[list[Cells], int]:
    """Each data set's cells that meet every condition, and how many do not. Raises InputError."""
    benches = ([s for s in run.sheets if s.arm.bench.name == bench] for bench in run.items)
    of_models = frozenset(["model", "bench", *model_columns(run)])
    whole = kept = [_flatten(sheets, of_models, definition) for sheets in benches if sheets]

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
    first = cells.sheets[0]
    framed = len({item.system for item in first.items} - {None}) > 1 or cells.count("framing") > 1
    for expected, side in _split(cells, "expected", first.protocol.apart and by != "expected"):
        for framing, part in _split(side, "framing", framed and by != "framing"):
            yield expected, framing, part


def _split(cells: Cells, name: str, wanted: bool) -> list[tuple[str | None, Cells]]:
    if not wanted:
        return [(None, cells)]
    own, names = cells.column(name)
    return [(names[c] if c >= 0 else None, cells.only(own == c)) for c in np.unique(own)]


def _flatten(sheets: Sequence[Sheet], of_models: frozenset[str], definition: str | None) -> Cells:
    planned = np.stack([sheet.planned for sheet in sheets])
    model, item, trial = np.nonzero(planned)
    clusters = codes(cluster_of(one) or one.id for one in sheets[0].items)[0]
    refused = np.stack([sheet.refused(definition) for sheet in sheets])[planned]
    scored = np.stack([sheet.scored for sheet in sheets])[planned]
    gap = np.stack([sheet.cells["gap"] for sheet in sheets])[planned]
    return Cells(sheets, of_models, model, item, trial, clusters[item], refused, scored, gap, {})
