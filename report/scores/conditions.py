"""Columns and values as a user names them, in `--where` and in the scope of `--require`."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from demur.catalog.errors import InputError, suggest
from demur.report.scores.groups import item_value, known_columns, model_columns, model_value
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun

ONE_CONDITION = "To take several values of one column, write them in one condition, as in COL=A,B."

_CONDITION = re.compile(r"([^=!]+)(!?)=(.+)", re.DOTALL)


class Condition(NamedTuple):
    """`name` is the column as it was typed, since sources may differ in its case."""

    name: str
    negated: bool
    values: frozenset[str]

    def holds(self, value: str | None) -> bool:
        return (value in self.values) != self.negated


def read_condition(text: str, values_of: Callable[[str], Sequence[str]]) -> Condition:
    """`values_of` lists a column's values. Raises InputError for a bad form or an unknown value."""
    if not (found := _CONDITION.fullmatch(text.strip())):
        raise InputError(f"--where got {text!r}. Write it as COL=A, COL=A,B or COL!=A.")
    name = found[1].strip()
    known = list(dict.fromkeys(values_of(name)))
    # A value may itself hold a comma.
    is_one = found[3].strip().casefold() in map(str.casefold, known)
    given = [found[3]] if is_one else found[3].split(",")
    values = frozenset(value_named(value, known, f"--where {text}", name) for value in given)
    return Condition(name, bool(found[2]), values)


def column_named(name: str, run: StoredRun, flag: str) -> str:
    """Raises InputError for an unknown column."""
    return next(iter(known_columns([name.strip()], run, flag)), name.strip().casefold())


def value_named(value: str, known: Sequence[str], flag: str, column: str) -> str:
    """One of `known`, in whatever case. A misspelt one would silently select nothing."""
    value = value.strip()
    for one in (value, *(one for one in known if one.casefold() == value.casefold())):
        if one in known:
            return one
    hint = suggest(value, known[:200]) if known else "The column is empty."
    raise InputError(f"{flag}: no {column} is {value!r}. {hint}")


def grid_value(grid: CellGrid, column: str) -> str | None:
    """What all of a grid's cells have in a column of the model or the data set."""
    own = {"model": grid.arm.model.name, "bench": grid.arm.bench.name}
    return own.get(column) or model_value(grid, column)


def grid_columns(run: StoredRun) -> set[str]:
    """The columns that `grid_value` reads."""
    return {"model", "bench", *model_columns(run)}


def values_in(run: StoredRun, column: str) -> list[str]:
    """Each value that a column holds."""
    if column == "trial":
        return [str(trial) for trial in range(run.manifest.plan.trials)]
    if column in grid_columns(run):
        values = (grid_value(grid, column) for grid in run.grids)
    else:
        values = (item_value(item, column) for own in run.items.values() for item in own)
    return [str(value) for value in dict.fromkeys(values) if value]
