"""Cuts a stream's bytes into events, wherever the network has split them."""

import codecs
import json
from collections.abc import Iterator
from typing import Protocol

from demur.engine import codec
from demur.providers.dialects.loose import Object, as_object

DONE = "[DONE]"

# Its name, which may be empty, and its data.
Event = tuple[str, Object]

_decode = codec.Decoder[Object](Object).decode


class Damaged(Exception):
    """An event cannot be read, so a part of the reply may be missing."""


class Framing(Protocol):
    @property
    def held(self) -> int:
        """The bytes of the event that has not ended yet."""
        ...

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that the chunk ends. An empty one ends the stream. Raises Damaged."""
        ...


class ServerSent:
    """Server-sent events whose data is JSON."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._name = ""
        self._after_cr = False

    @property
    def held(self) -> int:
        return len(self._line) + len(self._data)

    def feed(self, chunk: bytes) -> Iterator[Event]:
        # Some servers leave the blank line off their last event.
        data = chunk or b"\r\r"
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        # Unlike a text's, the lines of bytes end only at CR and LF.
        for piece in data.splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            if not piece.endswith((b"\r", b"\n")):
                break
            line, self._line = self._line.removeprefix(codecs.BOM_UTF8), bytearray()
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif line.startswith(b"event:"):
                self._name = line[6:].strip().decode(errors="replace")
            elif not line and (event := self._dispatch(last=not chunk)):
                yield event

    def _dispatch(self, *, last: bool) -> Event | None:
        name, data = self._name, bytes(self._data.strip())
        self._name, self._data = "", bytearray()
        if data == DONE.encode():
            return DONE, {}
        if not data.startswith(b"{"):
            return (name, {"message": data.decode(errors="replace")}) if name == "error" else None
        try:
            return name, _object(data)
        except Damaged:
            if last:
                return None
            raise


class AwsFrames:
    """Amazon's binary event stream. An exception comes out as an event named `error`."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()
        self.held = 0

    def feed(self, chunk: bytes) -> Iterator[Event]:
        self._buffer.add_data(chunk)
        self.held += len(chunk)
        while True:
            try:
                message = next(self._buffer, None)
            except Exception:
                # Beside its own errors, the parser lets out whatever a bad header causes.
                raise Damaged from None
            if message is None:
                return
            self.held -= message.prelude.total_length
            headers, data = message.headers, _object(message.payload or b"{}")
            if kind := headers.get(":exception-type") or headers.get(":error-code"):
                words = str(headers.get(":error-message", ""))
                yield "error", {"type": str(kind), "message": words} | data
            else:
                yield str(headers.get(":event-type", "")), data


def _object(data: bytes) -> Object:
    try:
        return _decode(data)
    except ValueError:
        pass
    try:
        # As in a plain body, a bad byte costs one character and not the reply.
        return as_object(json.loads(data.decode(errors="replace"), strict=False))
    except (ValueError, RecursionError):
        raise Damaged from None
