"""From a path to text, in whichever encoding it was saved."""

import codecs
import re
import stat
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from demur.catalog.reading import limits
from demur.engine.errors import InputError

# The UTF-32 mark begins with the UTF-16 one, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
    (codecs.BOM_UTF8, "UTF-8"),
)
_NOT_TEXT = (
    (b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (b"PK\x03\x04", "a zip archive or an Office document", "Save it as plain text."),
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Office file", "Save it as .xlsx, CSV or text."),
    (b"%PDF-", "a PDF document", "Save its content as plain text."),
    (b"{\\rtf", "a rich text document", "Save it as plain text."),
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the data with `git lfs pull`."),
)
_SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
# Western text has an accent here and there. Other scripts give long runs of high bytes.
_OTHER_SCRIPT = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}")
_BLOCK = 1 << 20
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def read_text(path: Path) -> str:
    """The text of a file, with "\\n" for every line end. Raises InputError."""
    text, _ = decode(read_bytes(path, limits.check_text_size), path)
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
            data = BytesIO()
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


def decode(data: bytes, path: Path) -> tuple[str, list[str]]:
    """The text in `data`, and a notice if its encoding is a guess. Raises InputError."""
    for magic, kind, mend in _NOT_TEXT:
        if data.startswith(magic):
            raise InputError(f"{path}: this is {kind}, not text. {mend}")
    declared = _evident_encoding(data)
    notices = []
    try:
        text = data.decode(declared or "UTF-8")
    except UnicodeDecodeError as error:
        if not declared and _CONTROL.search(data):
            raise _binary(path) from None
        before = data[: error.start].decode(declared or "UTF-8", "replace")
        line = unify_line_ends(before).count("\n") + 1
        where = f"{path}, line {line}"
        if declared:
            raise InputError(f"{where}: this is not valid {declared}. {_SAVE_AS_UTF8}") from None
        text = _decode_western(data, where)
        sample = text[max(0, error.start - 15) : error.start + 15]
        notices.append(
            f"{where}: not UTF-8, so it was read as Windows-1252: {sample!r}. "
            "If that looks wrong, save the file as UTF-8."
        )
    if "\0" in text:
        raise _binary(path)
    if len(text) > limits.MAX_ROWS:
        limits.check_shape(count_lines(text), 0, path)
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a"), notices


def _evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark shows in the zero half of each Latin letter.
    even, odd = data[0:400:2], data[1:400:2]
    if odd.count(0) > len(odd) / 4 > even.count(0) * 4:
        return "UTF-16-LE"
    if even.count(0) > len(even) / 4 > odd.count(0) * 4:
        return "UTF-16-BE"
    return None


def _decode_western(data: bytes, where: str) -> str:
    unknown = InputError(
        f"{where}: this is not UTF-8, and its encoding is mixed or cannot be told. {_SAVE_AS_UTF8}"
    )
    holds_some_utf8 = not data.decode("UTF-8", "ignore").isascii()
    if holds_some_utf8 or _OTHER_SCRIPT.search(data):
        raise unknown
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        raise unknown from None


def _binary(path: Path) -> InputError:
    return InputError(
        f"{path}: this is binary data, not text. Check the path, or save it as UTF-8."
    )
