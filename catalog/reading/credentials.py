"""A gateway's log may hold each request's headers, and they must not reach a folder or a report."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from demur.catalog.reading.lists import spelled
from demur.engine.credentials import Masker, is_credential, names_a_secret, stand_in

__all__ = ["Masker", "may_hold_secrets", "stand_in", "without_credentials"]

# Anything shorter is a word, such as "granted".
_SHORTEST = 16


def without_credentials(fields: dict[str, Any]) -> dict[str, Any]:
    """Each key has a stand-in of its own, so `--by` still tells them apart."""
    return {name: _cleared(value, _is_secret(name)) for name, value in fields.items()}


def _cleared(value: Any, secret: bool) -> Any:
    if isinstance(value, dict):
        return {name: _cleared(v, secret or _is_secret(name)) for name, v in value.items()}
    if isinstance(value, list):
        return [_cleared(inner, secret) for inner in value]
    if secret and isinstance(value, str) and len(value) >= _SHORTEST:
        return value if value.startswith("[redacted:") else stand_in(value)
    if isinstance(value, str) and "{" in value and (inner := spelled(value)) is not value:
        # A table's cell spells its object as text. One with no key in it stays as it was written.
        with suppress(RecursionError):
            if (cleared := _cleared(inner, secret)) != inner:
                return json.dumps(cleared, ensure_ascii=False)
    return value


@lru_cache(maxsize=1024)
def _is_secret(name: object) -> bool:
    return is_credential(str(name))


def may_hold_secrets(column: str) -> bool:
    """For what is shown unasked, where a column too many is the lesser harm."""
    return names_a_secret(column) or is_credential(column, anywhere=True)
