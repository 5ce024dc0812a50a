"""The replies that a table holds beside its labels. Scoring needs none, so they are read anew."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from demur.catalog.exported import unguarded
from demur.catalog.label_tables import read_labels
from demur.catalog.reading.rows import Table, as_text
from demur.catalog.reading.source import files_of
from demur.catalog.reply_columns import reply_column
from demur.engine.errors import InputError
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.stored import StoredRun

_BESIDE = ("reasoning", "response_tool_calls")


def _column_of(table: Table, path: Path) -> str | None:
    """None where it is in doubt. Beside labels, `answer` may well be the data set's own."""
    try:
        return reply_column(table, path, but=["answer"])
    except InputError:
        return None


class TableReplies:
    """False if the source holds no reply. Raises InputError if it can no longer be read."""

    def __init__(self, run: StoredRun) -> None:
        path, trials = run.folder.path, run.manifest.plan.trials
        # Reading a pipe has drained it.
        parts = read_labels(path)[0] if all(file.is_file() for file in files_of(path)) else []
        self._table = table = parts[0].table if parts else None
        self._column = _column_of(table, path) if table else None
        self._rows: dict[tuple[str, str], NDArray[np.int64]] = {}
        for part in parts if self._column else ():
            for model, cells in part.cells.items():
                rows = self._rows[part.bench, model] = np.full((len(part.items), trials), NONE)
                rows[cells.prompts, cells.trials] = cells.rows

    def __bool__(self) -> bool:
        return self._column is not None

    def of(self, grid: CellGrid, row: int) -> list[list[str] | None]:
        """For each trial of a prompt that the table has: its text, reasoning and tool calls."""
        rows = self._rows.get((grid.bench, grid.arm.model.name))
        if rows is None:
            return []
        return [None if at == NONE else self._texts(at) for at in rows[row].tolist()]

    def _texts(self, at: int) -> list[str]:
        assert self._table is not None
        assert self._column is not None
        values = self._table.row(at).values
        # Only an export in CSV has apostrophes added, and its votes are then text.
        guarded = "bench" in values and not isinstance(values.get("votes"), list)
        own = (values.get(name) for name in (self._column, *_BESIDE))
        return [as_text(unguarded(value) if guarded else value) for value in own]
