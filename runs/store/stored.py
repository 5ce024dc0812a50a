"""A run as a reader sees it: the plan and the labels, and no reply text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from demur.catalog.results import Result
from demur.engine.errors import InputError
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.store.folder import CALLS, RESULTS, Folder, Items, Manifest
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.journal import Index
from demur.runs.store.lines import Notify
from demur.runs.store.results import read_grids
from demur.runs.sweep.cells import places


@dataclass(frozen=True)
class StoredRun:
    folder: Folder
    manifest: Manifest
    items: Items
    grids: list[CellGrid]
    # Tells this source from others: its snapshot, or else its file or folder, and its label set.
    name: str = ""
    # A table of labels has no folder to read replies from, and perhaps no prompts.
    is_table: bool = False
    # A table's spot checks. A folder has a file of them.
    checks: Mapping[CellGrid, Checked] = field(default_factory=dict)

    def check_is_of_refusal(self, command: str) -> None:
        if any(grid.protocol.custom is not None for grid in self.grids):
            raise InputError(
                f"`demur {command}` does not take a run that has its own rubric. Use "
                "`demur score --by`, `demur compare` or `demur spot-check`."
            )

    def results(self, grid: CellGrid) -> Iterator[tuple[int, int, Result]]:
        """The row, trial and whole result of each of the grid's cells that has one."""
        offsets = grid.cells["offset"]
        if (kept := grid.cells["current"] & (offsets != NONE)).any():
            with (self.folder.path / RESULTS).open("rb") as file:
                for row, trial in places(kept):
                    file.seek(int(offsets[row, trial]))
                    yield row, trial, grid.read(file.readline())


def open_run(path: Path, notify: Notify) -> StoredRun:
    """Safe while a run is writing. Raises InputError unless `path` is a run folder."""
    folder = Folder(path, notify)
    manifest = folder.manifest()
    return read_run(folder, manifest, manifest.plan.snapshot or path.resolve().name)


def read_run(folder: Folder, manifest: Manifest, name: str) -> StoredRun:
    """A cell whose calls the journal lacks is still to do, so its run is not complete."""
    items, calls = folder.items(manifest.plan), folder.path / CALLS
    size = _size_of(calls)
    stale: dict[tuple[str, str], Result] = {}
    grids = read_grids(folder, manifest.plan, items, Index(calls, lambda _: None), stale)
    label_sets = {bench.label_set for bench in manifest.plan.benches}
    lost = sum(label_set in label_sets for _, label_set in stale)
    # If the journal has grown, those calls were made since it was read.
    if lost and _size_of(calls) == size:
        folder.notify(
            f"Cells whose calls {calls} has lost: {lost:,}. The run is unfinished until "
            f"`demur resume {folder.path}` has asked again."
        )
    return StoredRun(folder, manifest, items, grids, name)


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
