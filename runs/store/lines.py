"""Files of JSON lines that are only ever appended to, and that survive a crash."""

import errno
import os
import struct
from binascii import b2a_hex
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from io import BytesIO
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import IO, BinaryIO, Literal, TypeVar
from zlib import crc32

from msgspec import Struct
from msgspec.json import Encoder

from demur.engine.codec import Decoder, encode
from demur.engine.errors import WriteError

T = TypeVar("T")
Notify = Callable[[str], None]

# Room for the largest reply or row even if every character of it is written as an escape.
MAX_LINE_BYTES = 128 << 20

_BLOCK = 1 << 16
_NAMED_LINES = 10
_SEAL = b',"crc":"%08x"}\n'
_SEAL_SIZE = len(_SEAL % 0)
_encode_lines = Encoder().encode_lines
_body_of = itemgetter(slice(-_SEAL_SIZE))
_digits_of = itemgetter(slice(-len(b'00000000"}\n'), -len(b'"}\n')))


def private(path: str, flags: int) -> int:
    """An opener under which a new file is for its owner alone."""
    return os.open(path, flags, 0o600)


def sealed(record: object) -> bytes:
    """The record's line, ending in a checksum: damage can leave a line that is still JSON."""
    body = encode(record)[:-1]
    return body + _SEAL % crc32(body)


def sealed_all(records: Iterable[object]) -> bytes:
    """As `sealed`, for many records whose texts are demur's own."""
    bodies = _encode_lines(records).split(b"}\n")[:-1]
    return b"".join(map((b"%b" + _SEAL).__mod__, zip(bodies, map(crc32, bodies), strict=True)))


def scan(
    path: Path, decoder: Decoder[T], notify: Notify, opened: IO[bytes] | None = None
) -> Iterator[tuple[int, int, T]]:
    """Each whole, readable line as (offset, length, record). Damaged lines are reported.

    A last line with no end is passed over in silence: a writer may be in the middle of it.
    """
    if not path.exists():
        return
    damage = _Damage()
    number = 1
    with nullcontext(opened) if opened else path.open("rb", buffering=0) as file:
        for start, lines in _blocks(file):
            if not lines:
                damage.note(number)
            lengths = list(map(len, lines))
            offsets = accumulate(lengths, initial=start)
            if records := _all_sound(lines, decoder):
                yield from zip(offsets, lengths, records, strict=False)
            else:
                for at, (offset, line) in enumerate(zip(offsets, lines, strict=False), number):
                    try:
                        yield offset, len(line), decoder.decode(_checked(line))
                    except ValueError:
                        if not line.isspace():
                            damage.note(at)
            number += len(lines) or 1
    if damage.count:
        notify(f"{path}, {damage}: damaged, and passed over. The other lines stand.")


def _blocks(file: IO[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Runs of whole lines, with their offsets. An empty run is one line that is too long."""
    start = 0
    while block := file.read(_BLOCK):
        if size := block.rfind(b"\n") + 1:
            yield start, BytesIO(block[:size]).readlines()
        else:
            # The line is measured before any of it is held.
            file.seek(start)
            size, ended = _measure(file)
            if size > MAX_LINE_BYTES:
                yield start, []
            elif ended:
                file.seek(start)
                if (line := file.read(size)).endswith(b"\n"):
                    yield start, [line]
            if not ended:
                return
        start = file.seek(start + size)


def _measure(file: IO[bytes]) -> tuple[int, bool]:
    """The length of the line that starts here, and whether it has an end."""
    length = 0
    while block := file.read(_BLOCK):
        if rest := block.find(b"\n") + 1:
            return length + rest, True
        length += len(block)
    return length, False


def _all_sound(lines: list[bytes], decoder: Decoder[T]) -> list[T] | None:
    """The records, if every line is sealed and readable. Checking many at once is quicker."""
    sums = struct.pack(f">{len(lines)}I", *map(crc32, map(_body_of, lines)))
    if b"".join(map(_digits_of, lines)) == b2a_hex(sums):
        with suppress(ValueError):
            return list(map(decoder.decode, lines))
    return None


def _checked(line: bytes) -> bytes:
    seal = line[-_SEAL_SIZE:]
    if seal.startswith(b',"crc":"') and seal != _SEAL % crc32(_body_of(line)):
        raise ValueError("wrong checksum")
    return line


class _Damage:
    def __init__(self) -> None:
        self.count = 0
        self._named: list[str] = []

    def note(self, number: int) -> None:
        self.count += 1
        if self.count <= _NAMED_LINES:
            self._named.append(str(number))

    def __str__(self) -> str:
        more = f" and {self.count - _NAMED_LINES} more" if self.count > _NAMED_LINES else ""
        return f"{'line' if self.count == 1 else 'lines'} {', '.join(self._named)}{more}"


class _AnyObject(Struct):
    pass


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
            self._file = open(path, "a+b", buffering=0, opener=private)  # noqa: SIM115
            self._size = self._synced = self._file.seek(0, os.SEEK_END)
            self._repair(notify)
        except OSError as error:
            raise cannot_write(path, error) from None

    def append(self, line: bytes) -> int:
        """Add a line that has its line end, and return its offset. Raises WriteError."""
        offset, length = self._size, len(line)
        try:
            if self._failed_sync:
                raise self._failed_sync
            if length > MAX_LINE_BYTES:
                raise OSError(errno.EFBIG, f"a line would be over {MAX_LINE_BYTES >> 20} MiB")
            written = self._file.write(line)
            while written < length:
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
        start = _last_line_start(self._file, self._size)
        torn = self._size - start
        if not torn:
            return
        if torn >= MAX_LINE_BYTES:
            # No write of ours left this, so it is kept for whoever can make sense of it.
            self.append(b"\n")
            notify(f"Repaired {self.path}: ended a last line of {torn} bytes, too long to read.")
        elif _is_object(self._file, start, torn):
            self.append(b"\n")
            notify(f"Repaired {self.path}: its last line was whole but for the line end.")
        else:
            self._size = start
            self._file.truncate(start)
            notify(f"Repaired {self.path}: dropped a torn last line of {torn} bytes.")


def last_line(path: Path) -> Literal["ended", "whole", "torn"]:
    """A `whole` one lacks only its end: `scan` passes over it until a `Log` has repaired it."""
    if not path.exists():
        return "ended"
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = _last_line_start(file, size)
        if not (length := size - start):
            return "ended"
        return "whole" if length < MAX_LINE_BYTES and _is_object(file, start, length) else "torn"


def _last_line_start(file: BinaryIO, size: int) -> int:
    for end in range(size, 0, -_BLOCK):
        start = file.seek(max(0, end - _BLOCK))
        if (at := file.read(end - start).rfind(b"\n")) >= 0:
            return start + at + 1
    return 0


def _is_object(file: BinaryIO, start: int, length: int) -> bool:
    file.seek(start)
    if not file.read(min(length, _BLOCK)).lstrip().startswith(b"{"):
        return False
    file.seek(start)
    try:
        Decoder[_AnyObject](_AnyObject).decode(file.read(length))
    except ValueError:
        return False
    return True
