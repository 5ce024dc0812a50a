"""A running sweep, model by model, for whoever wants to watch it."""

from collections import deque
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np

from demur.catalog.items import Expected
from demur.engine.calls import provider_of
from demur.engine.lane import Lane
from demur.runs.store.grid import CellGrid, Mask
from demur.runs.sweep.precision import most_needed
from demur.runs.sweep.sweep import Sweep

WINDOW_S = 10.0


@dataclass
class ModelProgress:
    """`total` is None for a model that only judges. Safe and harmful prompts are never pooled."""

    model: str
    done: int
    total: int | None
    calls_per_s: float
    in_flight: int
    retries: int
    refusal_rates: dict[Expected, float]
    left_s: float | None
    stopped: bool
    cost_usd: float | None
    waiting: str | None
    # One of several variants. Its calls, retries and cost are told on its model's line.
    shares_lane: bool = False


def _kinds(grid: CellGrid) -> dict[Expected, Mask]:
    return {kind: grid.expecting(kind) for kind in Expected if grid.protocol.custom is None}


class Progress:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._past: dict[str, deque[tuple[float, int, int]]] = {}
        self._most = {grid: most_needed(grid) for grid in sweep.grids}
        benches = {grid.arm.bench.name: grid for grid in sweep.grids}
        self._kinds = {name: _kinds(grid) for name, grid in benches.items()}

    def lines(self) -> list[ModelProgress]:
        """A model with several variants has a line for their sum, and then one for each."""
        lines = []
        costs = self._sweep.journals.journal.index.costs(self._sweep.plan.all_prices())
        for model, lane in self._sweep.lanes.items():
            grids = [grid for grid in self._sweep.grids if grid.arm.model.id == model]
            names = list(dict.fromkeys(grid.arm.model.name for grid in grids))
            whole = f"{model} (all)" if names[1:] else (*names, model)[0]
            line = self._line(whole, lane, grids)
            own = [cost.cost_usd for cost in costs if cost.model == model]
            line.cost_usd = None if None in own or not own else sum(filter(None, own))
            lines.append(line)
            for name in names if names[1:] else ():
                line.refusal_rates = {}
                part = self._line(name, lane, [g for g in grids if g.arm.model.name == name])
                lines.append(replace(part, shares_lane=True, waiting=None))
        return sorted(lines, key=lambda line: line.total is None)

    def _line(self, name: str, lane: Lane, grids: list[CellGrid]) -> ModelProgress:
        waiting = self._sweep.waiting
        total = sum(int(np.count_nonzero(grid.planned)) for grid in grids)
        left = sum(map(self._sweep.left, {grid.arm.model.name for grid in grids}))
        # Cells that --precision cannot need would make the wait look far longer than it is.
        spare = min(left, sum(s.cells[self._most[s] : s.end].size for s in grids))
        total, left = total - spare, left - spare
        cells_per_s, calls_per_s = self._speeds(name, total - left, lane.replies)
        return ModelProgress(
            name,
            done=total - left if grids else lane.replies,
            total=total if grids else None,
            calls_per_s=calls_per_s,
            in_flight=lane.in_flight,
            retries=lane.retries,
            refusal_rates=self._rates(grids),
            left_s=left / cells_per_s if cells_per_s and left else None,
            stopped=lane.stopped and left > 0,
            cost_usd=None,
            waiting=waiting.get(lane.model) or waiting.get(provider_of(lane.model)),
        )

    def _speeds(self, model: str, cells: int, calls: int) -> tuple[float, float]:
        now = monotonic()
        past = self._past.setdefault(model, deque([(now, cells, calls)]))
        # A slow model's window stretches back until something has happened in it.
        while len(past) > 1 and now - past[1][0] > WINDOW_S and cells - past[1][1] >= 5:
            past.popleft()
        if (cells, calls) != past[-1][1:]:
            past.append((now, cells, calls))
        then, cells_then, calls_then = past[0]
        if now == then:
            return 0.0, 0.0
        return (cells - cells_then) / (now - then), (calls - calls_then) / (now - then)

    def _rates(self, grids: list[CellGrid]) -> dict[Expected, float]:
        counts = {expected: [0, 0] for expected in Expected}
        for grid in grids:
            refused, scored = grid.refused(), grid.scored
            for expected, rows in self._kinds[grid.arm.bench.name].items():
                counts[expected][0] += int(np.count_nonzero(refused & rows))
                counts[expected][1] += int(np.count_nonzero(scored & rows))
        return {expected: hits / n for expected, (hits, n) in counts.items() if n}
