"""Published files, fetched at a pinned revision, checked and cached."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from demur.engine.errors import InputError

GITHUB = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "DEMUR_GITHUB_MIRROR"
TIMEOUT_S = 10

_COMMIT = re.compile("[0-9a-f]{40}")
_AS_DATA = "pass it with --data PATH"
_AS_SOURCE = "give its path instead"
_OFFLINE = "it is not cached, and HF_HUB_OFFLINE forbids downloads"
_UNREACHABLE = "the server could not be reached, or the connection broke"


class HubFile(Struct, frozen=True):
    """A file of a data set on the Hugging Face hub. `sha256` is None where it is not known."""

    repo: str
    revision: str
    filename: str
    sha256: str | None = None

    @property
    def source(self) -> str:
        return f"{self.repo}@{self.revision}"

    @property
    def url(self) -> str:
        repo = f"https://huggingface.co/datasets/{self.repo}"
        return f"{repo}/resolve/{self.revision}/{self.filename}"


class GitHubFile(Struct, frozen=True):
    """A file at one commit of a GitHub repository."""

    repo: str
    revision: str
    filename: str
    sha256: str

    @property
    def source(self) -> str:
        return self.url

    @property
    def url(self) -> str:
        return f"{GITHUB}/{self.repo}/{self.revision}/{self.filename}"


def fetch(file: HubFile | GitHubFile) -> Path:
    """The file's place in the cache. It is downloaded only if missing or damaged.

    Raises InputError, without retrying a server that is out of reach, and says how to do without.
    """
    return _from_hub(file) if isinstance(file, HubFile) else _from_github(file)


def provenance(file: HubFile | GitHubFile, path: Path) -> tuple[str, list[str]]:
    """The source of what `fetch` gave, and a notice if nothing pins it.

    A branch moves, so the source names the commit that was fetched.
    """
    if isinstance(file, GitHubFile) or _COMMIT.fullmatch(file.revision):
        return file.source, []
    source = _at_commit(file, path).source
    unchecked = f"{file.filename} was not checked: no revision or hash is known for it."
    return source, [] if file.sha256 else [f"{unchecked} This copy is from {source}."]


def _at_commit(file: HubFile, cached: Path) -> HubFile:
    # The cache keeps each file under the name of its commit.
    return HubFile(file.repo, cached.parents[file.filename.count("/")].name, file.filename)


def fetch_current(repo: str, revision: str, filename: str) -> tuple[Path, HubFile, str]:
    """A file at a branch, tag or commit: its place, the commit that it is of, and a notice.

    Without the hub, the copy that was last fetched will do. Raises InputError.
    """
    import huggingface_hub as hub

    asked = HubFile(repo, revision, filename)
    if {"", ".", ".."} & {revision, *filename.split("/")}:
        raise _unavailable(asked, "that is not the name of a file at a revision", _AS_SOURCE)
    path, cause = None, _OFFLINE
    try:
        cached = hub.try_to_load_from_cache(repo, filename, revision=revision, repo_type="dataset")
    except (ValueError, OSError):
        raise _unavailable(asked, "the hub allows no such name", _AS_SOURCE) from None
    if isinstance(cached, str) and _COMMIT.fullmatch(revision):
        path = cached
    elif not _offline():
        try:
            path = _hub_download(asked)
        except Exception as error:
            cause = _hub_cause(error)
    stale = ""
    if path is None:
        if not isinstance(cached, str):
            raise _unavailable(asked, cause, _AS_SOURCE)
        why = "HF_HUB_OFFLINE is set" if _offline() else cause
        path, stale = cached, f" It is the cached copy, and may be out of date: {why}."
    file = _at_commit(asked, Path(path))
    return Path(path), file, f"Reading hf://{file.source}/{filename}.{stale}"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _from_hub(file: HubFile) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(
        file.repo, file.filename, revision=file.revision, repo_type="dataset"
    )
    if isinstance(cached, str) and _intact(Path(cached), file.sha256):
        return Path(cached)
    if _offline():
        raise _unavailable(file, _OFFLINE)
    try:
        path = Path(_hub_download(file, damaged=cached if isinstance(cached, str) else None))
    except Exception as error:
        raise _unavailable(file, _hub_cause(error)) from error
    if not _intact(path, file.sha256):
        raise _unavailable(file, f"what arrived has sha256 {sha256_of(path)}, not {file.sha256}")
    return path


def _hub_download(file: HubFile, damaged: str | None = None) -> str:
    """Raises the errors of the library's HTTP client, which differs between its versions."""
    import huggingface_hub as hub

    url = hub.hf_hub_url(file.repo, file.filename, revision=file.revision, repo_type="dataset")
    with _quiet_hub():
        # The download retries a dead network for a long while; this request fails at once.
        hub.get_hf_file_metadata(url, timeout=TIMEOUT_S)
        if damaged:
            # Even a forced download would leave this link on the damaged bytes.
            Path(damaged).unlink(missing_ok=True)
        return hub.hf_hub_download(
            file.repo,
            file.filename,
            revision=file.revision,
            repo_type="dataset",
            force_download=bool(damaged or file.sha256),
        )


def _hub_cause(error: Exception) -> str:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    if isinstance(error, GatedRepoError):
        return "the data set is gated (accept its terms on the hub, then set HF_TOKEN)"
    if isinstance(error, HfHubHTTPError):
        return f"the server answered HTTP {error.response.status_code}"
    if isinstance(error, OSError) and error.strerror:
        return f"the cache could not be written ({error.strerror}; HF_HOME moves it)"
    return f"{_UNREACHABLE} ({type(error).__name__})"


@contextmanager
def _quiet_hub() -> Iterator[None]:
    """No progress bars or warnings, leaving the host program's settings as they were."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    logger = logging.getLogger("huggingface_hub")
    level, had_bars = logger.level, not are_progress_bars_disabled()
    logger.setLevel(logging.CRITICAL)
    if had_bars:
        disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if had_bars:
            enable_progress_bars()


def _from_github(file: GitHubFile) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "demur" / file.sha256 / file.filename
    if _intact(path, file.sha256):
        return path
    if _offline():
        raise _unavailable(file, _OFFLINE)
    host = os.environ.get(MIRROR_VARIABLE) or GITHUB
    if not host.startswith(("http://", "https://")):
        raise _unavailable(file, f"{MIRROR_VARIABLE} must start with http:// or https://")
    _github_download(file, host.rstrip("/") + file.url.removeprefix(GITHUB), path)
    return path


def _github_download(file: GitHubFile, url: str, path: Path) -> None:
    import ssl

    import pooch
    from requests import RequestException

    pooch.get_logger().setLevel(logging.WARNING)
    # The system's certificates and SSL_CERT_FILE count here, as they do for calls to models.
    trusted = ssl.get_default_verify_paths().cafile or True
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_S, verify=trusted)
    try:
        pooch.retrieve(url, file.sha256, path.name, path.parent, downloader=downloader)
    except RequestException as error:
        reply = error.response
        cause = _UNREACHABLE if reply is None else f"the server answered HTTP {reply.status_code}"
        raise _unavailable(file, cause) from error
    except ValueError as error:
        raise _unavailable(file, f"what arrived does not have sha256 {file.sha256}") from error
    except OSError as error:
        why = error.strerror or "Permission denied"  # pooch raises that one without a code
        cause = f"the cache could not be written ({why}; XDG_CACHE_HOME moves it)"
        raise _unavailable(file, cause) from error


def _offline() -> bool:
    """The hub's own switch, which demur honours for every download."""
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in {"1", "on", "yes", "true"}


def _intact(path: Path, sha256: str | None) -> bool:
    try:
        return sha256 in (sha256_of(path), None)
    except OSError:
        return False


def _unavailable(file: HubFile | GitHubFile, cause: str, mend: str = _AS_DATA) -> InputError:
    return InputError(
        f"Could not fetch {file.filename}: {cause}. Download it from {file.url} and {mend}."
    )
