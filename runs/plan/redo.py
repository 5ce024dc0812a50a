"""`--redo`: further rounds of asking, for just the cells that need one.

A round is part of the plan, so it is resumed like any other work. A higher cap or another effort
given with it belongs to the round, and the replies that were good the first time stand.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from demur.engine.calls import Settings
from demur.runs.plan.plan import Plan, Redo, RedoKind
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import Notify


def allowance(settings: Settings) -> Settings:
    """The settings that a round may change."""
    return Settings(max_tokens=settings.max_tokens, effort=settings.effort)


def first_settings(
    old: Plan, keys: Collection[str], before: Settings, wanted: Settings, *, redoing: bool
) -> Settings:
    """`wanted`, but with the old cap and effort where the new ones are a round's."""
    of_a_round = any(
        redo.settings == allowance(wanted) and not set(redo.keys).isdisjoint(keys)
        for redo in old.redos
    )
    if redoing or (of_a_round and allowance(wanted) != Settings()):
        return replace(wanted, max_tokens=before.max_tokens, effort=before.effort)
    return wanted


def add_round(
    plan: Plan,
    grids: Sequence[CellGrid],
    what: RedoKind,
    models: Mapping[str, Settings],
    notify: Notify,
) -> None:
    """Ask again for these models' cells, with each one's (or its judges') new allowance."""
    rounds: defaultdict[Settings, list[str]] = defaultdict(list)
    cells = 0
    grids = [grid for grid in grids if grid.arm.model.name in models]
    unfinished = {
        (key, redo.settings)
        for grid in grids
        for number, redo in plan.redos_of(grid.arm).items()
        if redo.what is what and grid.awaiting_redo(number).any()
        for key in redo.keys
    }
    for grid in grids:
        key = grid.arm.bench.label_set if what is RedoKind.UNJUDGED else grid.arm.key
        settings = allowance(models[grid.arm.model.name])
        if (key, settings) in unfinished:
            notify(f"Finishing the earlier --redo {what} for {grid.arm.model.name}.")
            cells += 1
        elif due := int(grid.due_for(what).sum()):
            notify(f"Asking again for {due:,} {what} cells of {grid.arm.model.name}.")
            cells += due
            rounds[settings].append(key)
    plan.redos += [Redo(what, sorted(set(keys)), settings) for settings, keys in rounds.items()]
    if not cells:
        notify(f"No cell is {what}, so there is nothing to redo.")
