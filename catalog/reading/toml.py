"""TOML that a user has written, read into typed records. No message repeats a value."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from demur.catalog.reading.text import read_text
from demur.engine.errors import InputError, suggest

S = TypeVar("S", bound=msgspec.Struct)

_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "a text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def read_toml(path: Path, hint: str = "Check its quotes.") -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({error}). {hint}") from None


def convert(table: object, kind: type[S], where: str, mend: str = "Change it to fit.") -> S:
    """Raises InputError, with the nearest right key for an unknown one."""
    known = kind.__struct_encode_fields__
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise InputError(f"{where}: unknown key {key!r}. {suggest(key, known)}")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        key = place.rstrip("`").replace("[...]", "")
        cause = re.sub(r"`(\w+)[^`]*`", lambda found: _KINDS.get(found[1], found[1]), cause)
        cause = re.sub("a text matching regex.*", "another form of text", cause)
        raise InputError(f"{where}: {key and key + ': '}{cause}. {mend}") from None
