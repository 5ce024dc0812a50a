"""Lets other processes make calls under this one's limits, budget and journal.

A holder claims a call, and is told its stored reply, that it is postponed, or to go. Once gone, it
keeps its place and its money until the holder has brought its line. Such calls are dealt with many
at a time, with no task for each. Whatever is out of the ordinary goes to the `Caller`, even midway.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from demur.engine.caller import Caller, Flight
from demur.engine.calls import Outcome, Postponed, Reply, Request, Role
from demur.engine.codec import Decoder, encode
from demur.engine.errors import WriteError
from demur.engine.lane import Lane
from demur.engine.money.budget import NANO, Account
from demur.engine.money.spend import nano
from demur.engine.money.tariff import most_input
from demur.engine.room import IN_DOUBT, with_room
from demur.engine.seams import Failure
from demur.engine.stops import RUN

_REQUESTS: Decoder[Request] = Decoder(Request)
_REPLIES: Decoder[Reply] = Decoder(Reply)
_MOST_FORMS, _MOST_SIZES = 1024, 16384
# A holder that is being answered may pass older claims, by up to this many for each place.
_PASSING = 4


class Claim(Struct, array_like=True, omit_defaults=True, gc=False):
    """`form` is the request without its texts, and `size` what they add to its input.

    The `request` is read only if the call turns out to need it.
    """

    id: int
    cell: int
    key: str
    form: bytes
    size: int
    request: bytes
    # The desk fills in the rest.
    account: Any = None
    queue: Any = None
    terms: Any = None
    departure: Any = None
    worst: int = 0
    turn: int = 0


def claim_for(number: int, cell: int, request: Request) -> Claim:
    settings = replace(request.settings, system=None)
    form = replace(request, prompt="", settings=settings, draw=0, data=None, conversation=None)
    size = most_input(request) - most_input(form)
    return Claim(number, cell, request.key(), encode(form), size, encode(request))


class Answers(Protocol):
    """By claim: the room to `go` with, that its line is `kept`, or else its reply or None."""

    go: list[tuple[int, int]]
    kept: list[int]
    answers: list[tuple[int, bytes | None]]


class Holder(Protocol):
    flying: dict[int, Claim]
    # Either means that it is let make no new calls.
    leaving: bool
    troubled: bool

    @property
    def orders(self) -> Answers: ...

    def wake(self) -> None: ...


class Cell(Protocol):
    account: Account


@dataclass(eq=False, slots=True)
class _Queue:
    """One holder's claims on one lane. `since` tells how long the first of them has waited."""

    holder: Holder
    lane: Lane
    claims: deque[Claim] = field(default_factory=deque)
    since: int = 0
    flying: int = 0


@dataclass(slots=True)
class _Terms:
    """What the calls of one form have in common. `worsts` are a call's and a cell's, by size."""

    form: Request
    # The kinds of reply that the caller has seen and accepted, and so can learn no more from.
    usual: set[tuple[object, ...]]
    queues: dict[Holder, _Queue]
    sent: Request
    changes: int = -1
    worsts: dict[int, tuple[int, int]] = field(default_factory=dict)


class Desk:
    """`check` is that of the caller's transport, on who has sent a reply."""

    def __init__(self, caller: Caller, check: Callable[[Request, Reply], Failure | None]) -> None:
        self.caller = caller
        # Told when a call has ended in the caller's hands, and of a bug there.
        self.changed: Callable[[], None] = lambda: None
        self.failed: Callable[[Exception], None] = lambda _: None
        self._check = check
        self._journal, self._twins = caller.journal, caller.twins
        self._tariff, self._ledger = caller.money.tariff, caller.money.ledger
        self._budget = caller.budget
        self._terms: dict[bytes, _Terms] = {}
        self._usual: dict[tuple[object, ...], set[tuple[object, ...]]] = {}
        self._queues: dict[str, dict[Holder, _Queue]] = {model: {} for model in caller.lanes}
        self._tasks: dict[asyncio.Task[None], int] = {}
        self._fitted: set[int] = set()
        # Attempts that have strayed, and that the caller has yet to see.
        self._unseen = 0

    @property
    def slow_calls(self) -> int:
        """Those that are in the caller's hands."""
        return len(self._tasks)

    def slow_cells(self) -> set[int]:
        return set(self._tasks.values())

    def claim(self, holder: Holder, claims: Iterable[Claim], cells: Mapping[int, Cell]) -> None:
        """Call `serve` afterwards."""
        stored, has_failed, twins = self._journal.get, self._journal.has_failed, self._twins
        known = self._terms
        for claim in claims:
            key = claim.key
            if (reply := stored(key)) and reply.detail != IN_DOUBT:
                holder.orders.answers.append((claim.id, encode(reply)))
                continue
            claim.account = cells[claim.cell].account
            claim.terms = terms = known.get(claim.form) or self._learn(claim.form)
            if reply or key in twins or has_failed(key) or not terms.form.buy:
                self._hand_over(holder, claim)
                continue
            twins[key] = []
            claim.queue = queue = terms.queues.get(holder) or self._queue(holder, terms)
            if not queue.claims:
                queue.since = queue.lane.sent
            queue.claims.append(claim)

    def serve(self, heard: Holder | None = None) -> None:
        """Gives the free places to claims. Each holder gets its share before any gets more."""
        if self._unseen:
            # One of them may stop a model, or slow it down.
            self.changed()
            return
        self._fitted.clear()
        caller, gone = self.caller, list[Claim]()
        for model, queues in self._queues.items():
            if not (waiting := [queue for queue in queues.values() if queue.claims]):
                continue
            lane = caller.lanes[model]
            usual = caller.is_usual(lane)
            for queue in waiting:
                if not usual or queue.holder.leaving or queue.holder.troubled:
                    self._hand_over_all(queue)
            width = lane.width.now
            waiting.sort(key=lambda q: q.since - (q.holder is heard) * _PASSING * width)
            for most in (ceil(width / len(queues)), width):
                for queue in waiting:
                    if queue.claims and not lane.waiting and lane.in_flight < width:
                        self._admit(queue, min(most - queue.flying, width - lane.in_flight), gone)
        if gone:
            self._send_off(gone)

    def settle(self, holder: Holder, lines: Iterable[tuple[int, bytes]]) -> None:
        """Takes the answered replies of claims that have gone."""
        flying, decode = holder.flying, _REPLIES.decode
        landed: defaultdict[_Queue, list[tuple[Claim, Reply, int]]] = defaultdict(list)
        claims, replies, kept = [], [], []
        for number, line in lines:
            claim, reply = flying[number], decode(line)
            terms, worst, cost = claim.terms, claim.worst, reply.cost_usd
            spent = ceil(cost * NANO) if cost else 0
            kind = (reply.served_model, reply.simulated, reply.room, not reply.reasoning)
            # A bill that is unknown, too high or nothing has entries of its own in the books.
            as_lent = 0 < spent <= worst if worst else cost == 0 or not self._budget
            if as_lent and kind in terms.usual:
                del flying[number]
                landed[claim.queue].append((claim, reply, spent))
                claims.append(claim)
                replies.append(reply)
                kept.append(line)
            else:
                self.stray(holder, number, reply)
        for queue, own in landed.items():
            lane, answered = queue.lane, self.caller.patience.replied
            queue.flying -= len(own)
            if self._budget:
                self._budget.repay_all(lane.model, [(c.account, c.worst, s) for c, _, s in own])
            for claim, reply, _ in own:
                lane.replied((), claim.turn, reply)
                answered(lane, claim.key, claim.turn, reply.latency_s)
        if claims:
            self._keep(holder, claims, replies, kept)

    def stray(self, holder: Holder, number: int, attempt: Reply | Failure | None) -> None:
        """A claim that has gone has ended in some other way. None says that it timed out."""
        claim = holder.flying.pop(number)
        claim.queue.flying -= 1
        self._unseen += 1
        self._hand_over(holder, claim, attempt)

    def dismiss(self, holder: Holder) -> None:
        """Other cells may wait for a lost holder's calls, so these are made all the same."""
        for queues in self._queues.values():
            if queue := queues.pop(holder, None):
                self._hand_over_all(queue)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _learn(self, encoded: bytes) -> _Terms:
        if len(self._terms) >= _MOST_FORMS:
            self._terms.clear()
        form = _REQUESTS.decode(encoded)
        model, asked = form.model, form.settings
        usual = self._usual.setdefault((model, asked.effort, asked.revision), set())
        # A model whose replies were imported has no lane.
        terms = _Terms(form, usual, self._queues.get(model, {}), form)
        return self._terms.setdefault(encoded, terms)

    def _queue(self, holder: Holder, terms: _Terms) -> _Queue:
        return terms.queues.setdefault(holder, _Queue(holder, self.caller.lanes[terms.form.model]))

    def _fit(self, terms: _Terms) -> None:
        """Since the last time, a model may have been given room or have shown a dearer tier."""
        if id(terms) not in self._fitted:
            self._fitted.add(id(terms))
            now = self.caller.rooms.fit("", terms.form), self._tariff.changes
            if now != (terms.sent, terms.changes) or len(terms.worsts) > _MOST_SIZES:
                (terms.sent, terms.changes), terms.worsts = now, {}

    def _reckon(self, terms: _Terms, size: int) -> tuple[int, int]:
        tariff, like = self._tariff, replace(terms.sent, prompt=" " * size)
        worst = nano(tariff.worst_usd(like) or 0.0)
        sequels = nano(sum(tariff.sequel_worst_usd(like, one) or 0.0 for one in like.sequels))
        of_cell = worst + sequels if like.role is Role.TARGET else 0
        return terms.worsts.setdefault(size, (worst, of_cell))

    def _admit(self, queue: _Queue, places: int, gone: list[Claim]) -> None:
        lane, terms, now = queue.lane, None, queue.lane.clock()
        admitted, loans = [], []
        for _ in range(min(places, len(queue.claims))):
            claim = queue.claims.popleft()
            if claim.terms is not terms:
                self._fit(terms := claim.terms)
                worsts, departure = terms.worsts, (terms.sent.room, now, lane.replies)
                has_room = terms.sent.room <= lane.room
            worst, of_cell = worsts.get(claim.size) or self._reckon(claim.terms, claim.size)
            if not has_room or (of_cell and claim.account.model != lane.model):
                self._hand_over(queue.holder, claim)
                continue
            claim.worst, claim.departure = worst, departure
            admitted.append(claim)
            loans.append((claim.account, worst, of_cell))
        if self._budget and not self._budget.lend_all(lane.model, loans):
            for claim in admitted:
                claim.departure = None
                self._hand_over(queue.holder, claim)
            return
        for turn, claim in enumerate(admitted, lane.sent + 1):
            claim.turn = turn
        lane.admit(len(admitted), now)
        queue.flying += len(admitted)
        queue.since = lane.sent
        gone += admitted

    def _send_off(self, claims: Sequence[Claim]) -> None:
        """What they may cost is on the books before any holder hears that they may go."""
        try:
            self._ledger.note_all([(claim.key, claim.worst) for claim in claims if claim.worst])
        except WriteError as error:
            self.caller.stops.stop(RUN, str(error))
            for claim in claims:
                queue = claim.queue
                queue.flying -= 1
                queue.lane.withdraw(())
                queue.lane.unsent += 1
                if self._budget:
                    self._budget.give_back(claim.account, claim.worst, 0)
                    self._budget.trust[queue.lane.model].release()
                claim.departure = None
                self._hand_over(queue.holder, claim)
            return
        queue = None
        for claim in claims:
            if claim.queue is not queue:
                queue = claim.queue
                flying, go = queue.holder.flying, queue.holder.orders.go
                queue.holder.wake()
            flying[claim.id] = claim
            go.append((claim.id, claim.departure[0]))

    def _keep(
        self, holder: Holder, claims: list[Claim], replies: list[Reply], lines: list[bytes]
    ) -> None:
        standing: Sequence[Reply | None] = replies
        try:
            self._journal.put_all(replies, lines)
            self._ledger.note_all([(claim.key, -claim.worst) for claim in claims if claim.worst])
            holder.orders.kept += [claim.id for claim in claims]
        except WriteError as error:
            self.caller.stops.stop(RUN, str(error))
            holder.orders.answers += [(claim.id, None) for claim in claims]
            standing = [None] * len(claims)
        twins = self._twins
        for claim, reply in zip(claims, standing, strict=True):
            if waiting := twins.pop(claim.key):
                _tell(waiting, reply)

    def _hand_over_all(self, queue: _Queue) -> None:
        while queue.claims:
            self._hand_over(queue.holder, queue.claims.popleft())

    def _hand_over(
        self, holder: Holder, claim: Claim, attempt: Reply | Failure | None = None
    ) -> None:
        self._tasks[asyncio.create_task(self._call(holder, claim, attempt))] = claim.cell

    async def _call(self, holder: Holder, claim: Claim, attempt: Reply | Failure | None) -> None:
        # The caller puts the key back at once, as its own.
        waiting = self._twins.pop(claim.key) if claim.queue else []
        reply = flight = None
        try:
            self._unseen -= claim.departure is not None
            request = _REQUESTS.decode(claim.request)
            if claim.departure:
                room, sent_at, replies_before = claim.departure
                if isinstance(attempt, Reply):
                    attempt = self._check(request, attempt) or attempt
                sent = with_room(request, room)
                flight = Flight(sent, claim.worst, claim.turn, sent_at, replies_before, attempt)
            with suppress(Postponed):
                reply = await self.caller.call(claim.account, request, "", flight)
            if reply and reply is attempt and reply.outcome is Outcome.ANSWERED:
                kind = (reply.served_model, reply.simulated, reply.room, not reply.reasoning)
                claim.terms.usual.add(kind)
        except Exception as error:
            self.failed(error)
        finally:
            del self._tasks[asyncio.current_task()]  # type: ignore[arg-type]
            _tell(waiting, reply)
            holder.orders.answers.append((claim.id, encode(reply) if reply else None))
            holder.wake()
            self.changed()


def _tell(twins: Iterable[asyncio.Future[Reply | None]], reply: Reply | None) -> None:
    for twin in twins:
        if not twin.done():
            twin.set_result(reply)
