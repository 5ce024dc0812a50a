"""Finding out whether a batch exists, when the answer to its creation never came."""

from collections.abc import Container
from time import time

from demur.providers.batch_api import DEADLINE_S, BatchApi, Marks, Remote
from demur.runs.batch_journal import Outstanding


class Search:
    """`ours` holds the remote ids that already belong to an intent."""

    def __init__(
        self, api: BatchApi, batch: Outstanding, ours: Container[str], patience_s: float
    ) -> None:
        # Whether the batch is known never to have been created.
        self.absent = False
        # Whether the last thing asked for was a batch's results, and not the list.
        self.checking = False
        self._api = api
        self._batch = batch
        self._ours = ours
        self._strangers: set[str] = set()
        intent = batch.intent
        self._marks = Marks(intent.id, intent.time, batch.size, intent.after)
        # The provider may still be at work on a creation that we stopped waiting for.
        self._listed_by = min(time(), intent.time + 2 * DEADLINE_S) + patience_s

    async def step(self) -> Remote | None:
        """The batch, once it is known for ours. Raises BatchFailure."""
        self.checking = False
        overdue = time() >= self._listed_by
        undecided = False
        for remote in await self._api.find(self._marks):
            if self._api.labels_batches:
                return remote
            if remote.id in self._ours or remote.id in self._strangers:
                continue
            if not remote.ended:
                undecided = True
            elif await self._holds_our_calls(remote):
                return remote
            else:
                self._strangers.add(remote.id)
        self.absent = overdue and not undecided
        return None

    async def _holds_our_calls(self, remote: Remote) -> bool:
        self.checking = True
        keys = {item.key async for item in self._api.results(remote)}
        return bool(keys) and keys <= set(self._batch.keys)
