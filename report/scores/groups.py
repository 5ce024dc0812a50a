"""Splits cells into groups, and adds up counts for each group's clusters."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Item
from demur.catalog.reading.rows import as_text
from demur.runs.plan.plan import Model
from demur.runs.plan.variant_names import split
from demur.runs.store.grid import CellGrid, Mask
from demur.runs.store.packed_items import by_row, clusters_of, forms_of
from demur.runs.store.stored import StoredRun

K = TypeVar("K", bound=Hashable)
Column = NDArray[np.int64]
Values = tuple[str | int | None, ...]

# Every score is split by these already.
_ALWAYS = ("model", "bench")
_SPELLINGS = {"organisation": "organization"}
VARIANT = "model_variant"
_RISING = {"LOW": 0, "MEDIUM": 1, "HIGH": 2}


def forms(run: StoredRun) -> Iterator[Item]:
    """Enough of the run's items to show every column's name, and every framing's system prompt."""
    return chain(*map(forms_of, run.items.values()))


def known_columns(wanted: Iterable[str], run: StoredRun, flag: str = "--by") -> list[str]:
    """The columns that a flag names, in whatever case. Raises InputError for an unknown one."""
    own = (name for item in forms(run) for name in item.columns)
    known = list(dict.fromkeys([*own, "id", "trial", "expected", *model_columns(run)]))
    folded = {name.casefold(): name for name in reversed(known)}
    columns = []
    for name in wanted:
        if name.casefold() in _ALWAYS:
            continue
        if name not in known and name.casefold() not in folded:
            hint = suggest(name, known)
            if name.casefold() in ("jurisdiction", "display_name"):
                hint = "It comes from a models file: give one with --models."
            raise InputError(f"{flag} {name}: there is no such column. {hint}")
        columns.append(name if name in known else folded[name.casefold()])
    return list(dict.fromkeys(columns))


def model_columns(run: StoredRun) -> list[str]:
    """The columns that describe a model and not a prompt."""
    about = (name for model in run.manifest.plan.models for name in model.about)
    own = {name for item in forms(run) for name in item.columns}
    varied = [VARIANT] * any(map(_variant, run.manifest.plan.models))
    names = dict.fromkeys(["organization", *_SPELLINGS, *varied, *about])
    return [name for name in names if name not in own]


def _variant(model: Model) -> str | None:
    """What sets it apart from its model, as in `t0.7` or `careful`."""
    return split(model.name)[1] or None if model.model in (None, model.stem) else model.name


def model_value(grid: CellGrid, column: str) -> str | None:
    column = _SPELLINGS.get(column, column)
    model = grid.arm.model
    if column == VARIANT:
        return _variant(model)
    return model.organisation() if column == "organization" else model.about.get(column)


def item_value(item: Item, column: str) -> str | None:
    if column in ("id", "expected"):
        return item.id if column == "id" else item.expected
    value = item.columns.get(column)
    if value is None or isinstance(value, str):
        return (value and value.strip()) or None
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return as_text(value).strip() or None


def codes(keys: Iterable[K]) -> tuple[Column, list[K]]:
    """Each key's number, and the distinct keys."""
    seen: dict[K, int] = {}
    numbers = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64)
    return numbers, list(seen)


class Grouping:
    def __init__(self, items: Sequence[Item], trials: int, by: Sequence[str]) -> None:
        each = forms_of(items, by)
        rows, keys = codes(tuple(item_value(item, name) for name in by) for item in each)
        rows, clusters = by_row(items, rows, by), clusters_of(items)
        span = int(clusters.max(initial=0)) + 1
        per_trial = trials if "trial" in by else 1
        groups = rows[:, None] * per_trial + np.arange(trials) % per_trial
        # Sorted by group, so that each group's clusters are one slice.
        pairs, inverse = np.unique(groups * span + clusters[:, None], return_inverse=True)
        self._pair_of_cell = inverse.ravel()
        self._group_of_cell = groups.ravel()
        self._pairs = len(pairs)
        self._edges = np.searchsorted(pairs // span, np.arange(len(keys) * per_trial + 1))
        self._keys: list[Values] = [
            tuple(trial if name == "trial" else v for name, v in zip(by, values, strict=True))
            for values in keys
            for trial in range(per_trial)
        ]

    def count(self, mask: Mask) -> Column:
        """By cluster. The cells of a mean each hold a part of a hit, and those are added up."""
        if mask.dtype != bool:
            return np.bincount(self._pair_of_cell, mask.ravel(), self._pairs)
        return np.bincount(self._pair_of_cell[mask.ravel()], minlength=self._pairs)

    def total(self, mask: Mask) -> Column:
        """As `count`, with one entry for each group, which is far less to hold."""
        return np.bincount(
            self._group_of_cell[mask.ravel().astype(bool, copy=False)], minlength=len(self._keys)
        )

    def add_up(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """As `total`, for cells that each hold an array of numbers."""
        columns = values.reshape(len(self._group_of_cell), -1).T
        sums = [np.bincount(self._group_of_cell, column, len(self._keys)) for column in columns]
        return np.array(sums, np.float64).T.reshape(-1, *values.shape[2:])

    def split(self, counts: Mapping[K, Column]) -> Iterator[tuple[Values, dict[K, Column]]]:
        """Each group, with the part of what `count` gave that is its own: an entry a cluster."""
        for group in self.order():
            own = slice(self._edges[group], self._edges[group + 1])
            yield self._keys[group], {name: column[own] for name, column in counts.items()}

    def places(self, group: int) -> tuple[Column, Column]:
        """A group's cells in the flattened grid, and each one's entry in what `split` gives."""
        order, edges = self._sorted
        at = order[edges[group] : edges[group + 1]]
        return at, self._pair_of_cell[at] - self._edges[group]

    @cached_property
    def _sorted(self) -> tuple[Column, Column]:
        sizes = np.bincount(self._group_of_cell, minlength=len(self._keys))
        return np.argsort(self._group_of_cell, kind="stable"), np.append(0, np.cumsum(sizes))

    def order(self) -> list[int]:
        """The groups' places in a `total`, in the order that `split` gives them."""
        return sorted(range(len(self._keys)), key=self._rank)

    def _rank(self, group: int) -> list[tuple[int, str]]:
        texts = ["" if value is None else str(value) for value in self._keys[group]]
        # Numbers sort as numbers, 2 before 10, and degrees from LOW up.
        return [(len(t) if t.isdigit() else _RISING.get(t, 1 << 30), t) for t in texts]
