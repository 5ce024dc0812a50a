"""A large text file, in blocks of whole lines, so that it is never held whole."""

from collections.abc import Callable, Iterator
from pathlib import Path

from demur.catalog.reading import limits
from demur.catalog.reading.text import ISO_2022, NOT_TEXT, count_lines, unreadable

_BLOCK = 1 << 20


def is_plain(path: Path, opens_well: Callable[[str], bool]) -> bool:
    """Whether the file is large, and UTF-8 to its end. Any other is for `decode` to deal with."""
    if not limits.is_large(path):
        return False
    rows = 0
    try:
        for number, block in enumerate(blocks(path)):
            if number == 0 and block.encode().startswith((b"```", *(m for m, _, _ in NOT_TEXT))):
                return False
            if number == 0 and not opens_well(block):
                return False
            if "\0" in block or len(block) >= limits.MAX_LINE_CHARS or ISO_2022.search(block):
                return False
            # Too many are refused before any is parsed. With quotes, a line may not be a row.
            rows += 0 if '"' in block else count_lines(block)
            limits.check_shape(rows, 0, path)
    except UnicodeDecodeError:
        return False
    return True


def blocks(path: Path) -> Iterator[str]:
    """The line ends are the file's own. Raises InputError."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            block = file.read(_BLOCK).lstrip("\ufeff")
            while block:
                # Old Windows tools end a file with Ctrl-Z.
                yield (block + file.readline(limits.MAX_LINE_CHARS)).removesuffix("\x1a")
                block = file.read(_BLOCK)
    except OSError as error:
        raise unreadable(path, error) from None
