"""The explorer's rows. Few differ in anything but their text, so each is one small number."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.results import Gap, Outcome, Reason
from demur.report.compare.cells import flipping
from demur.report.page.boards import Board
from demur.report.page.sets import DataSet, Part
from demur.report.presentation import Column
from demur.report.scores.evidence import Evidence, evidence_of
from demur.report.scores.groups import codes, item_value
from demur.runs.store.grid import NONE
from demur.runs.store.packed_items import by_row, forms_of
from demur.scoring.metrics import Mean, Metric, Rate, is_share

Json = dict[str, Any]

# The bits of what a row is to a metric, and to its flips. The page's script has the same five.
COUNTED, HIT, OMITTED, FLIP_COUNTED, FLIP_HIT = 1, 2, 4, 8, 16
_CODED: dict[str, Sequence[str]] = {
    "gap": list(Gap),
    "outcome": list(Outcome),
    "reason": list(Reason),
}
_FLAGS = ("flagged", "tied")
_MOST_VALUES = 100
_LONGEST_VALUE = 80
# Later prompts, whose texts no page has room for, go by their numbers.
_MOST_IDS = 100_000


def set_data(
    one: DataSet,
    boards: Sequence[Board],
    needed: Collection[str],
    drawn: Collection[str] = (),
    *,
    ids: bool,
) -> Json:
    """Figures select by the columns `needed`, however many values they have, and show `drawn`."""
    every = {
        grid: evidence
        for part in one.parts
        for grid, evidence in evidence_of(part.run, one.definition).items()
    }
    names = [board.total for board in boards]
    names += [*(column.metric for board in boards for column in board.columns), *sorted(drawn)]
    kinds: dict[tuple[int, ...], int] = {}
    metrics: dict[str, Metric | None] = dict.fromkeys(names)
    labels, models = one.protocol.vocabulary.names, []
    for entry in one.entries:
        # Each is dropped once it is used, with its many masks.
        grid, evidence = entry.grid, every.pop(entry.grid)
        metrics |= {own.name: own for own in evidence.counting.metrics if own.name in metrics}
        judges = list(grid.label_set.judges)
        models.append(
            {
                "name": entry.name,
                "part": one.parts.index(entry.part),
                "trials": grid.cells.shape[1],
                "judges": judges if len(judges) == grid.votes.shape[2] else [],
                "checked": evidence.checks is not None,
                "cells": _cells(evidence, list(metrics), kinds),
                "points": _points(evidence),
            }
        )
    return {
        "title": one.title,
        "prompts": one.prompts,
        "judged": one.protocol.judged,
        "apart": list(boards[0].where) if boards else [],
        "custom": one.protocol.custom is not None,
        "metrics": [_metric(one.shown.column(name), own) for name, own in metrics.items()],
        "kinds": [None, *(_kind(kind, len(metrics), labels) for kind in kinds)],
        "parts": [_part(part, {*needed, "framing"}, ids=ids) for part in one.parts],
        "models": models,
    }


def _metric(column: Column, metric: Metric | None) -> Json:
    hits = column.hits if metric and is_share(metric) else None
    return {
        "name": column.metric,
        "title": column.title,
        "hits": hits,
        "flips": column.hits if isinstance(metric, Rate) else "refused",
        "partOf": column.part_of,
        "mean": isinstance(metric, Mean),
    }


def _points(evidence: Evidence) -> list[float] | None:
    """Each cell's score, where a rubric has a scale. A council's need not be whole."""
    for metric in evidence.counting.metrics:
        if isinstance(metric, Mean):
            points = metric.limits[0] + metric.span * flipping(evidence, metric)[0]
            return list(points.round(9).ravel().tolist())
    return None


def _cells(
    evidence: Evidence, metrics: Sequence[str], kinds: dict[tuple[int, ...], int]
) -> list[int]:
    """For each prompt and trial the number of its kind, from 1; or 0 if it was not reached."""
    grid, checks = evidence.grid, evidence.checks
    traits = [grid.cells["label"], checks.labels if checks else np.full(grid.cells.shape, NONE)]
    traits += [grid.cells[name] for name in (*_CODED, *_FLAGS)]
    traits += [grid.refused(evidence.definition), grid.mark("correct")]
    traits += _roles(evidence, metrics)
    table = np.dstack([own.astype(np.int8) for own in (*traits, grid.votes)])[grid.reached]
    distinct, inverse = np.unique(table, axis=0, return_inverse=True)
    numbers = [kinds.setdefault(tuple(kind), len(kinds) + 1) for kind in distinct.tolist()]
    cells = np.zeros(grid.cells.shape, np.int64)
    cells[grid.reached] = np.array(numbers, np.int64)[inverse.ravel()]
    # An unfinished run has reached a prefix of its prompts.
    return list(np.trim_zeros(cells.ravel(), "b").tolist())


def _roles(evidence: Evidence, metrics: Sequence[str]) -> list[NDArray[Any]]:
    """From the very masks that the scores add up."""
    grid, counting = evidence.grid, evidence.counting
    masks, known = counting.masks, {metric.name: metric for metric in counting.metrics}
    every = []
    for name in metrics:
        roles = np.zeros(grid.cells.shape, np.int8)
        if metric := known.get(name):
            omitted = np.any([grid.left_out, *(masks[own] for own in metric.omits)], axis=0)
            roles[masks[metric.scope] & omitted] |= OMITTED
            roles[masks[metric.n]] |= COUNTED
            if isinstance(metric, Rate) and is_share(metric):
                roles[masks[metric.hits]] |= HIT
            hits, counted = flipping(evidence, metric)
            roles[counted] |= FLIP_COUNTED
            roles[hits > 0] |= FLIP_HIT
        every.append(roles)
    return every


def _kind(traits: Sequence[int], metrics: int, labels: Sequence[str]) -> Json:
    rest = iter(traits)

    def named(names: Sequence[str]) -> str | None:
        return None if (code := next(rest)) == NONE else names[code]

    kind: Json = {"label": named(labels), "checked": named(labels)}
    kind |= {name: named(names) for name, names in _CODED.items()}
    kind |= {name: bool(next(rest)) for name in (*_FLAGS, "refused")}
    kind |= {"correct": next(rest), "roles": [next(rest) for _ in range(metrics)]}
    return kind | {"votes": [None if code == NONE else labels[code] for code in rest]}


def _part(part: Part, needed: Collection[str], *, ids: bool) -> Json:
    columns, items = {}, part.items
    own = dict.fromkeys(name for form in forms_of(items) for name in form.columns)
    for name in dict.fromkeys(["expected", *own]):
        each = partial(map, partial(item_value, column=name), forms_of(items, [name]))
        if name == "expected" or name in needed or (name != "id" and _few(each(), len(items))):
            numbers, values = codes(each())
            columns[name] = {"values": values, "codes": by_row(items, numbers, [name]).tolist()}
    return {
        # None stands for 0, 1, 2 and so on.
        "prompts": None if isinstance(part.prompts, range) else part.prompts,
        "ids": [item.id[:_LONGEST_VALUE] for item in islice(items, _MOST_IDS)] if ids else None,
        "back": np.trim_zeros(part.back, "b").tolist(),
        "columns": columns,
    }


def _few(values: Iterable[str | None], rows: int) -> bool:
    """Whether a column has few and short values, so that it is worth filtering by."""
    seen = set()
    for value in values:
        seen.add(value)
        if len(seen) > _MOST_VALUES or len(value or "") > _LONGEST_VALUE:
            return False
    return len(seen) < max(rows, 4)
