"""Parquet files, which need the `parquet` extra."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demur.catalog.reading import limits, records
from demur.catalog.reading.columns import Wanted
from demur.catalog.reading.records import Record
from demur.catalog.reading.rows import Table
from demur.engine.errors import InputError

MAGIC = b"PAR1"


def is_parquet(data: bytes) -> bool:
    # A line of text may begin with the same four letters, but holds no zero byte.
    return data.startswith(MAGIC) and b"\0" in data


def read_parquet(data: bytes, path: Path, wanted: Wanted) -> Table:
    return records.to_table(_records(data, path, wanted), path, wanted)


def _records(data: bytes, path: Path, wanted: Wanted) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{path}: reading Parquet needs pyarrow. "
            'Run `pip install ".[parquet]"` in demur\'s folder.'
        ) from None

    number = 0
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        # Two columns of one name would collapse into one key below.
        names = file.schema_arrow.names
        if not wanted.adapts(names):
            wanted.rename(names, str(path))
        _check_unpacked(data, file.metadata, path)
        for batch in file.iter_batches(batch_size=256):
            for record in batch.to_pylist():
                number += 1
                yield _plain(record), f"{path}, row {number}"
    except MemoryError:
        raise
    except RecursionError:
        raise limits.too_deep(str(path)) from None
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        raise InputError(
            f"{path}: this Parquet file is damaged or cut short. Download or export it again."
        ) from None


def _check_unpacked(data: bytes, metadata: Any, path: Path) -> None:
    """Measures the content without spelling it out: one stored text may stand for millions."""
    # A column chunk's own metadata would tell more, but pyarrow aborts the process if it is bad.
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    limits.check_shape(rows, rows * metadata.num_columns, path)
    limits.check_size(sum(group.total_byte_size for group in groups), path)
    try:
        _measure(data, path, coded=list(range(metadata.num_columns)), batch_rows=8192)
    except (OSError, NotImplementedError):
        # Texts that are stored as deltas cannot be read as a dictionary.
        _measure(data, path, coded=[], batch_rows=32)


def _measure(data: bytes, path: Path, coded: list[int], batch_rows: int) -> None:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data), read_dictionary=coded)
    size_bytes = 0
    for batch in file.iter_batches(batch_size=batch_rows):
        size_bytes += sum(map(_spelled_bytes, batch.columns))
        limits.check_size(size_bytes, path)


def _spelled_bytes(array: Any) -> int:
    from pyarrow import compute, types

    kind = array.type
    if types.is_struct(kind):
        return sum(map(_spelled_bytes, array.flatten()))
    if types.is_nested(kind):
        return _spelled_bytes(array.values)
    if types.is_dictionary(kind) and not types.is_primitive(kind.value_type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return int(compute.sum(lengths).as_py() or 0)
    return int(array.nbytes)


def _plain(value: Any) -> Any:
    """The nearest value that JSON can hold."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, str | int) else str(value)
