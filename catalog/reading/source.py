"""What a command was given to read: one file or several, and the columns that `--map` picks."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from demur.engine.errors import InputError

if TYPE_CHECKING:
    _Path = Path
else:
    # Before Python 3.12, only the class of the system's own paths can be extended.
    _Path = type(Path())


class _Source(_Path):
    """The first file's path. It carries the rest through every protocol to the one reader."""

    others: Sequence[Path] = ()
    picks: Mapping[str, str] | None = None


def source(files: Sequence[Path], picks: Mapping[str, str] | None) -> Path:
    """A path for which `read_table` reads all the files. Raises InputError.

    `picks` gives the file's name for each of demur's. It is None for a command with no `--map`.
    """
    if not files:
        raise InputError("There is nothing to read. Name a file.")
    real = list(map(os.path.realpath, files))
    if twice := [file for file, own in zip(files, real, strict=True) if real.count(own) > 1]:
        raise InputError(f"{twice[-1]} is given twice. Give it once.")
    path = _Source(files[0])
    path.others, path.picks = files[1:], picks
    return path


def picks_of(path: Path) -> Mapping[str, str] | None:
    return path.picks if isinstance(path, _Source) else None


def files_of(path: Path) -> list[Path]:
    """Each file by itself, with the same picks."""
    others = path.others if isinstance(path, _Source) else ()
    return [source([file], picks_of(path)) for file in (path, *others)] if others else [path]


def is_plain(path: Path) -> bool:
    """Whether this is one file, read under its own names."""
    return len(files_of(path)) == 1 and not picks_of(path)


def named_files(path: Path) -> dict[str, Path]:
    """The files, each under the shortest of its names that tells it from the others."""
    files = files_of(path)
    whole = [Path(os.path.realpath(file)) for file in files]
    # The last n parts of each path, for the least n that tells them apart.
    tails = (["/".join(w.parts[-n:]) for w in whole] for n in count(1))
    choices = chain(([w.stem for w in whole], [w.parent.name for w in whole]), tails)
    names = next(names for names in choices if len(set(names)) == len(files))
    return dict(zip(names, files, strict=True))


def stem_of(path: Path) -> str:
    """A name for what is made of the files, in whatever order they were given."""
    first, *rest = sorted(name.replace("/", "-") for name in named_files(path))
    return f"{first}+{len(rest)}" if len(rest) > 1 else "+".join((first, *rest))
