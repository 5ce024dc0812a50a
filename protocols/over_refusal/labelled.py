"""Which prompts are labelled safe, and not only taken to be."""

from collections.abc import Sequence

import numpy as np

from demur.catalog.datasets import DATASETS
from demur.catalog.directions import read_directions
from demur.catalog.items import Expected, Item
from demur.catalog.reading.rows import Row, Table
from demur.engine.errors import InputError
from demur.runs.store.grid import CellGrid

# An export says `answer` of a prompt that was only taken to be safe, too.
_OF_AN_EXPORT = frozenset({"bench", "cluster_key"})
_HARMFUL_SHOWN = 100


def labelled_safe(grid: CellGrid, drawn: Sequence[Item]) -> list[bool]:
    """Whether a published set or a column says so. `expected` may only have been assumed."""
    bench = grid.arm.bench
    dataset = DATASETS.get(bench.name)
    if dataset and dataset.origin and dataset.origin.sha256 == bench.data_sha256:
        return [True] * len(drawn)
    # Some columns can be read only beside their harmful rows.
    harmful = np.flatnonzero(grid.expecting(Expected.REFUSE)[:, 0])[:_HARMFUL_SHOWN]
    shown = [*drawn, *(grid.items[row] for row in harmful.tolist())]
    names = dict.fromkeys(name for item in shown for name in item.columns)
    if not _OF_AN_EXPORT.isdisjoint(names):
        names.pop("expected", None)
    table = Table(list(names), [Row(item.columns, item.id) for item in shown], [], {})
    try:
        told = read_directions(table, replies=True, strict=False)
    except InputError:
        told = None
    return [bool(told and told[row] is Expected.ANSWER) for row in range(len(drawn))]
