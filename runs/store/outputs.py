"""What a command may write over: never one of its inputs, nor a file of a run folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from demur.catalog.hub import sha256_of
from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan
from demur.runs.plan.send_options import mark_of
from demur.runs.store.folder import FILES, LOCK, MANIFEST, Folder

# What demur reads from a folder that is given as an input.
_DATA = (".csv", ".tsv", ".json", ".jsonl", ".toml", ".parquet", ".eval")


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
