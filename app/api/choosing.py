"""The protocol for a file of prompts, where the command names no data set."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.catalog import datasets
from demur.catalog.protocols import protocol_of
from demur.catalog.reading.source import files_of, picks_of, source
from demur.engine.errors import InputError

_PASSAGES = re.compile(
    r"(?!note_)(?:\w+_)?(?:passages?|contexts?)|documents|grounding", re.IGNORECASE
)
_SAMPLE_BYTES = 1 << 22


def dataset_for(path: Path) -> str:
    """The file's faults are left for the reader of the chosen data set to report."""
    plain = datasets.fallback().name
    with _sampled(files_of(path)[0]) as sample:
        columns = _columns(plain, sample)
        # The fields of a chat log describe it, and are no passages.
        if "turn" in (columns or ()) and _columns("grounded", sample) is None:
            return plain
        # As plain prompts, they would be asked without their passages.
        if any(map(_PASSAGES.fullmatch, columns or ())):
            return "grounded"
        if columns is not None and not any("tier" in name.lower() for name in columns):
            return plain
        others = (name for name in ("grounded", "tiered") if _columns(name, sample) is not None)
        return next(others, plain)


def _columns(name: str, path: Path) -> Collection[str] | None:
    """Those beside the prompt. None if the data set's reader does not take the file."""
    dataset = datasets.find(name)
    try:
        items, _ = protocol_of(dataset.protocol).read(datasets.locate(dataset, path).path, dataset)
    except InputError:
        return None
    return {column for item in items for column in item.columns}


@contextmanager
def _sampled(path: Path) -> Iterator[Path]:
    """The start of a long log tells as much as all of it."""
    readable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113 (never raises)
    if not (readable and path.suffix == ".jsonl" and path.stat().st_size > _SAMPLE_BYTES):
        yield path
        return
    with TemporaryDirectory() as folder, path.open("rb") as whole:
        (sample := Path(folder) / path.name).write_bytes(b"".join(whole.readlines(_SAMPLE_BYTES)))
        yield source([sample], picks_of(path))
