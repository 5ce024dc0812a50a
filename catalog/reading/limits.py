"""Bounds on input, far above real use, so that a wrong file is refused before it fills memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from demur.engine.errors import InputError

MAX_FILE_BYTES = 1 << 30
# For a file that holds no table: a prompt, a template or settings.
MAX_TEXT_BYTES = 16 << 20
MAX_FILES = 1_000_000
MAX_ROWS = 20_000_000
MAX_CELLS = 100_000_000
MAX_ROW_CHARS = 10_000_000
# In JSON, a character may be written as an escape of six.
MAX_LINE_CHARS = 7 * MAX_ROW_CHARS
MAX_DEPTH = 100
MAX_TITLE_ROWS = 50
# The rows of a larger file stay on disk.
LARGE_BYTES = 2 << 20


def size_of(path: Path) -> int:
    """0 for what is not a file."""
    try:
        return path.stat().st_size if path.is_file() else 0
    except OSError:
        return 0


def is_large(path: Path) -> bool:
    return size_of(path) > LARGE_BYTES


def check_size(size_bytes: int, where: object) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"{where}: holds more than {MAX_FILE_BYTES >> 20:,} MiB of data. "
            "Split it into smaller files."
        )


def check_text_size(size_bytes: int, where: object) -> None:
    if size_bytes > MAX_TEXT_BYTES:
        raise InputError(
            f"{where}: holds more than {MAX_TEXT_BYTES >> 20} MiB, the limit for a prompt, "
            "a template or settings. Check the path."
        )


def check_shape(rows: int, cells: int, where: object) -> None:
    """Short rows and empty cells take little room in a file, and much in memory."""
    if rows > MAX_ROWS or cells > MAX_CELLS:
        most = f"{MAX_ROWS:,} lines or rows" if rows > MAX_ROWS else f"{MAX_CELLS:,} cells"
        raise InputError(f"{where}: holds more than {most}. Split it into smaller files.")


def check_row(values: Iterable[Any], where: str) -> None:
    """Raises InputError if a row's values are too long or too deeply nested."""
    size = 0
    for _ in range(MAX_DEPTH):
        inner: list[Any] = []
        for value in values:
            size += len(value) if isinstance(value, str) else 1
            if isinstance(value, dict):
                size += sum(map(len, value))
                inner.extend(value.values())
            elif isinstance(value, list):
                inner.extend(value)
        if size > MAX_ROW_CHARS:
            raise too_long(where)
        if not inner:
            return
        values = inner
    raise too_deep(where)


def too_long(where: str) -> InputError:
    return InputError(
        f"{where}: the row is longer than {MAX_ROW_CHARS:,} characters. "
        "Shorten it, or look for a quote that is never closed."
    )


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: values are nested more than {MAX_DEPTH} deep. Flatten them.")
