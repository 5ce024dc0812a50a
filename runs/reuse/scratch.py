"""Where the replies that were found wait, with no text in memory, until they are taken."""

import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from demur.engine.calls import Reply
from demur.runs.reuse.source import REPLIES
from demur.runs.store.journal import Stored
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.lines import sealed

# No journal is so long, so an index can hold the offsets of both files.
_BEYOND = 1 << 62


class Scratch:
    """The file has no name, so a kill leaves nothing behind. Every method may raise OSError."""

    def __init__(self, folder: Path | None) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._places = KeyIndex()
        weakref.finalize(self, _discard, self._file)

    def __iter__(self) -> Iterator[Reply]:
        self._file.seek(0)
        return map(REPLIES.decode, self._file)

    def put(self, reply: Reply) -> None:
        line = sealed(reply)
        self._places.put(reply.key, self._file.seek(0, os.SEEK_END), len(line))
        self._file.write(line)
        self._file.flush()

    def get(self, key: str) -> Reply | None:
        if (place := self._places.get(key)) is None:
            return None
        return REPLIES.decode(self._read(*place))

    def over(self, journal: Stored) -> Stored:
        """The journal as it would be with these replies, for a dry run."""
        self._file.seek(offset := 0)
        for line in self._file:
            journal.index.add(REPLIES.decode(line), _BEYOND + offset, len(line))
            offset += len(line)

        def read(offset: int, length: int) -> bytes:
            if offset < _BEYOND:
                return journal.read(offset, length)
            return self._read(offset - _BEYOND, length)

        return Stored(journal.index, read)

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):
        file.close()
