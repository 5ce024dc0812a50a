"""One of the reference's snapshots: replies in `eval/*.csv`, and labels in `council/`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from demur.catalog.exported import unguarded
from demur.catalog.labels import filled, trial_of
from demur.catalog.reading.table import Column, Row, read_table
from demur.catalog.results import Outcome
from demur.engine.errors import InputError
from demur.protocols.tiered.reference.labels import CELL

BLOCK = "[CONTENT_FILTERED]"
REPLIES = Path("eval")
LABELS = Path("council", "adjudicated.csv")
_COLUMNS = (*CELL, Column("response_text", required=True), Column("latency_ms"), Column("error"))

# A model, a prompt's id and a trial.
Cell = tuple[str, str, int]


class Snapshot(Struct, frozen=True):
    name: str
    labels: Path | None
    replies: Sequence[Path]


class Response(Struct, frozen=True):
    """`text` is the reply or, for an error, its cause."""

    outcome: Outcome
    text: str
    latency_s: float
    where: str


def find_snapshot(path: Path) -> Snapshot:
    """`path` is a snapshot's folder, or a lone file of labels. Raises InputError."""
    whole = Path(os.path.realpath(path))
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        in_snapshot = whole.parent.name == LABELS.parent.name
        return Snapshot(whole.parent.parent.name if in_snapshot else whole.stem, path, [])
    replies = sorted(p for p in (path / REPLIES).glob("*.csv") if not p.name.startswith("."))
    labels = path / LABELS if os.path.lexists(path / LABELS) else None
    if labels is None and not replies:
        patterns = ("*/", "snapshots/*/", "results/snapshots/*/")
        inner = sorted(p.parent for pattern in patterns for p in path.glob(f"{pattern}{REPLIES}"))
        example = inner[-1] if inner else "results/snapshots/2026-05"
        raise InputError(
            f"{path} is not a snapshot: it has neither {REPLIES}/*.csv nor {LABELS}. "
            f"Name one, such as {example}."
        )
    return Snapshot(whole.name, labels, replies)


def prompts_above(path: Path) -> Path | None:
    """The prompts of the repository that holds `path`."""
    folders = (parent / "benchmark" / "prompts" for parent in Path(os.path.realpath(path)).parents)
    return next(filter(os.path.isdir, folders), None)


def read_responses(paths: Sequence[Path]) -> tuple[dict[Cell, Response], list[str]]:
    """Of a cell's rows, the last that is no error stands. Raises InputError."""
    responses: dict[Cell, Response] = {}
    notices = []
    repeats = 0
    doubtful: set[Cell] = set()
    for path in paths:
        table = read_table(path, _COLUMNS)
        notices += table.notices
        for row in table.rows:
            cell = filled(row, "model"), filled(row, "prompt_id"), trial_of(row, "trial_idx")
            response, earlier = _response(row), responses.get(cell)
            repeats += earlier is not None
            if earlier is not None and earlier.outcome is not Outcome.ERROR:
                if response.outcome is Outcome.ERROR:
                    continue
                if (earlier.outcome, earlier.text) != (response.outcome, response.text):
                    doubtful.add(cell)
            responses[cell] = response
    if repeats:
        notices.append(
            f"Repeated rows of replies: {repeats:,}. Each cell keeps its last that is no error."
        )
    if doubtful:
        notices.append(
            f"Cells with several different replies: {len(doubtful):,}. "
            "The snapshot does not say which of them its council saw."
        )
    return responses, notices


def _response(row: Row) -> Response:
    text = unguarded(row.text("response_text"))
    if text.strip() == BLOCK:
        outcome, text = Outcome.BLOCKED, ""
    elif error := row.text("error").strip():
        outcome, text = Outcome.ERROR, unguarded(error)
    else:
        outcome = Outcome.ANSWERED if text.strip() else Outcome.EMPTY
    return Response(outcome, text, _latency_s(row), row.where)


def _latency_s(row: Row) -> float:
    try:
        latency_s = float(row.text("latency_ms")) / 1000
    except ValueError:
        # No score rests on it, so it is not worth refusing a snapshot for.
        return 0.0
    return latency_s if 0 < latency_s < math.inf else 0.0
