"""JSON that carries any Python string.

Models do send half of a surrogate pair. The fast libraries refuse one, so such text takes the
standard library's route and is written as an ASCII escape, which is valid UTF-8 and reads back
as it went in.
"""

import json
from typing import Any, Generic, TypeVar

import msgspec
import orjson

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


def encode(value: object) -> bytes:
    """One line of UTF-8 JSON, without the line end."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def canonical(value: object) -> bytes:
    """Bytes to hash: the same for equal plain values, whatever the order of their keys."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


class Decoder(Generic[T]):
    """Reads JSON into one type."""

    def __init__(self, kind: type[T] | Any) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode

    def decode(self, data: bytes) -> T:
        """Raises ValueError for anything but UTF-8 JSON of the right shape."""
        value: T
        try:
            try:
                value = self._decode(data)
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                value = msgspec.convert(json.loads(data.decode()), self._kind)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        except msgspec.DecodeError as error:
            raise ValueError(str(error)) from None
        return value
