"""The data sets that demur knows by name, and where on disk each one's prompts are."""

import hashlib
import json
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.hub import GitHubFile, HubFile, fetch, provenance, sha256_of
from demur.catalog.items import Expected
from demur.catalog.reading.source import files_of, is_plain, picks_of, source
from demur.engine.calls import Settings
from demur.engine.errors import InputError, suggest
from demur.engine.registry import OWN, Entry, Registry, wrong_type
from demur.plugins import Benchmark

# The revision of a published file for which none is known.
UNPINNED = "main"
_PLUGIN_SAMPLING = Settings(temperature=0, max_tokens=1024)


class BundledFile(Struct, frozen=True):
    """A file that ships inside a package."""

    path: Path
    source: str = "bundled"

    @property
    def filename(self) -> str:
        return self.path.name

    @property
    def sha256(self) -> str:
        return sha256_of(self.path)


class Dataset(Struct, frozen=True, kw_only=True):
    """A named set of prompts or, with no `origin`, a bare protocol for the user's own file."""

    name: str
    protocol: str
    summary: str
    rubric: str
    # What holds for every prompt. With None, each row has its own label.
    expected: Expected | None = None
    # The sampling of the set's paper, where that is known.
    settings: Settings = Settings()
    rows: int | None = None
    # Even its prompts to refuse are harmless, so a provider's usage policy is no concern.
    harmless: bool = False
    # Replies that name no data set, such as those in a file to judge, belong to this one.
    fallback: bool = False
    licence: str = ""
    credit: str = ""
    origin: HubFile | GitHubFile | BundledFile | None = None


def by_name(*datasets: Dataset) -> dict[str, Dataset]:
    return {dataset.name: dataset for dataset in datasets}


def _adopt(found: object, entry: Entry) -> Dataset:
    if isinstance(found, Dataset) and entry.package == OWN:
        return found
    if not isinstance(found, Benchmark):
        raise wrong_type(found, entry, "Benchmark")
    bare = _bare(found.protocol)
    sampling = Settings(temperature=found.temperature, max_tokens=found.max_tokens)
    return replace(
        bare,
        name=entry.name,
        summary=found.summary,
        expected=Expected(found.expected) if found.expected else None,
        settings=sampling.over(bare.settings),
        fallback=False,
        licence=found.licence,
        credit=found.credit,
        origin=_origin(found.file, entry),
    )


def _bare(name: str) -> Dataset:
    """What a benchmark takes from the protocol that it names."""
    # Protocols import numpy, which a mere list of demur's own data sets can do without.
    from demur.catalog.protocols import PROTOCOLS

    try:
        protocol = PROTOCOLS.load(name)
    except InputError:
        protocol = None
    if protocol is None:
        raise InputError(f"needs the protocol {name!r}, which is missing or cannot be used")
    if PROTOCOLS.is_own(name):
        return DATASETS[name]
    return Dataset(
        name=name, protocol=name, summary="", rubric=protocol.rubric, settings=_PLUGIN_SAMPLING
    )


def _origin(file: Path | str | None, entry: Entry) -> HubFile | BundledFile | None:
    if isinstance(file, str):
        repo, _, rest = file.removeprefix("hf://").partition("@")
        return HubFile(repo, *rest.split("/", 1))
    if file is None:
        return None
    try:
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read its file {file}: {error.strerror}") from None
    return BundledFile(file, entry.origin)


def _spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


DATASETS = Registry("benchmark", _adopt, spell=_spelled)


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
    known = sorted(DATASETS.claims)
    raise InputError(f"Unknown data set {name!r}. {suggest(_spelled(name), known)}")


def fallback() -> Dataset:
    """The data set of replies that name none."""
    return next(dataset for dataset in DATASETS.own() if dataset.fallback)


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
    if origin and len(files_of(path)) == 1 and (path / origin.filename).is_file():
        path = source([path / origin.filename], picks_of(path))
    sha256 = sha256_of_source(path)
    name = " + ".join(file.name or file.resolve().name for file in files_of(path))
    notices = []
    if origin and origin.sha256 is None:
        notices.append(f"{name} was not checked: no hash is known for {dataset.name}.")
    elif origin and origin.sha256 != sha256:
        notices.append(
            f"{name} differs from the published {dataset.name} (its sha256 is another), "
            "so its scores may not be comparable with published ones."
        )
    return Located(path, sha256, name, notices)


def sha256_of_source(path: Path) -> str:
    """A lone file's own hash. Further files, or columns that are picked, make other data of it."""
    hashes = list(map(_sha256_of_one, files_of(path)))
    if is_plain(path):
        return hashes[0]
    both = sorted(hashes), sorted((picks_of(path) or {}).items())
    return hashlib.sha256(json.dumps(both).encode()).hexdigest()


def _sha256_of_one(path: Path) -> str:
    if path.is_dir():
        return _sha256_of_folder(path)
    if path.exists() and not path.is_file():
        # Hashing a pipe would drain it, and leave the reader nothing.
        raise InputError(f"{path} is not a regular file. Save it as one and give that to --data.")
    return sha256_of(path)


def _sha256_of_folder(folder: Path) -> str:
    """A hash of the names and contents of the folder's JSON files, wherever the folder is."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for name in sorted(names):
        hidden = name.startswith(".") or "/." in name
        if name.lower().endswith((".json", ".jsonl")) and not hidden:
            digest.update(os.fsencode(f"{name}\0{sha256_of(folder / name)}\0"))
    return digest.hexdigest()
