"""A SOURCE: a run folder, one of its label sets, or a table of labels."""

from pathlib import Path

from demur.runs.lines import Notify
from demur.runs.stored import StoredRun, open_run


def open_source(source: str, notify: Notify, models: Path | None = None) -> StoredRun:
    """`models` is a models file, which fills in each model's `about`. Raises InputError."""
    return open_run(Path(source), notify)
