"""Reads a table of labels, telling its kind by its columns."""

from collections.abc import Sequence
from pathlib import Path

from demur.catalog.exported import EXPORTED
from demur.catalog.labels import Kind, Labels, in_the_words_of
from demur.catalog.protocols import PROTOCOLS
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.table import Column, Table, read_table
from demur.engine.errors import InputError


def every_kind() -> list[Kind]:
    """An export comes first, since its own columns may have any name."""
    others = (kind for protocol in PROTOCOLS.own() for kind in protocol.tables)
    return [EXPORTED, *sorted(others, key=lambda kind: kind.rank)]


def read_labels(path: Path, kinds: Sequence[Kind] = ()) -> tuple[list[Labels], list[str]]:
    """The labels of each data set in a file of one of these kinds, or of any, and notices.

    Raises InputError.
    """
    kinds = kinds or every_kind()
    signs = dict.fromkeys(sign for kind in kinds for sign in kind.signs)
    try:
        table = read_table(path, [Column(sign) for sign in signs])
    except InputError as error:
        if f"no {next(iter(signs))!r} column" not in str(error):
            raise
        raise InputError(
            f"{path} is not a table of labels: it has none of the columns {', '.join(signs)}. "
            f"Give {', or '.join(kind.name for kind in kinds)}."
        ) from None
    kind = max(kinds, key=lambda kind: _fit(kind, table))
    table = in_the_words_of(kind.columns, table, str(path))
    parts = kind.read(table)
    if repeats := sum(part.repeats for part in parts):
        table.notices.append(f"{path}: rows that repeat an earlier one count once: {repeats:,}.")
    return parts, table.notices


def _fit(kind: Kind, table: Table) -> tuple[bool, int]:
    required = Wanted([column for column in kind.columns if column.required])
    fits = required.fits(table.columns)
    return fits, 0 if fits else len(required.present(table.columns))
