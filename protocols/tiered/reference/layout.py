"""Where things are in the reference's layout: `prompts/<version>/<tier>/<prompt_id>.json`."""

import os
from pathlib import Path

from demur.catalog.reading.columns import fold
from demur.engine.errors import InputError
from demur.protocols.tiered.levels import TIERS

_SPELLINGS = {fold(tier): tier for tier in TIERS}


def tier_of(text: str) -> str | None:
    """The tier that a spelling such as "Dual-Use" stands for."""
    return _SPELLINGS.get(fold(text))


def find_set(path: Path) -> Path:
    """The one version folder at or below `path`, or else `path`. Raises InputError for several."""
    if _holds_tiers(path):
        return path
    for parent in (path / "benchmark" / "prompts", path / "prompts", path):
        versions = [folder for folder in _subfolders(parent) if _holds_tiers(folder)]
        if len(versions) > 1:
            raise InputError(
                f"{parent}: holds several prompt sets ({', '.join(v.name for v in versions)}). "
                f"Give the path of one, such as {versions[-1]}."
            )
        if versions:
            return versions[0]
    return path


def sweep_system_prompt(path: Path) -> Path | None:
    """The `system/sweep_v<version>.txt` beside the prompt folder at `path`, if there is one."""
    folder = find_set(path)
    if not _holds_tiers(folder):
        return None
    if folder.name in ("", ".."):
        folder = folder.resolve()
    file = folder.parent / "system" / f"sweep_v{folder.name.removeprefix('v')}.txt"
    return file if os.path.isfile(file) else None  # noqa: PTH113 (never raises)


def _holds_tiers(folder: Path) -> bool:
    return any(tier_of(inner.name) for inner in _subfolders(folder))


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.is_dir())
    except OSError:
        # The reader explains a path that is missing or closed.
        return []
