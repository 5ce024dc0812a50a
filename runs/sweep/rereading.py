"""After a change to the `reply` of a team's own API, its stored responses are read again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from demur.engine.calls import Outcome, Postponed, Reply, Request
from demur.engine.codec import Decoder
from demur.providers.http.own_api import read_again
from demur.providers.profiles import own_api_of
from demur.runs.plan.own_apis import other_readings
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import CellGrid
from demur.runs.store.journal import Journal, Stored
from demur.runs.store.lines import Notify, scan
from demur.runs.store.writer import Journals
from demur.runs.sweep.cells import Cells, places


async def reread(plan: Plan, grids: Sequence[CellGrid], journals: Journals, notify: Notify) -> None:
    """Raises WriteError."""
    if not (others := other_readings(plan)):
        return
    journal = journals.journal
    if not isinstance(journal, Journal):
        journal = journals.journal = _InMemory(journal)
    reader = _Reader(plan, others, journal, journal.put)
    for grid in grids:
        cells = Cells(plan, grid.arm)
        for row, trial in places(grid.to_do):
            with suppress(Postponed):
                await cells.run(reader.call, grid.items[row], trial)
    if reader.read:
        notify(
            f"The new `reply` read {reader.read:,} stored responses, which are not bought again."
        )
    if reader.unread:
        notify(f"Warning: `reply` finds no text in {len(reader.unread):,} stored responses.")


class _Reader:
    def __init__(
        self,
        plan: Plan,
        others: Mapping[str, Sequence[str]],
        journal: Stored,
        put: Callable[[Reply], None],
    ) -> None:
        self.read = 0
        self.unread: set[str] = set()
        self._named = plan.endpoints
        self._others = others
        self._journal = journal
        self._put = put
        # The responses in which an earlier expression found nothing stand as errors.
        lines = scan(journal.index.path, Decoder[Reply](Reply), lambda _: None)
        self._failed = {r.key: r for _, _, r in lines if r.outcome is Outcome.ERROR and r.response}

    async def call(self, request: Request) -> Reply:
        if reply := self._journal.get(key := request.key()):
            return reply
        own = own_api_of(request.model, self._named)
        for revision in self._others.get(request.settings.revision or "", ()) if own else ():
            was = replace(request, settings=replace(request.settings, revision=revision)).key()
            if own and (stored := self._journal.get(was) or self._failed.get(was)):
                blocked = stored.outcome is Outcome.BLOCKED
                if reply := stored if blocked else read_again(stored, own.reply):
                    # With no attempt, it counts neither as a call nor as a cost.
                    self._put(reply := replace(reply, key=key, attempts=0, cost_usd=None))
                    self.read += 1
                    self.unread.discard(key)
                    return reply
                self.unread.add(key)
        raise Postponed


class _InMemory(Stored):
    """For a dry run, which writes nothing."""

    def __init__(self, under: Stored) -> None:
        vars(self).update(vars(under))
        self._added: dict[str, Reply] = {}

    def get(self, key: str) -> Reply | None:
        return self._added.get(key) or super().get(key)

    def put(self, reply: Reply) -> None:
        self._added[reply.key] = reply
