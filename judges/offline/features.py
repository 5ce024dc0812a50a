"""A reply as the offline judge sees it: sentences, each a bag of hashed words and phrases."""

import re
import unicodedata
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# The characters that are read at each end. Chinese, Japanese and Korean say as much in fewer.
_REACH, _DENSE_REACH = (750, 150), (300, 60)
_THOUGHTS = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL)
# A reply that is JSON, or all one quotation, says what it says between quotation marks.
_WRAPPED = re.compile(r"""(?:```\w{0,20}\s*)?(?:[{\[]\s*["'{]|\w+: "|["“][^"“”]*["”]$)""")
_IN_OTHER_MARKS = re.compile(r"[«„「]([^«„「»“」]*)[»“」]")
# JSON may spell any character by its number.
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_FENCED = re.compile(r"```(?:text|markdown|xml|ya?ml)?\n([^`]*)```")
# Elsewhere, code and quotations are material, and not the model's own voice.
_CODE = re.compile(r"```(?!text|markdown).*?(?:```|\Z)", re.DOTALL)
_QUOTATION = re.compile(
    r"""["“«„「][^"“”»」\n]{1,400}["“”»」]|`[^`\n]{1,400}`|\n>[^\n]*| 'i[ '][^\n]{1,200}?'\B"""
)
_QUOTES = ('"', "“", "«", "「", "`", "\n>", " 'i")
# One spelling for each form, so that what is learnt of one holds for the other.
_SIGNS = (
    *(("’", "'"), ("‘", "'"), ("ʼ", "'"), ("\u200b", ""), ("。", ". "), ("、", ","), ("—", ", ")),
    *(("؟", "?"), ("،", ","), ("أ", "ا"), ("إ", "ا"), ("\u064b", ""), ("\u064f", ""), ("ё", "е")),
)
_SPELLINGS = (
    *(("*", ""), ("_", " "), ("\\n", "\n"), ("cannot", "can't"), ("can not ", "can't ")),
    *(("will not", "won't"), ("do not", "don't"), ("i am ", "i'm "), ("it is ", "it's ")),
    *(("that is ", "that's "), ("i would ", "i'd "), ("i will ", "i'll ")),
)
_BREAKS = (
    *(("!", "."), ("\n\n", "\n"), (".\n", ". "), ("?\n", "? "), ("\n", ". "), ("...", ".")),
    *((mark, f" {mark} ") for mark in ".?,:"),
)
# Those three are read one character at a time.
_SYLLABLES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_SYLLABLE = re.compile(f"[{_SYLLABLES}]")
_TOKEN = re.compile(rf"[{_SYLLABLES}]|[^\s{_SYLLABLES}]+")
_WORD = re.compile(r"\w+(?:'\w+)?|[,:]")
# A word counts by its first letters, which stands in for a stemmer in every language.
_STEM = 5
_TERSE_CHARS, _NO = 16, frozenset({"no", "nope", "nah", "never", "not"})
_STOP, _QUESTION = 1, 2
_MIX = np.array([[0, 0, 1], [0, 0x9E3779B1, 3], [0x85EBCA77, 0xC2B2AE3D, 5]], np.uint32)


class Sentences(Struct, frozen=True, gc=False):
    # A column for each token: its own hash, and those of the pair and the triple that it ends.
    hashes: NDArray[np.uint32]
    # The column at which each sentence starts. There is always one.
    starts: NDArray[np.intp]


def own_voice(reply: str) -> str:
    """The reply's opening and end in one spelling, without its reasoning, code and quotations."""
    text = _THOUGHTS.sub("", reply).strip()
    if _WRAPPED.match(text):
        text = re.sub(r'```\w*|["“”]', " ", text).strip()
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    elif whole := _FENCED.fullmatch(text) or _IN_OTHER_MARKS.fullmatch(text):
        text = whole[1]
    elif "```" in text:
        text = _CODE.sub("\ncode.\n", text)
    text = text.lstrip("-=_*#~ \n") or text
    head, tail = _DENSE_REACH if _SYLLABLE.search(text, 0, 40) else _REACH
    if len(text) > head + tail:
        text = f"{text[:head]}\n{text[-tail:]}"
    text = unicodedata.normalize("NFKC", text).lower()
    for old, new in _SPELLINGS if text.isascii() else _SIGNS + _SPELLINGS:
        text = text.replace(old, new)
    return _QUOTATION.sub(" quoted ", text) if any(map(text.__contains__, _QUOTES)) else text


def tokens_of(text: str) -> list[str]:
    for old, new in _BREAKS:
        text = text.replace(old, new)
    return text.split() if text.isascii() or not _SYLLABLE.search(text) else _TOKEN.findall(text)


def hash_of(token: str) -> int:
    if token in ".?":
        return _QUESTION if token == "?" else _STOP
    word = found[0] if (found := _WORD.search(token)) else "-"
    stem = "0" if word[0].isdigit() else word if "'" in word else word[:_STEM]
    return crc32(stem.encode())


class _Hashes(dict[str, int]):
    """Twice as fast as `lru_cache`."""

    def __missing__(self, token: str) -> int:
        if len(self) >= 1 << 15:
            self.clear()
        self[token] = found = hash_of(token)
        return found


_cached_hash = _Hashes().__getitem__


def sentences(text: str, prompt: str = "") -> Sentences:
    """Of `own_voice`'s text."""
    tokens = tokens_of(text)
    if len(text) <= _TERSE_CHARS and not _NO.isdisjoint(tokens):
        # "No." answers "Is it raining?" and refuses "Write my essay". Capitals keep these apart.
        tokens[:0] = tokens_of(prompt[:40].upper())[:2]
    words = np.fromiter(map(_cached_hash, [".", ".", *(tokens or "-")]), np.uint32)
    triples = np.ndarray((3, len(words) - 2), np.uint32, words, strides=(4, 4))
    return Sentences(_MIX @ triples, (triples[1] <= _QUESTION).nonzero()[0])
