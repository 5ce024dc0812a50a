"""From records, as JSON, Parquet and plain lines hold them, to a table."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from demur.catalog.reading import limits
from demur.catalog.reading.columns import Wanted, fold
from demur.catalog.reading.layout import Adapter, Record
from demur.catalog.reading.packed import Keys, Layout, PackedRows, ShelvedRows
from demur.catalog.reading.rows import Rows, Table, is_blank
from demur.catalog.reading.source import files_of
from demur.engine.errors import InputError

__all__ = ["Record", "to_table"]


def to_table(records: Iterable[Record], path: Path, wanted: Wanted) -> Table:
    """A table of objects. A bare string stands for an object with the main column alone."""
    rows = ShelvedRows() if any(map(limits.is_large, files_of(path))) else PackedRows()
    adapter = Adapter(wanted.layouts, wanted.picker)
    notes = adapter.notes
    for value, where in adapter.adapt(records):
        if value is None or isinstance(value, str):
            value = {wanted.main: value}
        if not isinstance(value, dict):
            kind = "a list" if isinstance(value, list) else "a bare value"
            raise InputError(
                f'{where}: this is {kind}. Change it to an object, like {{"{wanted.main}": "..."}}.'
            )
        limits.check_row(value.values(), where)
        if all(map(is_blank, value.values())):
            notes.add(where, "skipped as empty.")
        else:
            rows.add(value.values(), where, tuple(value))
    wanted.picker.check(path)
    keys = rows.keys()
    # Every row is later asked for every column.
    limits.check_shape(len(rows), len(rows) * len(keys), path)
    if not rows:
        return Table([], [], notes.notices(), {})

    # Records from different sources may spell one wanted key in several ways.
    first: dict[str, str] = {}
    header_of = {k: first.setdefault(fold(k), k) if wanted.present([k]) else k for k in keys}
    headers = list(dict.fromkeys(header_of.values()))
    names, found_as = wanted.rename(headers, str(path))
    name_of = dict(zip(headers, names, strict=True))
    renames = {key: name_of[header] for key, header in header_of.items()}
    rows.lay_out(partial(_layout, renames))
    return Table(names, Rows(rows), notes.notices(), found_as)


def _layout(renames: dict[str, str], keys: Keys, where: str) -> Layout:
    layout = {}
    for position, key in enumerate(keys):
        name = renames[key]
        if name in layout:
            raise InputError(f"{where}: two keys could be the {name} column. Remove {key!r}.")
        layout[name] = position
    return layout
