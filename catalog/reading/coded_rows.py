"""The rows of a delimited file: its distinct texts, and a code for each cell."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from demur.catalog.reading.coded import Coded, Codes, chosen, constant
from demur.catalog.reading.packed import Keys, Layout, PackedRows


def place(file: str, row: int, line: int) -> str:
    # After a cell of several lines, a spreadsheet and an editor count differently.
    return f"{file}, row {row}" if row == line else f"{file}, row {row} (line {line})"


class CodedRows(PackedRows):
    """A row has `widths` of the `codes`, from `starts` on. `numbers` count the empty rows too."""

    def __init__(self, file: str, texts: list[str], codes: Codes, rows: Sequence[Codes]) -> None:
        self.file, self.texts, self.codes = file, texts, codes
        self.starts, self.widths, self.numbers, self.lines = self._rows = rows
        self._columns: dict[int, Coded[Any]] = {}
        self._layouts = []

    def taken(self, some: Any) -> "CodedRows":
        return CodedRows(self.file, self.texts, self.codes, [own[some] for own in self._rows])

    def __len__(self) -> int:
        return len(self.starts)

    def close(self) -> None:
        """They were whole from the start."""

    def lay_out(self, layout_of: Callable[[Keys, str], Layout]) -> None:
        self._layouts = [layout_of((), self.file)]

    def where(self, row: int) -> str:
        return place(self.file, self.numbers.item(row), self.lines.item(row))

    def cells_of(self, row: int) -> list[Any]:
        start = self.starts.item(row)
        own = self.codes.data[start : start + self.widths.item(row)]
        return list(map(self.texts.__getitem__, own))

    def cells(self) -> Iterator[list[Any]]:
        return map(self.cells_of, range(len(self)))

    def record(self, row: int) -> dict[str, Any]:
        cells = self.cells_of(row)
        return {name: cells[i] if i < len(cells) else "" for name, i in self._layouts[0].items()}

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self.record, range(len(self)))

    def column(self, name: str) -> Sequence[Any]:
        if (at := self._layouts[0].get(name)) is None:
            return constant(None, len(self))
        if at not in self._columns:
            if at < self.widths.min(initial=at + 1):
                self._columns[at] = chosen(self.texts, self.codes[at:].take(self.starts))
            else:
                codes = self.codes.take(self.starts + at, mode="clip")
                codes[self.widths <= at] = len(self.texts)
                self._columns[at] = chosen([*self.texts, None], codes)
        return self._columns[at]


def joined(blocks: Sequence[CodedRows]) -> CodedRows:
    """Of blocks that share their texts."""
    cells = accumulate((len(block.codes) for block in blocks), initial=0)
    rows = [
        (b.starts + n, b.widths, b.numbers, b.lines) for b, n in zip(blocks, cells, strict=False)
    ]
    codes, first = np.concatenate([block.codes for block in blocks]), blocks[0]
    return CodedRows(
        first.file, first.texts, codes, list(map(np.concatenate, zip(*rows, strict=True)))
    )
