"""A layout turns the records that another tool writes into plain rows, one record at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from demur.catalog.reading.names import fold
from demur.catalog.reading.picks import Picker, applied
from demur.catalog.reading.rows import name_places

Values = dict[str, Any]
# A value and its place.
Record = tuple[Any, str]
Note = Callable[[str], None]

# Where a record holds many rows, each may say under this key which it is, such as "result 3".
PLACE = "\0place"
_PLACES_KEPT = 5


class Layout(Struct, frozen=True):
    """`rows` is given each record that has all the `keys`, with its place.

    It returns None if the record is not of this layout after all. What it tells the `Note`, such
    as "skipped, as it has no reply.", reaches the user once, after the places that it is true of.
    """

    keys: tuple[str, ...]
    rows: Callable[[Values, str, Note], Iterable[Values] | None]
    # Like the `keys`, these reach `rows` in this spelling, whatever a spreadsheet made of them.
    optional: tuple[str, ...] = ()
    # A record that only a tool writes. `--map` applies to its rows, and leaves the record as it is.
    fixed: bool = False
    # Rows that agree in these columns are one row that the tool wrote several times.
    same: tuple[str, ...] = ()

    def fits(self, headers: Iterable[str]) -> bool:
        return set(map(fold, headers)).issuperset(map(fold, self.keys))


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


class Adapter:
    """Turns one file's records into rows."""

    def __init__(self, layouts: Sequence[Layout], picker: Picker) -> None:
        self.notes = Notes()
        self._layouts, self._picker = layouts, picker
        self._fitting = lru_cache(maxsize=256)(self._fit)
        self._written: set[bytes] = set()

    def adapt(self, records: Iterable[Record]) -> Iterator[Record]:
        """Each record's rows, by the first layout that takes it. Other records pass unchanged."""
        for value, where in records:
            if not isinstance(value, dict):
                yield value, where
            elif self._picker.picks:
                yield from self._picked(value, where)
            elif (rows := self._rows(value, where)) is None:
                yield value, where
            else:
                yield from rows

    def _picked(self, record: Values, where: str) -> Iterator[Record]:
        find, later = self._picker.find, list(self._picker.picks)
        found = find(record)
        if (rows := self._rows(record, where, fixed=True)) is None:
            record = applied(record, found, found)
            later = [name for name in later if name not in found]
            rows = self._rows(record, where) or [(record, where)]
        beside = {ours: (None, value) for ours, (_, value) in found.items()}
        for row, place in rows:
            yield applied(row, beside | find(row), later) if later else row, place

    def _rows(self, record: Values, where: str, fixed: bool = False) -> Iterable[Record] | None:
        for layout, names in self._fitting(tuple(record)):
            if layout.fixed or not fixed:
                spelled = dict(zip(names, record.values(), strict=True))
                rows = layout.rows(spelled, where, partial(self.notes.add, where))
                if rows is not None:
                    return self._placed(rows, where, layout.same)
        return None

    def _fit(self, keys: tuple[str, ...]) -> list[tuple[Layout, list[str]]]:
        """The layouts that such a record may be of, each with its spelling of the keys."""
        fitting = []
        for layout in self._layouts:
            if layout.fits(keys):
                own = {fold(k): k for k in (*layout.keys, *layout.optional) if k not in keys}
                fitting.append((layout, [own.pop(fold(key), key) for key in keys]))
        return fitting

    def _placed(self, rows: Iterable[Values], where: str, same: Sequence[str]) -> Iterator[Record]:
        for row in rows:
            place = f"{where}, {row.pop(PLACE)}" if PLACE in row else where
            if same:
                mark = blake2b(ascii([row.get(n) for n in same]).encode(), digest_size=16).digest()
                if mark in self._written:
                    self.notes.add(place, "skipped as a copy of an earlier one.")
                    continue
                self._written.add(mark)
            yield row, place
