"""A large text file, in blocks of whole lines, so that it is never held whole."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from demur.catalog.reading import limits
from demur.catalog.reading.text import ISO_2022, NOT_TEXT, unreadable
from demur.engine.errors import InputError

_BLOCK = 2 << 20
_NOT_PLAIN = (b"```", *(magic for magic, _, _ in NOT_TEXT))


def is_plain(path: Path, opens_well: Callable[[str], bool]) -> bool:
    """Whether the file is large, and UTF-8 to its end. Any other is for `decode` to deal with."""
    if not limits.is_large(path):
        return False
    rows = 0
    try:
        for number, data in enumerate(_undecoded(path)):
            if b"\0" in data or len(data) >= limits.MAX_LINE_CHARS:
                return False
            if number == 0 and (data.startswith(_NOT_PLAIN) or not opens_well(data.decode())):
                return False
            if b"\x1b" in data and ISO_2022.search(data.decode()):
                return False
            if not data.isascii():
                data.decode()
            # Too many are refused before any is parsed. With quotes, a line may not be a row.
            if b'"' not in data:
                end = ord("\n" if b"\n" in data else "\r")
                rows += int(np.count_nonzero(np.frombuffer(data, np.uint8) == end))
            limits.check_shape(rows, 0, path)
    except UnicodeDecodeError:
        return False
    return True


def blocks(path: Path) -> Iterator[str]:
    """Of a file that is plain. The line ends are its own. Raises InputError."""
    try:
        yield from map(bytes.decode, _undecoded(path))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it changed while it was read. Try again.") from None


def _undecoded(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            data = file.read(_BLOCK)
            while data.startswith(BOM_UTF8):
                data = data.removeprefix(BOM_UTF8)
            while data:
                # Old Windows tools end a file with Ctrl-Z.
                yield (data + file.readline(limits.MAX_LINE_CHARS)).removesuffix(b"\x1a")
                data = file.read(_BLOCK)
    except OSError as error:
        raise unreadable(path, error) from None
