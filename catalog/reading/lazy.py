"""Sequences that are too large to hold, and what can be learned of one in a few bytes a row."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demur.engine.errors import WriteError

T = TypeVar("T")
Indices = NDArray[np.intp]

# Windows lets no file take the place of one that is open, so a shelf there is a copy.
_OPEN_FILES_MOVE = os.name == "posix"


class Lazy(Sequence[T]):
    """Makes a member each time that it is asked for. `each` is a quicker way through them all."""

    def __init__(
        self, size: int, make: Callable[[int], T], each: Callable[[], Iterator[T]] | None = None
    ) -> None:
        self._rows = range(size)
        self._make = make
        self._each = each

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(map(self._make, self._rows[row]))
        return self._make(self._rows[row])

    def __iter__(self) -> Iterator[T]:
        return self._each() if self._each else map(self._make, self._rows)


class Shelf:
    """A file that is read by offset: the one at `path`, or a scratch file that has no name.

    It stays open, so it reads the same bytes even after another file has taken its place.
    """

    def __init__(self, path: Path | None = None) -> None:
        # /tmp is often held in memory.
        on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        self._folder = "/var/tmp" if on_disk else gettempdir()
        self.file: IO[bytes] = (
            path.open("rb", buffering=0)
            if path and _OPEN_FILES_MOVE
            else TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        )
        self._size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)
        if path and not _OPEN_FILES_MOVE:
            with path.open("rb") as source:
                while block := source.read(1 << 20):
                    self.put(block)
            self.file.seek(0)

    def put(self, data: bytes) -> int:
        """The offset of the data. All is put before any is read. Raises WriteError."""
        offset, written = self._size, 0
        try:
            while written < len(data):
                written += self.file.write(data[written:])
        except OSError as error:
            raise WriteError(
                f"Could not write a scratch file in {self._folder}: {error.strerror}. "
                "Make room, or name another folder in TMPDIR."
            ) from None
        self._size += written
        return offset

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self.file.seek(offset)
            return self.file.read(length)


def hashes(keys: Iterable[Hashable]) -> NDArray[np.int64]:
    """Stand-ins for texts, or tuples of them, within one process. 64 bits, like a prompt's key."""
    return np.fromiter(map(hash, keys), np.int64)


def firsts(codes: NDArray[Any]) -> Indices:
    """For each row, the first row that has the same code."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    rows: Indices = first[inverse]
    return rows


def numbers(codes: NDArray[Any]) -> NDArray[np.int64]:
    """Each row's code, numbered in order of appearance."""
    first = firsts(codes)
    counted: NDArray[np.int64] = np.cumsum(first == np.arange(len(first))) - 1
    return counted[first]


def repeats(codes: NDArray[Any]) -> Indices:
    """For each row, how many rows before it have the same code."""
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    counts = np.empty(len(codes), np.intp)
    counts[order] = np.arange(len(codes)) - np.searchsorted(ordered, ordered)
    return counts
