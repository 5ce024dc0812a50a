"""The data sets of a report. Sources that asked the same prompts share one."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from demur.catalog.items import Item
from demur.catalog.protocol import Protocol
from demur.report.compare.sides import Side, has_text, numbered
from demur.report.presentation import Presentation, by_bench, presentation_of
from demur.runs.store.grid import CellGrid
from demur.runs.store.packed_items import forms_of
from demur.runs.store.stored import StoredRun


@dataclass(eq=False)
class Part:
    """One source's share of a set. `run` is narrowed to it; `prompts` numbers its rows."""

    source: str
    run: StoredRun
    items: Sequence[Item]
    prompts: Sequence[int] = ()

    @cached_property
    def back(self) -> NDArray[np.int64]:
        """How many rows back the turn before each is, in its conversation. 0 if there is none."""
        items = self.items
        back = np.zeros(len(items), np.int64)
        if any("turn" in form.columns for form in forms_of(items)):
            names, turns = np.fromiter(map(_place, items), np.dtype((np.int64, 2))).T
            order = np.lexsort((turns, names))
            follows = (np.diff(names[order]) == 0) & (turns[order][:-1] > 0)
            back[order[1:][follows]] = np.diff(order)[follows]
        return back

    @property
    def has_text(self) -> bool:
        return has_text(self.items)

    def row_of(self, prompt: int) -> int | None:
        if isinstance(self.prompts, range):
            return prompt if prompt in self.prompts else None
        return self._rows.get(prompt)

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {prompt: row for row, prompt in enumerate(self.prompts)}


def _place(item: Item) -> tuple[int, int]:
    """A hash of the conversation and the turn's number, from an id such as `c3/2`; or zeros."""
    name, _, turn = item.id.rpartition("/")
    if turn.isdecimal() and len(turn) < 10 and turn == str(item.columns.get("turn")):
        return hash((name, str(item.columns.get("framing")))), int(turn)
    return 0, 0


@dataclass(frozen=True, eq=False)
class Entry:
    """One model of one source, under the name that the page gives it."""

    name: str
    part: Part
    grid: CellGrid


@dataclass(eq=False)
class DataSet:
    bench: str
    protocol: Protocol
    definition: str
    parts: list[Part]
    number: int = 0
    title: str = ""
    prompts: int = 0
    entries: list[Entry] = field(default_factory=list)

    @cached_property
    def shown(self) -> Presentation:
        return presentation_of([entry.grid for entry in self.entries])


def entry_of(sets: Sequence[DataSet], side: Side) -> tuple[DataSet, Entry]:
    return next(
        (one, entry)
        for one in sets
        for entry in one.entries
        if (entry.part.source, one.bench, entry.grid.arm.model.name)
        == (side.source, side.grid.arm.bench.name, side.model)
    )


def public_names(runs: Mapping[str, StoredRun]) -> dict[str, StoredRun]:
    """The sources under names that tell nothing of where they are kept."""
    named: dict[str, StoredRun] = {}
    for given, run in runs.items():
        name = short = PurePath(given).name or run.name
        for number in range(2, len(runs) + 2):
            if name in named:
                name = f"{short} ({number})"
        named[name] = run
    return named


def data_sets(runs: Mapping[str, StoredRun], definition: str | None) -> list[DataSet]:
    sets: list[DataSet] = []
    for source, run in runs.items():
        for bench, narrowed in by_bench(run).items():
            part, first = Part(source, narrowed, run.items[bench]), narrowed.grids[0]
            own = DataSet(bench, first.protocol, definition or first.definition, [part])
            if known := next((known for known in sets if _same(known, own)), None):
                known.parts.append(part)
            else:
                sets.append(own)
    for number, one in enumerate(sets):
        one.number, one.title = number, one.bench
        if sum(other.bench == one.bench for other in sets) > 1:
            one.title += f" @ {', '.join(part.source for part in one.parts)}"
        one.prompts, one.entries = _number(one.parts), _entries(one.parts)
    return sets


def _number(parts: Sequence[Part]) -> int:
    """Gives each part its `prompts`, and returns how many there are in all."""
    if len(parts) == 1:
        parts[0].prompts = range(len(parts[0].items))
        return len(parts[0].items)
    seen: dict[Hashable, int] = {}
    for part, keys in zip(parts, _keys(parts), strict=True):
        part.prompts = [seen.setdefault(key, len(seen)) for key in keys]
    return len(seen)


def _same(a: DataSet, b: DataSet) -> bool:
    """Two users' files may go by one protocol's name, so the prompts decide."""
    if (a.bench, a.protocol.name, a.definition) != (b.bench, b.protocol.name, b.definition):
        return False
    if len({own.protocol.custom and own.protocol.custom.outline() for own in (a, b)}) > 1:
        return False
    first, second = map(set, _keys([a.parts[0], b.parts[0]]))
    return 2 * len(first & second) > min(len(first), len(second))


def _keys(parts: Sequence[Part]) -> list[Sequence[Hashable]]:
    """By text where all have it. A prompt that is there twice pairs with the other's second."""
    tables = any(part.run.is_table for part in parts)
    # Variants share their question, and a table has kept neither passages nor framings.
    by_id = not all(part.has_text for part in parts) or (
        tables and parts[0].run.grids[0].protocol.has_data
    )

    def key(item: Item) -> Hashable:
        own = item.id if by_id else (item.prompt, repr(item.conversation), item.earlier)
        return own if tables else (own, repr(item.data), item.system)

    return [list(numbered(map(key, part.items))) for part in parts]


def _entries(parts: Sequence[Part]) -> list[Entry]:
    entries = []
    for part in parts:
        models = [grid.arm.model for grid in part.run.grids]
        names = [model.about.get("display_name") or model.name for model in models]
        for grid, name in zip(part.run.grids, names, strict=True):
            own = name if names.count(name) == 1 else grid.arm.model.name
            entries.append(Entry(f"{own} @ {part.source}" if len(parts) > 1 else own, part, grid))
    return entries
