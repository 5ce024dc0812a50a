"""Splits delimited text into cells, as `csv.reader(strict=True)` does, by NumPy.

The csv module makes a string of every cell, which alone takes longer than all that pandas does.
Here cells are found among the bytes, and `CellTexts` numbers them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.catalog.reading.cell_texts import SHORT, CellTexts
from demur.catalog.reading.coded import Codes

_LF, _CR, _QUOTE, _SPACE = b'\n\r" '
_MOST_APART = 255

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]


class Block(NamedTuple):
    """The whole rows at the start of a text, and the `rest` of it.

    Row `n` has the cells `codes[edges[n] : edges[n + 1]]`, and `lines[n]`
    line ends before it. Both have one more entry, for the row that would come next. If that row is
    badly quoted, `fault` is how many characters of it come before the fault.
    """

    codes: Codes
    edges: Codes
    lines: Codes
    # The bytes that each row takes.
    sizes: Codes
    rest: str
    fault: int | None


def split(text: str, known: CellTexts, columns: int, *, last: bool) -> Block:
    """`text` starts at a row and holds no NUL. Unless it is the `last`, it may end anywhere.

    `columns` is how many cells a row is likely to have.
    """
    ending = b"\n" if last and not text.endswith(("\n", "\r")) else b""
    data, delimiter = b"".join((b"\n", known.encoded(text), ending, bytes(SHORT))), known.mark[0]
    every = np.frombuffer(data, np.uint8)
    is_mark = every == _LF
    if _CR in data:
        is_cr = every == _CR
        # The two bytes of a Windows line end are one mark.
        np.greater(is_mark[1:], is_cr[:-1], out=is_mark[1:])
        # At the very end, its second byte may be still to come.
        is_cr[-SHORT - 1] &= last
        is_mark |= is_cr
    for byte in (delimiter, _QUOTE):
        if byte in data:
            is_mark |= every == byte
    marks = np.flatnonzero(is_mark)
    kinds = every.take(marks)
    is_break, fault = (kinds != delimiter) & (kinds != _QUOTE), None
    every_mark = marks
    if _QUOTE in data:
        outside, fault = _outside_quotes(every, marks, kinds, delimiter, known.spaced, last)
        marks, kinds = marks[outside], kinds[outside]
    edges, starts = np.flatnonzero(kinds != delimiter), marks + 1
    row_ends = marks.take(edges)
    # Most often each row is one line.
    plain = np.count_nonzero(is_break) == len(edges)
    lines = np.arange(len(edges)) if plain else np.searchsorted(every_mark[is_break], row_ends)
    row_starts = row_ends + 1
    if _CR in data:
        row_starts += (kinds.take(edges) == _CR) & (every.take(row_starts) == _LF)
        starts[edges] = row_starts
    codes = np.empty(edges[-1], np.int32)
    for own in _by_column(edges, columns):
        codes[own] = known.codes(data, starts[: len(codes)][own], marks[1 : len(codes) + 1][own])
    rest = known.decoded(data[row_starts[-1] : -SHORT])
    before = None if fault is None else len(known.decoded(data[row_starts[-1] : fault]))
    return Block(codes, edges, lines, np.diff(row_starts), rest, before)


def _outside_quotes(
    every: Bytes, marks: Codes, kinds: Bytes, delimiter: int, spaced: bool, last: bool
) -> tuple[Mask, int | None]:
    """Which marks end a cell, and where the first fault is. No mark after a fault ends one.

    A run of an even number of quotes changes nothing. An odd run closes a quoted cell. Outside
    of one, it opens one if it comes first in its cell, and is else plain text.
    """
    is_edge = np.zeros(256, bool)
    is_edge[[_LF, _CR, delimiter]] = True
    which = np.flatnonzero(kinds == _QUOTE)
    quotes = marks.take(which)
    heads = np.flatnonzero(every.take(quotes - 1) != _QUOTE)
    lengths = np.diff(heads, append=len(quotes))
    before = quotes.take(heads) - 1
    after = before + lengths + 1
    if spaced:
        space = every == _SPACE
        solid = np.append(0, np.flatnonzero(space[1:] & ~space[:-1]))
        before = np.where(space[before], solid[np.searchsorted(solid, before) - 1], before)
    leads, odd = is_edge.take(every.take(before)), (lengths & 1).astype(bool)
    # An odd run that does not lead leaves no cell open, so the count starts again there.
    turns = np.cumsum(odd & leads, dtype=np.int32)
    opened = ((turns - np.maximum.accumulate(turns * (odd & ~leads))) & 1).astype(bool)
    closes = ~opened & (leads | np.append(False, opened[:-1]))
    following = every.take(after)
    faults = after[closes & ~is_edge.take(following) & (following != 0)]
    spans = np.diff(which.take(heads), prepend=0, append=len(marks))
    outside: Mask = np.repeat(np.append(True, ~opened), spans) & (kinds != _QUOTE)
    if len(faults):
        return outside & (marks < faults[0]), int(faults[0])
    return outside, len(every) - SHORT if last and opened[-1] else None


def _by_column(edges: Codes, columns: int) -> Iterator[slice | Codes]:
    """The cells of a column are of a like length, so they are quickest to compare together."""
    widths = np.diff(edges)
    if columns <= _MOST_APART and (widths == columns).all():
        yield from (slice(at, None, columns) for at in range(columns))
        return
    places = np.arange(edges[-1]) - np.repeat(edges[:-1], widths)
    places = np.minimum(places, min(columns, _MOST_APART)).astype(np.uint8)
    order = np.argsort(places, kind="stable")
    yield from np.split(order, np.cumsum(np.bincount(places))[:-1])
