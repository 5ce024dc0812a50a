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

    number = size_bytes = 0
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        # Two columns of one name would collapse into one key below.
        wanted.rename(file.schema_arrow.names, str(path))
        for batch in file.iter_batches(batch_size=256):
            size_bytes += batch.nbytes
            limits.check_size(size_bytes, path)
            for record in batch.to_pylist():
                number += 1
                yield _plain(record), f"{path}, row {number}"
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        raise InputError(
            f"{path}: this Parquet file is damaged or cut short. Download or export it again."
        ) from None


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
