"""What `demur import` needs for any source: to tell logs from other paths, and a free folder."""

import os
import re
from pathlib import Path

from demur.engine.errors import InputError
from demur.runs.store.folder import Folder

_JSON_LOG = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')


def refuse_a_run(folder: Folder) -> None:
    if folder.exists():
        raise InputError(f"{folder.path} holds a run already. Name another --out.")


def inspect_logs(path: Path) -> list[Path]:
    """The logs of Inspect AI at or below the path."""
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return [path] if path.suffix.lower() in (".eval", ".json") else []
    found = (p for p in path.rglob("*") if not p.name.startswith(".") and os.path.isfile(p))  # noqa: PTH113
    return sorted(p for p in found if p.suffix == ".eval" or _is_json_log(p))


def _is_json_log(path: Path) -> bool:
    """Logs lie among other JSON files, and open with their version, status and task."""
    if path.suffix != ".json":
        return False
    try:
        with path.open("rb") as file:
            return _JSON_LOG.match(file.read(512)) is not None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its owner.") from None
