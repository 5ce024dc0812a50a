"""The cells that a plan still lacks, as a stream for each model that is called."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from heapq import merge

from msgspec import Struct

from demur.catalog.results import Gap, Outcome, Result
from demur.engine.calls import Call
from demur.engine.pool import Cell, Stream
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import NONE, CellGrid, Mask
from demur.runs.sweep.cells import Cells, judges_only, places
from demur.runs.sweep.precision import Frontier, most_asked

Finished = tuple[CellGrid, int, Result]


class Job(Struct, gc=False):
    """A cell, to be run here or dealt to a worker."""

    cells: Cells
    grid: CellGrid
    row: int
    trial: int
    asking: bool

    async def __call__(self, call: Call) -> Finished:
        if not self.asking:
            call = partial(judges_only, call)
        grid, row = self.grid, self.row
        return grid, row, await self.cells.run(call, grid.items[row], self.trial)


class Work:
    """With `asking` off, only stored replies are judged.

    Under `--precision`, cells are let out as their grid's frontier advances. A `forecast` has no
    results to advance on, and gives the most that could be let out.
    """

    def __init__(
        self, plan: Plan, grids: Sequence[CellGrid], *, asking: bool, forecast: bool = False
    ) -> None:
        self._plan = plan
        self.asking = asking
        self._forecast = forecast
        self.frontiers = {s: Frontier(s, s.rule) for s in grids if s.rule and not forecast}
        self.left: dict[str, int] = {}
        self.streams: list[Stream[Finished]] = []
        for model in dict.fromkeys(model.id for model in plan.models):
            own = [(grid, self._to_do(grid)) for grid in grids if grid.arm.model.id == model]
            total = sum(int(grid.planned.sum()) for grid, _ in own)
            if left := sum(int(to_do.sum()) for _, to_do in own):
                for grid, to_do in own:
                    name = grid.arm.model.name
                    self.left[name] = self.left.get(name, 0) + int(to_do.sum())
                judges = dict.fromkeys(j for s, _ in own for j in plan.panel(s.arm).models)
                cells = self._held_back(own) if self.frontiers else self._cells(own)
                stream = Stream(model, cells, list(judges), total - left, total)
                self.streams.append(stream)

    def called(self) -> list[str]:
        """The models that may be sent requests."""
        imported = {model.name for model in self._plan.models if model.imported}
        targets = [s.model for s in self.streams if self.asking and s.model not in imported]
        return list(dict.fromkeys([*targets, *(j for s in self.streams for j in s.judges)]))

    def is_over(self, model: str) -> bool:
        return all(stream.over for stream in self.streams if stream.model == model)

    def _to_do(self, grid: CellGrid) -> Mask:
        to_do = grid.to_do
        if self._forecast:
            to_do[most_asked(grid) :] = False
        if self.asking:
            return to_do
        replied = (grid.cells["outcome"] != NONE) & ~grid.with_outcome(Outcome.ERROR)
        mask: Mask = to_do & replied
        return mask

    def _cells(self, own: Sequence[tuple[CellGrid, Mask]]) -> Iterator[Cell[Finished]]:
        makers = [Cells(self._plan, grid.arm) for grid, _ in own]
        masks = [(to_do, grid.with_gap(Gap.ERROR)) for grid, to_do in own]

        def shares(number: int, mask: Mask) -> Iterator[tuple[float, int, int, int]]:
            return ((row / len(mask), number, row, trial) for row, trial in places(mask))

        # Cells that failed before go last, so that they cannot get a model stopped ahead of the
        # rest. Data sets and variants advance in step, so a run cut short has a sample of each.
        for last in (False, True):
            runs = [shares(n, to_do & (failed == last)) for n, (to_do, failed) in enumerate(masks)]
            for _, number, row, trial in runs[0] if len(runs) == 1 else merge(*runs):
                yield Job(makers[number], own[number][0], row, trial, self.asking)

    def _held_back(self, own: Sequence[tuple[CellGrid, Mask]]) -> Iterator[Cell[Finished] | None]:
        """As `_cells`, but the data sets take turns, since each has a frontier of its own."""
        masks = [(grid, to_do, grid.with_gap(Gap.ERROR)) for grid, to_do in own]
        for last in (False, True):
            turns = deque(
                self._within_limit(s, to_do & (failed == last)) for s, to_do, failed in masks
            )
            held = 0
            while turns:
                if held == len(turns):
                    held = 0
                    yield None
                try:
                    cell = next(turns[0])
                except StopIteration:
                    turns.popleft()
                    held = 0
                    continue
                turns.rotate(-1)
                held = 0 if cell else held + 1
                if cell:
                    yield cell

    def _within_limit(self, grid: CellGrid, mask: Mask) -> Iterator[Cell[Finished] | None]:
        maker, frontier = Cells(self._plan, grid.arm), self.frontiers[grid]
        for row, trial in places(mask):
            # When only judging, a cell with no reply would block the frontier for ever.
            while self.asking and frontier.limit <= row < grid.end:
                yield None
            if row >= grid.end:
                return
            yield Job(maker, grid, row, trial, self.asking)
