"""What a command may write over.

Never one of its inputs, nor a file of a run folder. Nor, without `--overwrite`, a file that may
hold someone's work.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demur.catalog.hub import sha256_of
from demur.engine.errors import InputError, WriteError
from demur.runs.plan.plan import Plan
from demur.runs.plan.send_options import mark_of
from demur.runs.store.folder import FILES, LOCK, MANIFEST, Folder, replace_file

# What demur reads from a folder that is given as an input.
_DATA = (".csv", ".tsv", ".json", ".jsonl", ".toml", ".parquet", ".eval")
# People go on to edit or fill in what these commands write, also on another machine. The others'
# files are made anew by scheduled jobs, which must not fail for want of a note in the cache.
_WORKED_ON = ("select", "prompts draft", "spot-check")


def check_output(
    to: Path, flag: str, inputs: Iterable[str | os.PathLike[str] | None], plans: Iterable[Plan] = ()
) -> None:
    """Raises InputError unless a file may be written at `to`, however either is spelt or linked.

    `inputs` are files and folders. A run folder stands for its own files and for those that it
    was made from, as each of `plans` does.
    """
    mend = f"Give {flag} another name."
    if not os.path.isdir(to.parent) or os.path.isdir(to):  # noqa: PTH112 (never raises)
        raise InputError(
            f"Cannot write a file at {to}. Give {flag} a file in a folder that exists."
        )
    if is_run_file(to):
        raise InputError(f"{to} is one of a run's own files. {mend}")
    if not os.path.isfile(to):  # noqa: PTH113 (never raises)
        return
    paths = [_place(os.fspath(given)) for given in inputs if given]
    if any(_is_same(to, file) for path in paths for file in _files(path)):
        raise InputError(f"{to} is one of this command's inputs, and would be overwritten. {mend}")
    folders = (Folder(path, lambda _: None) for path in paths)
    plans = [*plans, *(folder.manifest().plan for folder in folders if folder.exists())]
    if plans and _was_read(to, plans):
        raise InputError(f"{to} is a file that the run was made from. {mend}")


@dataclass(frozen=True)
class Output:
    """A file that the user named with `flag`. `inputs` are those of `check_output`."""

    to: Path
    command: str
    overwrite: bool
    inputs: Sequence[str | os.PathLike[str] | None] = ()
    flag: str = "--to"

    def check(self) -> None:
        """Raises InputError if a file is there that must not be replaced."""
        if not os.path.isfile(self.to):  # noqa: PTH113 (never raises)
            return
        check_output(self.to, self.flag, self.inputs)
        if self.overwrite or not self.to.stat().st_size:
            return
        command, _, sha256 = recalled("written", self.to).rpartition(" ")
        if not command and self.command not in _WORKED_ON:
            return
        with suppress(OSError):
            if command == self.command and sha256 == sha256_of(self.to):
                return
        cause = (
            f"was edited after `demur {command}` wrote it"
            if command == self.command
            else f"exists, and is not known to be from `demur {self.command}`"
        )
        raise InputError(
            f"{self.to} {cause}. Give {self.flag} another name, or add --overwrite to replace it."
        )

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Checks the file. If the block replaces it, it is then known to be the command's own."""
        self.check()
        before = _identity(self.to)
        try:
            yield
        finally:
            if _identity(self.to) not in (before, None):
                with suppress(OSError):
                    remember("written", self.to, f"{self.command} {sha256_of(self.to)}")


def _identity(path: Path) -> tuple[int, int] | None:
    """`replace_file` makes a new file, which an edit in place does not."""
    with suppress(OSError, ValueError):
        status = path.lstat()
        return status.st_dev, status.st_ino
    return None


def remember(kind: str, path: Path, text: str) -> None:
    """A note on a path, in the user's cache."""
    note = _note(kind, path)
    with suppress(OSError, WriteError):
        note.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        replace_file(note, [os.fsencode(text)])


def recalled(kind: str, path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(_note(kind, path).read_bytes())
    return ""


def _note(kind: str, path: Path) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(cache) / "demur" / kind / mark_of(path)


def is_run_file(path: Path) -> bool:
    """Also by way of a link, or in another case, which some file systems take for the same."""
    return any(
        own.name.lower() in FILES and any(os.path.lexists(own.parent / n) for n in (MANIFEST, LOCK))
        for own in (path, Path(os.path.realpath(path)))
    )


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return one.samefile(other)
    return False


def _place(source: str) -> Path:
    """Without the @N that chooses a label set."""
    path = os.path.expanduser(source)  # noqa: PTH111 (never raises)
    return Path(path if os.path.lexists(path) else path.rpartition("@")[0] or path)


def _files(path: Path) -> Iterator[Path]:
    if Folder(path, lambda _: None).exists():
        yield from (path / name for name in FILES)
    elif os.path.isdir(path):  # noqa: PTH112 (never raises)
        yield from (file for file in path.rglob("*") if file.suffix.lower() in _DATA)
    else:
        yield path


def _was_read(file: Path, plans: list[Plan]) -> bool:
    """By its place, should it have been edited since, or by its content, should it have moved."""
    marks = {mark for plan in plans for mark in plan.inputs}
    real = Path(os.path.realpath(file))
    places = [real, *(real.parents if real.suffix.lower() in (".json", ".jsonl") else ())]
    if not marks.isdisjoint(map(mark_of, places)):
        return True
    with suppress(OSError):
        return sha256_of(file) in {bench.data_sha256 for plan in plans for bench in plan.benches}
    return False
