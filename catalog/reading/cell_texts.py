"""Gives each cell the number of its text, making a string only of the cells that are new."""

from collections import defaultdict
from functools import reduce
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from demur.catalog.reading.coded import Codes

# Cells of fewer bytes are compared as words of eight. No text holds a NUL, so one marks the end.
SHORT = 64
# For each length, the words that keep so many bytes.
_MASKS = (np.tri(SHORT + 1, SHORT, -1, np.uint8) * np.uint8(255)).view(np.uint64)
# Odd numbers with no pattern, one for each word.
_MIX = np.cumprod(np.full(SHORT // 8, 0x9E3779B97F4A7C15, np.uint64))
_MOST_BITS = 21
# UTF-8 has no such byte, so it can stand for a delimiter that takes several.
_STAND_IN = b"\xff"

Words = NDArray[np.uint64]


class CellTexts:
    """The distinct `texts` of a file of about so many `characters`.

    A dict gives each text its code. Before it stands a cache of short cells as they were written.
    A hash only proposes a code, which is taken if the bytes agree, so a collision costs only time.
    Where the file is `spaced`, the spaces after a delimiter are no part of a cell.
    """

    def __init__(self, delimiter: str, characters: int, *, spaced: bool) -> None:
        self.delimiter, self.spaced = delimiter.encode(), spaced
        self.mark = self.delimiter if len(self.delimiter) == 1 else _STAND_IN
        self.texts: list[str] = []
        self.blanks: list[int] = []
        self._codes: dict[str, int] = defaultdict(count().__next__)
        bits = min(max(characters.bit_length() - 4, 4), _MOST_BITS)
        self._shift = np.uint64(64 - bits)
        self._slots = np.zeros(1 << bits, np.int32)
        # By code.
        self._words = np.zeros((SHORT // 8, 1 << bits), np.uint64)
        # An empty slot proposes the first code. Until that is kept, its bytes are no UTF-8.
        self._words[0, 0] = 0xFE

    def code_of(self, text: str) -> int:
        """-1 if no cell has had this text."""
        return self._codes.get(text, -1)

    def encoded(self, text: str) -> bytes:
        return (
            text.encode().replace(self.delimiter, self.mark) if self._stands_in else text.encode()
        )

    def decoded(self, data: bytes) -> str:
        return (data.replace(self.mark, self.delimiter) if self._stands_in else data).decode()

    @property
    def _stands_in(self) -> bool:
        return self.mark != self.delimiter

    def codes(self, data: bytes, starts: Codes, ends: Codes) -> Codes:
        """Of the cells at these places. `data` goes on for `SHORT` bytes after the last."""
        lengths = ends - starts
        longest = int(lengths.max(initial=0))
        size = min(longest, SHORT - 1) // 8 + 1
        windows = np.ndarray(len(data) - SHORT, f"V{8 * size}", data, strides=(1,))
        words = windows[starts].view(np.uint64).reshape(-1, size)
        words &= _MASKS[:, :size].take(lengths, axis=0, mode="clip")
        # Many a column holds one text for a long while.
        if len(words) > 1 and longest < SHORT and np.array_equal(words[1:], words[:-1]):
            return self.codes(data, starts[:1], ends[:1]).repeat(len(words))
        hashes = reduce(np.add, map(np.multiply, words.T, _MIX))
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIX[0]
        hashes >>= self._shift
        slots = hashes.view(np.int64)
        codes, missed = self._proposed(slots, words)
        if len(missed):
            # One cell is read for each slot, and most others are then found to be the same.
            self._slots[wanted := slots[missed]] = missed
            takes = self._slots[wanted] == missed
            self._slots[wanted] = 0
            new, missed = missed[takes], missed[~takes]
            codes[new] = self._read(data, starts[new], ends[new])
            new = new[(lengths[new] < SHORT) & (codes[new] < len(self._slots))]
            # A text may be written with quotes and without, and one of the two is kept.
            new = new[np.unique(codes[new], return_index=True)[1]]
            self._slots[slots[new]], self._words[:size, codes[new]] = codes[new], words[new].T
            codes[missed], again = self._proposed(slots[missed], words[missed])
            if len(missed := missed[again]):
                codes[missed] = self._read(data, starts[missed], ends[missed])
        return codes

    def _proposed(self, slots: Codes, words: Words) -> tuple[Codes, Codes]:
        """The code in each slot, and the cells for which it is the wrong one."""
        codes = self._slots.take(slots).astype(np.intp)
        pairs = zip(self._words, words.T, strict=False)
        wrong = reduce(np.logical_or, (known.take(codes) != own for known, own in pairs))
        return codes, np.flatnonzero(wrong)

    def _read(self, data: bytes, starts: Codes, ends: Codes) -> Codes:
        raw = b"\0".join([data[a:b] for a, b in zip(starts.data, ends.data, strict=True)])
        texts = self.decoded(raw).split("\0")
        if self.spaced:
            texts = [text.lstrip(" ") for text in texts]
        if b'"' in raw:
            texts = [text[1:-1].replace('""', '"') if text[:1] == '"' else text for text in texts]
        codes = np.fromiter(map(self._codes.__getitem__, texts), np.int32, len(starts))
        new = list(islice(reversed(self._codes), len(self._codes) - len(self.texts)))[::-1]
        if not all(map(str.strip, new)):
            self.blanks += [n for n, text in enumerate(new, len(self.texts)) if not text.strip()]
        self.texts += new
        return codes
