"""From rows of cells, as CSV files and spreadsheets hold them, to a table."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from demur.catalog.reading import limits, records
from demur.catalog.reading.columns import Wanted, tidy
from demur.catalog.reading.lazy import Lazy
from demur.catalog.reading.packed import PackedRows
from demur.catalog.reading.rows import Rows, Table, as_text, is_blank, name_places

# How many rows below a title that looks like a header the real one may be.
TITLE_REACH = 4


class GridRow(NamedTuple):
    """A row that is not empty. `number` counts the empty ones too."""

    number: int
    cells: list[Any]
    where: str

    @property
    def texts(self) -> list[str]:
        return [as_text(cell) for cell in self.cells]

    @property
    def filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)


def opening(lines: Iterable[GridRow]) -> list[GridRow]:
    """The lines among which a header is looked for."""
    return list(islice(lines, limits.MAX_TITLE_ROWS + 1))


def find_header(lines: Sequence[GridRow], wanted: Wanted) -> int | None:
    """The index of the header, which may have a title above it."""
    top = opening(lines)
    fitting = [index for index, line in enumerate(top) if wanted.fits(line.texts)]
    if not fitting:
        return None
    index = fitting[0]
    for later in fitting[1:]:
        if _is_title_of(top[index], top[later], wanted):
            return later
    header = top[index]
    if index == 0 or wanted.is_evident(header.texts):
        return index
    set_apart = header.number > top[index - 1].number + 1
    wider = all(line.filled < header.filled for line in top[:index])
    return index if set_apart or wider else None


def _is_title_of(upper: GridRow, lower: GridRow, wanted: Wanted) -> bool:
    """A title such as "Questions" fits as a header too. The real one is just below, and better."""
    if lower.number - upper.number > TITLE_REACH or lower.filled < upper.filled:
        return False
    wider, evident = lower.filled > upper.filled, wanted.is_evident(lower.texts)
    return (wider and evident) if wanted.is_evident(upper.texts) else (wider or evident)


class Body(NamedTuple):
    """The lines under a header, but for those that repeat it.

    `noted` has the rows that a check could object to, and may have one to stand for the rest.
    """

    rows: PackedRows
    noted: Sequence[int]
    repeats: list[str]

    @property
    def notable(self) -> Sequence[GridRow]:
        rows, noted = self.rows, self.noted
        return Lazy(len(noted), lambda n: GridRow(0, rows.cells_of(noted[n]), rows.where(noted[n])))


def usual_width(header: GridRow) -> int:
    """A row with so many cells has none out of place. No row has 0."""
    return 0 if is_blank(header.cells[-1]) else len(header.cells)


def packed(header: GridRow, lines: Iterable[GridRow], rows: PackedRows) -> Body:
    noted, repeats, width = array("I"), [], usual_width(header)
    for line in lines:
        if is_repeat(line.cells, header):
            repeats.append(line.where)
            continue
        if len(line.cells) != width:
            noted.append(len(rows))
        rows.add(line.cells, line.where)
    rows.close()
    return Body(rows, noted, repeats)


def to_table(lines: Sequence[GridRow], header_index: int, wanted: Wanted) -> Table:
    """The table under a header. Cells that a short row lacks are empty."""
    header = lines[header_index]
    body = packed(header, lines[header_index + 1 :], PackedRows())
    return table_of(lines[:header_index], header, body, wanted)


def table_of(above: Sequence[GridRow], header: GridRow, body: Body, wanted: Wanted) -> Table:
    notices = []
    if above:
        title = name_places([line.where for line in above])
        notices.append(f"{title}: skipped as a title above the header.")
    if body.repeats:
        notices.append(f"{name_places(body.repeats)}: skipped as a repeat of the header.")

    rows = body.rows
    headers = header.texts
    named = {position for position, text in enumerate(headers) if tidy(text)}
    width = max(len(line.cells) for line in chain([header], body.notable))
    headers += [""] * (width - len(headers))
    adapted = wanted.adapts(headers)
    names, found_as = (Wanted(()) if adapted else wanted).rename(headers, header.where)
    used = named | _positions_in_use(rows, named) if len(named) < width else named
    kept = [(names[position], position) for position in sorted(used)]
    if unnamed := [name for name, position in kept if position > max(named, default=0)]:
        notices.append(
            f"{header.where}: {unnamed[0]} has values but no name. "
            "Check that they are not the end of the cell before them."
        )

    file = header.where.rpartition(", ")[0]
    limits.check_shape(len(rows), len(rows) * len(kept), file)
    rows.lay_out(lambda _keys, _where: dict(kept))
    if adapted:
        found = zip(rows.records(), map(rows.where, range(len(rows))), strict=True)
        table = records.to_table(found, Path(file), wanted)
        table.notices[:0] = notices
        return table
    return Table([name for name, _ in kept], Rows(rows), notices, found_as)


def is_repeat(cells: list[Any], header: GridRow) -> bool:
    # Files that were joined end to end keep their headers, each with its byte-order mark.
    first = cells[0]
    if isinstance(first, str):
        first = first.removeprefix("\ufeff")
    return bool(first == header.cells[0] and cells[1:] == header.cells[1:])


def _positions_in_use(rows: PackedRows, named: set[int]) -> set[int]:
    return {
        position
        for cells in rows.cells()
        for position, cell in enumerate(cells)
        if position not in named and not is_blank(cell)
    }
