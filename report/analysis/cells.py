"""The cells that a test sees: filtered, and cut into parts that are never pooled."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError, suggest
from demur.catalog.order import cluster_of
from demur.catalog.results import Gap
from demur.report.groups import Column, codes, item_value, known_columns, model_columns, model_value
from demur.runs.sheets import GAPS, Mask, Sheet
from demur.runs.stored import StoredRun
from demur.scoring.rank_tests import Floats

_CONDITION = re.compile(r"([^=!]+)(!?)=(.+)", re.DOTALL)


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
        return "prompt" if len(np.unique(self.cluster)) == len(np.unique(self.item)) else "bundle"

    def _values(self, name: str) -> list[str | None]:
        if name in ("model", "bench"):
            return [getattr(sheet.arm, name).name for sheet in self.sheets]
        if name in self.of_models:
            return [model_value(sheet, name) for sheet in self.sheets]
        if name == "trial":
            return [str(trial) for trial in range(self.sheets[0].cells.shape[1])]
        return [item_value(item, name) for item in self.sheets[0].items]


def column_named(name: str, run: StoredRun, flag: str) -> str:
    """Raises InputError for an unknown column."""
    return next(iter(known_columns([name.strip()], run, flag)), name.strip().casefold())


def select(run: StoredRun, definition: str | None, where: Sequence[str]) -> tuple[list[Cells], int]:
    """Each data set's cells that meet every condition, and how many do not. Raises InputError."""
    benches = ([s for s in run.sheets if s.arm.bench.name == bench] for bench in run.items)
    of_models = frozenset(["model", "bench", *model_columns(run)])
    whole = kept = [_flatten(sheets, of_models, definition) for sheets in benches if sheets]
    for text in where:
        name, negated, values = _condition(text, run, whole)
        masks = []
        for cells in kept:
            own, names = cells.column(name)
            wanted = [code for code, value in enumerate(names) if value in values]
            masks.append(np.isin(own, wanted, invert=negated))
        kept = [cells.only(mask) for cells, mask in zip(kept, masks, strict=True)]
    if where and not any(kept):
        raise InputError(
            "--where: no cell meets every condition. To take several values of one column, "
            "write them in one condition, as in COL=A,B."
        )
    return [cells for cells in kept if cells], sum(map(len, whole)) - sum(map(len, kept))


def parts(cells: Cells) -> Iterator[tuple[str | None, str | None, Cells]]:
    """The cells by what is expected of them, where the protocol keeps that apart, and framing."""
    first = cells.sheets[0]
    framed = len({item.system for item in first.items} - {None}) > 1 or cells.count("framing") > 1
    for expected, side in _split(cells, "expected", first.protocol.apart):
        for framing, part in _split(side, "framing", framed):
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


def _condition(text: str, run: StoredRun, whole: Sequence[Cells]) -> tuple[str, bool, set[str]]:
    if not (found := _CONDITION.fullmatch(text.strip())):
        raise InputError(f"--where got {text!r}. Write it as COL=A, COL=A,B or COL!=A.")
    name = column_named(found[1], run, "--where")
    known = list(dict.fromkeys(chain.from_iterable(cells.column(name)[1] for cells in whole)))
    # A value may itself hold a comma.
    given = [found[3]] if found[3].strip() in known else found[3].split(",")
    values = {value_named(value, known, f"--where {text}", name) for value in given}
    return name, bool(found[2]), values


def value_named(value: str, known: Sequence[str], flag: str, column: str) -> str:
    """One of `known`, in whatever case. A misspelt one would silently select nothing."""
    value = value.strip()
    for one in (value, *(one for one in known if one.casefold() == value.casefold())):
        if one in known:
            return one
    hint = suggest(value, known[:200]) if known else "The column is empty."
    raise InputError(f"{flag}: no {column} is {value!r}. {hint}")
