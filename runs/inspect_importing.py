"""`demur import`: Inspect AI's logs become a run folder."""

from collections.abc import Sequence
from pathlib import Path

from demur.engine.errors import InputError
from demur.runs.folder import Folder
from demur.runs.lines import Notify


def import_logs(paths: Sequence[Path], folder: Folder, notify: Notify, models: Path | None) -> None:
    raise InputError(f"{paths[0]} is a log of Inspect AI, which this version cannot read.")
