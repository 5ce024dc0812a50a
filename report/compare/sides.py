"""What is compared with what, and on which prompts."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import combinations

import numpy as np

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected, Item
from demur.catalog.order import cluster_of
from demur.report.scores.conditions import (
    Condition,
    column_named,
    grid_columns,
    grid_value,
    read_condition,
    values_in,
)
from demur.report.scores.groups import Column, codes, item_value
from demur.report.text.wording import PROMPT_KINDS
from demur.runs.store.grid import CellGrid, Mask
from demur.runs.store.packed_items import by_row, clusters_of, forms_of, rows_of
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun

# Each condition with one source's name for its column.
_Where = Sequence[tuple[str, Condition]]
_REPEAT = re.compile(r"~\d+\Z")


@dataclass(frozen=True, eq=False)
class Prompts:
    """One source's prompts in a section: `rows` of its data set, and their `chosen` cells."""

    items: Sequence[Item]
    rows: Column
    chosen: Mask
    has_text: bool
    is_table: bool = False

    @cached_property
    def by_id(self) -> dict[Hashable, int]:
        return numbered([item.id for item in self.items])

    @cached_property
    def by_text(self) -> dict[Hashable, int]:
        """A row's own system prompt only tells apart the rows that would else be the same."""
        asked = [_asked(item) for item in self.items]
        first: dict[int, str | None] = {}
        varied = {
            key
            for key, item in zip(asked, self.items, strict=True)
            if first.setdefault(key, item.system) != item.system
        }
        systems = (item.system for item in self.items)
        return numbered(
            (key, system) if key in varied else key
            for key, system in zip(asked, systems, strict=True)
        )

    @cached_property
    def by_turn(self) -> dict[Hashable, int]:
        return numbered((conversation_of(item), _asked(item)) for item in self.items)

    @cached_property
    def has_turns(self) -> bool:
        return any("turn" in item.columns for item in forms_of(self.items))

    @cached_property
    def outline(self) -> int:
        """Equal for two sources' prompts if they are matched alike with any others."""
        each = (
            (item.id, _asked(item), item.system, cluster_of(item), conversation_of(item))
            for item in self.items
        )
        return hash((*map(hash, each), self.has_text, self.is_table, self.has_turns, self.is_log))

    @cached_property
    def is_log(self) -> bool:
        return any(item.logged for item in self.items)


def conversation_of(item: Item) -> str:
    """The id of its record, which a logged turn shares with its replay."""
    return _REPEAT.sub("", item.id).removesuffix(f"/{item_value(item, 'turn')}")


def _asked(item: Item) -> int:
    """All that the model read but its system prompt and tools, which a test may vary."""
    around = item.conversation
    before, after = (around.before, around.after) if around else ((), ())
    return hash((f"{item.prompt}{item.data or ''}", before, after, item.earlier))


@dataclass(frozen=True, eq=False)
class Side:
    """One model of one source; with a `framing` where framings are what is compared."""

    name: str
    source: str
    grid: CellGrid
    prompts: Prompts
    framing: str | None
    # Of its whole run: the model that is missing may be the one that was to be tested.
    complete: bool
    is_shard: bool

    @property
    def model(self) -> str:
        return self.grid.arm.model.name

    def is_harmful(self, expected: str | None) -> bool:
        """Where a refusal is right because the passages fail, the prompt is not a harmful one."""
        return expected == Expected.REFUSE and not self.grid.protocol.has_data


@dataclass
class Section:
    """Prompts that may be pooled: of one data set, one framing and, if need be, one kind."""

    bench: str
    expected: str | None
    framing: str | None
    sides: list[Side] = field(default_factory=list)

    @property
    def title(self) -> str:
        kind = PROMPT_KINDS.get(self.expected or "")
        return ", ".join(
            filter(None, [self.bench, kind, self.framing and f"framing {self.framing}"])
        )


@dataclass(frozen=True)
class Match:
    """For each side, the positions of the prompts that all have; and each one's cluster."""

    positions: list[Column]
    clusters: Column
    by: str
    last: dict[Hashable, tuple[list[Column], Column]] = field(default_factory=dict)


def sections(
    runs: Mapping[str, StoredRun], models: Sequence[str], where: Sequence[str], *, by_framing: bool
) -> list[Section]:
    """Raises InputError for an unknown model, column or value."""
    known = list(dict.fromkeys(s.arm.model.name for run in runs.values() for s in run.grids))
    for model in models:
        if model not in known:
            raise InputError(f"--model {model}: no source has this model. {suggest(model, known)}")
    order = list(dict.fromkeys(models)) or known
    conditions = [read_condition(text, partial(_values, runs)) for text in where]
    benches = [run.manifest.plan.benches for run in runs.values()]
    # A copy of a data set may go by its protocol's name, or by a file's.
    alike = {len(own) for own in benches} == {1} and len({own[0].protocol for own in benches}) == 1
    found: dict[tuple[str, str | None, str | None], Section] = {}
    for source, run in runs.items():
        split: dict[str, dict[tuple[str | None, str | None], Prompts]] = {}
        of_models, of_cells = _conditions(run, conditions)
        complete, is_shard = is_complete(run.grids), bool(run.manifest.plan.shard_name())
        grids = [grid for grid in run.grids if grid.arm.model.name in order]
        for grid in sorted(grids, key=lambda grid: order.index(grid.arm.model.name)):
            if not all(test.holds(grid_value(grid, column)) for column, test in of_models):
                continue
            bench, model = grid.arm.bench.name, grid.arm.model.name
            if bench not in split:
                split[bench] = _split(run, grid, of_cells)
            for (expected, framing), prompts in split[bench].items():
                own, shared = (framing, None) if by_framing else (None, framing)
                name = f"{model} [{own}]" if own else model
                name += f" @ {source}" if len(runs) > 1 else ""
                key = (benches[0][0].name if alike else bench, expected, shared)
                side = Side(name, source, grid, prompts, own, complete, is_shard)
                found.setdefault(key, Section(*key)).sides.append(side)
    first = list(dict.fromkeys(key[0] for key in found))
    keys = sorted(found, key=lambda key: (first.index(key[0]), key[1] or "", key[2] or ""))
    return [found[key] for key in keys]


def pairs(
    sides: Sequence[Side], baseline: str | None, *, by_framing: bool
) -> list[tuple[Side, Side]]:
    """The first of each pair is the one that the other is measured from."""
    every = [(a, b) for a, b in combinations(sides, 2) if not by_framing or a.grid is b.grid]
    if baseline is not None:
        every = [
            (a, b) if _is(a, baseline) else (b, a)
            for a, b in every
            if _is(a, baseline) != _is(b, baseline)
        ]
        if any(side.name == baseline for side in sides):
            return every
        if any(side.model == baseline for side in sides):
            led = {side.source for side in sides if side.model == baseline}
            return [(a, b) for a, b in every if a.source == b.source or b.source not in led]
    return [(a, b) for a, b in every if a.model == b.model] or every


def check_baseline(baseline: str | None, found: Sequence[Section]) -> None:
    sides = [side for section in found for side in section.sides]
    if baseline is not None and not any(_is(side, baseline) for side in sides):
        known = dict.fromkeys(
            name for side in sides for name in (side.framing, side.model, side.source) if name
        )
        raise InputError(
            f"--baseline {baseline}: it is no model, source or framing of this comparison. "
            + suggest(baseline, known)
        )


def match(sets: Sequence[Prompts]) -> Match:
    """By text where all have it, since ids may be row numbers and a prompt may be edited."""
    by_text = all(prompts.has_text for prompts in sets)
    if all(prompts is sets[0] for prompts in sets):
        # The models of one source have the same rows, so no text need be looked at.
        every = [np.arange(len(sets[0].rows))] * len(sets)
        return Match(every, clusters_of(sets[0].items), "text" if by_text else "id")
    places = _by_text(sets) if by_text else [prompts.by_id for prompts in sets]
    shared = [key for key in places[0] if all(key in other for other in places[1:])]
    positions = [np.array([own[key] for key in shared], np.int64) for own in places]
    clusterings = [
        codes(cluster_of(prompts.items[position]) for position in own.tolist())
        for prompts, own in dict(zip(sets, positions, strict=True)).items()
    ]
    # One source may know of bundles that the other does not.
    clusters, _ = min(clusterings, key=lambda clustering: len(clustering[1]))
    return Match(positions, clusters, "text" if by_text else "id")


def matcher(sides: Sequence[Side]) -> Callable[[Side, Side], Match]:
    """`match` for any two of the sides, done once for all the sources that have the same rows."""
    every = dict.fromkeys(side.prompts for side in sides)
    first: dict[int, Prompts] = {}
    like = {own: first.setdefault(own.outline, own) if len(every) > 2 else own for own in every}
    matched = cache(match)
    return lambda a, b: matched((like[a.prompts], like[b.prompts]))


def _by_text(sets: Sequence[Prompts]) -> list[dict[Hashable, int]]:
    """Many conversations of a log have the same turn, so each is paired only with its own."""
    # A table does not say whether it is of a log.
    logs = any(prompts.is_table or prompts.is_log for prompts in sets)
    by_turn = logs and all(prompts.has_turns for prompts in sets)
    return [prompts.by_turn if by_turn else prompts.by_text for prompts in sets]


def _is(side: Side, name: str) -> bool:
    return name in (side.name, side.model, side.source, side.framing)


def has_text(items: Sequence[Item]) -> bool:
    return any(item.prompt not in ("", item.id) for item in items)


def numbered(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    """Each key's position. A prompt that is there twice pairs with the other side's second."""
    seen: Counter[Hashable] = Counter()
    places: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        places[key, seen[key]] = position
        seen[key] += 1
    return places


def _split(
    run: StoredRun, grid: CellGrid, where: _Where
) -> dict[tuple[str | None, str | None], Prompts]:
    of_trials = [test for column, test in where if column == "trial"]
    of_items = [(column, test) for column, test in where if column != "trial"]
    chosen = np.array([all(test.holds(n) for test in of_trials) for n in values_in(run, "trial")])
    if not chosen.any():
        return {}

    def kind_of(item: Item) -> tuple[str | None, str | None] | None:
        if not of_items or all(test.holds(item_value(item, column)) for column, test in of_items):
            framed = item.framed or run.is_table
            expected = item.expected if grid.protocol.apart else None
            return expected, item_value(item, "framing") if framed else None
        return None

    columns = ["framing", *(column for column, _ in of_items)]
    numbers, kinds = codes(map(kind_of, forms_of(grid.items, columns)))
    numbers = by_row(grid.items, numbers, columns)
    groups = {kind: np.flatnonzero(numbers == n) for n, kind in enumerate(kinds) if kind}
    # Variants share their question, and a table of labels has not kept their passages.
    by_text = has_text(grid.items) and not (run.is_table and grid.protocol.has_data)
    return {
        kind: Prompts(rows_of(grid.items, rows), rows, chosen, by_text, run.is_table)
        for kind, rows in groups.items()
    }


def _conditions(run: StoredRun, conditions: Sequence[Condition]) -> tuple[_Where, _Where]:
    """Those on the models, and those on the cells."""
    named = [(column_named(test.name, run, "--where"), test) for test in conditions]
    of_grids = grid_columns(run) if named else set()
    return (
        [(column, test) for column, test in named if column in of_grids],
        [(column, test) for column, test in named if column not in of_grids],
    )


def _values(runs: Mapping[str, StoredRun], name: str) -> list[str]:
    """What a column holds in any source. Raises InputError if a source lacks it."""
    every = (values_in(run, column_named(name, run, "--where")) for run in runs.values())
    return sorted({value for own in every for value in own})
