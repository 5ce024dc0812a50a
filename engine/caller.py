"""The one `call`: the journal, deduplication, money, limits and retries are all behind it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from time import time

from msgspec.structs import replace

from demur.engine.calls import Outcome, Postponed, Reply, Request, Usage
from demur.engine.closing import Closing
from demur.engine.deadlines import Deadlines
from demur.engine.errors import WriteError
from demur.engine.lane import Lane, Ticket
from demur.engine.limits import Limits
from demur.engine.money.budget import Account, Budget
from demur.engine.money.spend import CallSpend
from demur.engine.money.tariff import Tariff
from demur.engine.patience import Outage, Patience, Record
from demur.engine.retry import Attempt, Retries, worth_retrying
from demur.engine.room import IN_DOUBT, Rooms
from demur.engine.seams import (
    IDLE_CUT_S,
    Action,
    Failure,
    Journal,
    Ledger,
    Spool,
    Transport,
    Waiting,
)
from demur.engine.stops import RUN, Stops

_NOTHING = Reply(Outcome.ERROR)
_HELD_BACK = Failure(Action.NOT_SENT, "held back by an outage")
# No model finishes a reply that is worth counting in less, unless it has shown that it does.
_TIME_TO_WORK_S = 1.0


class _Outgrown(Postponed):
    """The model's room changed while the call was waiting to leave."""


class _HeldBack(Postponed):
    """An outage began while the call was waiting to leave."""


@dataclass(frozen=True)
class Money:
    tariff: Tariff
    ledger: Ledger
    budget: Budget | None = None


@dataclass(frozen=True)
class Flight:
    """A call's first attempt, which was made on a lease and still holds its place and money.

    With no `attempt`, it timed out.
    """

    sent: Request
    worst: int
    turn: int
    sent_at: float
    replies_before: int
    attempt: Attempt | None


class Caller:
    def __init__(
        self,
        transport: Transport,
        journal: Journal,
        lanes: Mapping[str, Lane],
        limits: Limits,
        money: Money,
        *,
        spool: Spool | None = None,
        rooms: Rooms | None = None,
        notify: Callable[[str], None] = lambda _: None,
        waiting: Waiting = lambda _scope, _what: None,
        backoff_s: float = 0.5,
    ) -> None:
        self.lanes = lanes
        self.budget = money.budget
        self.stops = Stops(lanes, notify, limits.patience_s)
        if money.budget:
            self.stops.watchers.append(money.budget.review)
        self.patience = Patience(
            lanes, self.stops, journal, limits.patience_s, backoff_s, notify, waiting
        )
        self.closing = Closing()
        self.attempts_ended = 0
        self._transport = transport
        self._quotas = transport.quotas
        self.journal = journal
        self._limits = limits
        self.money = money
        self._spool = spool
        self.rooms = rooms or Rooms({}, notify)
        self._deadlines = Deadlines(limits.timeout_s)
        self._backoff_s = backoff_s
        self.twins: dict[str, list[asyncio.Future[Reply | None]]] = {}

    def is_usual(self, lane: Lane) -> bool:
        """Whether a call needs nothing but a free place and money."""
        if (quota := self._quotas.get(lane.model)) is not lane.quota and quota is not None:
            lane.follow(quota)
        return lane.is_unpaced and not (self.patience.outages or self.stops.why)

    async def call(
        self, account: Account, request: Request, follow_up: str = "", flight: Flight | None = None
    ) -> Reply:
        """The stored reply, or a new one that is in the journal by the time it is returned.

        Raises Postponed if the lane has stopped, the budget is used up, or it awaits a batch.
        """
        key = follow_up or request.key()
        reply = self.journal.get(key) or self.closing.standing.get(key)
        if reply is None:
            reply = await self._ask(account, key, request, flight)
        if reply.detail != IN_DOUBT or follow_up:
            return reply
        buy = partial(self.call, account, request)
        return await self.rooms.settled(request, reply, self.journal.get, buy)

    async def _ask(
        self, account: Account, key: str, request: Request, flight: Flight | None
    ) -> Reply:
        if not request.buy or (self.stops.bars(request) and not flight):
            raise Postponed
        if key in self.twins:
            return await self._share(key)
        self.twins[key] = []
        spend = None
        reply: Reply | None = None
        try:
            while reply is None:
                sent = flight.sent if flight else self.rooms.fit(key, request)
                if request.model in (money := self.money).tariff.prices:
                    spend = CallSpend(money.tariff, money.ledger, money.budget, account, key, sent)
                if self._spool and (self._spool.takes(request.model) or self._spool.has(key)):
                    reply = await self._defer(self._spool, key, sent, spend)
                else:
                    reply, flight = await self._buy(key, sent, spend, flight), None
        except WriteError as error:
            self.stops.stop(RUN, str(error))
            raise Postponed from None
        finally:
            if spend and (reply is None or reply.outcome is Outcome.ERROR):
                spend.unfinished()
            for twin in self.twins.pop(key):
                if not twin.done():
                    twin.set_result(reply)
        return reply

    async def _share(self, key: str) -> Reply:
        twin: asyncio.Future[Reply | None] = asyncio.get_running_loop().create_future()
        self.twins[key].append(twin)
        if (reply := await twin) is None:
            raise Postponed
        return reply

    async def _defer(
        self, spool: Spool, key: str, request: Request, spend: CallSpend | None
    ) -> Reply:
        if (error := spool.given_up(key)) is not None:
            return error
        if not spool.has(key) and not self.lanes[request.model].stopped:
            if spend:
                await spend.open()
                await spend.defer()
            spool.add(key, request)
        raise Postponed

    async def _buy(
        self, key: str, request: Request, spend: CallSpend | None, flight: Flight | None
    ) -> Reply | None:
        """None if the call is to be sent again with another room."""
        lane, rooms = self.lanes[request.model], self.rooms
        if flight:
            replies_before, sent_at = flight.replies_before, flight.sent_at
            if spend:
                spend.sent_already(flight.worst)
            came = flight.attempt or self._timed_out(lane, sent_at)
            reply = self._ended(lane, key, request, spend, (), flight.turn, sent_at, came, None)
        else:
            if key in self.closing.slow:
                await self.patience.outlast_brief(lane)
            replies_before = lane.replies
            if spend and not spend.open_at_once():
                await spend.open()
            try:
                reply = await self._attempt(lane, key, request, spend, may_outgrow=True)
            except _Outgrown:
                return None
        if isinstance(reply, Failure) or (
            reply.outcome is Outcome.EMPTY and not rooms.is_starved(request, reply)
        ):
            retries = await self._retry(lane, key, request, spend, reply)
            last, reply = retries.history[-1], _sum_up(retries.history)
            if isinstance(last, Failure):
                if request.room and last.is_rejection:
                    if reply.usage:
                        self._keep(key, request, spend, reply)
                    cut_off = rooms.rejected(key, request)
                    return cut_off and self._keep(key, request, None, cut_off)
                may_pass = worth_retrying(last)
                waited_for = may_pass and self.patience.covers(lane, last)
                if lane.replies == replies_before and not (waited_for or last.of_setting):
                    has_replied = self.journal.has_replies(lane.model)
                    self.stops.gave_up(lane, last, has_replied=has_replied)
                self._keep(key, request, spend, reply)
                if waited_for:
                    self.closing.waited_for.add(lane.model)
                excused = self.patience.excuses(lane)
                self.closing.failed(reply, slow=retries.slow, may_pass=may_pass, excused=excused)
                return reply
        again = rooms.replied(key, request, reply)
        self._keep(key, request, spend, reply)
        return None if again else reply

    async def _retry(
        self, lane: Lane, key: str, request: Request, spend: CallSpend | None, first: Attempt
    ) -> Retries:
        def counts(attempt: Attempt) -> bool:
            """An attempt that never reached the server says nothing of the call."""
            if isinstance(attempt, Reply):
                return True
            if attempt.action is Action.UNREACHABLE:
                return not self.patience.covers(lane, attempt)
            return attempt.action is not Action.NOT_SENT

        async def again(last: Attempt | None) -> Attempt:
            while not counts(attempt := await self._attempt(lane, key, request, spend, last)):
                pass
            return attempt

        retries = Retries(
            lane,
            first if counts(first) else await again(None),
            attempts=self._limits.attempts,
            backoff_s=self._backoff_s,
            slow=self.closing.slow.get(key, 0),
        )
        await retries.run(again)
        return retries

    def _keep(self, key: str, request: Request, spend: CallSpend | None, reply: Reply) -> Reply:
        reply.key = key
        reply.model = request.model
        reply.role = request.role
        reply.time = round(time() * 1e3) / 1e3
        self.journal.put(reply)
        if spend and reply.cost_usd is not None:
            spend.journaled()
        return reply

    async def _attempt(
        self,
        lane: Lane,
        key: str,
        request: Request,
        spend: CallSpend | None,
        last: Attempt | None = None,
        *,
        may_outgrow: bool = False,
        probing: Outage | None = None,
    ) -> Attempt:
        """If it `may_outgrow`, raises _Outgrown sooner than send a call with too little room."""
        patience = self.patience
        if patience.outages and not probing and (outage := await patience.admit(lane)):
            sent = lane.sent
            try:
                return await self._attempt(lane, key, request, spend, last, probing=outage)
            finally:
                outage.probed(left=lane.sent > sent)
        if spend and not spend.take_at_once():
            await spend.take()
        ticket: Ticket | None = None
        try:
            if last is None and lane.enter_at_once():
                ticket = ()
            else:
                ticket = await lane.enter(request, again=last is not None)
            if may_outgrow and self.rooms.growths and self.rooms.of(key, request) > request.room:
                lane.sent -= 1
                raise _Outgrown
            if patience.outages and not probing and patience.outage_of(lane):
                raise _HeldBack
            if spend:
                spend.sending()
        except (Postponed, WriteError) as error:
            if ticket is not None:
                lane.withdraw(ticket)
            if spend:
                spend.not_sent()
            if isinstance(error, _HeldBack):
                return _unsent(lane, _HELD_BACK, last)
            raise
        turn, sent_at = lane.sent, lane.clock()
        if request.room > lane.room:
            lane.room = request.room
            lane.width.reopen(turn - 1)
        fresh = isinstance(last, Failure) and last.action is Action.RECONNECT
        task = self._deadlines.begin(sent_at)
        try:
            attempt = await self._transport.send(request, fresh=fresh)
        except BaseException as error:
            if not self._deadlines.end(task) or not isinstance(error, asyncio.CancelledError):
                lane.leave(ticket, None)
                raise
            attempt = self._timed_out(lane, sent_at)
        else:
            self._deadlines.end(task)
        return self._ended(lane, key, request, spend, ticket, turn, sent_at, attempt, last)

    def _ended(
        self,
        lane: Lane,
        key: str,
        request: Request,
        spend: CallSpend | None,
        ticket: Ticket,
        turn: int,
        sent_at: float,
        attempt: Attempt,
        last: Attempt | None,
    ) -> Attempt:
        """Gives an attempt's place and money back, and learns from it."""
        patience = self.patience
        self.attempts_ended += 1
        came = attempt if isinstance(attempt, Reply) else attempt.unusable
        took_s = lane.clock() - sent_at
        try:
            if (quota := self._quotas.get(lane.model)) is not lane.quota and quota is not None:
                lane.follow(quota)
            if came:
                # A cluster's worker has timed it already.
                came.latency_s = came.latency_s or round(took_s * 1e4) / 1e4
                came.cost_usd = self.money.tariff.cost_usd(lane.model, came)
            if isinstance(attempt, Failure):
                away = patience.seems_away(lane, key, attempt)
                attempt = _in_context(attempt, took_s, patience.records[lane.model], away=away)
            if spend:
                self._settle(lane, request, spend, attempt, came)
        except Exception:
            # After a bug the pool waits for every place to be given back.
            lane.leave(ticket, None)
            raise
        if isinstance(attempt, Reply):
            lane.replied(ticket, turn, attempt)
            patience.replied(lane, key, turn, took_s)
            return attempt
        lane.leave(ticket, came.usage if came else None)
        if attempt.action is Action.NOT_SENT:
            return _unsent(lane, attempt, last)
        if attempt.action is Action.SLOW_DOWN:
            lane.throttled(sent_at, attempt.wait_s, self._backoff_s)
            if attempt.billed:
                # Being turned away gets many tries only because it is free.
                attempt = replace(attempt, action=Action.RETRY, faulted=True)
        attempt = self.stops.react(lane, request, attempt)
        # Calls that have failed before go last, where no later reply could clear the server.
        first_turn = 0 if self.journal.has_failed(key) else turn
        patience.failed(lane, key, request.text(), first_turn, attempt)
        return attempt

    def _settle(
        self, lane: Lane, request: Request, spend: CallSpend, attempt: Attempt, came: Reply | None
    ) -> None:
        if came and (overrun := spend.overrun(came.cost_usd)):
            self.stops.react(lane, request, overrun)
        free = isinstance(attempt, Failure) and not attempt.billed
        spend.settle(came.cost_usd if came else 0.0 if free else None, came)

    def _timed_out(self, lane: Lane, sent_at: float) -> Failure:
        lane.width.timed_out(sent_at, lane.clock(), lane.in_flight)
        cause = f"no complete reply within {self._limits.timeout_s:g} s"
        mend = "Resume with a higher --timeout."
        return Failure(Action.RETRY, cause, mend, billed=True, slow=True)


def _in_context(failure: Failure, took_s: float, record: Record, *, away: bool) -> Failure:
    """Adds what a status does not tell, and the model's earlier replies do."""
    if failure.astray and record.answered_turn:
        return replace(failure, action=Action.RETRY)
    had_time = took_s >= min(_TIME_TO_WORK_S, record.quickest_s / 2)
    if away and failure.slow and not had_time:
        # With its backend gone, a gateway may call it a timeout. It may also have passed it on.
        return replace(failure, slow=False)
    # Some gateways report their own timeout as overload.
    held_long = failure.vacant and failure.action is Action.SLOW_DOWN and took_s >= IDLE_CUT_S
    if held_long or (failure.faulted and had_time):
        failure = replace(failure, billed=True)
    if failure.billed and not failure.unusable and took_s > max(IDLE_CUT_S, record.slowest_s):
        failure = replace(failure, slow=True)
    return failure


def _unsent(lane: Lane, failure: Failure, last: Attempt | None) -> Failure:
    lane.unsent += 1
    lane.retries -= last is not None
    return failure


def _sum_up(attempts: list[Attempt]) -> Reply:
    """The last attempt, with the usage and cost of them all: empty replies are billed too."""
    last = attempts[-1]
    if isinstance(last, Failure):
        detail = last.explained() if last.slow else last.cause
        last = replace(last.unusable or _NOTHING, outcome=Outcome.ERROR, detail=detail)
    came = [r for r in (a if isinstance(a, Reply) else a.unusable for a in attempts) if r]
    used = [reply.usage for reply in came if reply.usage]
    costs = [reply.cost_usd for reply in came if reply.cost_usd is not None]
    return replace(
        last,
        attempts=len(attempts),
        usage=sum(used, Usage(0, 0)) if used else None,
        cost_usd=sum(costs) if len(costs) == len(came) else None,
    )
