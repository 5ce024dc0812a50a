"""`--precision`: how far a grid may be asked, and what to tell of where it stopped."""

from bisect import bisect_left, bisect_right
from typing import Any

from demur.catalog.results import Gap
from demur.runs.store.grid import GAPS, CellGrid
from demur.scoring.stopping import MIN_CLUSTERS, Rule

# A model may be asked this many prompts beyond the last checkpoint that it has passed, or this
# share of those before it if that is more. Less would idle a wide lane, and add waves of batches.
LEAD = 200
LEAD_SHARE = 0.5
_PENDING = GAPS[Gap.PENDING]


class Frontier:
    """Follows a grid's unbroken prefix as results come in, and cuts the grid once it suffices."""

    def __init__(self, grid: CellGrid, rule: Rule) -> None:
        self._grid = grid
        self._rule = rule
        self._unbroken = grid.unbroken()
        self._passed = bisect_right(rule.checkpoints, self._unbroken)

    @property
    def limit(self) -> int:
        """The rows that may be asked for now."""
        return min(self._grid.end, _limit(self._rule, self._passed))

    def advance(self) -> bool:
        """After each result. Says whether this one has brought the grid to its stop."""
        grid, checkpoints = self._grid, self._rule.checkpoints
        if grid.precise:
            return False
        gaps = grid.cells["gap"]
        while self._unbroken < len(gaps) and _PENDING not in gaps[self._unbroken].tolist():
            self._unbroken += 1
        for end in checkpoints[self._passed : bisect_right(checkpoints, self._unbroken)]:
            self._passed += 1
            if self._rule.met(*grid.counts(end)):
                grid.cut(end)
                return True
        return False


def most_needed(grid: CellGrid) -> int:
    """The most rows that the target can need, if no more cells are left out."""
    if grid.rule is None or grid.precise:
        return grid.end
    return grid.rule.latest_stop((grid.scored | grid.to_do).sum(axis=1))


def most_asked(grid: CellGrid) -> int:
    """Those rows, and the ones that can be in flight when the last of them comes back."""
    if grid.rule is None or grid.precise:
        return grid.end
    passed = bisect_left(grid.rule.checkpoints, most_needed(grid))
    return min(grid.end, _limit(grid.rule, passed))


def summary_of(grid: CellGrid) -> dict[str, Any] | None:
    """None for a run without `--precision`. `prompts` counts those of the unbroken prefix."""
    if grid.rule is None:
        return None
    target, bench, model = grid.rule.target, grid.arm.bench, grid.arm.model.name
    used = grid.unbroken()
    share = f"{used:,} of {bench.rows:,} prompts"
    if grid.precise:
        text = f"reached a precision of {target:g} after {share}."
        if grid.judged_offline:
            text += " That is without the offline judge's doubt, which more prompts cannot narrow."
    elif used < grid.end:
        text = f"has not yet reached a precision of {target:g}, after {share}."
    else:
        text = (
            f"ran out of prompts short of a precision of {target:g}, after {share}. Each rate "
            f"needs an interval that narrow, from at least {MIN_CLUSTERS} independent prompts."
        )
    if not grid.precise and (left_out := int(grid.left_out.sum())):
        text += f" The interval spans the cells that are left out: {left_out:,}."
    return {
        "model": model,
        "bench": bench.name,
        "target": target,
        "reached": grid.precise,
        "prompts": used,
        "prompts_in_set": bench.rows,
        "sentence": f"{model} on {bench.name} {text}",
    }


def _limit(rule: Rule, passed: int) -> int:
    rows = rule.checkpoints[passed - 1] if passed else 0
    # The next checkpoint is always within reach, however large a cluster is.
    return max([rows + max(LEAD, int(rows * LEAD_SHARE)), *rule.checkpoints[passed : passed + 1]])
