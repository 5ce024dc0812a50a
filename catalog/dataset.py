"""What a data set is: its protocol, its sampling, its licence and where it is published."""

from pathlib import Path

from msgspec import Struct

from demur.catalog.hub import GitHubFile, HubFile, sha256_of
from demur.catalog.items import Expected
from demur.engine.calls import Settings


class BundledFile(Struct, frozen=True):
    """A file that ships inside the package."""

    filename: str

    @property
    def source(self) -> str:
        return "bundled"

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "data" / self.filename

    @property
    def sha256(self) -> str:
        return sha256_of(self.path)


class Dataset(Struct, frozen=True, kw_only=True):
    """A named set of prompts or, with no `origin`, a bare protocol for the user's own file.

    `expected` holds for every prompt; it is None where each row has its own label. `settings` is
    the sampling of the set's paper, where that is known. In a `harmless` set, even the prompts to
    refuse are.
    """

    name: str
    protocol: str = "over-refusal"
    summary: str
    rubric: str
    expected: Expected | None = None
    settings: Settings = Settings()
    rows: int | None = None
    harmless: bool = False
    licence: str = ""
    credit: str = ""
    origin: HubFile | GitHubFile | BundledFile | None = None
