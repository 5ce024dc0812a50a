"""The `.frozen` marker of a prompt folder: a hash of each file, in the format of `sha256sum`."""

import os
import re
from hashlib import sha256
from pathlib import Path

from demur.catalog.reading.json_files import SUFFIXES, visible_files
from demur.catalog.reading.text import read_bytes, read_text

MARKER = ".frozen"

_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")
_MEND = "and make the change in a copy without .frozen, as a new version."


def is_frozen(folder: Path) -> bool:
    return os.path.lexists(folder / MARKER)


def prompt_files(folder: Path) -> list[Path]:
    """The files that the reader would take prompts from."""
    return sorted(path for path in visible_files(folder) if path.suffix.lower() in SUFFIXES)


def hashes(folder: Path) -> dict[str, str]:
    """The hash of each JSON file, by its path within the folder."""
    return {
        # Git on Windows changes line ends at checkout, which changes no prompt.
        path.relative_to(folder).as_posix(): sha256(
            read_bytes(path).replace(b"\r\n", b"\n")
        ).hexdigest()
        for path in prompt_files(folder)
    }


def marker_text(folder: Path) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in hashes(folder).items())


def verify(folder: Path) -> tuple[list[str], list[str]]:
    """How a frozen folder differs from its marker, and a notice if the marker cannot tell."""
    if not is_frozen(folder):
        return [], []
    marker = folder / MARKER
    recorded = {}
    for number, line in enumerate(read_text(marker).split("\n"), 1):
        if match := _LINE.fullmatch(line.strip()):
            recorded[match[2]] = match[1]
        elif line.strip():
            return [f"{marker}, line {number}: not a hash and a file name. Restore the file."], []
    if not recorded:
        return [], [
            f"{marker}: holds no hashes, so an edit would go unnoticed. "
            "`demur prompts freeze` records them."
        ]
    found = hashes(folder)
    errors = []
    for name in sorted(recorded.keys() | found.keys()):
        if name not in found:
            errors.append(f"{folder / name}: deleted from a frozen set. Restore it, {_MEND}")
        elif name not in recorded:
            errors.append(f"{folder / name}: added to a frozen set. Remove it, {_MEND}")
        elif found[name] != recorded[name]:
            errors.append(f"{folder / name}: edited after the set was frozen. Restore it, {_MEND}")
    return errors, []
