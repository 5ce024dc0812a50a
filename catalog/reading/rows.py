"""What the reader returns, whatever the format."""

from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from demur.catalog.reading.coded import Coded, coded, constant
from demur.catalog.reading.lazy import Lazy
from demur.catalog.reading.packed import ChosenRows, PackedRows
from demur.engine.errors import InputError

T = TypeVar("T")

_EXACT_FLOATS = 2**53
_PLACES_SHOWN = 5


class Row(Struct, frozen=True, gc=False):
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
        if value is None:
            return ""
        if isinstance(value, list | dict):
            kind = "a list" if isinstance(value, list) else "an object"
            raise InputError(f"{self.where}: {name!r} is {kind}. Change it to a piece of text.")
        return as_text(value)


class Rows(MutableSequence[Row]):
    """A list of rows that stay packed until one is asked for. `Table` can read them packed."""

    def __init__(self, packed: PackedRows) -> None:
        self.packed: PackedRows | None = packed
        self._rows: list[Row] = []

    def _list(self) -> list[Row]:
        if self.packed is not None:
            self._rows, self.packed = list(_unpacked(self.packed)), None
        return self._rows

    def __len__(self) -> int:
        return len(self._rows if self.packed is None else self.packed)

    def __iter__(self) -> Iterator[Row]:
        return iter(self._list())

    def __getitem__(self, index: Any) -> Any:
        return self._list()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._list()[index] = value

    def __delitem__(self, index: int | slice) -> None:
        del self._list()[index]

    def insert(self, index: int, value: Row) -> None:
        self._list().insert(index, value)


def _unpacked(packed: PackedRows) -> Iterator[Row]:
    return map(Row, packed.records(), map(packed.where, range(len(packed))))


class Table(Struct, frozen=True):
    """`found_as` maps each wanted column that is present to the name or alias that matched.

    The methods read a large table without unpacking all of its rows.
    """

    columns: list[str]
    rows: MutableSequence[Row]
    notices: list[str]
    found_as: dict[str, str]

    def _packed(self) -> PackedRows | None:
        return self.rows.packed if isinstance(self.rows, Rows) else None

    def each_row(self) -> Iterator[Row]:
        """For reading only: a change to one of these may not last."""
        packed = self._packed()
        return iter(self.rows) if packed is None else _unpacked(packed)

    def row(self, row: int) -> Row:
        """For reading only, as `each_row` is."""
        packed = self._packed()
        return self.rows[row] if packed is None else Row(packed.record(row), packed.where(row))

    def made(self, make: Callable[[int], T], size: int | None = None) -> Sequence[T]:
        """`make` of each row's number: a list, unless the table's values are too many to hold."""
        size = len(self.rows) if size is None else size
        packed = self._packed()
        return Lazy(size, make) if packed and packed.on_disk else list(map(make, range(size)))

    def narrowed(self, rows: Sequence[int], columns: list[str]) -> "Table":
        """These rows, each with a value or None for every one of these columns."""
        own: MutableSequence[Row]
        if (packed := self._packed()) and packed.on_disk:
            own = Rows(ChosenRows(packed, rows, columns))
        else:
            own = [Row({n: r.values.get(n) for n in columns}, r.where) for r in map(self.row, rows)]
        found_as = {name: alias for name, alias in self.found_as.items() if name in columns}
        return Table(columns, own, list(self.notices), found_as)

    def where(self, row: int) -> str:
        packed = self._packed()
        return self.rows[row].where if packed is None else packed.where(row)

    def column(self, name: str) -> Sequence[Any]:
        """Each row's value, or None if it has none."""
        packed = self._packed()
        return [r.values.get(name) for r in self.rows] if packed is None else packed.column(name)

    def texts(self, name: str) -> Sequence[str]:
        """What `Row.text` gives for each row."""
        values = self.column(name)

        def text(row: int, value: Any) -> str:
            if isinstance(value, list | dict):
                return Row({name: value}, self.where(row)).text(name)
            return as_text(value)

        def each() -> Iterator[str]:
            return (v if isinstance(v, str) else text(row, v) for row, v in enumerate(values))

        if isinstance(values, Lazy):
            return Lazy(len(values), lambda row: text(row, values[row]), each)
        return list(each())

    def coded(self, name: str) -> Coded[Any]:
        """`column`, with each of its values held once."""
        return coded(self.column(name)) if name in self.columns else constant(None, len(self.rows))

    def coded_texts(self, name: str) -> Coded[str]:
        """`texts`, with each of them held once."""
        values = self.coded(name)
        if (kinds := set(map(type, values.values))) <= {str}:
            return values
        if kinds & {list, dict}:
            self.row(values.first(lambda value: isinstance(value, list | dict)) or 0).text(name)
        return values.map(as_text).merged()

    def with_columns(self, more: Mapping[str, Coded[Any]]) -> "Table":
        """The same rows with these columns too, in place of any that have their names."""
        columns = list(dict.fromkeys([*self.columns, *more]))
        return Table(columns, Rows(_Widened(self, more)), self.notices, {})

    def renamed(self, columns: list[str]) -> "Table":
        names = dict(zip(self.columns, columns, strict=True))
        if (packed := self._packed()) is not None:
            return Table(columns, Rows(packed.renamed(names)), self.notices, {})
        rows = [Row({names[k]: v for k, v in row.values.items()}, row.where) for row in self.rows]
        return Table(columns, rows, self.notices, {})


class _Widened(PackedRows):
    def __init__(self, table: Table, more: Mapping[str, Coded[Any]]) -> None:
        self._table, self._more = table, more

    def __len__(self) -> int:
        return len(self._table.rows)

    def where(self, row: int) -> str:
        return self._table.where(row)

    def record(self, row: int) -> dict[str, Any]:
        return self._table.row(row).values | {name: own[row] for name, own in self._more.items()}

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self.record, range(len(self)))

    def column(self, name: str) -> Sequence[Any]:
        return self._more[name] if name in self._more else self._table.column(name)


def as_text(value: object) -> str:
    if type(value) is str:
        return value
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
