"""Reads what many rows have in common once. A million labels are a few words, over and over."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, TypeVar

from demur.catalog.reading.rows import Row, Table

T = TypeVar("T")
_NEW: Any = object()


def read_each(
    table: Table,
    names: Iterable[str],
    read: Callable[[Row], T],
    besides: Mapping[str, Sequence[Any]] | None = None,
) -> Iterator[T]:
    """What `read` makes of each row, as it is asked for. Rows that agree share one result.

    `read` sees only the named columns, and any that are given `besides`.
    """
    columns = {name: table.column(name) for name in names if name in table.columns}
    every = {**columns, **(besides or {})}
    keys = zip(*map(_keys, every.values()), strict=True) if every else repeat((), len(table.rows))
    known: dict[Hashable, T] = {}
    for number, key in enumerate(keys):
        if (found := known.get(key, _NEW)) is _NEW:
            values = {name: column[number] for name, column in every.items()}
            found = known[key] = read(Row(values, table.where(number)))
        yield found


def _keys(values: Sequence[Any]) -> Iterable[Hashable]:
    # 1, 1.0 and True are equal, and a list has no hash.
    kinds = set(map(type, values)) - {str, type(None)}
    return values if len(kinds) < 2 and kinds <= {int, float, bool} else map(repr, values)
