"""Reads JSON in which any field may be absent, null or of the wrong type."""

import json
import re
from typing import Any

import msgspec

from demur.engine import codec

Object = dict[str, Any]

# Gateways hold a slow request open with blank lines and event-stream comments.
_PADDING = re.compile(r"(?:\s+|:[^\n]*\n)*+")
# Far above any count or price, and low enough that sums of them still fit in 64 bits.
_LARGEST = 2**53


def body_text(body: bytes) -> str:
    """The body without its padding. A bad byte costs one character, not the reply."""
    text = body.decode("utf-8-sig", "replace")
    padding = _PADDING.match(text)
    return text[padding.end() :] if padding else text


def parse_object(text: str) -> Object | None:
    """The JSON object that the text starts with, if any. Gemini wraps its errors in a list."""
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text.lstrip())
    except (ValueError, RecursionError):
        return None
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else None


def strict_object(text: str) -> Object | None:
    """The object, if the whole text is one that any JSON parser would take."""
    try:
        return msgspec.json.decode(text, type=Object)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_json_text(value: object) -> str:
    """JSON that may come as text or as its value."""
    try:
        return value if isinstance(value, str) else codec.encode(value).decode()
    except RecursionError:
        return ""


def as_amount(value: object) -> float | None:
    """A finite number that is not negative, also when it is written as a string."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        amount = float(value)
    except (ValueError, OverflowError):
        return None
    return amount if 0 <= amount < _LARGEST else None


def as_count(value: object) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _LARGEST else None
    amount = as_amount(value)
    return None if amount is None else int(amount)
