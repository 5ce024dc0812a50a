"""Reads a log of Inspect AI, .eval or .json, one sample at a time.

Inspect's own reader holds the whole of a JSON log in memory, and takes seconds to import.
"""

import json
import os
import re
import sys
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

import msgspec

from demur.catalog.reading import archives, limits
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.runs.exchange.inspect_records import Header, Sample

_HEADERS: Decoder[Header] = Decoder(Header)
_SAMPLES: Decoder[Sample] = Decoder(Sample)
_BLOCK = 1 << 16
# A sample holds its reply several times over: in its messages, its output and its events.
MAX_SAMPLE_BYTES = 128 << 20
# An error further from the end of the text at hand is not for want of more. "-Infinity" fits.
_LONGEST_TOKEN = 16
_SPACE = re.compile(r"\s*")
_NUMBERS_END = re.compile(r"(?:\.|[eE][+-]?)?")
_MALFORMED = (ValueError, RecursionError, msgspec.ValidationError)


class _TooLarge(Exception):
    pass


def read_header(path: Path) -> Header:
    """Raises InputError."""
    # A log is read more than once, which a pipe would not allow.
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113 (never raise)
        raise InputError(f"{path}: this is a pipe or a device. Give the path of a file.")
    header = _header(path)
    planned = len(header.eval.dataset.sample_ids or ()) * (header.eval.config.epochs or 1)
    limits.check_shape(planned, 0, path)
    return header


def _header(path: Path) -> Header:
    with _explained(path):
        if path.suffix.lower() == ".eval":
            with _archive(path) as archive:
                # A log has no header until its evaluation ends.
                ended = "header.json" in archive.namelist()
                name = "header.json" if ended else "_journal/start.json"
                return _HEADERS.decode(_member(archive, name))
        with _text(path) as file:
            return msgspec.convert(_header_members(_Json(file)), Header, strict=False)


def _header_members(stream: "_Json") -> dict[str, Any]:
    members = stream.until_samples()
    # Inspect writes its samples last, but a tool that has sorted the keys may not.
    if not members.keys() >= {"eval", "status", "plan"}:
        with suppress(*_MALFORMED):
            deque(stream.entries(), maxlen=0)
            stream.take(",")
            members |= stream.members()
    return members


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
    with _text(path) as file:
        stream = _Json(file)
        stream.until_samples()
        try:
            for sample in stream.entries():
                try:
                    yield msgspec.convert(sample, Sample, strict=False)
                except msgspec.ValidationError:
                    yield None
        except _MALFORMED:
            yield None


def _text(path: Path) -> TextIO:
    with path.open("rb") as file:
        # Windows PowerShell saves what is piped to a file, such as `inspect log dump`, as UTF-16.
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except _TooLarge:
        raise InputError(
            f"{path}: its header or one of its samples holds more than {MAX_SAMPLE_BYTES >> 20} "
            "MiB. Run the evaluation without that sample, or move this log out of the folder."
        ) from None
    except (*_MALFORMED, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(
            f"{path} is not a log of Inspect AI, or is damaged ({str(error)[:120]}). "
            "Name a file that `inspect eval` wrote, or move this one out of the folder."
        ) from None


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(path) as archive:
        methods = {member.compress_type for member in archive.infolist()}
        if archives.ZSTANDARD in methods and sys.version_info < (3, 14):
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
    data = bytearray()
    try:
        for block in archives.blocks(archive, archive.getinfo(name)):
            data += block
            if len(data) > MAX_SAMPLE_BYTES:
                break
        else:
            return bytes(data)
    except Exception as error:
        # Each method of compression has its own error.
        raise ValueError(f"cannot unpack {name}") from error
    raise _TooLarge


class _Json:
    """A JSON text, value by value. The standard parser takes the NaN that Inspect writes."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._decode = json.JSONDecoder().raw_decode

    def until_samples(self) -> dict[str, Any]:
        """The members of the outer object that come before its samples."""
        if not self.take("{"):
            raise ValueError("it is no JSON object")
        return self.members()

    def entries(self) -> Iterator[Any]:
        """Those of the list that comes next, if one does."""
        more = self.take("[") and not self.take("]")
        while more:
            yield self.value()
            more = self.take(",") or not self.take("]")

    def members(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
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
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_the_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (near_the_end or error.msg.startswith("Unterminated")):
                    raise
            else:
                # A number that ends with the text at hand may go on.
                if not _NUMBERS_END.fullmatch(self._text, end):
                    self._at = end
                    return value
            if len(self._text) - self._at > MAX_SAMPLE_BYTES:
                raise _TooLarge
            if not self._read_on():
                raise ValueError("its JSON breaks off")

    def _skip_space(self) -> None:
        while space := _SPACE.match(self._text, self._at):
            self._at = space.end()
            if self._at < len(self._text) or not self._read_on():
                return

    def _read_on(self) -> bool:
        rest = self._text[self._at :]
        more = self._file.read(max(_BLOCK, min(len(rest), MAX_SAMPLE_BYTES - len(rest))))
        self._text, self._at = rest + more, 0
        return bool(more)
