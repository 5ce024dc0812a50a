"""CSV and its kin. A row that could be read in two ways is refused, never repaired."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from demur.catalog.reading import cells, grid, limits
from demur.catalog.reading.cell_texts import CellTexts
from demur.catalog.reading.coded_rows import CodedRows, joined, place
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.grid import GridRow
from demur.catalog.reading.packed import PackedRows, ShelvedRows
from demur.catalog.reading.rows import Table, name_places
from demur.catalog.reading.text import count_lines, unify_line_ends
from demur.engine.errors import InputError

_DELIMITERS = ",;\t|"
_SAMPLE_CHARS = 1 << 16
# Somewhat more than a block of a large file, which goes on to the end of its last line.
_BLOCK_CHARS = 5 << 19
# The characters that a cell of one can take in a file: two quotes around two, and a delimiter.
_MOST_WRITTEN = 5
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?:\r\n|\r|\n)', re.IGNORECASE)
_LONE_CELL = re.compile(
    r'(?:"(?P<quoted>(?:[^"]++|"")*+)"[ \t]*|(?P<plain>[^\r\n]*))(?:\r\n|\r|\n|\Z)'
)
_OPEN_CELL = re.compile(r'"(?:[^"]++|"")*+\Z')
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
_OPENS_WITH_A_QUOTATION = re.compile(r'"[^"]*"[^",]')
_QUOTING = 'Put the whole cell in double quotes, and write each quote inside it twice ("").'


class Layout(NamedTuple):
    delimiter: str
    header: GridRow
    has_title: bool


def find_layout(text: str, path: Path, wanted: Wanted) -> Layout | None:
    """The delimiter under which a header with the wanted columns appears, if any."""
    found = []
    for delimiter, lines in _samples(text, path):
        index = grid.find_header(lines, wanted)
        if index is not None:
            found.append((Layout(delimiter, lines[index], index > 0), lines[index + 1 :]))
    layouts = [a for a, _ in found if not any(_is_data_of(a, *b, wanted) for b in found)]

    # Under a wrong delimiter a one-word title passes for the header, so the earliest is not enough.
    def merit(layout: Layout) -> tuple[int, int, int]:
        header = layout.header
        near_width = header.filled if header.number <= top + grid.TITLE_REACH else 0
        return len(wanted.present(header.texts)), near_width, -header.number

    top = min((layout.header.number for layout in layouts), default=0)

    return max(layouts, key=merit, default=None)


def _is_data_of(lower: Layout, upper: Layout, body: Sequence[GridRow], wanted: Wanted) -> bool:
    """Whether a header is only the text of a cell, as when a prompt quotes a table."""
    if lower.header.number <= upper.header.number:
        return False
    if len(wanted.present(upper.header.texts)) > 1:
        return not upper.has_title
    written = lower.delimiter.join(lower.header.cells).replace('"', "")
    cells = (cell for line in body if line.number <= lower.header.number for cell in line.cells)
    return any(written in cell.replace('"', "") for cell in cells if "\n" in cell)


def no_header(text: str, path: Path, wanted: Wanted) -> InputError:
    """The error for a text that has no layout, showing the row most like a header."""
    lines = [line for _, sample in _samples(text, path) for line in sample]
    if not lines:
        return InputError(f"{path}: no rows. Add a header and at least one row.")
    nearest = max(lines, key=lambda line: (len(wanted.present(line.texts)), -line.number))
    if wanted.fits(nearest.texts):
        nearest = lines[0]
    widest = max((x for x in lines if x.number == nearest.number), key=lambda x: x.filled)
    return wanted.missing(widest.texts, widest.where)


def read_delimited(
    text: str, layout: Layout, path: Path, wanted: Wanted, rest: Iterable[str] = ()
) -> Table:
    """The text goes on in the blocks of `rest`, each of whole lines."""
    header, delimiter = layout.header, layout.delimiter
    shelf = ShelvedRows() if limits.is_large(path) and not wanted.in_memory else None
    if len(header.cells) == 1:
        lines = _lone_cells(text, path, rest)
        *above, (header, _) = _down_to(header, zip(lines, repeat(0)))
        body = grid.packed(header, lines, PackedRows() if shelf is None else shelf)
        return grid.table_of([line for line, _ in above], header, body, wanted)
    # A header typed as "id, prompt" says that the space belongs to the delimiter.
    spaced = delimiter != " " and all(cell.startswith(" ") for cell in header.cells[1:])
    *above, (header, end) = _down_to(header, _opening(text, delimiter, path, header.number, spaced))
    parts = chain([(text, end)], zip(rest, repeat(0)))
    size = _BLOCK_CHARS if shelf is None else -(-_BLOCK_CHARS // 10)
    pieces = (own[at : at + size] for own, start in parts for at in range(start, len(own), size))
    line = count_lines(text, end) + 1
    characters = max(len(text), limits.size_of(path)) if shelf is None else size
    fresh = partial(CellTexts, delimiter, characters, spaced=spaced)
    # Rows that go to the shelf must leave no text behind.
    known = repeat(fresh()) if shelf is None else iter(fresh, None)
    body = _body(header, _blocks(pieces, known, header, line, str(path)), shelf)
    notices = _check_widths(header, body.notable, delimiter)
    notices += _check_swallowed(header, body.notable, delimiter)
    table = grid.table_of([line for line, _ in above], header, body, wanted)
    table.notices.extend(notices)
    return table


def _down_to(
    header: GridRow, lines: Iterable[tuple[GridRow, int]]
) -> Iterator[tuple[GridRow, int]]:
    for line in lines:
        yield line
        if line[0].number == header.number:
            return
    raise InputError(f"{header.where}: a quote above the header hides it. {_QUOTING}")


def _blocks(
    pieces: Iterable[str], texts: Iterator[CellTexts], header: GridRow, line: int, file: str
) -> Iterator[tuple[CodedRows, CellTexts]]:
    """The rows under the header that are not empty. The first starts at `line`."""
    row, rest, cell_count = header.number + 1, "", len(header.cells)
    waiting: list[str] = []
    for piece in chain(pieces, [None]):
        waiting.append(piece or "")
        # A row that takes many pieces is tried again only when it has doubled.
        if piece is not None and sum(map(len, waiting)) < len(rest):
            continue
        text, waiting, known = "".join(filter(None, [rest, *waiting])), [], next(texts)
        # Splitting such a row would take a hundred times its size.
        opening = _LINE.match(text, len(rest)) if len(text) > limits.MAX_ROW_CHARS else None
        if (
            opening
            and text.count(known.delimiter.decode(), 0, opening.end()) > limits.MAX_ROW_CHARS
        ):
            raise limits.too_long(place(file, row, line))
        block = cells.split(text, known, len(header.cells), last=piece is None)
        count, edges = len(block.sizes), block.edges.astype(np.int32)
        numbers = np.arange(row, row + count, dtype=np.int32)
        shapes = edges[:-1], np.diff(edges), numbers, block.lines[:-1].astype(np.int32) + line
        rows = CodedRows(file, known.texts, block.codes, shapes)
        for at in np.flatnonzero(block.sizes > limits.MAX_ROW_CHARS).tolist():
            if max(sum(map(len, own := rows.cells_of(at))), len(own)) > limits.MAX_ROW_CHARS:
                raise limits.too_long(rows.where(at))
        if known.blanks and np.isin(rows.codes.take(rows.starts), known.blanks).any():
            filled = np.isin(rows.codes, known.blanks, invert=True)
            rows = rows.taken(np.logical_or.reduceat(filled, rows.starts))
        if len(rows):
            cell_count += int(rows.widths.sum())
            limits.check_shape(int(rows.numbers[-1]), cell_count, file)
        yield rows, known
        row, line, rest = row + count, line + int(block.lines[-1]), block.rest
        if max(block.fault or 0, len(rest) // _MOST_WRITTEN) > limits.MAX_ROW_CHARS:
            raise limits.too_long(place(file, row, line))
        if block.fault is not None:
            raise _bad_quote(place(file, row, line))


def _body(
    header: GridRow, blocks: Iterable[tuple[CodedRows, CellTexts]], shelf: ShelvedRows | None
) -> grid.Body:
    """The rows go to the `shelf`, if there is one."""
    kept, noted, repeats, before = [], array("q"), list[str](), 0
    for block, known in blocks:
        rows, first = block, header.cells[0]
        if max(openings := [known.code_of(first), known.code_of("\ufeff" + first)]) >= 0:
            opens = np.flatnonzero(np.isin(rows.codes.take(rows.starts), openings))
            again = [at for at in opens.data if grid.is_repeat(rows.cells_of(at), header)]
            repeats += map(rows.where, again)
            rows = rows.taken(np.delete(np.arange(len(rows)), again))
        # A row may hold a line end if the next one is further down, or is not yet known.
        odd = rows.widths != grid.usual_width(header)
        odd[:-1] |= np.diff(rows.lines) > 1
        odd[-1:] = odd[np.flatnonzero(~odd)[:1]] = True
        noted.extend((np.flatnonzero(odd) + before).tolist())
        before += len(rows)
        if shelf is None:
            kept.append(rows)
            continue
        for at, own in enumerate(rows.cells()):
            shelf.add(own, rows.where(at))
    every = joined(kept) if shelf is None else shelf
    every.close()
    return grid.Body(every, noted, repeats)


def _samples(text: str, path: Path) -> Iterator[tuple[str, list[GridRow]]]:
    declared = _SEP_LINE.match(text)
    for delimiter in declared[1] if declared else _DELIMITERS:
        lines: list[GridRow] = []
        # A fault is reported by the full read, once the delimiter is known.
        with suppress(InputError):
            sample = _opening(text[:_SAMPLE_CHARS], delimiter, path, strict_from=None)
            lines.extend(line for line, _ in islice(sample, limits.MAX_TITLE_ROWS + 1))
        yield delimiter, lines


def _without_sep_line(text: str) -> tuple[str, int]:
    """The text after Excel's `sep=;` line, and the number of its first line."""
    declared = _SEP_LINE.match(text)
    return (text[declared.end() :], 2) if declared else (text, 1)


def _opening(
    text: str, delimiter: str, path: Path, strict_from: int | None, spaced: bool = False
) -> Iterator[tuple[GridRow, int]]:
    """The first rows that are not empty, each with its end in the text.

    A title may be quoted in any way. Bad quoting is an error from row `strict_from` on.
    """
    declared = _SEP_LINE.match(text)
    end, line = (declared.end(), 2) if declared else (0, 1)

    def source() -> Iterator[str]:
        nonlocal end
        for match in _LINE.finditer(text, end):
            end = match.end()
            yield match[0]

    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_CHARS))
    file, row = str(path), 1
    lenient_rows = None if strict_from is None else strict_from - 1
    for strict, count in ((False, lenient_rows), (True, None)):
        reader = csv.reader(source(), delimiter=delimiter, strict=strict, skipinitialspace=spaced)
        first_line = line
        try:
            for own in islice(reader, count):
                content = "".join(own)
                if max(len(content), len(own)) > limits.MAX_ROW_CHARS:
                    raise limits.too_long(place(file, row, line))
                if content.strip():
                    yield GridRow(row, own, place(file, row, line)), end
                row, line = row + 1, first_line + reader.line_num
        except csv.Error as error:
            where = place(file, row, line)
            raise (limits.too_long if "limit" in str(error) else _bad_quote)(where) from None


def _lone_cells(text: str, path: Path, rest: Iterable[str]) -> Iterator[GridRow]:
    """The rows of a one-column file, where a comma can only be part of the text."""
    text, line = _without_sep_line(text)
    file = str(path)
    for row, match in enumerate(_lone_matches(text, rest), 1):
        where = place(file, row, line)
        cell = match["plain"]
        if cell is None:
            cell = match["quoted"].replace('""', '"')
            line += unify_line_ends(cell).count("\n")
        elif cell.startswith('"') and not _OPENS_WITH_A_QUOTATION.match(cell):
            raise _bad_quote(where)
        elif not cell.strip(",; \t"):
            cell = ""
        line += 1
        limits.check_row([cell], where)
        if cell.strip():
            limits.check_shape(row, 0, file)
            yield GridRow(row, [cell], where)


def _lone_matches(text: str, rest: Iterable[str]) -> Iterator[re.Match[str]]:
    for block in rest:
        for match in _LONE_CELL.finditer(text):
            start = match.start()
            # A quoted cell may go on in the next block.
            goes_on = match["plain"] and _OPEN_CELL.match(text, start)
            if start == len(text) or (goes_on and len(text) - start < limits.MAX_LINE_CHARS):
                break
            yield match
        text = text[start:] + block
    yield from _LONE_CELL.finditer(text)


def _bad_quote(where: str) -> InputError:
    return InputError(f"{where}: a quote opens a cell but does not close at its end. {_QUOTING}")


def _check_swallowed(header: GridRow, body: Sequence[GridRow], delimiter: str) -> list[str]:
    """Two stray quotes make valid CSV, with the rows between them inside one cell."""

    def holds_rows(cell: str) -> bool:
        inner = cell.split("\n")[1:-1]
        return bool(inner) and all(x.count(delimiter) == len(header.cells) - 1 for x in inner)

    suspects = [x.where for x in body for cell in x.cells if "\n" in cell and holds_rows(cell)]
    if not suspects:
        return []
    return [f"{name_places(suspects)}: a cell holds lines that look like rows. Check its quotes."]


def _check_widths(header: GridRow, body: Sequence[GridRow], delimiter: str) -> list[str]:
    """Refuses a row whose cells may have shifted, and gives a notice of short rows."""
    named = max(position for position, cell in enumerate(header.cells, 1) if cell.strip())
    widths = {len(line.cells) for line in body}
    usual = len(header.cells)
    if len(widths) == 1 and not any("".join(line.cells[usual:]).strip() for line in body):
        # A delimiter at the end of every row shifts nothing.
        usual = max(usual, *widths)
    for line in body:
        # Even an empty extra cell counts: a split pushes an empty last column out of the row.
        overflows = len(line.cells) > usual
        if overflows or (len(widths) > 1 and "".join(line.cells[named:]).strip()):
            raise InputError(
                f"{line.where}: {len(line.cells)} cells, but the header names {named}. "
                f"Put double quotes around any cell that holds {delimiter!r}, "
                "or give the extra column a name."
            )
    short = [line.where for line in body if len(line.cells) < named]
    if not short:
        return []
    return [
        f"{name_places(short)}: fewer cells than the header, so the last columns were left empty. "
        "If a cell runs over several lines, put it in double quotes."
    ]
