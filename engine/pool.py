"""Runs lazily made cells on a bounded pool of workers for each model."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Generic, TypeVar

from demur.engine.caller import Caller
from demur.engine.calls import Call, Postponed
from demur.engine.errors import WriteError
from demur.engine.lane import Lane
from demur.engine.money.budget import Account
from demur.engine.stops import RUN

R = TypeVar("R")

Cell = Callable[[Call], Awaitable[R]]

# Calls that wait to be tried again leave their places to others, up to this many for each place.
_MOST_PAUSING = 4


@dataclass
class Stream(Generic[R]):
    """The cells that ask one model, in order, and the other models that they go on to call.

    `cells` may give None for "not yet". It is asked again whenever one of its cells ends, so
    nothing waits on it: with no cell left running, the stream is `over`.
    """

    model: str
    cells: Iterator[Cell[R] | None]
    judges: Sequence[str] = ()
    # How far along the model is, for keeping the models in step under a budget.
    done: int = 0
    total: int = 1
    over: bool = False


async def run_cells(
    caller: Caller, streams: Sequence[Stream[R]], keep: Callable[[R], None]
) -> None:
    """Pass each cell's result to `keep`, until the cells, their lanes or the money run out."""
    if caller.budget is not None:
        caller.budget.follow({stream.model: (stream.done, stream.total) for stream in streams})
    sharing = Counter(judge for stream in streams for judge in stream.judges)
    try:
        async with asyncio.TaskGroup() as tasks:
            for stream in streams:
                pool = _Pool(caller, stream, keep, tasks, sharing)
                pool.grow(pool.size())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    except asyncio.CancelledError:
        caller.stops.stop(RUN)
        raise


class _Pool(Generic[R]):
    """Enough workers to fill the model's lane and its judges' at once, and no more.

    A judge that falls behind pushes back on all its models: each then keeps the workers whose calls
    are in flight, and its `share` of the judges' places. Beyond that share a pool grows only as its
    cells end, so a model that is stopped or away holds nothing that the others could use.
    """

    def __init__(
        self,
        caller: Caller,
        stream: Stream[R],
        keep: Callable[[R], None],
        tasks: asyncio.TaskGroup,
        sharing: Mapping[str, int],
    ) -> None:
        """`sharing` counts the streams that go on to each judge."""
        self._caller = caller
        self._stream = stream
        self._cells = stream.cells
        self._keep = keep
        self._tasks = tasks
        self._lane = caller.lanes[stream.model]
        self._judges = [(caller.lanes[judge], sharing[judge]) for judge in stream.judges]
        self._workers = 0

    def grow(self, size: int) -> None:
        while self._workers < size and (cell := self._draw()):
            self._workers += 1
            self._tasks.create_task(self._work(cell))
        self._stream.over = not self._workers

    def size(self) -> int:
        return pool_size(self._lane, self._judges, self._workers)

    def _draw(self) -> Cell[R] | None:
        budget = self._caller.budget
        if self._lane.stopped or (budget is not None and budget.exhausted):
            return None
        return next(self._cells, None)

    async def _work(self, cell: Cell[R] | None) -> None:
        caller = self._caller
        while cell is not None:
            attempts_before = caller.attempts_ended
            account, finished = Account(self._lane.model), False
            try:
                self._keep(await cell(partial(caller.call, account)))
                finished = True
            except Postponed:
                pass
            except WriteError as error:
                caller.stops.stop(RUN, str(error))
            except Exception:
                # A bug must not cost the replies that are on their way.
                await self._drain()
                raise
            if caller.budget is not None:
                caller.budget.close(account, finished=finished)
            if caller.attempts_ended == attempts_before:
                # A cell replayed from the journal never waits, and would starve the sockets.
                await asyncio.sleep(0)
            size = self.size()
            cell = self._draw() if self._workers <= size else None
            if self._workers < size:
                self.grow(size)
        self._workers -= 1
        self._stream.over = not self._workers
        if self._stream.over and caller.budget is not None:
            caller.budget.review()

    async def _drain(self) -> None:
        self._caller.stops.stop(
            RUN, "Something unexpected went wrong. Waiting for calls in flight."
        )
        while any(lane.in_flight for lane in self._caller.lanes.values()):
            await asyncio.sleep(0.05)


def pool_size(lane: Lane, judges: Sequence[tuple[Lane, int]], now: int) -> int:
    """The cells to keep running. With each judge comes the count of the streams that share it."""
    share, behind = 0, False
    own, most = lane.width.now, _places(lane)
    for judge, streams in judges:
        most += _places(judge)
        # Twice its places, so that the judge has its next calls at hand.
        share += ceil(2 * judge.width.now / streams)
        behind |= judge.waiting > 0
    return min(most, lane.in_flight + share if behind else max(own + share, now + 1))


def _places(lane: Lane) -> int:
    width = lane.width.now
    return width + min(lane.pausing, _MOST_PAUSING * width)
