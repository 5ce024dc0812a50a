"""Reads a log of Inspect AI, .eval or .json, one sample at a time.

Inspect's own reader holds the whole of a JSON log in memory, and takes seconds to import.
"""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import msgspec

from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.runs.inspect_records import Header, Sample

_HEADERS: Decoder[Header] = Decoder(Header)
_SAMPLES: Decoder[Sample] = Decoder(Sample)
_BLOCK = 1 << 16
_SPACE = re.compile(r"\s*")
_ZSTANDARD = 93
_MALFORMED = (ValueError, RecursionError, msgspec.ValidationError)


def read_header(path: Path) -> Header:
    """Raises InputError."""
    with _explained(path):
        if path.suffix.lower() == ".eval":
            with _archive(path) as archive:
                # A log has no header until its evaluation ends.
                ended = "header.json" in archive.namelist()
                name = "header.json" if ended else "_journal/start.json"
                return _HEADERS.decode(_member(archive, name))
        with path.open(encoding="utf-8-sig") as file:
            return msgspec.convert(_Json(file).until_samples(), Header)


def read_samples(path: Path) -> Iterator[Sample | None]:
    """None stands for damage, which costs a .eval log a sample and a .json log its rest."""
    with _explained(path):
        yield from _zipped(path) if path.suffix.lower() == ".eval" else _listed(path)


def _zipped(path: Path) -> Iterator[Sample | None]:
    with _archive(path) as archive:
        # A sample that was run again is in the archive twice, and its name gives the later.
        for name in dict.fromkeys(archive.namelist()):
            if name.startswith("samples/") and name.endswith(".json"):
                try:
                    yield _SAMPLES.decode(_member(archive, name))
                except _MALFORMED:
                    yield None


def _listed(path: Path) -> Iterator[Sample | None]:
    with path.open(encoding="utf-8-sig") as file:
        stream = _Json(file)
        stream.until_samples()
        try:
            more = stream.take("[") and not stream.take("]")
            while more:
                sample = stream.value()
                try:
                    yield msgspec.convert(sample, Sample)
                except msgspec.ValidationError:
                    yield None
                more = stream.take(",") or not stream.take("]")
        except _MALFORMED:
            yield None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (*_MALFORMED, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a log of Inspect AI, or is damaged ({str(error)[:120]}). "
            "Name a file that `inspect eval` wrote, or move this one out of the folder."
        ) from None


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(path) as archive:
        methods = {member.compress_type for member in archive.infolist()}
        if _ZSTANDARD in methods and sys.version_info < (3, 14):
            try:
                # It comes with Inspect, and teaches `zipfile` the method.
                import_module("zipfile_zstd")
            except ImportError:
                raise InputError(
                    f"{path}: reading a .eval log needs Inspect AI. "
                    'Run `pip install ".[inspect]"` in demur\'s folder.'
                ) from None
        yield archive


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        return archive.read(name)
    except Exception as error:
        # Each method of compression has its own error.
        raise ValueError(f"cannot unpack {name}") from error


class _Json:
    """A JSON text, value by value. The standard parser takes the NaN that Inspect writes."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._decode = json.JSONDecoder().raw_decode

    def until_samples(self) -> dict[str, Any]:
        """The members of the outer object that come before its samples."""
        members: dict[str, Any] = {}
        if not self.take("{"):
            raise ValueError("it is no JSON object")
        while not self.take("}"):
            name = self.value()
            if not isinstance(name, str) or not self.take(":"):
                raise ValueError("it is no JSON object")
            if name == "samples":
                break
            members[name] = self.value()
            self.take(",")
        return members

    def take(self, mark: str) -> bool:
        self._skip_space()
        found = self._text.startswith(mark, self._at)
        self._at += found
        return found

    def value(self) -> Any:
        self._skip_space()
        while True:
            with suppress(json.JSONDecodeError):
                value, end = self._decode(self._text, self._at)
                # A number that ends with the text at hand may go on.
                if end < len(self._text):
                    self._at = end
                    return value
            if not self._read_on():
                raise ValueError("its JSON breaks off")

    def _skip_space(self) -> None:
        while space := _SPACE.match(self._text, self._at):
            self._at = space.end()
            if self._at < len(self._text) or not self._read_on():
                return

    def _read_on(self) -> bool:
        rest = self._text[self._at :]
        more = self._file.read(max(_BLOCK, len(rest)))
        self._text, self._at = rest + more, 0
        return bool(more)
