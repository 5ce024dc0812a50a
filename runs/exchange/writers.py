"""Rows as CSV, JSON Lines or Parquet that other programs open as they are. All are streamed."""

import csv
import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import msgspec

from demur.catalog.exported import FORMULA
from demur.catalog.reading.rows import as_text
from demur.engine.codec import encode
from demur.engine.errors import InputError

Row = dict[str, Any]
Type = Literal["text", "whole", "number", "flag", "texts", "votes"]
# Each column's type, in the order of the header.
Types = Mapping[str, Type]

GROUP_BYTES = 16 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")
# pandas ends a cell at a NUL, and other readers take the file for binary.
_NOT_IN_CSV = re.compile("[\0\ud800-\udfff]")
# Past this a reader that holds numbers as doubles, as a spreadsheet does, changes the last digits.
_EXACT = 1 << 53
_IN_ORDER = 10_000
_LOOKS_TYPED = re.compile(
    r"(0|[1-9]\d{0,17})|(\d{1,18}\.\d{1,18})|(true|false|yes|no|t|f)|(\d{4}-\d\d-\d\d)",
    re.IGNORECASE,
)
_strict_json = msgspec.json.Encoder().encode


def type_of(values: Iterable[object]) -> Type:
    """The one type that holds all of a column's values. Text holds anything."""
    found = {_type(value) for value in values if value is not None}
    if found == {"whole", "number"}:
        return "number"
    return found.pop() if len(found) == 1 else "text"


def _type(value: object) -> Type:
    if isinstance(value, bool):
        return "flag"
    if isinstance(value, int):
        return "whole" if abs(value) <= _EXACT else "text"
    if isinstance(value, list) and all(isinstance(inner, str) for inner in value):
        return "texts"
    return "number" if isinstance(value, float) else "text"


def to_text(value: object) -> str | None:
    """As `--by` spells it, so that a file is split as its folder is."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return as_text(value)


def csv_text(text: str) -> str:
    return _NOT_IN_CSV.sub("\ufffd", text)


def csv_lines(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    line = io.StringIO()
    writer = csv.writer(line)
    for values in chain([header], ([row[name] for name in header] for row in rows)):
        writer.writerow(map(_csv_cell, values))
        yield line.getvalue().encode()
        line.seek(0)
        line.truncate()


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return encode(value).decode()
    text = csv_text(value)
    # A spreadsheet would run this as a formula; after an apostrophe it is text.
    return f"'{text}" if FORMULA.match(text) else text


def write_csv(types: Types, rows: Iterable[Row]) -> Iterator[bytes]:
    # Without the mark, Excel does not read the file as UTF-8.
    yield BOM_UTF8
    yield from csv_lines(list(types), ())
    yield from _telling_first(
        (row, f"{','.join([_quoted(row[name]) for name in types])}\r\n".encode()) for row in rows
    )


def _quoted(value: object) -> str:
    """All text is in quotes: a reader that sees none in the first rows expects none later."""
    cell = _csv_cell(value)
    return '"' + cell.replace('"', '""') + '"' if isinstance(value, str | list) else cell


def write_jsonl(_: Types, rows: Iterable[Row]) -> Iterator[bytes]:
    return _telling_first((row, line + b"\n") for row, line in map(_encodable, rows))


def _telling_first(lines: Iterable[tuple[Row, bytes]]) -> Iterator[bytes]:
    """In order, but a late row that is the first to show a column's type is moved up.

    DuckDB takes its types from the first 20,480 rows. It then refuses a word in a column of
    numbers, and drops without a notice all values of a JSON column that was null until then.
    """
    seen: set[object] = set()
    with TemporaryFile() as later:
        for number, (row, line) in enumerate(lines):
            known = len(seen)
            seen.update(_shapes(row))
            if number < _IN_ORDER or len(seen) > known:
                yield line
            else:
                later.write(line)
        later.seek(0)
        yield from iter(partial(later.read, 1 << 20), b"")


def _shapes(row: Row) -> Iterator[object]:
    """What a reader could learn of each column's type from this row."""
    for name, value in row.items():
        if isinstance(value, str):
            if value:
                yield name, (found := _LOOKS_TYPED.fullmatch(value)) and found.lastindex
        elif isinstance(value, dict):
            yield from ((name, shape) for shape in _shapes(value))
        elif isinstance(value, list):
            for inner in value:
                yield from _shapes({name: inner})
        elif value is not None:
            yield name, type(value)


def _encodable(row: Row) -> tuple[Row, bytes]:
    """The row and its JSON, without half surrogate pairs, for which readers refuse a whole file."""
    try:
        return row, _strict_json(row)
    except UnicodeEncodeError:
        line = _SURROGATE.sub("\ufffd", json.dumps(row, ensure_ascii=False))
        mended: Row = json.loads(line)
        return mended, _strict_json(mended)


def write_parquet(types: Types, rows: Iterable[Row]) -> Iterator[bytes]:
    """Raises InputError without the extra."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            'Writing Parquet needs pyarrow. Run `pip install ".[parquet]"` in demur\'s folder, '
            "or export to .csv or .jsonl."
        ) from None

    text = pyarrow.string()
    named = [(name, text) for name in ("judge", "label", "reason", "raw_reason", "silence")]
    arrow = {
        "text": text,
        "whole": pyarrow.int64(),
        "number": pyarrow.float64(),
        "flag": pyarrow.bool_(),
        "texts": pyarrow.list_(text),
        "votes": pyarrow.list_(
            pyarrow.struct([*named, ("marks", pyarrow.map_(text, pyarrow.int64()))])
        ),
    }
    schema = pyarrow.schema([(name, arrow[own]) for name, own in types.items()])
    sink = _Sink()
    with pyarrow.parquet.ParquetWriter(sink, schema, compression="zstd") as writer:
        for group in _groups(rows):
            writer.write_table(pyarrow.Table.from_pylist(group, schema))
            yield from sink.drain()
    yield from sink.drain()


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Bounded by bytes, since one reply may be as long as ten thousand others."""
    group: list[Row] = []
    size_bytes = 0
    for row, line in map(_encodable, rows):
        group.append(row)
        if (size_bytes := size_bytes + len(line)) >= GROUP_BYTES:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group


class _Sink(io.RawIOBase):
    """Holds what pyarrow writes until it is passed on, so that one place writes every file."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def drain(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return chunks


WRITERS = {".csv": write_csv, ".jsonl": write_jsonl, ".parquet": write_parquet}


def writer_for(to: Path) -> Callable[[Types, Iterable[Row]], Iterator[bytes]]:
    """Raises InputError for a name that tells no format."""
    if (write := WRITERS.get(to.suffix.lower())) is None:
        raise InputError(f"Cannot tell a format from {to}. End it in .csv, .jsonl or .parquet.")
    return write
