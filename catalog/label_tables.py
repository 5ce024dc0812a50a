"""Reads a table of labels, telling its kind by its columns."""

from collections.abc import Sequence
from pathlib import Path

from demur.catalog import plain_labels
from demur.catalog.exported import EXPORTED
from demur.catalog.labels import Kind, Labels, in_the_words_of
from demur.catalog.protocols import PROTOCOLS
from demur.catalog.reading import several
from demur.catalog.reading.columns import Missing, Wanted
from demur.catalog.reading.source import named_files, picks_of
from demur.catalog.reading.table import Column, Table, read_table
from demur.catalog.reply_columns import LABELS
from demur.engine.errors import InputError

_VERDICTS = [column.name for column in LABELS]


def every_kind() -> list[Kind]:
    """An export comes first, since its own columns may have any name."""
    others = (kind for protocol in PROTOCOLS.own() for kind in protocol.tables)
    return [EXPORTED, *sorted(others, key=lambda kind: kind.rank)]


def read_labels(path: Path, kinds: Sequence[Kind] = ()) -> tuple[list[Labels], list[str]]:
    """The labels of each data set in files of one of these kinds, or of any, and notices.

    Raises InputError.
    """
    found = {name: _read(file, name, kinds) for name, file in named_files(path).items()}
    tables = {name: table for name, (_, table) in found.items()}
    (first, (kind, table)), *rest = found.items()
    if other := next((name for name, (own, _) in rest if own is not kind), None):
        raise InputError(
            f"{first} and {other} are tables of different kinds. Score each by itself, or give "
            "both to `demur compare`."
        )
    if rest:
        rows = ((row.values, row.where) for own in tables.values() for row in own.each_row())
        if kind is None:
            rows = (row[1:] for row in several.told_apart(tables, "prompt", shared=True))
        table = several.joined(rows, tables, path)
    parts = kind.read(table) if kind else [plain_labels.gathered(table)]
    if repeats := sum(part.repeats for part in parts):
        table.notices.append(f"{path}: rows that repeat an earlier one count once: {repeats:,}.")
    return parts, table.notices


def _read(path: Path, name: str, kinds: Sequence[Kind]) -> tuple[Kind | None, Table]:
    """The kind is None for a plain table, which is taken only where no `kinds` are named."""
    every = kinds or every_kind()
    signs = dict.fromkeys(sign for kind in every for sign in kind.signs)
    names = [*signs, *(() if kinds else _VERDICTS)]
    if picks_of(path):
        columns = (*plain_labels.COLUMNS, *(c for kind in every for c in kind.columns))
        names += [column.name for column in columns]
    try:
        table = read_table(path, list(map(Column, dict.fromkeys(names))), in_memory=True)
    except Missing:
        raise _no_table(path, kinds, list(signs)) from None
    kind = max(every, key=lambda kind: _fit(kind, table))
    special = any(sign in table.columns for sign in signs if sign not in (*_VERDICTS, "trial_idx"))
    if kinds or special or _fit(kind, table)[0]:
        if "refused" in (picks_of(path) or ()):
            raise InputError(
                f"{path} is {kind.name}, so --map refused has no effect. Leave it out."
            )
        return kind, in_the_words_of(kind.columns, table, str(path))
    names, found_as = Wanted(plain_labels.COLUMNS).rename(table.columns, str(path))
    table = table.renamed(names)
    table.found_as.update(found_as)
    return None, plain_labels.as_labels(table, path, name)


def _no_table(path: Path, kinds: Sequence[Kind], signs: Sequence[str]) -> InputError:
    if not kinds:
        return InputError(f"{path} is not a table of labels: {plain_labels.NO_VERDICTS}")
    return InputError(
        f"{path} is not a table of labels: it has none of the columns {', '.join(signs)}. "
        f"Give {', or '.join(kind.name for kind in kinds)}."
    )


def _fit(kind: Kind, table: Table) -> tuple[bool, int]:
    required = Wanted([column for column in kind.columns if column.required])
    fits = required.fits(table.columns)
    return fits, 0 if fits else len(required.present(table.columns))
