"""The words, phrases and column values of prompts, as a matrix of which prompt has which."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, count

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from demur.catalog.items import Item
from demur.catalog.reading.credentials import Masker, stand_in
from demur.report.scores.groups import item_value

# A term in fewer prompts is not looked at.
FEWEST = 3
_WORDS, _CHARACTERS = 3, 4
_LONGEST_WORD, _LONGEST_VALUE = 30, 60
# Scripts with no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ASCII_TOKEN = re.compile(r"\w+(?:'\w+)*|[^\s-]", re.ASCII)
_END = "."

Numbers = NDArray[np.int32]


@cache
def _token() -> re.Pattern[str]:
    """A word, a character of an unspaced script, or a sign. Vowel marks are no `\\w` to `re`."""
    marks = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
    letter = f"[^\\W{_UNSPACED}]"
    word = f"{letter}+(?:[{marks}\u200c]+{letter}*|'{letter}+)*"
    return re.compile(f"{word}|[^\\s-][{marks}]*")


def tokens(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return _token().findall(unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'"))


def holds(term: str, text: str) -> bool:
    """Whether a text has a term's words, whole and in a row."""
    return f" {' '.join(tokens(term))} " in f" {' '.join(tokens(text))} "


class Terms:
    """`matrix` has a row for each term: first the words and phrases, then the column values."""

    def __init__(self, items: Iterable[Item], columns: Container[str], *, words: bool) -> None:
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        values: defaultdict[tuple[str, str], int] = defaultdict(count().__next__)
        stream, lengths, value_of, row_of = array("i"), array("i"), array("i"), array("i")
        # No phrase runs over the place of a key.
        keyless = Masker(lambda _: f" {_END} ")
        for row, item in enumerate(items):
            # A table with no prompts has the ids in their place.
            own = tokens(keyless(item.prompt)) if words and item.prompt != item.id else []
            own.append(_END)
            stream.fromlist(list(map(numbers.__getitem__, own)))
            lengths.append(len(own))
            for name in item.columns:
                value = item_value(item, name) if name in columns else None
                if value and len(value) <= _LONGEST_VALUE and value != item.prompt:
                    value_of.append(values[name, value])
                    row_of.append(row)
        self._tokens, size = list(numbers), len(lengths)
        rows = np.repeat(np.arange(size, dtype=np.int32), lengths)
        blocks, spellings = [], []
        for at, term, spelling in self._phrases(np.asarray(stream)):
            block, common = _block(term, rows[at], (len(spelling), size))
            blocks.append(block)
            spellings.append(spelling[common])
        block, common = _block(np.asarray(value_of), np.asarray(row_of), (len(values), size))
        self._spellings = np.concatenate(spellings)
        shown = Masker(stand_in)
        self._values = [(name, shown(value)) for name, value in compress(values, common)]
        self.matrix = sparse.vstack([*blocks, block], format="csr").astype(np.float64, copy=False)
        self.is_column = np.arange(self.matrix.shape[0]) >= len(self._spellings)
        self.is_word = np.arange(self.matrix.shape[0]) < len(spellings[0])

    def _phrases(self, stream: Numbers) -> Iterator[tuple[Numbers, Numbers, Numbers]]:
        """For each length: where phrases start, which each is, and each one's tokens (or -1).

        Only a common phrase is made longer, and none runs over a sign or a prompt's end.
        """
        usable = np.bincount(stream) >= FEWEST
        usable &= np.array([_is_word(token) for token in self._tokens], bool)
        unspaced = np.array([bool(_IS_UNSPACED.match(token)) for token in self._tokens], bool)
        at = np.flatnonzero(usable[stream]).astype(np.int32)
        term, spelling = stream[at], np.full((len(usable), _CHARACTERS), -1, np.int32)
        spelling[:, 0] = np.arange(len(usable))
        yield at, term, spelling
        for place in range(1, _CHARACTERS):
            following = stream[at + place]
            goes_on = usable[following]
            if place >= _WORDS:
                goes_on &= unspaced[following] & unspaced[stream[at]]
            at, keys = at[goes_on], term[goes_on].astype(np.int64) * len(usable)
            keys += following[goes_on]
            keys, term, often = _frequent(keys)
            at, spelling = at[often], spelling[keys // len(usable)]
            spelling[:, place] = keys % len(usable)
            yield at, term, spelling

    def rows(self, term: int) -> Numbers:
        rows: Numbers = self.matrix.indices[self.matrix.indptr[term] : self.matrix.indptr[term + 1]]
        return rows

    def column(self, term: int) -> str | None:
        return self._values[term - len(self._spellings)][0] if self.is_column[term] else None

    def name(self, term: int) -> str:
        if self.is_column[term]:
            return "=".join(self._values[term - len(self._spellings)])
        name, *rest = self._parts(term)
        for part in rest:
            joined = _IS_UNSPACED.match(name[-1]) or _IS_UNSPACED.match(part)
            name += part if joined else f" {part}"
        return name

    def best(self, tied: Sequence[int]) -> int:
        """Of terms in just the same prompts, the phrase with all their words and the fewest others.

        So "tax fraud" names "tax" and "fraud", but "kill" names "to kill".
        """
        phrases = {term: self._parts(term) for term in tied if not self.is_column[term]}
        own = {parts[0] for parts in phrases.values() if len(parts) == 1}

        def merit(term: int) -> int:
            return sum(1 if p in own or _IS_UNSPACED.match(p) else -1 for p in phrases[term])

        return max(phrases, key=merit, default=tied[0])

    def _parts(self, term: int) -> list[str]:
        return [self._tokens[number] for number in self._spellings[term] if number >= 0]


def _is_word(token: str) -> bool:
    return token[0].isalnum() and len(token) <= _LONGEST_WORD


def _frequent(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], Numbers, NDArray[np.bool_]]:
    """The keys that occur often enough, in order; the number of each use; and which uses those are.

    Most phrases occur once, and to number them all would take several times the memory.
    """
    found = np.sort(keys)
    later = found[FEWEST - 1 :]
    found = np.unique(later[later == found[: len(later)]])
    del later
    numbers = np.searchsorted(found, keys).astype(np.int32)
    often = np.append(found, -1)[numbers] == keys
    return found, numbers[often], often


def _block(
    terms: Numbers, rows: Numbers, shape: tuple[int, int]
) -> tuple[sparse.csr_array, NDArray[np.bool_]]:
    """The matrix of the terms that are common enough, and which those are."""
    block = sparse.csr_array((np.ones(len(terms), bool), (terms, rows)), shape=shape)
    common = np.diff(block.indptr) >= FEWEST
    return block[np.flatnonzero(common)], common
