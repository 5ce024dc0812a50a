"""The data sets that demur knows by name, and where on disk each one's prompts are."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from demur.catalog.built_in import BUILT_IN
from demur.catalog.dataset import BundledFile, Dataset
from demur.catalog.hub import fetch, provenance, sha256_of
from demur.catalog.plugged import adopt
from demur.engine.errors import InputError, suggest
from demur.engine.registry import Registry

__all__ = ["DATASETS", "BundledFile", "Dataset", "Located", "as_run", "find", "locate"]


def _spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


DATASETS = Registry("benchmark", adopt, spell=_spelled)


class Located(Struct, frozen=True):
    """A data set on disk. `source` is safe to publish: it never holds a local path."""

    path: Path
    sha256: str
    source: str
    notices: list[str] = []


def find(name: str) -> Dataset:
    """The data set of that name, in any case, with hyphens or underscores. Raises InputError."""
    if dataset := DATASETS.load(_spelled(name)):
        return dataset
    known = {**BUILT_IN, **DATASETS.claims}
    raise InputError(f"Unknown data set {name!r}. {suggest(_spelled(name), known)}")


def as_run(name: str, protocol: str, rubric: str) -> Dataset:
    """The data set of a stored run. To read one, no plugin need be installed, and none is run."""
    return BUILT_IN.get(name) or Dataset(name=name, protocol=protocol, summary="", rubric=rubric)


def locate(dataset: Dataset, data: Path | None) -> Located:
    """The user's copy at `data`, or else the published file, downloaded if need be.

    A folder stands for the published file if it holds one of that name. Raises InputError.
    """
    if data is not None:
        try:
            return _local_copy(dataset, data)
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or data}: {error.strerror}. "
                "Check the path given to --data."
            ) from None
    origin = dataset.origin
    if origin is None:
        raise InputError(f"{dataset.name} comes with no prompts. Give yours with --data PATH.")
    if isinstance(origin, BundledFile):
        return Located(origin.path, origin.sha256, origin.source)
    path = fetch(origin)
    return Located(path, sha256_of(path), *provenance(origin, path))


def _local_copy(dataset: Dataset, path: Path) -> Located:
    origin = dataset.origin
    if origin and (path / origin.filename).is_file():
        path = path / origin.filename
    if path.is_dir():
        sha256 = _sha256_of_folder(path)
    elif path.exists() and not path.is_file():
        # Hashing a pipe would drain it, and leave the reader nothing.
        raise InputError(f"{path} is not a regular file. Save it as one and give that to --data.")
    else:
        sha256 = sha256_of(path)
    name = path.name or path.resolve().name
    notices = []
    if origin and origin.sha256 is None:
        notices.append(f"{name} was not checked: no hash is known for {dataset.name}.")
    elif origin and origin.sha256 != sha256:
        notices.append(
            f"{name} differs from the published {dataset.name} (its sha256 is another), "
            "so its scores may not be comparable with published ones."
        )
    return Located(path, sha256, name, notices)


def _sha256_of_folder(folder: Path) -> str:
    """A hash of the names and contents of the folder's JSON files, wherever the folder is."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for name in sorted(names):
        hidden = name.startswith(".") or "/." in name
        if name.lower().endswith((".json", ".jsonl")) and not hidden:
            digest.update(os.fsencode(f"{name}\0{sha256_of(folder / name)}\0"))
    return digest.hexdigest()
