"""A large data set's prompts. They stay on disk, and take about 40 bytes of memory each."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from copy import copy
from operator import eq
from typing import Any, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from demur.catalog.items import Item, StoredItem
from demur.catalog.order import cluster_numbers, cluster_of
from demur.catalog.reading.lazy import Indices, Shelf, numbers
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.runs.store.lines import MAX_LINE_BYTES

# Smaller sets stay lists, which are quicker to go through.
PACK_FROM = 20_000
ITEM_LINES: Decoder[StoredItem] = Decoder(StoredItem)

AnyItem = TypeVar("AnyItem", bound=Item)

_MOST_FORMS = 4096
_LONGEST_VALUE = 200


def line_of(item: StoredItem) -> bytes:
    """Raises InputError for an item that could not be read back."""
    if len(line := encode(item) + b"\n") > MAX_LINE_BYTES:
        raise InputError(
            f"The prompt {item.id[:80]!r} and its columns would take over "
            f"{MAX_LINE_BYTES >> 20} MiB in items.jsonl. Shorten it."
        )
    return line


class PackedItems(Sequence[StoredItem]):
    """An item is read from its line when it is asked for. Scores need only the `forms`.

    A form is what many items have in common: what is expected of them, and their columns. In the
    `wide` columns, which have too many values or too long ones, a form holds None.
    """

    def __init__(self, items: Iterable[StoredItem] = (), shelf: Shelf | None = None) -> None:
        self.forms: list[Item] = []
        self.wide = {"id"}
        self.form_of, self._lengths = array("I"), array("I")
        self._offsets, self._keys, self._clusters = array("q"), array("q"), array("q")
        # A part of a set shares the lengths and these three with it, and has its own rows in them.
        self._rows: array[int] | None = None
        self._numbers: dict[Hashable, int] = {}
        self._most_forms = _MOST_FORMS
        self._shelf = shelf or Shelf()
        for item in items:
            line = line_of(item)
            self.note(item, self._shelf.put(line), len(line))

    def note(self, item: StoredItem, offset: int, length: int) -> None:
        """Adds an item whose line is on the shelf."""
        self._offsets.append(offset)
        self._lengths.append(length)
        self._keys.append(hash(item.key))
        self._clusters.append(hash(cluster_of(item)))
        self.form_of.append(self._form(item))
        if len(self.forms) > self._most_forms:
            self._widen()

    def _form(self, item: Item) -> int:
        # A log's own system prompts may all differ.
        system, wide = item.system if item.framed else item.system and "own", self.wide
        columns = {name: None if name in wide else value for name, value in item.columns.items()}
        # By their spelling, since 1, 1.0 and True are equal and a list has no hash.
        traits = (item.expected, system, repr(columns))
        if (number := self._numbers.get(traits)) is None:
            if long := [name for name, v in columns.items() if len(repr(v)) > _LONGEST_VALUE]:
                wide.update(long)
                return self._form(item)
            number = self._numbers[traits] = len(self.forms)
            self.forms.append(Item("", "", item.expected, columns=columns, system=system))
        return number

    def _widen(self) -> None:
        """Gives up the column with the most values, and joins the forms that it kept apart."""
        values: dict[str, set[str]] = {}
        for form in self.forms:
            for name in form.columns.keys() - self.wide:
                values.setdefault(name, set()).add(repr(form.columns[name]))
        if values:
            self.wide.add(max(values, key=lambda name: len(values[name])))
            before, self.forms, self._numbers = self.forms, [], {}
            now = np.array([self._form(form) for form in before], np.uint32)
            self.form_of = _compact(now[np.asarray(self.form_of)])
        self._most_forms = len(self.forms) + _MOST_FORMS

    def taken(self, rows: Indices) -> Self:
        """These rows, in this order. Nothing more can be added to them."""
        other = copy(self)
        other._rows = _compact(rows if self._rows is None else np.asarray(self._rows)[rows])
        used, renumbered = np.unique(np.asarray(self.form_of)[rows], return_inverse=True)
        other.forms = [self.forms[number] for number in used]
        other.form_of = _compact(renumbered)
        return other

    def key_hashes(self) -> NDArray[np.int64]:
        return self._own(self._keys)

    def cluster_hashes(self) -> NDArray[np.int64]:
        return self._own(self._clusters)

    def _own(self, shared: "array[int]") -> NDArray[np.int64]:
        return np.asarray(shared)[slice(None) if self._rows is None else np.asarray(self._rows)]

    def lines(self) -> Iterator[bytes]:
        return map(self.line, range(len(self)))

    def line(self, row: int) -> bytes:
        at = row if self._rows is None else self._rows[row]
        return self._shelf.read(self._offsets[at], self._lengths[at])

    def __len__(self) -> int:
        return len(self.form_of)

    @overload
    def __getitem__(self, row: int) -> StoredItem: ...
    @overload
    def __getitem__(self, row: slice) -> list[StoredItem]: ...
    def __getitem__(self, row: int | slice) -> StoredItem | list[StoredItem]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return ITEM_LINES.decode(self.line(row))

    def __iter__(self) -> Iterator[StoredItem]:
        return map(ITEM_LINES.decode, self.lines())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    __hash__ = None  # type: ignore[assignment]


def line_at(items: Sequence[StoredItem], row: int) -> bytes:
    return items.line(row) if isinstance(items, PackedItems) else encode(items[row])


def _compact(numbers: NDArray[Any]) -> "array[int]":
    return array("I", numbers.astype(np.uint32).tobytes())


def forms_of(items: Sequence[Item], columns: Collection[str] = ()) -> Sequence[Item]:
    """Enough of the items to tell what is expected, the columns' names, and these columns' values.

    They also tell whether there is a system prompt, and hold the text of a framing's.
    """
    if isinstance(items, PackedItems) and items.wide.isdisjoint(columns):
        return items.forms
    return items


def by_row(
    items: Sequence[Item], by_form: NDArray[Any], columns: Collection[str] = ()
) -> NDArray[Any]:
    """A value for each item, from one for each of `forms_of(items, columns)`."""
    if isinstance(items, PackedItems) and items.wide.isdisjoint(columns):
        return by_form.take(np.asarray(items.form_of), axis=0)
    return by_form


def rows_of(items: Sequence[AnyItem], rows: Indices) -> Sequence[AnyItem]:
    if isinstance(items, PackedItems):
        return cast(Sequence[AnyItem], items.taken(rows))
    return [items[row] for row in rows.data]


def clusters_of(items: Sequence[Item]) -> NDArray[np.int64]:
    """Each item's cluster, numbered in order of appearance."""
    if isinstance(items, PackedItems):
        return numbers(items.cluster_hashes())
    return cluster_numbers(items)


def row_finder(items: Sequence[StoredItem]) -> Callable[[str], int | None]:
    """Gives the row of the item that has a key."""
    if not isinstance(items, PackedItems):
        return {item.key: row for row, item in enumerate(items)}.get
    hashes = items.key_hashes()
    order = np.argsort(hashes)
    rows, ordered, size = order.data, hashes[order].data, len(order)

    def find(key: str) -> int | None:
        at = bisect_left(ordered, wanted := hash(key))
        return rows[at] if at < size and ordered[at] == wanted else None

    return find
