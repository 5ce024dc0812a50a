"""Cuts a download of results into lines, holding no more than one reply's worth at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.engine.calls import MAX_REPLY_BYTES

# Past this a line is taken to have no end, and the download is given up.
ENDLESS_BYTES = 64 * MAX_REPLY_BYTES
_EDGE_BYTES = 4096
_KEY = re.compile(rb'"custom_id"\s*:\s*"([\w-]+)"')


class Overlong(NamedTuple):
    """A line over the limit: its call's key if that shows, and just enough to be too long."""

    key: str | None
    start: bytes


class Splitter:
    def __init__(self) -> None:
        self._start = bytearray()
        self._end = b""
        self._size = 0

    @property
    def endless(self) -> bool:
        return self._size > ENDLESS_BYTES

    def feed(self, block: bytes) -> Iterator[bytes | Overlong]:
        """The lines that this block ends, but for blank ones."""
        # A reply may hold any other line break of Unicode's, unescaped.
        *ends, rest = block.split(b"\n")
        for end in ends:
            self._add(end)
            yield from self.flush()
        self._add(rest)

    def flush(self) -> Iterator[bytes | Overlong]:
        line, end = bytes(self._start), self._end
        self._start, self._end, self._size = bytearray(), b"", 0
        if len(line) > MAX_REPLY_BYTES:
            key = _KEY.search(line, 0, _EDGE_BYTES) or _KEY.search(end)
            yield Overlong(key[1].decode() if key else None, line)
        elif line.strip():
            yield line

    def _add(self, piece: bytes) -> None:
        self._size += len(piece)
        self._start += piece[: MAX_REPLY_BYTES + 1 - len(self._start)]
        self._end = (self._end + piece[-_EDGE_BYTES:])[-_EDGE_BYTES:]
