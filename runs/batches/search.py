"""Finding out whether a batch exists, when the answer to its creation never came."""

from collections.abc import Container
from time import time

from demur.providers.batch.api import DEADLINE_S, BatchApi, BatchFailure, Marks, Remote
from demur.runs.batches.journal import Outstanding


class Search:
    """`ours` holds the remote ids that already belong to an intent."""

    def __init__(
        self, api: BatchApi, batch: Outstanding, ours: Container[str], grace_s: float
    ) -> None:
        # Whether the batch is known never to have been created.
        self.absent = False
        # Whether a batch that may be ours is still running.
        self.undecided = False
        # Whether the last thing asked for was a batch's results, and not the list.
        self.checking = False
        self._api = api
        self._batch = batch
        self._ours = ours
        self._strangers: set[str] = set()
        intent = batch.intent
        self._marks = Marks(intent.id, intent.time, batch.size, intent.after)
        # The provider may still be at work on a creation that we stopped waiting for.
        self._listed_by = min(time(), intent.time + 2 * DEADLINE_S) + grace_s
        self._grace_s = grace_s
        self._away = False

    async def step(self) -> Remote | None:
        """The batch, once it is known for ours. Raises BatchFailure."""
        self.checking = False
        asked_at = time()
        try:
            listed = await self._api.find(self._marks)
        except BatchFailure:
            self._away = True
            raise
        if self._away:
            # A provider that has just come back may not yet have caught up with its creations.
            self._away, self._listed_by = False, max(self._listed_by, time() + self._grace_s)
        self.undecided = False
        for remote in listed:
            if self._api.labels_batches:
                return remote
            if remote.id in self._ours or remote.id in self._strangers:
                continue
            if not remote.ended:
                self.undecided = True
            elif await self._holds_our_calls(remote):
                return remote
            else:
                self._strangers.add(remote.id)
        self.absent = asked_at >= self._listed_by and not self.undecided
        return None

    async def _holds_our_calls(self, remote: Remote) -> bool:
        self.checking = True
        keys = {item.key async for item in self._api.results(remote)}
        return bool(keys) and keys <= set(self._batch.keys)
