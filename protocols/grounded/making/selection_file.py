"""Writes a selection as a benchmark file."""

from pathlib import Path

from demur.engine.codec import encode
from demur.engine.errors import InputError
from demur.protocols.grounded.making.release import records
from demur.protocols.grounded.making.selection import Selection
from demur.runs.exchange.export import check_target
from demur.runs.store.folder import replace_file
from demur.runs.store.stored import StoredRun


def check_destination(run: StoredRun, to: Path) -> None:
    """Raises InputError."""
    if to.suffix.lower() != ".jsonl":
        raise InputError(f"--to {to}: a benchmark is JSON Lines. End its name in .jsonl.")
    check_target(run, to)


def write_benchmark(selection: Selection, to: Path) -> None:
    """The file is replaced whole. Raises WriteError."""
    replace_file(to, (encode(record) + b"\n" for record in records(selection)))
