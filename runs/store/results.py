"""Reads a folder's results into a grid for each arm."""

from demur.catalog.results import Result
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.judges.rubrics import RUBRICS
from demur.runs.plan.plan import Plan
from demur.runs.store.folder import RESULTS, Folder, Items
from demur.runs.store.grid import RESULT_LINES, CellGrid
from demur.runs.store.journal import Index
from demur.runs.store.lines import scan
from demur.runs.store.packed_items import row_finder


class _FittedLines(Decoder[Result]):
    """Takes a line whose label its grid does not know for a damaged one."""

    def __init__(self, grids: dict[str, CellGrid]) -> None:
        self._grids = grids

    def decode(self, data: bytes) -> Result:
        result = RESULT_LINES.decode(data)
        grid = self._grids.get(result.cell.partition(".")[0])
        if grid and result.label not in grid.vocabulary.codes:
            _check_dropped_label(grid, result)
        return grid.fitted(result) if grid else result


def _check_dropped_label(grid: CellGrid, result: Result) -> None:
    """A plugin may rename a label. The cells that are left would then give wrong rates."""
    rubric = RUBRICS.get(grid.protocol.rubric)
    if rubric and rubric.own_words and result.label_set == grid.arm.bench.label_set:
        raise InputError(
            f"This run has the label {result.label!r}, which the rubric {rubric.name} no longer "
            "has. Put the label back, or label the stored replies again with `demur judge`."
        )


def read_grids(
    folder: Folder,
    plan: Plan,
    items: Items,
    journal: Index | None = None,
    stale: dict[tuple[str, str], Result] | None = None,
) -> list[CellGrid]:
    """A grid for each arm. Lines of cells that the plan no longer has are passed over.

    Given the journal's keys, a cell that rests on a reply which is not there is to be done again.
    Where its last line does not say so yet, its result is put in `stale`.
    """
    grids = {arm.key: CellGrid(plan, arm, items[arm.bench.name]) for arm in plan.arms()}
    path = folder.path / RESULTS
    # The keys of a large set take much room, and a new run has no line to look up.
    has_lines = path.exists() and path.stat().st_size > 0
    rows = {name: row_finder(own if has_lines else ()) for name, own in items.items()}
    arms = {key: (grid, rows[grid.arm.bench.name]) for key, grid in grids.items()}
    for offset, _, result in scan(path, _FittedLines(grids), folder.notify):
        arm_key, _, rest = result.cell.partition(".")
        if arm_key not in arms or not 0 <= result.trial < plan.trials:
            continue
        grid, row_of = arms[arm_key]
        row = row_of(rest.partition(".")[0])
        if row is None:
            continue
        if stale:
            stale.pop((result.cell, result.label_set), None)
        if journal is not None:
            for key in result.calls:
                if key not in journal.places and not result.retry:
                    result.retry = True
                    if stale is not None:
                        stale[result.cell, result.label_set] = result
        grid.record(row, result.trial, result, offset)
    for grid in grids.values():
        grid.find_stop()
    return list(grids.values())
