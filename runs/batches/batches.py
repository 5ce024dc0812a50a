"""Calls that wait for a batch API: submitted once, watched, and taken in.

An intent is on the disk before its batch is created. Until the provider has said what became of
it, its calls are not submitted again.
"""

import asyncio
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Self

from demur.engine.calls import Reply, Request, provider_of
from demur.engine.retry import worth_retrying
from demur.engine.room import Rooms
from demur.engine.seams import Action, Failure, Waiting
from demur.engine.stops import LONGEST_WAIT_S
from demur.providers.batch.anthropic import AnthropicBatches
from demur.providers.batch.api import BatchApi, BatchFailure, DamagedResults, Remote, Wire
from demur.providers.batch.openai import OpenAiBatches
from demur.providers.http.transport import HttpTransport
from demur.runs.batches.intake import Desk, Intake
from demur.runs.batches.journal import BatchJournal, Closed, Created, Ending, Intent, Outstanding
from demur.runs.batches.outages import Outages
from demur.runs.batches.search import Search
from demur.runs.batches.spool import Load, loads
from demur.runs.store.lines import Notify
from demur.runs.store.spending import BATCH_PREFIX

# The longest wait between polls, and the time that a batch is given to show in the provider's list
# before it counts as never created. A backoff below the default shortens it in step.
LONGEST_POLL_S = 60
_CLIENTS: dict[str, Callable[[Wire], BatchApi]] = {
    "openai": OpenAiBatches,
    "anthropic": AnthropicBatches,
}
_LIVE = "Resume to try again, or with --no-batch to run live."
_GONE = (404, 410)
_NOT_CREATED = Failure(Action.RETRY, "the provider did not create the batches it was sent")


class Batches:
    """The engine's spool. Use it with `with`. `submit` and `collect` raise WriteError.

    With `give_up_lost`, the calls of a batch that can no longer be fetched are bought again.
    """

    def __init__(
        self,
        folder: Path,
        transport: HttpTransport,
        apis: Mapping[str, str],
        deferring: Collection[str],
        desk: Desk,
        rooms: Rooms,
        notify: Notify,
        *,
        attempts: int,
        backoff_s: float,
        patience_s: float = 1800.0,
        waiting: Waiting = lambda _scope, _what: None,
        give_up_lost: bool = False,
    ) -> None:
        self.stops: dict[str, str] = {}
        self.submitted = 0
        self._outages = Outages(patience_s, backoff_s, self._pause, notify, waiting)
        self._transport = transport
        self._apis = apis
        self._deferring = deferring
        self._desk = desk
        self._notify = notify
        self._attempts = attempts
        self._backoff_s = backoff_s
        self._longest_s = LONGEST_POLL_S * min(1.0, 2 * backoff_s)
        self._give_up_lost = give_up_lost
        self._journal = BatchJournal(folder, notify, writing=True)
        self._inherited = set(self._journal.open)
        self._intake = Intake(transport, desk, rooms, self._stop, attempts)
        self._intake.recall(folder, self._inherited)
        self._waiting: defaultdict[str, dict[str, Request]] = defaultdict(dict)
        # The keys that are waiting or in an open batch.
        self._keys = {key for batch in self._journal.open.values() for key in batch.keys}
        # Batches that this command has stopped trying to fetch.
        self._left: set[str] = set()
        # By model: batches in a row that came to nothing, and the size to keep within.
        self._misfires: Counter[str] = Counter()
        self._most: dict[str, int] = {}
        self._interrupted = asyncio.Event()
        self._watchers: list[asyncio.Task[None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outages.close()
        self._journal.close()
        if self._interrupted.is_set() and (count := len(self._journal.open)):
            left = "1 batch is" if count == 1 else f"{count} batches are"
            self._notify(f"{left} left running. `demur resume` will fetch the results.")

    def takes(self, model: str) -> bool:
        return model in self._deferring and not self._stopped(model)

    def given_up(self, key: str) -> Reply | None:
        return self._intake.given_up.get(key)

    def has(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str, request: Request) -> None:
        if key not in self._keys:
            self._keys.add(key)
            self._waiting[request.model][key] = request

    def interrupt(self) -> None:
        """Submit nothing more and stop waiting. The batches go on at their providers."""
        self._interrupted.set()
        for watcher in self._watchers:
            watcher.cancel()

    async def submit(self) -> bool:
        """Empty the spool, and say whether there is now something to collect.

        Calls that are not submitted are left for the next pass to spool again.
        """
        before = set(self._journal.open)
        while self._waiting:
            model = next(iter(self._waiting))
            waiting = self._waiting.pop(model)
            self._keys.difference_update(waiting)
            await self._submit_model(model, waiting)
        return bool(self._journal.open.keys() - before)

    async def collect(self) -> None:
        """Wait for each outstanding batch and take it in, unless it cannot be fetched."""
        if self._interrupted.is_set():
            return
        batches = self._open()
        self._watchers = [asyncio.create_task(self._watch(batch)) for batch in batches]
        try:
            await asyncio.gather(*self._watchers)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
        finally:
            for watcher in self._watchers:
                watcher.cancel()
            await asyncio.gather(*self._watchers, return_exceptions=True)

    async def _submit_model(self, model: str, waiting: dict[str, Request]) -> None:
        api, provider = self._api(model), provider_of(model)
        waits = self._waits()
        while waiting and self.takes(model) and not self._interrupted.is_set():
            most = self._most.get(model, api.most_requests)
            load = next(loads(waiting, api, self._transport, most, self._desk.worst))
            try:
                async with self._outages.turn(provider):
                    await self._create(api, model, load)
            except BatchFailure as error:
                if error.status == 413 and len(load.lines) > 1:
                    api.most_requests = len(load.lines) // 2
                    self._most.pop(model, None)
                    continue
                # A full queue empties as the batches that are already in it end.
                if error.status == 429 and any(b.model == model for b in self._open()):
                    self._outages.end(provider, model)
                    return
                if self._outages.bear(provider, model, error.failure):
                    continue
                self._turned_away(model, error)
                if self.takes(model):
                    await self._pause(max(next(waits), error.failure.wait_s or 0))
                continue
            # Parts of a batch that overfilled the queue would overfill it together too.
            if model in self._most:
                return
            for group in load.groups:
                for key in group.keys:
                    del waiting[key]

    async def _create(self, api: BatchApi, model: str, load: Load) -> None:
        """Raises BatchFailure only if the batch is known not to exist."""
        name = f"{BATCH_PREFIX}{uuid.uuid4().hex}"
        if self._interrupted.is_set():
            return
        # Nothing up to the intent is billed, so an outage here leaves no trace in the folder.
        after = await api.newest()
        staged = await api.stage(name, load.lines)
        if self._interrupted.is_set():
            return
        url = self._base_url(model)
        self._journal.write(Intent(name, model, round(time(), 3), url, load.groups, after))
        batch = self._journal.open[name]
        self._keys.update(batch.keys)
        # Money is held after the intent is written. So a hold alone proves a lost line.
        self._desk.hold(name, sum(sum(group.worst) for group in load.groups))
        try:
            remote = await api.create(staged)
        except BatchFailure as error:
            if error.turned_away:
                self._close(batch, Ending.NEVER_CREATED)
                raise
            self._notify(f"A batch for {model} may or may not have been created ({error}).")
        else:
            self._confirm(batch, remote)
            self._notify(f"Submitted {self._title(batch)}.")

    def _turned_away(self, model: str, error: BatchFailure) -> None:
        failure = error.failure
        cause = f"a batch could not be submitted: {failure.cause}"
        if error.status in (404, 405):
            mend = "Check the model's name, or use --no-batch if the server has no batches."
            self._stop(model, Failure(failure.action, cause, mend))
        elif worth_retrying(failure) and (failure.wait_s or 0) <= LONGEST_WAIT_S:
            self._misfire(model, cause)
        else:
            scope = provider_of(model) if failure.action is Action.STOP_PROVIDER else model
            self._stop(scope, Failure(failure.action, cause, failure.mend or _LIVE))

    async def _watch(self, batch: Outstanding) -> None:
        provider = provider_of(batch.model)
        if provider not in self._apis:
            self._leave(batch, provider, "its provider has no batch API now", "Restore it.")
            return
        api = self._api(batch.model)
        search = Search(api, batch, self._journal.remote_ids, self._longest_s)
        faults, shown = 0, ""
        for wait_s in self._waits():
            try:
                async with self._outages.turn(provider):
                    state = await self._poll(api, batch, search)
            except BatchFailure as error:
                lasting = error.status in _GONE or isinstance(error, DamagedResults)
                if not lasting and self._outages.bear(provider, batch.id, error.failure):
                    continue
                faults += 1
                self._outages.end(provider, batch.id)
                if error.status in _GONE and (batch.remote_id or search.checking):
                    self._lose(batch, f"{provider} no longer has it or its results ({error})")
                    return
                if faults >= self._attempts and isinstance(error, DamagedResults):
                    self._lose(batch, str(error))
                    return
                spent = faults >= self._attempts or self._outages.outlasted(batch.id)
                if spent or not worth_retrying(error.failure):
                    self._leave(batch, provider, str(error), "Resume to try again.", error.failure)
                    return
                await self._pause(min(error.failure.wait_s or 0, LONGEST_POLL_S))
            else:
                self._outages.end(provider, batch.id)
                if state is None:
                    return
                if state != shown:
                    self._notify(f"Waiting for {self._title(batch)}: {state}.")
                faults, shown = 0, state
            await self._pause(wait_s)

    async def _poll(self, api: BatchApi, batch: Outstanding, search: Search) -> str | None:
        """How the batch stands, or None once there is no more to wait for."""
        provider = provider_of(batch.model)
        if batch.remote_id is None:
            if batch.intent.base_url != self._base_url(batch.model):
                self._lose(batch, "the base URL has changed")
                return None
            if found := await search.step():
                self._confirm(batch, found)
            elif search.absent:
                self._close(batch, Ending.NEVER_CREATED)
                self._notify(f"A batch for {batch.model} was never created, so nothing was billed.")
                if not self._outages.bear(provider, batch.model, _NOT_CREATED):
                    self._misfire(batch.model, _NOT_CREATED.cause)
                return None
            elif search.undecided:
                self._outages.end(provider, batch.model)
        if batch.remote_id is None:
            return "looking for it among the account's batches"
        remote = await api.look(batch.remote_id)
        if not remote.ended:
            return f"{remote.state}, {remote.done:,} done" if remote.done else remote.state
        await self._intake.take(batch, api.results(remote))
        self._intake.finish(batch, remote)
        self._close(batch, Ending.TAKEN_IN)
        await self._learn(batch, remote)
        return None

    async def _learn(self, batch: Outstanding, remote: Remote) -> None:
        model, title = batch.model, self._title(batch)
        if remote.rejection is None:
            missing = sum(not self._desk.has(key) for key in batch.keys)
            rest = f", {missing:,} without a reply" if missing else ""
            self._notify(f"Took in {title}: {remote.state}{rest}.")
            self._misfires[model] = 0
            if model in self._most:
                # The queue may have been full of others' work, which has ended since.
                self._most[model] += self._most[model] // 4 + 1
        elif remote.over_queue:
            self._most[model] = max(1, batch.size // 2)
            self._notify(f"The queue had no room for {title}. Smaller ones will go one by one.")
            if batch.size == 1:
                self._misfire(model, f"its batch queue stays full ({remote.rejection})")
            if self.takes(model):
                await self._pause(self._longest_s / 4)
        else:
            cause = f"{title} was rejected: {remote.rejection}"
            self._stop(model, Failure(Action.STOP_MODEL, cause, _LIVE))

    def _confirm(self, batch: Outstanding, remote: Remote) -> None:
        self._journal.write(Created(batch.id, remote.id))
        self._outages.end(provider_of(batch.model), batch.model)
        if batch.id not in self._inherited:
            self.submitted += batch.size

    def _close(self, batch: Outstanding, ending: Ending) -> None:
        # A batch that is given up may have been billed in full, so its hold stands.
        if ending is not Ending.GIVEN_UP:
            self._desk.release(batch.id)
        self._journal.write(Closed(batch.id, ending))
        self._keys.difference_update(batch.keys)

    def _lose(self, batch: Outstanding, why: str) -> None:
        # A key of another account gives the same error, so only the user may buy it again.
        if self._give_up_lost:
            self._close(batch, Ending.GIVEN_UP)
            self._notify(f"Gave up {self._title(batch)}: {why}.")
            return
        mend = (
            f"Resume with the account that submitted it to {batch.intent.base_url}, "
            "or with --yes to give it up and buy its calls again."
        )
        self._leave(batch, batch.model, why, mend)

    def _leave(
        self, batch: Outstanding, scope: str, why: str, mend: str, failure: Failure | None = None
    ) -> None:
        self._left.add(batch.id)
        if failure and failure.action is Action.STOP_PROVIDER:
            mend = failure.mend or mend
        cause = f"cannot fetch {self._title(batch)}: {why}"
        self._stop(scope, Failure(Action.STOP_MODEL, cause, mend))

    def _misfire(self, model: str, cause: str) -> None:
        self._misfires[model] += 1
        if self._misfires[model] >= self._attempts or self._outages.outlasted(model):
            self._stop(model, Failure(Action.STOP_MODEL, cause, _LIVE))

    def _stop(self, scope: str, failure: Failure) -> None:
        if scope not in self.stops:
            self.stops[scope] = f"{failure.cause.rstrip('.')}. {failure.mend}".rstrip()
            self._notify(f"Stopped {scope}: {self.stops[scope]}")

    def _stopped(self, model: str) -> bool:
        return model in self.stops or provider_of(model) in self.stops

    def _open(self) -> list[Outstanding]:
        return [batch for batch in self._journal.open.values() if batch.id not in self._left]

    def _api(self, model: str) -> BatchApi:
        return _CLIENTS[self._apis[provider_of(model)]](self._outages.wire(self._transport, model))

    def _base_url(self, model: str) -> str:
        return self._transport.endpoints[provider_of(model)].public_url

    def _title(self, batch: Outstanding) -> str:
        name = f"batch {batch.remote_id}" if batch.remote_id else "a batch"
        calls = "1 call" if batch.size == 1 else f"{batch.size:,} calls"
        return f"{name} of {calls} to {batch.model}"

    def _waits(self) -> Iterator[float]:
        wait_s = 2 * self._backoff_s
        while True:
            yield min(wait_s, self._longest_s)
            wait_s = min(1.5 * wait_s, self._longest_s)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._interrupted.wait()
