"""From a path to text, in whichever encoding it was saved."""

import logging
import math
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demur.catalog.reading import limits
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# The library tries "utf_16" and "utf_32" only where a byte-order mark announces them.
_NARROW = ["ascii", "utf_8", "cp1252", "utf_16", "utf_32"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# The library's score for garbled text. Read as Windows-1252, prose in Western languages gets
# under 0.2, and prose in other scripts mostly over 1.
_MAX_CHAOS = 0.6
# The score is an average, so it misses one garbled prompt among many, which would still be paid
# for. These bytes are a word of another script, or UTF-8's letters and symbols.
_GARBLED = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{4}|[\xc2-\xc5\xc8\xce-\xd1\xe2][\x80-\xbf]|^\xef\xbb\xbf"
)
# ISO-2022 writes Japanese and Korean in ASCII's bytes, so only its escape gives it away.
ISO_2022 = re.compile(r"\x1b\$(?:[@B]|[()][A-Q])")
NOT_TEXT = (
    (b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (b"PK\x03\x04", "a zip archive or an Office document", "Save it as plain text."),
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Office file", "Save it as .xlsx, CSV or text."),
    (b"%PDF-", "a PDF document", "Save its content as plain text."),
    (b"{\\rtf", "a rich text document", "Save it as plain text."),
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the data with `git lfs pull`."),
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_BLOCK = 1 << 20


def read_text(path: Path) -> str:
    """The text of a file, with "\\n" for every line end. Raises InputError.

    A guessed encoding is reported through the `demur` logger, like any other notice.
    """
    # Settings may hold a key, so the notice quotes one character only.
    text, notices = decode(read_bytes(path, limits.check_text_size), path, quoted=1)
    for notice in notices:
        logging.getLogger("demur").warning(notice)
    return unify_line_ends(text)


def unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, check_size: Callable[[int, Path], None] = limits.check_size) -> bytes:
    """The content of a file or a pipe. Raises InputError."""
    try:
        status = path.stat()
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            raise InputError(f"{path}: this is a folder or a device. Give the path of a file.")
        check_size(status.st_size, path)
        with path.open("rb") as file:
            # A pipe has no size to check beforehand, and a file may still be growing.
            data = BytesIO(file.read(status.st_size))
            data.seek(0, SEEK_END)
            while block := file.read(_BLOCK):
                check_size(data.tell() + len(block), path)
                data.write(block)
    except OSError as error:
        raise unreadable(path, error) from None
    return data.getvalue()


def check_lines(text: str, path: Path) -> None:
    """For a text in which no line holds several rows. Raises InputError if one is too long."""
    # Quotes are doubled in a cell, and a row that is only just too long is found when it is split.
    reach = 2 * limits.MAX_ROW_CHARS + _BLOCK
    start = 0
    while len(text) - start > reach:
        end = max(text.rfind(mark, start, start + reach) for mark in "\r\n")
        if end < 0:
            raise limits.too_long(f"{path}, line {count_lines(text, start) + 1}")
        start = end + 1


def count_lines(text: str, end: int | None = None) -> int:
    """The line ends in a text."""
    return text.count("\n", 0, end) + text.count("\r", 0, end) - text.count("\r\n", 0, end)


def unreadable(path: object, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return InputError(f"{path}: no such file or folder. Check the path.")
    if isinstance(error, PermissionError):
        return InputError(
            f"{path}: no permission to read it. "
            "Change its permissions, or close the program that holds it."
        )
    return InputError(f"{path}: cannot be read ({error.strerror}). Check the path.")


def decode(data: bytes, path: Path, quoted: int = 30) -> tuple[str, list[str]]:
    """The text in `data`, and a notice if its encoding is a guess. Raises InputError.

    The notice shows `quoted` characters around the first one that is in doubt.
    """
    for magic, kind, mend in NOT_TEXT:
        if data.startswith(magic):
            raise InputError(f"{path}: this is {kind}, not text. {mend}")
    text, guessed = _utf_8(data), False
    if text is None:
        text, guessed = _other(data, path)
    notices = []
    if "\x1b" in text and data.isascii() and (shift := ISO_2022.search(text)):
        raise InputError(
            f"{path}, line {count_lines(text, shift.start()) + 1}: this is ISO-2022 text, "
            "which demur does not read. Save the file as UTF-8."
        )
    if guessed and (doubt := _NOT_ASCII.search(text)):
        sample = text[max(0, doubt.start() - quoted // 2) : doubt.end() + (quoted - 1) // 2]
        notices.append(
            f"{path}, line {count_lines(text, doubt.start()) + 1}: not UTF-8, so it was read as "
            f"Windows-1252: {sample!r}. If that looks wrong, save the file as UTF-8."
        )
    # Counting every control character is quicker, and nearly always tells that there are few.
    if len(text) > limits.MAX_ROWS and _count_controls(data) > limits.MAX_ROWS:
        limits.check_shape(count_lines(text), 0, path)
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a"), notices


def _utf_8(data: bytes) -> str | None:
    """Valid UTF-8 is certain. The library takes 20 times as long, as it weighs the others too."""
    with suppress(UnicodeDecodeError):
        return None if b"\0" in data else data.decode()
    return None


def _other(data: bytes, path: Path) -> tuple[str, bool]:
    """With whether the encoding is a guess."""
    from charset_normalizer import from_bytes

    wide = b"\0" in data
    # With a threshold, the library would turn down valid UTF-8 that is full of symbols.
    matches = from_bytes(
        data,
        cp_isolation=_WIDE if wide else _NARROW,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = max(matches, key=_is_certain, default=None)
    guessed = match is None or not _is_certain(match)
    if wide and (guessed or "\0" in str(match)):
        raise InputError(
            f"{path}: this is binary data, not text. Check the path, or save it as UTF-8."
        )
    if not match or (guessed and (match.chaos > _MAX_CHAOS or _GARBLED.search(data))):
        before, _, _ = data.decode(errors="replace").partition("\ufffd")
        raise InputError(
            f"{path}, line {count_lines(before) + 1}: this is not UTF-8, and its encoding is mixed "
            'or cannot be told. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        )
    return str(match), guessed


def _count_controls(data: bytes) -> int:
    every = np.frombuffer(data, np.uint8)
    pieces = (every[start : start + _BLOCK] for start in range(0, len(every), _BLOCK))
    return sum(int(np.count_nonzero(piece <= ord("\r"))) for piece in pieces)


def _is_certain(match: "CharsetMatch") -> bool:
    if match.encoding in ("utf_16_le", "utf_16_be"):
        # Almost any bytes are valid UTF-16, but a wrong reading gives no Latin letters or spaces.
        opening = str(match)[:200]
        return sum(map(str.isascii, opening)) > len(opening) / 4
    return match.encoding != "cp1252"
