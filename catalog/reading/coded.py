"""A column as its distinct values. A million labels are a few words, over and over."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demur.catalog.reading import lazy

T = TypeVar("T")
U = TypeVar("U")
Codes = NDArray[np.integer[Any]]


class Coded(Sequence[T]):
    """Row `n` holds `values[codes[n]]`. Every value is in use, in the order of its first row."""

    def __init__(self, values: list[T], codes: Codes, firsts: Codes | None = None) -> None:
        self.values, self.codes, self._firsts = values, codes, firsts

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self.values[code] for code in self.codes[row].tolist()]
        return self.values[self.codes.item(row)]

    def __iter__(self) -> Iterator[T]:
        return map(self.values.__getitem__, self.codes.data)

    def __contains__(self, value: object) -> bool:
        return value in self.values

    @property
    def firsts(self) -> Codes:
        """The first row of each value."""
        if self._firsts is None:
            self._firsts = _first_of_each(self.codes, len(self.values))
        return self._firsts

    def first(self, test: Callable[[T], object]) -> int | None:
        """The first row whose value passes the test."""
        return next((int(self.firsts[n]) for n, v in enumerate(self.values) if test(v)), None)

    def map(self, change: Callable[[T], U]) -> "Coded[U]":
        """`change` is called once for each value. Results that are equal keep their own codes."""
        return Coded(list(map(change, self.values)), self.codes, self._firsts)

    def merged(self) -> "Coded[T]":
        """With one code for values that are equal."""
        if len(set(self.values)) == len(self.values):
            return self
        own = by_equality(self.values)
        return Coded(own.values, own.codes.take(self.codes))

    def taken(self, rows: Codes) -> "Coded[T]":
        return chosen(self.values, self.codes[rows])

    def at(self, rows: Codes) -> list[T]:
        if rows is self._firsts:
            return list(self.values)
        return list(map(self.values.__getitem__, self.codes[rows].tolist()))

    def array(self, dtype: Any = None) -> NDArray[Any]:
        """Each row's value, where values are numbers."""
        return np.array(self.values, dtype).take(self.codes, axis=0)


def constant(value: T, rows: int) -> Coded[T]:
    values = [value] if rows else []
    return Coded(values, np.broadcast_to(np.int32(0), rows), np.zeros(len(values), np.int32))


def by_equality(values: Iterable[T]) -> Coded[T]:
    known: dict[T, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(known.__getitem__, values), np.int32)
    return Coded(list(known), codes)


def coded(values: Sequence[T]) -> Coded[T]:
    """Any values, of which those that are written alike get one code."""
    if isinstance(values, Coded):
        return values
    # 1, 1.0 and True are equal, and a list has no hash.
    kinds = set(map(type, values)) - {str, type(None)}
    plain = len(kinds) < 2 and kinds <= {int, float, bool}
    keys: Coded[Hashable] = by_equality(values if plain else map(repr, values))
    return Coded([values[row] for row in keys.firsts.tolist()], keys.codes)


def chosen(values: Sequence[T], places: Codes) -> Coded[T]:
    """The column whose rows hold the values at these places."""
    codes, first = _numbered(places, len(values))
    return Coded(list(map(values.__getitem__, places[first].tolist())), codes, first)


def zipped(columns: Sequence[Coded[Any]], rows: int) -> Coded[tuple[Any, ...]]:
    """Each row's values in these columns."""
    if not columns:
        return constant((), rows)
    codes, first = grouped(columns)
    return Coded(list(zip(*(column.at(first) for column in columns), strict=True)), codes, first)


def grouped(columns: Sequence[Coded[Any]]) -> tuple[Codes, Codes]:
    """A code for each row, shared by those that agree in these columns, and each code's first."""
    # Most columns follow from another, as a category does from a prompt's id.
    finest, *others = sorted(columns, key=lambda column: -len(column.values))
    codes, first = finest.codes, finest.firsts
    for other in others:
        if (size := len(other.values)) > 1 and (
            other.codes[first].take(codes) != other.codes
        ).any():
            codes, first = _numbered(paired(codes, other.codes, size), len(first) * size)
    return codes, first


def paired(codes: Codes, others: Codes, size: int) -> Codes:
    """One number for each pair of codes, where the `others` are under `size`."""
    pairs: Codes = np.multiply(codes, size, dtype=np.int64)
    pairs += others
    return pairs


def are_distinct(keys: Codes, size: int) -> bool:
    """The keys are under `size`."""
    if size > 16 * len(keys):
        return len(np.unique(keys)) == len(keys)
    seen = np.zeros(size, bool)
    seen[keys] = True
    return int(np.count_nonzero(seen)) == len(keys)


def first_rows(keys: Codes, size: int) -> Codes:
    """For each row, the first row with the same key. The keys are under `size`."""
    return lazy.firsts(keys) if size > 4 * len(keys) else _first_of_each(keys, size).take(keys)


def _numbered(keys: Codes, size: int) -> tuple[Codes, Codes]:
    """Each row's key as a code, and each code's first row."""
    if size > 4 * len(keys):
        keys, size = lazy.firsts(keys), len(keys)
    first = _first_of_each(keys, size)
    used = np.flatnonzero(first < len(keys))
    used = used[np.argsort(first[used])]
    code = np.empty(size, np.int32)
    code[used] = np.arange(len(used))
    return code.take(keys), first[used]


def _first_of_each(keys: Codes, size: int) -> Codes:
    first = np.full(size, len(keys), np.int32)
    np.minimum.at(first, keys, np.arange(len(keys), dtype=np.int32))
    return first
