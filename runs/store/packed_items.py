"""A large data set's prompts, in a third of the memory that they take as objects."""

from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import eq
from typing import Any, overload

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from demur.catalog.items import Item, Shared, StoredItem
from demur.engine.codec import Decoder, encode

# Smaller sets stay lists, which are quicker to go through.
PACK_FROM = 100_000
_MOST_REMEMBERED = 10_000
_CHUNK = 1024

# The id, prompt, cluster and key.
_Own = tuple[str, str, str | None, str]
_decode_one = Decoder[_Own](_Own).decode
_decode_many = Decoder[list[_Own]](list[_Own]).decode


class PackedItems(Sequence[StoredItem]):
    """An item is made when it is asked for, from its own texts and a form that others share."""

    def __init__(self, items: Iterable[StoredItem] = ()) -> None:
        # Items with a blank id, prompt, cluster and key.
        self.forms: list[StoredItem] = []
        self.form_of = array("I")
        self._numbers: dict[Hashable, int] = {}
        self._shared = Shared()
        # JSON arrays, each with a comma after it.
        self._own = bytearray()
        self._starts = array("Q", [0])
        for item in items:
            self.append(item)

    def append(self, item: StoredItem) -> None:
        self._own += encode((item.id, item.prompt, item.cluster, item.key)) + b","
        self._starts.append(len(self._own))
        # Columns go by their spelling, since 1, 1.0 and True are equal and a list has no hash.
        # Passages are too long to compare, so an item that has data has a form to itself.
        plain = item.data is None and item.conversation is None and not item.earlier
        alone = None if plain else len(self.forms)
        traits = (item.bench, item.expected, item.stratum, repr(item.columns), item.system, alone)
        if (number := self._numbers.get(traits)) is None:
            if len(self._numbers) >= _MOST_REMEMBERED:
                self._numbers.clear()
            number = self._numbers[traits] = len(self.forms)
            form = replace(item, id="", prompt="", cluster=None, key="")
            self.forms.append(self._shared.item(form))
        self.form_of.append(number)

    def reorder(self, rows: NDArray[np.intp]) -> None:
        own, starts = bytearray(), array("Q", [0])
        for row in rows.data:
            own += self._own[self._starts[row] : self._starts[row + 1]]
            starts.append(len(own))
        self._own, self._starts = own, starts
        self.form_of = array("I", map(self.form_of.__getitem__, rows.data))

    def __len__(self) -> int:
        return len(self.form_of)

    @overload
    def __getitem__(self, row: int) -> StoredItem: ...
    @overload
    def __getitem__(self, row: slice) -> list[StoredItem]: ...
    def __getitem__(self, row: int | slice) -> StoredItem | list[StoredItem]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        form = self.forms[self.form_of[row]]
        if row < 0:
            row += len(self)
        text: Any = self._own[self._starts[row] : self._starts[row + 1] - 1]
        id_, prompt, cluster, key = _decode_one(text)
        return replace(form, id=id_, prompt=prompt, cluster=cluster, key=key)

    def __iter__(self) -> Iterator[StoredItem]:
        for number, (id_, prompt, cluster, key) in zip(self.form_of, self.own(), strict=True):
            yield replace(self.forms[number], id=id_, prompt=prompt, cluster=cluster, key=key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    __hash__ = None  # type: ignore[assignment]

    def own(self) -> Iterator[_Own]:
        """Each item's id, prompt, cluster and key."""
        return chain.from_iterable(map(self._chunk, range(0, len(self), _CHUNK)))

    def _chunk(self, row: int) -> list[_Own]:
        end = self._starts[min(row + _CHUNK, len(self))]
        return _decode_many(b"[" + self._own[self._starts[row] : end - 1] + b"]")


def forms_of(items: Sequence[Item]) -> Sequence[Item]:
    """Enough of the items for any question that is not about an id, prompt, cluster or key."""
    return items.forms if isinstance(items, PackedItems) else items


def by_row(items: Sequence[Item], by_form: NDArray[Any]) -> NDArray[Any]:
    """A value for each item, from one for each of `forms_of(items)`."""
    return by_form[np.asarray(items.form_of)] if isinstance(items, PackedItems) else by_form


def keys_of(items: Sequence[StoredItem]) -> Iterator[str]:
    if isinstance(items, PackedItems):
        return (key for _, _, _, key in items.own())
    return (item.key for item in items)
