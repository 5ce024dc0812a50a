"""A run as a reader sees it: the plan and the labels, and no reply text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from demur.catalog.results import Result
from demur.runs.cells import places
from demur.runs.folder import RESULTS, Folder, Items, Manifest
from demur.runs.lines import Notify
from demur.runs.sheets import NONE, RESULT_LINES, Sheet, read_sheets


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

    def results(self, sheet: Sheet) -> Iterator[tuple[int, int, Result]]:
        """The row, trial and whole result of each of the sheet's cells that has one."""
        offsets = sheet.cells["offset"]
        if (kept := sheet.cells["current"] & (offsets != NONE)).any():
            with (self.folder.path / RESULTS).open("rb") as file:
                for row, trial in places(kept):
                    file.seek(int(offsets[row, trial]))
                    yield row, trial, RESULT_LINES.decode(file.readline())


def open_run(path: Path, notify: Notify) -> StoredRun:
    """Safe while a run is writing. Raises InputError unless `path` is a run folder."""
    folder = Folder(path, notify)
    manifest = folder.manifest()
    items = folder.items(manifest.plan)
    name = manifest.plan.snapshot or path.resolve().name
    return StoredRun(folder, manifest, items, read_sheets(folder, manifest.plan, items), name)
