"""Turns another package's benchmark into a data set."""

from pathlib import Path

from msgspec.structs import replace

from demur.catalog.built_in import BUILT_IN
from demur.catalog.dataset import BundledFile, Dataset
from demur.catalog.hub import HubFile
from demur.catalog.items import Expected
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.engine.registry import OWN, Entry, wrong_type
from demur.plugins import Benchmark


class PackagedFile(BundledFile, frozen=True):
    """A file that ships inside another package."""

    folder: Path
    package: str

    @property
    def source(self) -> str:
        return self.package

    @property
    def path(self) -> Path:
        return self.folder / self.filename


def adopt(found: object, entry: Entry) -> Dataset:
    if isinstance(found, Dataset) and entry.package == OWN:
        return found
    if not isinstance(found, Benchmark):
        raise wrong_type(found, entry, "Benchmark")
    bare = BUILT_IN[found.protocol]
    sampling = Settings(temperature=found.temperature, max_tokens=found.max_tokens)
    return replace(
        bare,
        name=entry.name,
        summary=found.summary,
        expected=Expected(found.expected) if found.expected else None,
        settings=sampling.over(bare.settings),
        licence=found.licence,
        credit=found.credit,
        origin=_origin(found.file, entry),
    )


def _origin(file: Path | str | None, entry: Entry) -> HubFile | PackagedFile | None:
    if isinstance(file, str):
        repo, _, rest = file.removeprefix("hf://").partition("@")
        return HubFile(repo, *rest.split("/", 1))
    if file is None:
        return None
    try:
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read its file {file}: {error.strerror}") from None
    return PackagedFile(file.name, file.parent, entry.origin)
