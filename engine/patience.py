"""Waits for an endpoint that has answered and gone away, with one probing call at a time.

A prompt on which a server always fails looks like an outage, until a call that was sent after it
is answered. So only calls that no later one has overtaken speak for an outage.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from time import localtime, strftime, time

from demur.engine.calls import Postponed, provider_of
from demur.engine.lane import Lane
from demur.engine.retry import worth_retrying
from demur.engine.seams import Action, Failure, Replies, Waiting
from demur.engine.stops import Stops

# Prompts that must fail, with no reply between them, before a server that can be reached is away.
WITNESSES = 3
# Times are in first backoffs, which are half a second.
_LONGEST_PROBE_GAP = 120
# A shorter spell is not worth a word, and may be a limit's window.
_BRIEF = 10
# Where the prompts or the model's name may be at fault, they are waited for only this long.
_IN_DOUBT = 240
# Probes that may be billed are this many times further apart.
_THRIFT = 4


def probe_gap_s(waited_s: float, backoff_s: float) -> float:
    """The endpoint's return is noticed within a quarter of the time that it was away."""
    return min(max(waited_s / 4, backoff_s), _LONGEST_PROBE_GAP * backoff_s)


def waiting_for(scope: str, waited_s: float, patience_s: float, cause: str) -> str:
    since = strftime("%H:%M:%S", localtime(time() - waited_s))
    return f"Waiting for {scope} since {since}, for up to {span(patience_s)}: {cause}"


def span(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 120 else f"{seconds:.3g} s"


def _is_busy_or_broken(failure: Failure) -> bool:
    """A 429 or a 5xx, as an API gives and a wrong address seldom does."""
    return (failure.faulted or failure.action is Action.SLOW_DOWN) and not failure.slow


class Outage:
    """Holds calls back, and lets the one that has waited longest go when a probe is due."""

    def __init__(self, since: float, patience_s: float, backoff_s: float) -> None:
        self.since = since
        # The length of wait that has been announced, if any. It grows once doubt is dispelled.
        self.announced_s = 0.0
        # Whether the latest failure may have been billed.
        self.costly = False
        self._until = since + patience_s
        self._backoff_s = backoff_s
        self._loop = asyncio.get_running_loop()
        self._waiters: deque[asyncio.Future[bool]] = deque()
        self._due = False
        self.probed()

    async def wait(self) -> bool:
        """True for the probe, which must call `probed`. The others should look again."""
        waiter: asyncio.Future[bool] = self._loop.create_future()
        self._waiters.append(waiter)
        self._offer(due=self._due)
        return await waiter

    def probed(self, *, left: bool = True) -> None:
        """A probe that never `left`, as for want of money, hands its turn straight on."""
        if not left:
            self._offer(due=True)
            return
        now = self._loop.time()
        gap_s = probe_gap_s(now - self.since, self._backoff_s) * (_THRIFT if self.costly else 1)
        self._loop.call_at(min(now + gap_s, self._until), lambda: self._offer(due=True))

    def release(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(False)

    def _offer(self, *, due: bool) -> None:
        self._due = due
        while self._due and self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                self._due = False
                waiter.set_result(True)


@dataclass(slots=True)
class Record:
    """What one model has shown in this command. A turn is an attempt's place in its lane."""

    answered_turn: int = 0
    quickest_s: float = inf
    slowest_s: float = 0.0
    # Since the last reply.
    failing_since: float | None = None
    failing: set[int] = field(default_factory=set)
    witnesses: set[int] = field(default_factory=set)
    # The turn of the first failure of each call that has no reply yet.
    first_failed: dict[str, int] = field(default_factory=dict)

    def failing_for_s(self, now: float) -> float:
        return 0.0 if self.failing_since is None else now - self.failing_since


class Patience:
    """An outage is of a provider that cannot be reached, or else of one model."""

    def __init__(
        self,
        lanes: Mapping[str, Lane],
        stops: Stops,
        journal: Replies,
        seconds: float,
        backoff_s: float,
        notify: Callable[[str], None],
        waiting: Waiting,
    ) -> None:
        self.outages: dict[str, Outage] = {}
        self.records = {model: Record() for model in lanes}
        self._lanes = lanes
        self._stops = stops
        self._journal = journal
        self._seconds = seconds
        self._doubt_s = min(_IN_DOUBT * backoff_s, seconds)
        self._backoff_s = backoff_s
        self._notify = notify
        self._waiting = waiting
        stops.watchers.append(self._release)

    def outage_of(self, lane: Lane) -> Outage | None:
        return self.outages.get(provider_of(lane.model)) or self.outages.get(lane.model)

    async def admit(self, lane: Lane) -> Outage | None:
        """The outage that this call is to probe, or None once it is over. Raises Postponed."""
        while not lane.stopped:
            if (outage := self.outage_of(lane)) is None or await outage.wait():
                return outage
        raise Postponed

    async def outlast_brief(self, lane: Lane) -> None:
        """Before a call's last round, which must not be over before an outage could be declared."""
        if (since := self.records[lane.model].failing_since) is not None:
            await lane.pause(max(since + _BRIEF * self._backoff_s - lane.clock(), 0))

    def covers(self, lane: Lane, failure: Failure) -> bool:
        """Whether such a failure is waited for, should it turn out to be an outage."""
        if failure.of_sender:
            return False
        if not self._seconds or self._is_known(lane, failure):
            return bool(self._seconds)
        # A gateway may give a 5xx for a name that it does not know, or be down for all its models.
        in_time = self.records[lane.model].failing_for_s(lane.clock()) < self._doubt_s
        return in_time and _is_busy_or_broken(failure) and bool(self._answering(lane))

    def excuses(self, lane: Lane) -> bool:
        """Whether an outage explains a call's failures. Every outage ends, and so do excuses."""
        return lane.model in self.outages

    def seems_away(self, lane: Lane, key: str, failure: Failure) -> bool:
        """A slow call has but two attempts, so it cannot wait for an outage to be declared."""
        record = self.records[lane.model]
        unanswered = failure.slow and record.first_failed.get(key, 0) > record.answered_turn
        return lane.replies > 0 and (unanswered or self.outage_of(lane) is not None)

    def replied(self, lane: Lane, key: str, turn: int, latency_s: float) -> None:
        record = self.records[lane.model]
        if turn > record.answered_turn:
            record.answered_turn = turn
        if not record.quickest_s <= latency_s <= record.slowest_s:
            record.quickest_s = min(record.quickest_s, latency_s)
            record.slowest_s = max(record.slowest_s, latency_s)
        if record.first_failed or self.outages:
            record.first_failed.pop(key, None)
            self._is_there(lane)

    def failed(self, lane: Lane, key: str, prompt: str, turn: int, failure: Failure) -> None:
        record, provider = self.records[lane.model], provider_of(lane.model)
        first_turn = record.first_failed.setdefault(key, turn)
        if failure.is_rejection:
            self._is_there(lane)
        elif lane.stopped or not worth_retrying(failure):
            pass
        elif not self.covers(lane, failure):
            self._end(lane.model)
        elif failure.action is Action.UNREACHABLE:
            self._is_away(provider, lane.clock(), failure)
        else:
            if record.failing_since is None:
                record.failing_since = lane.clock()
            record.failing.add(hash(prompt))
            if first_turn > record.answered_turn:
                record.witnesses.add(hash(prompt))
            self._weigh(lane, failure)

    def close(self) -> None:
        for scope in list(self.outages):
            self._end(scope)

    def _answering(self, lane: Lane) -> set[str]:
        """The models of this one's provider that have answered in this command."""
        provider = provider_of(lane.model)
        return {m for m, one in self._lanes.items() if one.replies and provider_of(m) == provider}

    def _is_known(self, lane: Lane, failure: Failure) -> bool:
        """An address or a model that has never answered is more likely mistyped than away."""
        if lane.replies:
            return True
        others = self._answering(lane)
        if others and (failure.action is Action.UNREACHABLE or others & self.outages.keys()):
            return True
        # The journal vouches for the model's name, but the address may have changed since.
        return _is_busy_or_broken(failure) and self._journal.has_replies(lane.model)

    def _weigh(self, lane: Lane, failure: Failure) -> None:
        """After a failure on a connection that was made: begins, keeps up or ends an outage."""
        now, provider = lane.clock(), provider_of(lane.model)
        for_s = self.records[lane.model].failing_for_s(now)
        if not failure.billed:
            self._end(provider)
        if provider in self.outages:
            self._is_away(provider, now, failure)
        elif most_s := self._worth_waiting_s(lane, failure, for_s):
            if failure.vacant:
                lane.forget_rate()
            self._is_away(lane.model, now, failure, for_s, most_s)
        else:
            self._end(lane.model)

    def _worth_waiting_s(self, lane: Lane, failure: Failure, for_s: float) -> float:
        """For how long in all the model is taken to be away, on what it has shown. 0 if not."""
        record, brief = self.records[lane.model], for_s < _BRIEF * self._backoff_s
        if len(record.witnesses) >= WITNESSES and self._is_known(lane, failure):
            return 0 if brief and failure.action is Action.SLOW_DOWN else self._seconds
        many = len(record.failing) >= WITNESSES and not failure.slow
        suspect = many or (record.witnesses and failure.vacant)
        return self._doubt_s if suspect and not brief and for_s < self._doubt_s else 0

    def _is_there(self, lane: Lane) -> None:
        record = self.records[lane.model]
        record.failing_since = None
        record.failing.clear()
        record.witnesses.clear()
        for scope in self.outages.keys() & (lane.model, provider_of(lane.model)):
            if (outage := self.outages[scope]).announced_s:
                self._notify(f"{scope} is back after {span(lane.clock() - outage.since)}.")
            self._end(scope)

    def _is_away(
        self, scope: str, now: float, failure: Failure, for_s: float = 0.0, most_s: float = 0.0
    ) -> None:
        if (outage := self.outages.get(scope)) is None:
            outage = self.outages[scope] = Outage(now - for_s, self._seconds, self._backoff_s)
        outage.costly, waited_s = failure.billed, now - outage.since
        most_s = most_s or self._seconds
        if waited_s >= self._seconds:
            why = f"no reply for {span(waited_s)}, the last time with {failure.explained()}"
            self._stops.stop(scope, f"{why} --patience sets how long it is waited for.")
            self._end(scope)
        elif outage.announced_s < most_s and waited_s >= _BRIEF * self._backoff_s / 2:
            outage.announced_s = most_s
            what = waiting_for(scope, waited_s, most_s, failure.cause)
            self._notify(what)
            self._waiting(scope, what)

    def _end(self, scope: str) -> None:
        if outage := self.outages.pop(scope, None):
            outage.release()
            if outage.announced_s:
                self._waiting(scope, None)

    def _release(self) -> None:
        for outage in self.outages.values():
            outage.release()
