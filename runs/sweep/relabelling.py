"""Moves a run to the installed version of the offline judge, since no other can give a label."""

from collections.abc import Sequence

from msgspec.structs import replace

from demur.judges.cascade import ROUTE, Route
from demur.judges.offline import judge as offline
from demur.runs.plan.plan import Plan, RedoKind, is_outdated
from demur.runs.plan.planning import add_label_set
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import Notify


def relabel(plan: Plan, grids: Sequence[CellGrid], notify: Notify, *, wanted: bool) -> bool:
    """Says whether the plan has new label sets, so that its grids must be read again.

    Unless that is `wanted`, labels stay for as long as the offline judge has nothing to label.
    """
    own = [g for g in grids if g.protocol.judged and g.label_set.offline_version is not None]
    old = [grid for grid in own if is_outdated(grid.label_set.offline_version)]
    if not old or not (wanted or any(grid.to_do.any() for grid in own)):
        return False
    for key in dict.fromkeys(grid.arm.bench.label_set for grid in old):
        was, moving = plan.label_sets[key], [g for g in old if g.arm.bench.label_set == key]
        new_key = add_label_set(plan, replace(was, offline_version=offline.VERSION))
        for grid in moving:
            grid.arm.bench.label_set = new_key
        # Without its rounds, the new label set would lack the verdicts that they paid for.
        plan.redos = [
            replace(redo, keys=sorted({*redo.keys, new_key}))
            if redo.what is RedoKind.UNJUDGED and key in redo.keys
            else redo
            for redo in plan.redos
        ]
        notify(
            f"Warning: version {offline.VERSION} of the offline judge labels every stored reply "
            f"again, so the scores may change. The labels by version {was.offline_version} stay, "
            f"as DIR@{list(plan.label_sets).index(key) + 1}. No stored call is bought again."
        )
        if settled := sum(int((grid.mark(ROUTE) == Route.SETTLED).sum()) for grid in moving):
            notify(
                f"Of the {settled:,} replies that the cascade had settled, those that this version "
                "doubts go to your judges."
            )
    return True
