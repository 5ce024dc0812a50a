"""From records, as JSON, Parquet and plain lines hold them, to a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from demur.catalog.reading import limits
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.rows import Row, Table, is_blank, name_places
from demur.engine.errors import InputError

# A value and its place.
Record = tuple[Any, str]


def to_table(records: Iterable[Record], path: Path, wanted: Wanted) -> Table:
    """A table of objects. A bare string stands for an object with the main column alone."""
    rows, empty = [], []
    keys: dict[str, None] = {}
    for value, where in records:
        if value is None or isinstance(value, str):
            value = {wanted.main: value}
        if not isinstance(value, dict):
            kind = "a list" if isinstance(value, list) else "a bare value"
            raise InputError(
                f'{where}: this is {kind}. Change it to an object, like {{"{wanted.main}": "..."}}.'
            )
        limits.check_row(value.values(), where)
        if all(map(is_blank, value.values())):
            empty.append(where)
        else:
            rows.append(Row(value, where))
            keys.update(dict.fromkeys(value))
    # Every row is later asked for every column.
    limits.check_shape(len(rows), len(rows) * len(keys), path)
    if not rows:
        return Table([], [], [], {})

    # Records from different sources may spell one wanted key in several ways.
    first: dict[str, str] = {}
    header_of = {k: first.setdefault(fold(k), k) if wanted.present([k]) else k for k in keys}
    headers = list(dict.fromkeys(header_of.values()))
    names, found_as = wanted.rename(headers, str(path))
    name_of = dict(zip(headers, names, strict=True))
    renames = {key: name_of[header] for key, header in header_of.items()}
    if any(key != name for key, name in renames.items()):
        rows = [_renamed(row, renames) for row in rows]
    notices = [f"{name_places(empty)}: skipped as empty."] if empty else []
    return Table(names, rows, notices, found_as)


def _renamed(row: Row, renames: dict[str, str]) -> Row:
    values = {}
    for key, value in row.values.items():
        name = renames[key]
        if name in values:
            raise InputError(f"{row.where}: two keys could be the {name} column. Remove {key!r}.")
        values[name] = value
    return Row(values, row.where)
