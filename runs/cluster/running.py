"""Runs cells on a worker. Their `call` asks the driver for leave, and sends it finished lines."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count, repeat
from time import time

from demur.engine.calls import Call, Outcome, Postponed, Reply, Request
from demur.engine.codec import Decoder
from demur.engine.deadlines import Deadlines
from demur.engine.leasing import claim_for
from demur.engine.room import with_room
from demur.engine.seams import Failure
from demur.runs.cluster.messages import Dealt, Ended, Orders
from demur.runs.cluster.outbox import Outbox
from demur.runs.plan.plan import Plan
from demur.runs.store.lines import sealed
from demur.runs.store.packed_items import ITEM_LINES
from demur.runs.sweep.cells import Cells, judges_only
from demur.runs.sweep.pricing import tariff_for

_REPLIES: Decoder[Reply] = Decoder(Reply)
# What the driver says to a claim: the room to send it with, how it ended, or that its line is kept.
_Word = int | bytes | None
_KEPT = b""


def makers_of(plan: Plan) -> list[Cells]:
    """It loads the protocols and the offline judge, so keep it off the event loop."""
    for labels in plan.label_sets.values():
        if labels.offline_version is not None:
            labels.classes().assess("Yes.", "Is it loaded?")
    return [Cells(plan, arm) for arm in plan.arms()]


class Runner:
    def __init__(
        self,
        plan: Plan,
        makers: Sequence[Cells],
        send: Callable[[Request], Awaitable[Reply | Failure]],
        outbox: Outbox,
    ) -> None:
        self._makers = makers
        self._send = send
        self._outbox = outbox
        self._tariff = tariff_for(plan, (), ())
        self._deadlines = Deadlines(plan.limits.timeout_s)
        self._loop = asyncio.get_running_loop()
        self._ids = count()
        self._cells: dict[int, asyncio.Task[None]] = {}
        self._asked: dict[int, asyncio.Future[_Word]] = {}

    def obey(self, orders: Orders) -> None:
        for claim, word in (*orders.go, *orders.answers, *zip(orders.kept, repeat(_KEPT))):
            # A process that is ending cancels all of its tasks.
            if not (asked := self._asked.pop(claim)).done():
                asked.set_result(word)
        for cell in orders.cells:
            self._cells[cell.id] = self._loop.create_task(self._run(cell))

    def close(self) -> None:
        for task in self._cells.values():
            task.cancel()

    async def _run(self, cell: Dealt) -> None:
        call: Call = partial(self._call, cell.id)
        line = None
        try:
            item = ITEM_LINES.decode(cell.item)
            call = call if cell.asking else partial(judges_only, call)
            line = sealed(await self._makers[cell.arm].run(call, item, cell.trial))
        except Postponed:
            pass
        except Exception as error:
            # Its message could hold a key.
            self._outbox.events.bug = type(error).__name__
        del self._cells[cell.id]
        self._outbox.news.results.append((cell.id, line))
        self._outbox.stir()

    async def _call(self, cell: int, request: Request) -> Reply:
        claim = claim_for(next(self._ids), cell, request)
        self._outbox.news.claims.append(claim)
        word = await self._ask(claim.id)
        if isinstance(word, int):
            reply = await self._attempt(claim.id, claim.key, with_room(request, word))
            word = await self._ask(claim.id)
            if reply and word == _KEPT:
                return reply
        if not isinstance(word, bytes):
            raise Postponed
        return _REPLIES.decode(word)

    def _ask(self, claim: int) -> asyncio.Future[_Word]:
        word = self._asked[claim] = self._loop.create_future()
        self._outbox.stir()
        return word

    async def _attempt(self, claim: int, key: str, sent: Request) -> Reply | None:
        """The reply, if it is the usual kind. Of any other end, the driver makes what it will."""
        task, came = self._deadlines.begin(self._loop.time()), None
        try:
            came = await self._send(sent)
        except asyncio.CancelledError:
            if not self._deadlines.end(task):
                raise
        else:
            self._deadlines.end(task)
        if not isinstance(came, Reply):
            self._outbox.events.strays.append(Ended(claim, None, came))
            return None
        if came.outcome is not Outcome.ANSWERED or came.tier:
            self._outbox.events.strays.append(Ended(claim, came, None))
            return None
        came.cost_usd = self._tariff.cost_usd(sent.model, came)
        came.key, came.model, came.role = key, sent.model, sent.role
        came.room, came.effort = sent.room, sent.settings.effort
        came.time = round(time() * 1e3) / 1e3
        self._outbox.news.replies.append((claim, sealed(came)))
        return came
