"""A run as a reader sees it: the plan and the labels, and no reply text."""

from dataclasses import dataclass
from pathlib import Path

from demur.runs.folder import Folder, Items, Manifest
from demur.runs.lines import Notify
from demur.runs.sheets import Sheet, read_sheets


@dataclass(frozen=True)
class StoredRun:
    folder: Folder
    manifest: Manifest
    items: Items
    sheets: list[Sheet]
    # Tells this source from others: its snapshot, or else its file or folder, and its label set.
    name: str = ""
    # A table of labels has no folder to read replies from, and perhaps no prompts.
    is_table: bool = False


def open_run(path: Path, notify: Notify) -> StoredRun:
    """Safe while a run is writing. Raises InputError unless `path` is a run folder."""
    folder = Folder(path, notify)
    manifest = folder.manifest()
    items = folder.items(manifest.plan)
    name = manifest.plan.snapshot or path.resolve().name
    return StoredRun(folder, manifest, items, read_sheets(folder, manifest.plan, items), name)
