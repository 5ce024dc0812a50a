"""Reads what many rows have in common once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from demur.catalog.reading.coded import Coded, zipped
from demur.catalog.reading.rows import Row, Table

T = TypeVar("T")


def read_each(
    table: Table,
    names: Iterable[str],
    read: Callable[[Row], T],
    besides: Mapping[str, Coded[Any]] | None = None,
) -> Coded[T]:
    """What `read` makes of each row, from the top down. Rows that agree share one result.

    `read` sees only the named columns, and any that are given `besides`.
    """
    every = {name: table.coded(name) for name in names if name in table.columns}
    every |= besides or {}
    rows = zipped(list(every.values()), len(table.rows))
    records = (dict(zip(every, values, strict=True)) for values in rows.values)
    places = map(table.where, rows.firsts.tolist())
    return Coded(list(map(read, map(Row, records, places))), rows.codes, rows.firsts)
