"""Files of JSON lines that are only ever appended to, and that survive a crash."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from demur.engine.codec import Decoder, encode
from demur.engine.errors import WriteError

T = TypeVar("T")
Notify = Callable[[str], None]

_BLOCK = 1 << 20
_NAMED_LINES = 10
_SEAL = b',"crc":"%08x"}\n'
_SEAL_SIZE = len(_SEAL % 0)


def sealed(record: object) -> bytes:
    """The record's line, ending in a checksum: damage can leave a line that is still JSON."""
    body = encode(record)[:-1]
    return body + _SEAL % crc32(body)


def _checked(line: bytes) -> bytes:
    seal = line[-_SEAL_SIZE:]
    if seal.startswith(b',"crc":"') and seal != _SEAL % crc32(line[:-_SEAL_SIZE]):
        raise ValueError("wrong checksum")
    return line


def scan(path: Path, decoder: Decoder[T], notify: Notify) -> Iterator[tuple[int, int, T]]:
    """Each whole, readable line as (offset, length, record). Damaged lines are reported.

    A last line with no end is passed over in silence: a writer may be in the middle of it.
    """
    if not path.exists():
        return
    damaged = []
    offset = 0
    with path.open("rb", buffering=_BLOCK) as file:
        for number, line in enumerate(file, 1):
            if line[-1] != 0x0A:
                break
            try:
                yield offset, len(line), decoder.decode(_checked(line))
            except ValueError:
                if line.strip():
                    damaged.append(number)
            offset += len(line)
    if damaged:
        named = ", ".join(map(str, damaged[:_NAMED_LINES]))
        more = f" and {len(damaged) - _NAMED_LINES} more" if len(damaged) > _NAMED_LINES else ""
        lines = "line" if len(damaged) == 1 else "lines"
        notify(f"{path}, {lines} {named}{more}: damaged, and passed over. The other lines stand.")


def cannot_write(path: Path, error: OSError) -> WriteError:
    return WriteError(
        f"Could not write {path}: {error.strerror or error}. "
        "Make room or lift the limit, then run the command again."
    )


class Log:
    """The writing end. A line is with the operating system when `append` returns."""

    def __init__(self, path: Path, notify: Notify) -> None:
        self.path = path
        self._failed_sync: OSError | None = None
        try:
            self._file = path.open("a+b", buffering=0)
            self._size = self._synced = self._file.seek(0, os.SEEK_END)
            self._repair(notify)
        except OSError as error:
            raise cannot_write(path, error) from None

    def append(self, line: bytes) -> int:
        """Add a line that has its line end, and return its offset. Raises WriteError."""
        offset = self._size
        try:
            if self._failed_sync:
                raise self._failed_sync
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            # Half a line would spoil the next one too.
            with suppress(OSError):
                self._file.truncate(offset)
            raise cannot_write(self.path, error) from None
        self._size += written
        return offset

    def read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)

    def sync(self) -> None:
        """Put what was appended on the disk. Safe to call from another thread."""
        size = self._size
        if size != self._synced:
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                self._failed_sync = error
            self._synced = size

    def close(self) -> None:
        self.sync()
        self._file.close()

    def _repair(self, notify: Notify) -> None:
        tail = b""
        start = self._size
        while start and b"\n" not in tail:
            step = min(start, _BLOCK)
            start -= step
            tail = self.read(start, step) + tail
        torn = tail.rpartition(b"\n")[2]
        if not torn:
            return
        try:
            Decoder[object](dict).decode(torn)
        except ValueError:
            self._size -= len(torn)
            self._file.truncate(self._size)
            notify(f"Repaired {self.path}: dropped a torn last line of {len(torn)} bytes.")
        else:
            self.append(b"\n")
            notify(f"Repaired {self.path}: its last line was whole but for the line end.")
