"""What the reader returns, whatever the format."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from demur.engine.errors import InputError

_EXACT_FLOATS = 2**53
_PLACES_SHOWN = 5


class Row(Struct, frozen=True):
    """One record: wanted columns under their canonical names, others under their own.

    `where` is the place as the user sees it, such as `prompts.csv, row 14`.
    """

    values: dict[str, Any]
    where: str

    def text(self, name: str) -> str:
        """A value as text, or "" if it is absent. Raises InputError for a list or an object."""
        value = self.values.get(name)
        if isinstance(value, str):
            return value
        if isinstance(value, list | dict):
            kind = "a list" if isinstance(value, list) else "an object"
            raise InputError(f"{self.where}: {name!r} is {kind}. Change it to a piece of text.")
        return as_text(value)


class Table(Struct, frozen=True):
    """`found_as` maps each wanted column that is present to the name or alias that matched."""

    columns: list[str]
    rows: list[Row]
    notices: list[str]
    found_as: dict[str, str]


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return str(int(value))
    return str(value)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def name_places(places: Sequence[str]) -> str:
    """Several places for one message, with their file named once: `a.csv, row 2, row 9`."""
    first, *others = places[:_PLACES_SHOWN]
    file = first.rpartition(", ")[0] + ", "
    named = ", ".join([first, *(place.removeprefix(file) for place in others)])
    more = len(places) - _PLACES_SHOWN
    return f"{named} and {more:,} more" if more > 0 else named
