"""A layout turns the records that another tool writes into plain rows, one record at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from demur.catalog.reading.rows import name_places

Values = dict[str, Any]
# A value and its place.
Record = tuple[Any, str]
Note = Callable[[str], None]

_PLACES_KEPT = 5


class Layout(Struct, frozen=True):
    """`rows` is given each record that has all the `keys`, with its place.

    It returns None if the record is not of this layout after all. What it tells the `Note`, such
    as "skipped, as it has no reply.", reaches the user once, after the places that it is true of.
    """

    keys: tuple[str, ...]
    rows: Callable[[Values, str, Note], Iterable[Values] | None]


class Notes:
    """Notices about many records, in little memory."""

    def __init__(self) -> None:
        self._places: defaultdict[str, list[str]] = defaultdict(list)
        self._counts: Counter[str] = Counter()

    def add(self, where: str, text: str) -> None:
        places = self._places[text]
        if where not in places:
            self._counts[text] += 1
            if len(places) < _PLACES_KEPT:
                places.append(where)

    def notices(self) -> list[str]:
        return [
            name_places(places)
            + (f" and {more:,} more" if (more := self._counts[text] - len(places)) else "")
            + f": {text}"
            for text, places in self._places.items()
        ]


def adapt(records: Iterable[Record], layouts: Sequence[Layout], notes: Notes) -> Iterator[Record]:
    """The rows of each record, by the first layout that takes it. Other records pass unchanged."""
    for value, where in records:
        rows = None
        for layout in layouts if isinstance(value, dict) else ():
            if all(map(value.__contains__, layout.keys)):
                rows = layout.rows(value, where, partial(notes.add, where))
                if rows is not None:
                    break
        for row in (value,) if rows is None else rows:
            yield row, where
