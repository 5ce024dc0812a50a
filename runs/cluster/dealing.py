"""Deals a pass's cells to the workers' blocks, and keeps the lines that they send back."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from math import ceil
from typing import Any

from msgspec import Struct

from demur.engine.errors import WriteError
from demur.engine.lane import Lane
from demur.engine.leasing import Desk
from demur.engine.money.budget import Account
from demur.engine.pool import Stream, pool_size
from demur.engine.stops import RUN
from demur.runs.cluster.blocks import Block, Blocks
from demur.runs.cluster.link import Link
from demur.runs.cluster.messages import Dealt, Ended, News
from demur.runs.plan.plan import Arm
from demur.runs.store.grid import CellGrid
from demur.runs.store.packed_items import line_at
from demur.runs.sweep.work import Finished, Job

Keep = Callable[[Sequence[Job], Sequence[bytes]], None]

# A cell whose workers have died this often may be what kills them. It is left for a resume.
_MOST_LOSSES = 20
_TICK_S = 0.25


@dataclass(slots=True)
class _Hand:
    """One model's stream, with its cells that are still to be drawn and those that are out."""

    stream: Stream[Finished]
    lane: Lane
    judges: list[tuple[Lane, int]]
    left: int
    out: int = 0


class _Cell(Struct, gc=False):
    job: Job
    account: Account
    hand: _Hand
    block: Block | None = None
    losses: int = 0


class Dealer:
    def __init__(self, blocks: Blocks, desk: Desk, arms: Sequence[Arm]) -> None:
        self._blocks = blocks
        self._desk = desk
        self._stops, self._budget = desk.caller.stops, desk.caller.budget
        self._arm_of: Callable[[CellGrid], int] = cache(lambda grid: arms.index(grid.arm))
        self._hands: list[_Hand] = []
        self._keep: Keep = lambda _jobs, _lines: None
        self._ids = count()
        self._ready: deque[_Cell] = deque()
        self._dealt: defaultdict[Link, dict[int, _Cell]] = defaultdict(dict)
        # The cells of lost workers. Each is dealt again once its calls have been seen to.
        self._orphans: dict[int, _Cell] = {}
        self._over = asyncio.Event()
        self._due = False
        self._bug: Exception | None = None
        desk.changed, desk.failed = self.review, self._fail
        self._stops.watchers.append(self.review)
        if self._budget:
            # Until a cell's next claim has come, the budget cannot tell that none could go on.
            self._budget.expects = lambda: self._out() > desk.slow_calls

    async def run(self, streams: Sequence[Stream[Finished]], keep: Keep) -> None:
        """As `run_cells`."""
        lanes = self._desk.caller.lanes
        if self._budget:
            self._budget.follow({stream.model: (stream.done, stream.total) for stream in streams})
        sharing = Counter(judge for stream in streams for judge in stream.judges)
        self._hands = [
            _Hand(s, lanes[s.model], [(lanes[j], sharing[j]) for j in s.judges], s.total - s.done)
            for s in streams
        ]
        self._keep = keep
        self._over.clear()
        self._blocks.expect(self._left)
        try:
            while not self._over.is_set():
                self._go_on()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._over.wait(), _TICK_S)
                # Cells are not kept for ever for a worker whose next block does not come.
                self._deal(None, len(self._ready) + self._out())
        except asyncio.CancelledError:
            self._stops.stop(RUN)
            self._desk.cancel()
            raise
        finally:
            self._hands = []
        if self._bug:
            raise self._bug

    def hear(self, link: Link, news: News, strays: Sequence[Ended]) -> None:
        """Replies are written before their places go to other calls."""
        desk, cells = self._desk, self._dealt[link]
        try:
            for one in strays:
                desk.stray(link, one.id, one.reply or one.failure)
            desk.settle(link, news.replies)
            desk.claim(link, news.claims, cells)
            self._finish(cells, news.results)
        except Exception as error:
            self._fail(error)
        self._go_on(link)

    def lose(self, link: Link) -> None:
        unsent = {claim for claim, _ in link.orders.go}
        for claim in [*link.flying]:
            self._desk.stray(link, claim, link.failure(sent=claim not in unsent))
        self._desk.dismiss(link)
        self._orphans |= self._dealt.pop(link, {})
        self.review()

    def review(self) -> None:
        """Soon, and once for however many changes, see what may go on."""
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._review)

    def _review(self) -> None:
        self._due = False
        self._go_on()

    def _go_on(self, heard: Link | None = None) -> None:
        try:
            self._desk.serve(heard)
            if self._orphans:
                self._adopt()
            self._draw()
            self._deal(heard, ceil(self._out() / max(len(self._blocks.serving()), 1)))
            if self._budget:
                self._budget.review()
        except Exception as error:
            self._fail(error)
        busy = any(link.load for link in self._dealt) if self._bug else self._out()
        if not busy and (self._bug or not self._desk.slow_calls):
            self._over.set()

    def _finish(self, cells: dict[int, _Cell], results: Sequence[tuple[int, bytes | None]]) -> None:
        jobs, lines, blocks = [], [], set()
        for number, line in results:
            cell = cells.pop(number)
            if line is not None:
                jobs.append(cell.job)
                lines.append(line)
            if block := cell.block:
                block.running -= 1
                blocks.add(block)
            self._close(cell, line is not None)
        for block in blocks:
            self._blocks.end_if_idle(block)
        try:
            if lines:
                self._keep(jobs, lines)
        except WriteError as error:
            self._stops.stop(RUN, str(error))

    def _close(self, cell: _Cell, finished: bool) -> None:
        cell.hand.out -= 1
        if self._budget:
            self._budget.close(cell.account, finished=finished)

    def _adopt(self) -> None:
        for number in sorted(self._orphans.keys() - self._desk.slow_cells(), reverse=True):
            cell = self._orphans.pop(number)
            cell.losses += 1
            if cell.losses < _MOST_LOSSES:
                self._ready.appendleft(cell)
            else:
                self._close(cell, False)

    def _draw(self) -> None:
        """The models take turns, so that the budget hears of them all at once."""
        spent, ready = bool(self._budget and self._budget.exhausted), self._ready
        drawn: list[tuple[int, _Cell]] = []
        for hand in self._hands:
            lane, stream = hand.lane, hand.stream
            if lane.stopped or spent:
                hand.left = 0
            else:
                # As many again as the lane has places, so that their claims are at hand.
                size = pool_size(lane, hand.judges, 0) + lane.width.now
                for turn in range(size - hand.out):
                    job: Any = next(stream.cells, False)
                    if not job:
                        hand.left = 0 if job is False else hand.left
                        break
                    drawn.append((turn, _Cell(job, Account(lane.model), hand)))
                    hand.out += 1
                    hand.left -= 1
        if len(self._hands) > 1:
            drawn.sort(key=lambda pair: pair[0])
        ready.extend([cell for _, cell in drawn])
        if ready and any(hand.lane.stopped for hand in self._hands):
            for cell in [cell for cell in ready if cell.hand.lane.stopped]:
                self._close(cell, False)
            self._ready = deque(cell for cell in ready if not cell.hand.lane.stopped)
        for hand in self._hands:
            hand.stream.over = not hand.out

    def _deal(self, heard: Link | None, share: int) -> None:
        """No worker gets over its `share`. The one that is being answered costs no message."""
        ready, dealt, blocks, arm_of = self._ready, self._dealt, self._blocks, self._arm_of
        if not ready:
            return
        for link in sorted(blocks.open, key=lambda link: (link is not heard, len(dealt[link]))):
            block, own, orders = blocks.open[link], dealt[link], link.orders.cells
            if link.troubled or (many := min(len(ready), block.room, share - len(own))) <= 0:
                continue
            for _ in range(many):
                own[number := next(self._ids)] = cell = ready.popleft()
                cell.block, job = block, cell.job
                item = line_at(job.grid.items, job.row)
                orders.append(Dealt(number, arm_of(job.grid), item, job.trial, job.asking))
            blocks.take(block, many)
            link.wake()
        if not self._left():
            blocks.supply()

    def _out(self) -> int:
        return sum(hand.out for hand in self._hands)

    def _left(self) -> int:
        return sum(hand.left for hand in self._hands) + len(self._ready) + len(self._orphans)

    def _fail(self, error: Exception) -> None:
        """A bug must not cost the replies that are on their way."""
        if self._bug is None:
            self._bug = error
            self._stops.stop(RUN, "Something unexpected went wrong. Waiting for calls in flight.")
