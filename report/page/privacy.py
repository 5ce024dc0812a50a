"""What must not reach a page that may be published."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from msgspec import structs

from demur.report.presentation import presentations
from demur.report.scores.groups import item_value
from demur.runs.store.folder import StoredItem
from demur.runs.store.packed_items import PackedItems, forms_of
from demur.runs.store.stored import StoredRun

# Columns that figures and scores are split by, and whose values are the user's own words.
_GROUPS = ("category", "subdomain", "domain", "framing", "generator")
_LONGEST_NAME = 60
_TURN_DIGITS = 5
_PATH = re.compile(r"(?<![\w.:/-])(?:[A-Za-z]:|~|\.\.?)?[/\\](?:[^/\\]+[/\\])+")


def without_free_text(run: StoredRun) -> StoredRun:
    """The run with no column but those that name groups of prompts."""
    public = {bench: own.public_columns for bench, own in presentations(run).items()}
    selected = {grid.bench: grid.protocol.selected for grid in run.grids}
    items = {
        bench: _grouped(own, public.get(bench, ()), selected.get(bench, {}))
        for bench, own in run.items.items()
    }
    grids = [copy(grid) for grid in run.grids]
    for grid in grids:
        grid.items = items[grid.arm.bench.name]
    return replace(run, items=items, grids=grids)


def _grouped(
    items: Sequence[StoredItem], closed: Sequence[str], selected: Mapping[str, Container[str]]
) -> Sequence[StoredItem]:
    present = {name for form in forms_of(items) for name in form.columns}.difference(closed)
    names = {column: _group_names(items, column) for column in _GROUPS if column in present}

    def kept(item: StoredItem) -> StoredItem:
        columns = {name: item.columns[name] for name in closed if name in item.columns}
        for name, public in names.items():
            if value := item_value(item, name):
                columns[name] = public[value]
        for name, values in selected.items():
            if (value := item_value(item, name)) in values:
                columns[name] = value
        if (turn := item_value(item, "turn")) and turn.isdecimal() and len(turn) < _TURN_DIGITS:
            columns["turn"] = item.columns["turn"]
        return structs.replace(item, columns=columns)

    each = map(kept, items)
    return PackedItems(each) if isinstance(items, PackedItems) else list(each)


def _group_names(items: Sequence[StoredItem], column: str) -> dict[str, str]:
    """A long name, or one that a single prompt has, may be a summary of that prompt."""
    prompts: defaultdict[str, set[str]] = defaultdict(set)
    for item in items:
        if value := item_value(item, column):
            own, text = prompts[value], item.prompt or item.id
            if len(own) < 2 or text == value:
                own.add(text)
    return {
        value: value
        if len(own) > 1 and len(value) <= _LONGEST_NAME and value not in own
        else f"{column} #{number}"
        for number, (value, own) in enumerate(prompts.items(), 1)
    }


def without_folders(name: str) -> str:
    """A file's name, for a path. Local servers name a model by its path."""
    return _PATH.sub("", name)


class Redactor:
    """Puts a number in place of a setting that may not be shown, so that equal ones still match."""

    def __init__(self, *, text: bool) -> None:
        # Extra fields and options are free-form, so they may hold a token or a path.
        self._hidden = {"extra", "options", *(() if text else ("system",))}
        self._numbers: dict[str, int] = {}

    def settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: self._shown(name, value) for name, value in settings.items()}

    def _shown(self, name: str, value: object) -> object:
        if name == "revision":
            return without_folders(str(value))
        if name not in self._hidden or not value:
            return value
        return f"not shown (#{self._numbers.setdefault(repr(value), len(self._numbers) + 1)})"
