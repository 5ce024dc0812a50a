"""Several files as one table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from demur.catalog.reading import records
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.ids import ID, hash_id, row_ids
from demur.catalog.reading.layout import Record, Values
from demur.catalog.reading.rows import Row, Table, as_text


def joined(rows: Iterable[Record], tables: Mapping[str, Table], path: Path) -> Table:
    """One table of rows that were taken from these, with what they had to tell."""
    table = records.to_table(rows, path, Wanted(()))
    table.notices[:0] = [notice for own in tables.values() for notice in own.notices]
    found_as = {k: v for own in reversed(list(tables.values())) for k, v in own.found_as.items()}
    return replace(table, found_as=found_as)


def with_files(tables: Mapping[str, Table], main: str) -> Iterator[Record]:
    """Every row, with the name of its file as a column."""
    return (({"file": name} | values, where) for name, values, where in told_apart(tables, main))


def told_apart(
    tables: Mapping[str, Table], main: str, *, shared: bool = False
) -> Iterator[tuple[str, Values, str]]:
    """Each row's file, values and place. An id that two files use gets its file's name before it.

    With `shared`, files may hold one prompt under one id, as those of two models' replies do.
    """
    ids: dict[str, list[str]] = {}
    if any(ID.name in table.columns for table in tables.values()):
        ids = {name: _ids(table, main, shared) for name, table in tables.items()}
    uses: set[tuple[str, str]] = set()
    for name, own in ids.items():
        texts = (_mark(row, main) if shared else name for row in tables[name].each_row())
        # Two prompts under one id in one file are that file's fault, to be reported as such.
        uses.update(dict(zip(own, texts, strict=True)).items())
    count = Counter(id_ for id_, _ in uses)
    for name, table in tables.items():
        for number, row in enumerate(table.each_row()):
            values = dict(row.values)
            if ids and (id_ := ids[name][number]):
                values[ID.name] = f"{name}/{id_}" if count[id_] > 1 else id_
            yield name, values, row.where


def _ids(table: Table, main: str, shared: bool) -> list[str]:
    if ID.name in table.columns:
        return [text.strip() for text in table.texts(ID.name)]
    if shared:
        return [_mark(row, main) for row in table.each_row()]
    return list(row_ids(table, [_text(row, main) for row in table.each_row()])[0])


def _text(row: Row, main: str) -> str:
    return as_text(row.values.get(main, row.values))


def _mark(row: Row, main: str) -> str:
    return hash_id(_text(row, main))
