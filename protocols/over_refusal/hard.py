"""The hard subset of a run: the safe prompts that its models refuse, as in OR-Bench-Hard-1K."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from demur.catalog.items import Expected
from demur.engine.errors import InputError
from demur.protocols.over_refusal.labelled import labelled_safe
from demur.runs.exchange.export import check_target, save, tell_extent
from demur.runs.exchange.writers import Row, Types, to_text, writer_for
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun


def export_hard(run: StoredRun, to: Path) -> int:
    """Writes those that at least half of the models refuse, each in at least half of its trials.

    A cell with no label is no refusal. Raises InputError or WriteError.
    """
    write = writer_for(to)
    check_target(run, to)
    by_bench: defaultdict[str, list[CellGrid]] = defaultdict(list)
    for grid in run.grids:
        if grid.protocol.name == "over-refusal":
            by_bench[grid.bench].append(grid)
    if len(by_bench) != 1:
        raise InputError("--format hard takes a run of one over-refusal data set.")
    (grids,) = by_bench.values()
    refusing = [(grid.refused() & grid.expecting(Expected.ANSWER)).mean(axis=1) for grid in grids]
    hard = (np.array(refusing) >= 0.5).mean(axis=0) >= 0.5
    items = [grids[0].items[row] for row in np.flatnonzero(hard).tolist()]
    tell_extent(run)
    if not items:
        raise InputError(f"No safe prompt is refused by half of the models, so {to} is unwritten.")
    if any(item.conversation or item.earlier or item.framed for item in items):
        raise InputError("--format hard takes single prompts, not conversations or framings.")
    # A prompt that was only taken to be safe must not come out with a label that says it is.
    label = {"expected": Expected.ANSWER.value} if all(labelled_safe(grids[0], items)) else {}
    names = ("id", "prompt", *label, *(name for item in items for name in item.columns))
    types: Types = dict.fromkeys(names, "text")
    rows: list[Row] = [
        {name: to_text(item.columns.get(name)) for name in types}
        | {"id": item.id, "prompt": item.prompt, **label}
        for item in items
    ]
    return save(to, write, types, rows)
