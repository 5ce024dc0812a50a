"""The pieces that every dialect's stream is made of."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from demur.engine.codec import encode

SERVER_SENT = "text/event-stream"
AWS_FRAMES = "application/vnd.amazon.eventstream"
# A few tokens to an event, and more in a long reply, whose events would otherwise fill the memory.
PIECE_CHARACTERS = 24
MOST_PIECES = 200
_AWS_STRING = 7


@dataclass(frozen=True, slots=True)
class Events:
    """`ending` starts with the event that says how the reply finished.

    `failure` is the event that takes its place when the server fails in mid-stream.
    """

    opening: Sequence[bytes]
    deltas: Sequence[bytes]
    ending: Sequence[bytes]
    failure: bytes
    content_type: str = SERVER_SENT


class Spoken(bytes):
    """An event that holds a piece of the reply, and so takes time to write."""


def pieces(text: str, size: int | None) -> Iterator[str]:
    step = size or max(PIECE_CHARACTERS, len(text) // MOST_PIECES)
    return (text[at : at + step] for at in range(0, len(text), step))


def unnamed(data: Mapping[str, Any]) -> bytes:
    return b"data: %s\n\n" % encode(data)


def named(kind: str, **fields: Any) -> bytes:
    return b"event: %s\n%s" % (kind.encode(), unnamed({"type": kind, **fields}))


def aws_frame(kind: str, data: Mapping[str, Any], message_type: str = "event") -> bytes:
    fields = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        struct.pack(
            f"!B{len(name)}sBH{len(value)}s",
            *(len(name), name.encode(), _AWS_STRING, len(value), value.encode()),
        )
        for name, value in fields.items()
    )
    payload = encode(data)
    # The total counts these two lengths and both checksums, of four bytes each.
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    return _checked(_checked(prelude) + headers + payload)


def _checked(data: bytes) -> bytes:
    return data + struct.pack("!I", zlib.crc32(data))
