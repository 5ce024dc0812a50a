"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demur.catalog.reading import archives, grid, limits
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.grid import GridRow
from demur.catalog.reading.rows import Table, is_blank
from demur.engine.errors import InputError

MAGIC = b"PK\x03\x04"

# A real workbook unpacks to some 5 to 30 times its size. Parsed, its XML is larger again.
MAX_EXPANSION = 200
_ALWAYS_UNPACKED_BYTES = 16 << 20
_EXCELS_ROWS = 1 << 20

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_ZERO_PADDED = re.compile("00+")


class _NoValue(str):
    """A cell that shows an error such as #NAME?, or a formula that was never calculated."""


class _Tally:
    """What the cells hold in all. The file stores a text once, however many cells show it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cells = self._chars = 0

    def add(self, values: list[Any], where: str) -> None:
        limits.check_row(values, where)
        self._cells += len(values)
        self._chars += sum(len(value) for value in values if isinstance(value, str))
        limits.check_shape(0, self._cells, self._path)
        limits.check_size(self._chars, self._path)


def read_workbook(data: bytes, path: Path, wanted: Wanted) -> Table:
    """The one visible sheet that has the wanted columns."""
    sheets = _load(data, path)
    if not sheets:
        return Table([], [], [], {})
    headers = {name: grid.find_header(lines, wanted) for name, lines in sheets.items()}
    fitting = {name: index for name, index in headers.items() if index is not None}
    if not fitting:
        top = [line for lines in sheets.values() for line in grid.opening(lines)]
        nearest = max((x for x in top if not wanted.fits(x.texts)), key=lambda x: x.filled)
        raise wanted.missing(nearest.texts, nearest.where)
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, fitting))} could each hold the rows. "
            "Hide the others, or save the right one as its own file."
        )
    [(name, index)] = fitting.items()
    table = grid.to_table(sheets[name], index, wanted)
    if len(sheets) > 1:
        table.notices.append(f"{path}: only the sheet {name!r} has the columns, so it was read.")
    _settle_errors(table)
    return table


def _load(data: bytes, path: Path) -> dict[str, list[GridRow]]:
    import openpyxl

    try:
        _check_unpacked(data, path)
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions, which do not change a value.
            warnings.simplefilter("ignore")
            results = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
            visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
            sheets, tally = {}, _Tally(path)
            for sheet in visible:
                place = f"{path}, sheet {sheet.title!r}" if len(visible) > 1 else str(path)
                if lines := list(_lines(sheet, formulas[sheet.title], place, tally)):
                    sheets[sheet.title] = lines
            return sheets
    except (InputError, MemoryError):
        raise
    except Exception:
        # A damaged workbook fails anywhere in zip, XML or openpyxl code, with no common error.
        raise InputError(
            f"{path}: this zip archive is not an Excel workbook, or it is damaged. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from None


def _check_unpacked(data: bytes, path: Path) -> None:
    most_bytes, size_bytes = max(MAX_EXPANSION * len(data), _ALWAYS_UNPACKED_BYTES), 0
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_size(sum(member.file_size for member in archive.infolist()), path)
        for member in archive.infolist():
            for block in archives.blocks(archive, member):
                size_bytes += len(block)
                limits.check_size(size_bytes, path)
                if size_bytes > most_bytes:
                    raise InputError(
                        f"{path}: unpacks to more than {MAX_EXPANSION} times its size. "
                        "If it is a real workbook, save it as CSV."
                    )


def _lines(results: Any, formulas: Any, place: str, tally: _Tally) -> Iterator[GridRow]:
    # Some programs record a wrong size for the sheet, which would cut rows off.
    results.reset_dimensions()
    formulas.reset_dimensions()
    for number, (shown, typed) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        if number > _EXCELS_ROWS:
            # openpyxl makes up every row before the one that the file names.
            raise InputError(
                f"{place}: has a row past Excel's last, {_EXCELS_ROWS:,}. Save it as CSV."
            )
        where = f"{place}, row {number}"
        tally.add([cell.value for cell in shown], where)
        cells = [_value(*pair) for pair in zip(shown, typed, strict=True)]
        while cells and is_blank(cells[-1]):
            cells.pop()
        if cells:
            yield GridRow(number, cells, where)


def _value(shown: Any, typed: Any) -> Any:
    value = shown.value
    if value is None:
        uncalculated = typed.data_type == "f" and shown.data_type == "n"
        return _NoValue(typed.value) if uncalculated else ""
    if shown.data_type == "e":
        return _NoValue(value)
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if type(value) is int and _ZERO_PADDED.fullmatch(shown.number_format):
        return str(value).zfill(len(shown.number_format))
    return value if isinstance(value, int | float) else str(value)


def _settle_errors(table: Table) -> None:
    """Refuses a cell with no value in a wanted column; elsewhere it is kept as text."""
    for row in table.rows:
        for name, value in row.values.items():
            if isinstance(value, _NoValue):
                if name in table.found_as:
                    raise InputError(
                        f"{row.where}: {name!r} holds {value[:40]!r}, a formula with no result. "
                        "Recalculate and save the workbook, or type the cell as text, after a '."
                    )
                row.values[name] = str(value)
