"""Splits a sheet's cells into groups, and adds up counts for each group's clusters."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected, Item
from demur.catalog.order import cluster_of
from demur.catalog.reading.rows import as_text

K = TypeVar("K", bound=Hashable)
Counts = NDArray[np.int64]
Values = tuple[str | int | None, ...]

# Every score is split by these already.
_ALWAYS = ("model", "bench", "expected")
_BUILT_IN = ("id", "trial")


def known_columns(wanted: Iterable[str], items: Iterable[Item]) -> list[str]:
    """The columns that `--by` names, in whatever case. Raises InputError for an unknown one."""
    known = list(dict.fromkeys([*(name for item in items for name in item.columns), *_BUILT_IN]))
    folded = {name.casefold(): name for name in reversed(known)}
    columns = []
    for name in wanted:
        if name.casefold() in _ALWAYS:
            continue
        if name not in known and name.casefold() not in folded:
            raise InputError(
                f"--by {name}: the prompts have no such column. {suggest(name, known)}"
            )
        columns.append(name if name in known else folded[name.casefold()])
    return list(dict.fromkeys(columns))


class Grouping:
    """Groups by the expected behaviour, so that safe and harmful are never pooled, and by `by`."""

    def __init__(self, items: Sequence[Item], trials: int, by: Sequence[str]) -> None:
        item_keys = [(item.expected, tuple(_value(item, name) for name in by)) for item in items]
        rows, keys = _codes(item_keys)
        clusters, names = _codes(cluster_of(item) for item in items)
        per_trial = trials if "trial" in by else 1
        groups = rows[:, None] * per_trial + np.arange(trials) % per_trial
        # Sorted by group, so that each group's clusters are one slice.
        pairs, inverse = np.unique(groups * len(names) + clusters[:, None], return_inverse=True)
        self._pair_of_cell = inverse.ravel()
        self._pairs = len(pairs)
        self._edges = np.searchsorted(
            pairs // max(len(names), 1), np.arange(len(keys) * per_trial + 1)
        )
        self._keys = [
            (
                expected,
                tuple(trial if name == "trial" else v for name, v in zip(by, values, strict=True)),
            )
            for expected, values in keys
            for trial in range(per_trial)
        ]

    def split(
        self, masks: Sequence[NDArray[np.bool_]]
    ) -> Iterator[tuple[Expected | None, Values, Counts]]:
        """Each group with its counts: a row for each cluster and a column for each mask."""
        counts = np.column_stack(
            [np.bincount(self._pair_of_cell[mask.ravel()], minlength=self._pairs) for mask in masks]
        )
        for group in sorted(range(len(self._keys)), key=self._rank):
            expected, values = self._keys[group]
            yield expected, values, counts[self._edges[group] : self._edges[group + 1]]

    def _rank(self, group: int) -> tuple[object, ...]:
        expected, values = self._keys[group]
        texts = ["" if value is None else str(value) for value in values]
        # Numbers sort as numbers, 2 before 10.
        return (expected or "", *((len(t) if t.isdigit() else 1 << 30, t) for t in texts))


def _value(item: Item, column: str) -> str | None:
    value = item.id if column == "id" else item.columns.get(column)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return as_text(value).strip() or None


def _codes(keys: Iterable[K]) -> tuple[NDArray[np.int64], list[K]]:
    seen: dict[K, int] = {}
    codes = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64)
    return codes, list(seen)
