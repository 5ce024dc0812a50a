"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demur.catalog.reading import grid, limits
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.grid import Line
from demur.catalog.reading.rows import Table, is_blank
from demur.engine.errors import InputError

MAGIC = b"PK\x03\x04"

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_ZERO_PADDED = re.compile("00+")


class _NoValue(str):
    """A cell that shows an error such as #NAME?, or a formula that was never calculated."""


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


def _load(data: bytes, path: Path) -> dict[str, list[Line]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_size(sum(member.file_size for member in archive.infolist()), path)
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions, which do not change a value.
            warnings.simplefilter("ignore")
            results = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
            visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
            sheets = {}
            for sheet in visible:
                place = f"{path}, sheet {sheet.title!r}" if len(visible) > 1 else str(path)
                if lines := list(_lines(sheet, formulas[sheet.title], place)):
                    sheets[sheet.title] = lines
            return sheets
    except InputError:
        raise
    except Exception:
        # A damaged workbook fails anywhere in zip, XML or openpyxl code, with no common error.
        raise InputError(
            f"{path}: this zip archive is not an Excel workbook, or it is damaged. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from None


def _lines(results: Any, formulas: Any, place: str) -> Iterator[Line]:
    # Some programs record a wrong size for the sheet, which would cut rows off.
    results.reset_dimensions()
    formulas.reset_dimensions()
    for number, (shown, typed) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        cells = [_value(*pair) for pair in zip(shown, typed, strict=True)]
        while cells and is_blank(cells[-1]):
            cells.pop()
        if cells:
            where = f"{place}, row {number}"
            limits.check_row(cells, where)
            yield Line(number, cells, where)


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
