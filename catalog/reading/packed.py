"""Rows as one flat list of values. A dict and a place for each would triple their size."""

import pickle
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from itertools import accumulate, chain, pairwise, repeat, zip_longest
from typing import Any, Self

from demur.catalog.reading.lazy import Lazy, Shelf

Keys = tuple[str, ...]
# Where each column lies among a row's values.
Layout = dict[str, int]

_BLOCK_ROWS = 64
_BLOCK_CHARS = 1 << 17
_PIECES_KEPT = 64


class PackedRows:
    """Rows are added as they are read, and `lay_out` names their values once all are in."""

    on_disk = False

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._starts = array("Q", [0])
        self._widths: set[int] = set()
        # Many rows have one shape: the start of their place, and their keys.
        self._shapes: dict[tuple[str, str, Keys], int] = {}
        self._shape_of = array("I")
        self._heads: list[str] = []
        self._layouts: list[Layout] = []
        # The rest of each place, such as `row 14`.
        self._tails = bytearray()
        self._tail_starts = array("Q", [0])

    def __len__(self) -> int:
        return len(self._shape_of)

    def add(self, values: Iterable[Any], where: str, keys: Keys = ()) -> None:
        head, comma, tail = where.rpartition(", ")
        self._shape_of.append(self._shapes.setdefault((head, comma, keys), len(self._shapes)))
        self._values += values
        self._widths.add(len(self._values) - self._starts[-1])
        self._starts.append(len(self._values))
        self._tails += tail.encode("utf-8", "surrogatepass")
        self._tail_starts.append(len(self._tails))

    def keys(self) -> list[str]:
        """Every key, in the order of first use."""
        return list(dict.fromkeys(key for _, _, keys in self._shapes for key in keys))

    def cells(self) -> Iterator[list[Any]]:
        return (self._values[start:end] for start, end in pairwise(self._starts))

    def cells_of(self, row: int) -> list[Any]:
        return self._values[self._starts[row] : self._starts[row + 1]]

    def close(self) -> None:
        """Ends the adding. Only then can the rows be read."""
        self._heads = [head + comma for head, comma, _ in self._shapes]

    def lay_out(self, layout_of: Callable[[Keys, str], Layout]) -> None:
        """`layout_of` is given each shape's keys, and the place of its first row."""
        self.close()
        row = 0
        for shape, (_, _, keys) in enumerate(self._shapes):
            row = self._shape_of.index(shape, row)
            self._layouts.append(layout_of(keys, self.where(row)))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same rows, which it shares with these."""
        other = copy(self)
        other._layouts = [{names[n]: at for n, at in own.items()} for own in self._layouts]
        return other

    def where(self, row: int) -> str:
        tail = self._tails[self._tail_starts[row] : self._tail_starts[row + 1]]
        return self._heads[self._shape_of[row]] + tail.decode("utf-8", "surrogatepass")

    def records(self) -> Iterator[dict[str, Any]]:
        """Cells that a short row lacks are empty."""
        for shape, cells in zip(self._shape_of, self.cells(), strict=True):
            size = len(cells)
            yield {name: cells[i] if i < size else "" for name, i in self._layouts[shape].items()}

    def record(self, row: int) -> dict[str, Any]:
        cells, layout = self.cells_of(row), self._layouts[self._shape_of[row]]
        return {name: cells[i] if i < len(cells) else "" for name, i in layout.items()}

    def column(self, name: str) -> Sequence[Any]:
        """Each row's value, or None if it has none."""
        positions = [layout.get(name) for layout in self._layouts]
        if len(self._widths) == len(set(positions)) == 1:
            (width,), at = self._widths, positions[0]
            return [None] * len(self) if at is None or at >= width else self._values[at::width]
        return [
            None if (i := positions[shape]) is None or start + i >= end else self._values[start + i]
            for shape, (start, end) in zip(self._shape_of, pairwise(self._starts), strict=True)
        ]


class ShelvedRows(PackedRows):
    """Rows whose values wait in a scratch file, in blocks of rows.

    A block has a piece for its places, and one for each position in a row. So a column is read
    without the others, and the turns of a conversation share its messages.
    """

    on_disk = True

    def __init__(self) -> None:
        super().__init__()
        self._shelf = Shelf()
        self._waiting: list[tuple[Any, ...]] = []
        self._waiting_chars = 0
        self._sizes = array("I")
        # For each block, its first row and the offsets between which its pieces lie.
        self._firsts = array("q")
        self._edges: list[array[int]] = []
        self._piece = lru_cache(_PIECES_KEPT)(partial(_piece, self._shelf, self._edges))

    def add(self, values: Iterable[Any], where: str, keys: Keys = ()) -> None:
        self._shape_of.append(self._shapes.setdefault(("", "", keys), len(self._shapes)))
        self._waiting.append(row := (where, *values))
        self._sizes.append(len(row) - 1)
        self._waiting_chars += sum([len(value) for value in row if type(value) is str])
        if len(self._waiting) == _BLOCK_ROWS or self._waiting_chars > _BLOCK_CHARS:
            self.close()

    def close(self) -> None:
        if self._waiting:
            pieces = [pickle.dumps(piece) for piece in zip_longest(*self._waiting)]
            start = self._shelf.put(b"".join(pieces))
            self._firsts.append(len(self) - len(self._waiting))
            self._edges.append(array("q", accumulate(map(len, pieces), initial=start)))
            self._waiting, self._waiting_chars = [], 0

    def _find(self, row: int) -> tuple[int, int]:
        block = bisect_right(self._firsts, row) - 1
        return block, row - self._firsts[block]

    def where(self, row: int) -> str:
        block, at = self._find(row)
        place: str = self._piece(block, 0)[at]
        return place

    def cells(self) -> Iterator[list[Any]]:
        return map(self.cells_of, range(len(self)))

    def cells_of(self, row: int) -> list[Any]:
        block, at = self._find(row)
        return [self._piece(block, i + 1)[at] for i in range(self._sizes[row])]

    def record(self, row: int) -> dict[str, Any]:
        (block, at), size = self._find(row), self._sizes[row]
        layout = self._layouts[self._shape_of[row]]
        return {n: self._piece(block, i + 1)[at] if i < size else "" for n, i in layout.items()}

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self.record, range(len(self)))

    def column(self, name: str) -> Sequence[Any]:
        positions = [layout.get(name) for layout in self._layouts]

        def value(row: int) -> Any:
            if (i := positions[self._shape_of[row]]) is None or i >= self._sizes[row]:
                return None
            block, at = self._find(row)
            return self._piece(block, i + 1)[at]

        def each() -> Iterator[Any]:
            if set(positions) <= {None}:
                return repeat(None, len(self))
            if (i := positions[0]) is None or len(set(positions)) > 1 or i >= min(self._sizes):
                return map(value, range(len(self)))
            blocks = range(len(self._firsts))
            return chain.from_iterable(_piece(self._shelf, self._edges, n, i + 1) for n in blocks)

        return Lazy(len(self), value, each)


def _piece(shelf: Shelf, edges: Sequence[Sequence[int]], block: int, number: int) -> Any:
    start, end = edges[block][number : number + 2]
    # The file has no name, and only this process has written to it.
    return pickle.loads(shelf.read(start, end - start))


class ChosenRows(PackedRows):
    """Some of the rows and columns of others, which stay on disk."""

    on_disk = True

    def __init__(self, whole: PackedRows, rows: Sequence[int], names: Sequence[str]) -> None:
        self._whole, self._rows, self._names = whole, rows, names

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, row: int) -> str:
        return self._whole.where(self._rows[row])

    def record(self, row: int) -> dict[str, Any]:
        values = self._whole.record(self._rows[row])
        return {name: values.get(name) for name in self._names}

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self.record, range(len(self)))

    def column(self, name: str) -> Sequence[Any]:
        values, kept = self._whole.column(name), name in self._names
        return Lazy(len(self), lambda row: values[self._rows[row]] if kept else None)
