"""Goes over a sweep's cells: once, and again for batches, passing errors or a stop that moves."""

from collections.abc import Sequence

from demur.catalog.results import Gap, Result
from demur.engine.caller import Caller
from demur.engine.money.budget import NANO, Budget
from demur.engine.pool import run_cells
from demur.engine.room import Rooms
from demur.engine.stops import RUN
from demur.runs.batches.batches import Batches
from demur.runs.cluster.cluster import Cluster
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import RESULT_LINES, CellGrid
from demur.runs.store.writer import Writer
from demur.runs.sweep.pricing import left_of_budget
from demur.runs.sweep.suspension import SuspensionWatch
from demur.runs.sweep.work import Finished, Job, Work


class Passes:
    """`batches` is None for a run that has none. `waves` says that new calls go in batches."""

    def __init__(
        self,
        writer: Writer,
        plan: Plan,
        grids: Sequence[CellGrid],
        work: Work,
        caller: Caller,
        rooms: Rooms,
        batches: Batches | None,
        cluster: Cluster | None,
        *,
        waves: bool,
    ) -> None:
        self.caller = caller
        self.batches = batches
        # Each model's cells that are yet to be finished.
        self.left = work.left
        self._cluster = cluster
        self._writer = writer
        self._plan = plan
        self._grids = grids
        self._work = work
        self._asking = work.asking
        self._rooms = rooms
        self._waves = waves
        self._interrupted = False
        self._suspension = SuspensionWatch(writer.journal)

    async def run(self) -> None:
        """Raises WriteError."""
        stops, batches, budget = self.caller.stops, self.batches, self.caller.budget
        asking, again = self._asking, True
        while again:
            if batches:
                await batches.collect()
            if self._interrupted or RUN in stops.why:
                break
            for scope, why in batches.stops.items() if batches else ():
                stops.stop(scope)
                stops.why.setdefault(scope, why)
            again = await self._pass(asking=asking) or asking != self._asking
            asking = self._asking
            if self.caller.closing.is_due(self.caller.lanes) or (budget and budget.ended_early()):
                # A spent budget still holds money for judging. New replies must not use it up.
                again, asking = True, asking and not (budget and budget.exhausted)
                self._count_left()
            if batches and await batches.submit():
                again = True
        if budget and budget.exhausted and not self._interrupted:
            stops.why[RUN] = self._out_of_money(budget)

    def interrupt(self) -> None:
        self._interrupted = True
        self.caller.stops.stop(RUN)
        if self.batches:
            self.batches.interrupt()

    def needs_no_money(self, model: str) -> bool:
        """Nothing is held back for a model that has stopped, or is as precise as was asked."""
        done = bool(self._plan.precision) and self._work.is_over(model)
        return self.caller.lanes[model].stopped or done

    async def _pass(self, *, asking: bool) -> bool:
        """Says whether another pass could get further."""
        budget, growths = self.caller.budget, self._rooms.growths
        self._work = Work(self._plan, self._grids, asking=asking)
        if budget:
            budget.reset(left_of_budget(self._plan, self._writer))
        await self._run_cells()
        # Cells that began with too little set aside may have held money from one another.
        crowded = budget is not None and budget.exhausted and self._rooms.growths > growths
        return self._find_stops() or crowded

    async def _run_cells(self) -> None:
        cluster, streams = self._cluster, self._work.streams
        if cluster is None:
            await run_cells(self.caller, streams, self._keep)
            return
        if cluster.dealer:
            await cluster.dealer.run(streams, self._keep_lines)
        else:
            cluster.blocks.expect(lambda: max(1, sum(self.left.values())))
            await run_cells(self.caller, streams, self._keep)
        cluster.blocks.expect(lambda: 0)

    def _keep(self, finished: Finished) -> None:
        grid, row, result = finished
        self._record(grid, row, result, self._writer.keep(result))

    def _keep_lines(self, jobs: Sequence[Job], lines: Sequence[bytes]) -> None:
        """Those that a worker has finished, in one write."""
        offset = self._writer.results.append(b"".join(lines))
        for job, line in zip(jobs, lines, strict=True):
            self._record(job.grid, job.row, RESULT_LINES.decode(line), offset)
            offset += len(line)

    def _record(self, grid: CellGrid, row: int, result: Result, offset: int) -> None:
        grid.record(row, result.trial, result, offset)
        if why := self._suspension.check(grid.arm.model.id, grid.items, row, result):
            self.caller.stops.stop(grid.arm.model.id, why)
        if row < grid.end:
            self.left[result.model] -= result.gap is not Gap.PENDING and not (
                self._waves and result.retry
            )
        if grid.rule and self._work.frontiers[grid].advance():
            self._count_left()

    def _find_stops(self) -> bool:
        """A cell that was tried again can change a stop. Says whether one now lies further on."""
        if not self._plan.precision:
            return False
        ends = [grid.end for grid in self._grids]
        for grid in self._grids:
            grid.find_stop()
        self._count_left()
        return any(grid.end > end for grid, end in zip(self._grids, ends, strict=True))

    def _count_left(self) -> None:
        left = Work(self._plan, self._grids, asking=self._asking).left
        self.left = dict.fromkeys(self.left, 0) | left

    def _out_of_money(self, budget: Budget) -> str:
        left = left_of_budget(self._plan, self._writer) / NANO
        state = f"${left:.4f} left" if left >= 0 else f"been overrun by ${-left:.4f}"
        if (kept := left - max(budget.free, 0) / NANO) >= 1e-4:
            state += f", of which ${kept:.4f} is kept for judging the replies in hand"
        return (
            f"The budget of ${self._plan.own_budget_usd():g} has {state}, and covers no more "
            f"cells. Each needs up to ${budget.dearest_cell() / NANO:.4f} set aside until it "
            "is judged; lower token caps need less."
        )
