"""What each result of a batch means for its call: keep it, try again, or give up."""

from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from pathlib import Path
from time import time
from typing import Protocol

from msgspec.structs import replace

from demur.engine.calls import Outcome, Reply, Request, provider_of
from demur.engine.codec import Decoder
from demur.engine.retry import EMPTY_ATTEMPTS
from demur.engine.room import Rooms
from demur.engine.seams import Action, Failure
from demur.providers.batch.api import Item, Remote
from demur.providers.http.transport import HttpTransport
from demur.runs.batches.journal import Group, Outstanding
from demur.runs.store.folder import CALLS
from demur.runs.store.lines import scan

_NOTHING = Reply(Outcome.ERROR)
# A reply with one of these outcomes has already been counted as an attempt.
_COUNTED = (Outcome.ERROR, Outcome.EMPTY)
# A call that was too slow may be billed each time, and is likely to be so again.
_SLOW_ATTEMPTS = 2


class Desk(Protocol):
    """The run's journal and budget, as batches need them. `batch` is our own id for one."""

    def has(self, key: str) -> bool:
        """Whether a usable reply is stored."""
        ...

    def keep(self, reply: Reply, revision: str | None) -> None:
        """Price the reply as a batch's, and journal it. Raises WriteError."""
        ...

    def worst(self, request: Request) -> int:
        """The most that the call can cost, in nano-dollars."""
        ...

    def hold(self, batch: str, nano_usd: int) -> None:
        """Reserve the worst cost of a batch that is about to be created."""
        ...

    def doubt(self, batch: str, key: str, nano_usd: int | None) -> None:
        """A call's cost is unknown, so its worst stays on the books, or else its batch's."""
        ...

    def release(self, batch: str) -> None:
        """Put the batch's kept replies on the disk, and end its hold. Idempotent."""
        ...


def _request(model: str, group: Group) -> Request:
    """A call of the group as it was sent, but for its prompt."""
    return Request(model, "", group.settings, role=group.role, roomy=group.roomy, room=group.room)


class Intake:
    """Tries are counted for one command, as those of live calls are."""

    def __init__(
        self,
        transport: HttpTransport,
        desk: Desk,
        rooms: Rooms,
        stop: Callable[[str, Failure], None],
        attempts: int,
    ) -> None:
        self.given_up: dict[str, Reply] = {}
        self._transport = transport
        self._desk = desk
        self._rooms = rooms
        self._stop = stop
        self._attempts = attempts
        self._faults: Counter[str] = Counter()
        self._empties: Counter[str] = Counter()
        self._slow: Counter[str] = Counter()
        # The keys that have been dealt with, in each batch that is partly taken in.
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    def recall(self, folder: Path, batches: Collection[str]) -> None:
        """Note what an earlier command kept of these batches, so that no bill counts twice."""
        if batches:
            for _, _, reply in scan(folder / CALLS, Decoder[Reply](Reply), lambda _: None):
                if reply.batch and reply.batch in batches:
                    self._seen[reply.batch].add(reply.key)

    async def take(self, batch: Outstanding, items: AsyncIterator[Item]) -> None:
        """Deal with each result once, however often a download breaks off."""
        groups = {key: group for group in batch.intent.groups for key in group.keys}
        seen = self._seen[batch.id]
        try:
            async for item in items:
                if item.key in groups and item.key not in seen:
                    group = groups[item.key]
                    self._settle(batch, group, item.key, self._read(batch.model, group, item))
                    seen.add(item.key)
        finally:
            # After a failed write, the download would stay open until the loop is torn down.
            if isinstance(items, AsyncGenerator):
                await items.aclose()

    def finish(self, batch: Outstanding, remote: Remote) -> None:
        """In a batch that ran, a call with no result has used up a try."""
        seen = self._seen.pop(batch.id, set())
        cut_short = remote.state in ("cancelled", "expired")
        missing = Failure(Action.RETRY, "missing from its batch's results", billed=not cut_short)
        for group in batch.intent.groups if remote.rejection is None else ():
            for key in group.keys:
                if key not in seen:
                    self._settle(batch, group, key, missing)

    def _read(self, model: str, group: Group, item: Item) -> Reply | Failure:
        if item.unserved:
            return Failure(Action.RETRY, item.unserved)
        request = _request(model, group)
        attempt = self._transport.read(request, item.status, item.body, group.body.encode())
        if reply := attempt if isinstance(attempt, Reply) else attempt.unusable:
            reply.simulated = item.simulated
        return attempt

    def _settle(self, batch: Outstanding, group: Group, key: str, attempt: Reply | Failure) -> None:
        if self._desk.has(key):
            return
        sent, final = _request(batch.model, group), False
        if isinstance(attempt, Reply):
            again = self._rooms.replied(key, sent, attempt)
            reply = attempt if again else self._replied(key, attempt)
        elif sent.room and attempt.is_rejection:
            if (cut_off := self._rooms.rejected(key, sent)) is None:
                return
            reply = cut_off
        else:
            # A result does not say how long the model worked before its server failed.
            if (attempt.billed or attempt.slow or attempt.faulted) and not attempt.unusable:
                self._desk.doubt(batch.id, key, batch.worst.get(key))
            final = self._failed(batch.model, key, attempt)
            if not (final or attempt.unusable):
                return
            reply = replace(
                attempt.unusable or _NOTHING, outcome=Outcome.ERROR, detail=attempt.cause
            )
        reply.key = key
        reply.model = batch.model
        reply.role = group.role
        reply.time = round(time(), 3)
        reply.batch = batch.id
        reply.attempts = max(1, self._tries(key) + (reply.outcome not in _COUNTED))
        usable = reply.outcome is not Outcome.ERROR
        self._desk.keep(reply, group.settings.revision)
        if reply.cost_usd is None:
            self._desk.doubt(batch.id, key, batch.worst.get(key))
        if usable and not self._desk.has(key):
            # The reply was refused as another model's, and so would the next one be.
            cause = reply.detail or "its replies cannot be used"
            self._stop(batch.model, Failure(Action.STOP_MODEL, cause, "Name another --out."))
        if final:
            self.given_up[key] = reply

    def _tries(self, key: str) -> int:
        return self._faults[key] + self._empties[key]

    def _replied(self, key: str, reply: Reply) -> Reply:
        if reply.outcome is Outcome.EMPTY:
            self._empties[key] += 1
            if self._empties[key] < min(self._attempts, EMPTY_ATTEMPTS):
                # Stored as an error, it counts as spent and is still asked again.
                return replace(reply, outcome=Outcome.ERROR, detail="an empty reply")
        return reply

    def _failed(self, model: str, key: str, failure: Failure) -> bool:
        """Whether the call has failed for good."""
        self._faults[key] += 1
        self._slow[key] += failure.slow
        match failure.action:
            case Action.STOP_MODEL:
                self._stop(model, failure)
            case Action.STOP_PROVIDER:
                self._stop(provider_of(model), failure)
            case action:
                tried = self._faults[key] >= self._attempts or self._slow[key] >= _SLOW_ATTEMPTS
                return action is Action.FAIL_CALL or tried
        return False
