"""TOML that a user has written, read into typed records. No message repeats a value."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from demur.catalog.reading import limits
from demur.catalog.reading.text import read_text
from demur.engine.errors import InputError, suggest

S = TypeVar("S", bound=msgspec.Struct)

_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib takes time and memory in the square of a dotted key's length.
_DEEP_KEY = re.compile(
    rf"(?:^|[\[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{limits.MAX_DEPTH}}}", re.MULTILINE
)
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "a text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def read_toml(path: Path, hint: str = "Check its quotes.") -> dict[str, Any]:
    text = read_text(path)
    if _DEEP_KEY.search(text):
        raise limits.too_deep(str(path))
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise limits.too_deep(str(path)) from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML ({error}). {hint}") from None
    limits.check_row(table.values(), str(path))
    return table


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
