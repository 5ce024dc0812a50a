"""The one `call`: the journal, deduplication, limits, deadlines and retries are all behind it."""

import asyncio
from collections.abc import Callable, Mapping
from time import time

from msgspec.structs import replace

from demur.engine.calls import Outcome, Postponed, Reply, Request, Usage, provider_of
from demur.engine.errors import WriteError
from demur.engine.lane import Lane
from demur.engine.limits import Limits
from demur.engine.retry import Attempt, Retries, worth_retrying
from demur.engine.seams import Action, Failure, Journal, Transport

# Calls that fail for good, with no reply to any other meanwhile, before a model counts as dead.
DEAD_AFTER = 12
ANNOUNCED_WAIT_S = 10
LONGEST_WAIT_S = 900
_NOTHING = Reply(Outcome.ERROR)


class Caller:
    def __init__(
        self,
        transport: Transport,
        journal: Journal,
        lanes: Mapping[str, Lane],
        limits: Limits,
        *,
        notify: Callable[[str], None] = lambda _: None,
        backoff_s: float = 0.5,
    ) -> None:
        self.lanes = lanes
        self.attempts_ended = 0
        # Why sending stopped early, by model or provider; or under "run" for all of them.
        self.stops: dict[str, str] = {}
        self._transport = transport
        self._journal = journal
        self._limits = limits
        self._notify = notify
        self._backoff_s = backoff_s
        self._twins: dict[str, list[asyncio.Future[Reply | None]]] = {}
        self._announced_until: dict[str, float] = {}

    async def call(self, request: Request) -> Reply:
        """The stored reply, or a new one that is in the journal by the time it is returned.

        Raises Postponed if the model's lane has stopped.
        """
        key = request.key()
        reply = self._journal.get(key)
        if reply is not None:
            return reply
        if not request.buy:
            raise Postponed
        if key in self._twins:
            return await self._share(key)
        self._twins[key] = []
        try:
            lane = self.lanes[request.model]
            replies_before = lane.replies
            first = await self._attempt(lane, request)
            if isinstance(first, Reply) and first.outcome is not Outcome.EMPTY:
                fresh = first
            else:
                fresh = await self._persist(lane, request, first, replies_before)
            fresh.key = key
            fresh.model = request.model
            fresh.role = request.role
            fresh.time = round(time(), 3)
            self._journal.put(fresh)
            reply = fresh
        except WriteError as error:
            self.stop("run", str(error))
            raise Postponed from None
        finally:
            for twin in self._twins.pop(key):
                if not twin.done():
                    twin.set_result(reply)
        return reply

    def stop(self, scope: str, why: str) -> None:
        """Stop sending to a model, to a provider, or with "run" to all."""
        lanes = [
            lane
            for model, lane in self.lanes.items()
            if scope in ("run", model, provider_of(model)) and not lane.stopped
        ]
        if scope not in self.stops and (lanes or scope == "run"):
            self.stops[scope] = why
            self._notify(why if scope == "run" else f"Stopped {scope}: {why}")
        for lane in lanes:
            lane.stop()

    async def _share(self, key: str) -> Reply:
        twin: asyncio.Future[Reply | None] = asyncio.get_running_loop().create_future()
        self._twins[key].append(twin)
        if (reply := await twin) is None:
            raise Postponed
        return reply

    async def _attempt(self, lane: Lane, request: Request, last: Attempt | None = None) -> Attempt:
        await lane.enter(again=last is not None)
        turn, sent_at = lane.sent, lane.clock()
        fresh = isinstance(last, Failure) and last.action is Action.RECONNECT
        attempt: Attempt
        try:
            async with asyncio.timeout(self._limits.timeout_s):
                attempt = await self._transport.send(request, fresh=fresh)
        except TimeoutError:
            attempt = Failure(
                Action.RETRY,
                f"no complete reply within {self._limits.timeout_s:g} s",
                "Raise --timeout, or lower --concurrency.",
            )
        finally:
            lane.leave()
        self.attempts_ended += 1
        if isinstance(attempt, Failure):
            return self._react(lane, attempt, sent_at)
        attempt.latency_s = round(lane.clock() - sent_at, 4)
        lane.replies += 1
        lane.failed_in_a_row = 0
        lane.width.succeeded(turn, attempt.latency_s, lane.in_flight + 1)
        return attempt

    def _react(self, lane: Lane, failure: Failure, sent_at: float) -> Failure:
        """What one failed attempt means for the other calls."""
        wait_s = failure.wait_s or 0.0
        if wait_s > LONGEST_WAIT_S and worth_retrying(failure):
            cause = f"{failure.cause}, and it asks for a wait of {wait_s:,.0f} s"
            failure = Failure(Action.STOP_MODEL, cause, "Resume the run after that.")
        elif wait_s > ANNOUNCED_WAIT_S and lane.clock() > self._announced_until.get(lane.model, 0):
            self._announced_until[lane.model] = lane.clock() + wait_s
            self._notify(f"{lane.model} asks for a wait of {wait_s:.0f} s ({failure.cause}).")
        match failure.action:
            case Action.SLOW_DOWN:
                lane.cool(wait_s or self._backoff_s)
                lane.width.overloaded(sent_at, lane.clock(), lane.in_flight)
            case Action.STOP_MODEL:
                self.stop(lane.model, _explain(failure))
            case Action.STOP_PROVIDER:
                self.stop(provider_of(lane.model), _explain(failure))
        return failure

    async def _persist(
        self, lane: Lane, request: Request, first: Attempt, replies_before: int
    ) -> Reply:
        retries = Retries(lane, first, attempts=self._limits.attempts, backoff_s=self._backoff_s)
        await retries.run(lambda last: self._attempt(lane, request, last))
        last = retries.history[-1]
        if isinstance(last, Reply):
            reply = last
        else:
            reply = replace(last.unusable or _NOTHING, outcome=Outcome.ERROR, detail=last.cause)
            if lane.replies == replies_before:
                self._count_failure(lane, last)
        reply.attempts = len(retries.history)
        came = (a if isinstance(a, Reply) else a.unusable for a in retries.history)
        _add_up(reply, [billed for billed in came if billed])
        return reply

    def _count_failure(self, lane: Lane, failure: Failure) -> None:
        if failure.action is Action.UNREACHABLE:
            self.stop(provider_of(lane.model), _explain(failure))
        # A request that is rejected says nothing against a model that has answered others.
        elif failure.action is not Action.FAIL_CALL or not self._journal.has_replies(lane.model):
            lane.failed_in_a_row += 1
            if lane.failed_in_a_row >= DEAD_AFTER:
                why = f"{DEAD_AFTER} calls in a row failed, the last with {_explain(failure)}"
                self.stop(lane.model, why)


def _explain(failure: Failure) -> str:
    return f"{failure.cause.rstrip('.')}. {failure.mend}".rstrip()


def _add_up(reply: Reply, billed: list[Reply]) -> None:
    """Empty replies are billed too, so a call's usage and cost are those of all its attempts."""
    if used := [attempt.usage for attempt in billed if attempt.usage]:
        reply.usage = Usage(*(sum(getattr(u, f) for u in used) for f in Usage.__struct_fields__))
    costs = [attempt.cost_usd for attempt in billed if attempt.cost_usd is not None]
    reply.cost_usd = sum(costs) if billed and len(costs) == len(billed) else None
