"""After a change to the `reply` of a team's own API, its stored responses are read again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from demur.engine.calls import Outcome, Postponed, Reply, Request, provider_of
from demur.engine.codec import Decoder
from demur.providers.http.own_api import finds_text, read_again
from demur.providers.profiles import own_api_of
from demur.runs.plan.own_apis import other_readings
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import CellGrid
from demur.runs.store.journal import Journal, Stored
from demur.runs.store.lines import Notify, scan
from demur.runs.store.writer import Journals
from demur.runs.sweep.cells import Cells, places


async def reread(
    plan: Plan, grids: Sequence[CellGrid], journals: Journals, notify: Notify
) -> list[Request]:
    """Returns the calls that are still due, and were paid for with a response in which `reply`
    finds no text, as in every other of that endpoint. Raises WriteError."""
    journal, others = journals.journal, other_readings(plan)
    failing = (own_api_of(model, plan.endpoints) for model, _ in journal.index.errors())
    if not (others or any(failing)):
        return []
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
    return list(reader.in_vain.values())


def objection_to(in_vain: Sequence[Request]) -> str:
    names = ", ".join(dict.fromkeys(provider_of(request.model) for request in in_vain))
    return (
        f"The `reply` of {names} finds no text in any stored response, and {len(in_vain):,} calls "
        "would be paid for again. Mend `reply` and give the --config, and they are read at no "
        "cost. If the fault was the API's, add --yes."
    )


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
        self.in_vain: dict[str, Request] = {}
        self._named = plan.endpoints
        self._others = others
        self._journal = journal
        self._put = put
        # The responses in which an earlier expression found nothing stand as errors.
        self._failed: dict[str, Reply] = {}
        # The endpoints whose present expression finds text in some stored response.
        self._proven: set[str] = set()
        for _, _, reply in scan(journal.index.path, Decoder[Reply](Reply), lambda _: None):
            if reply.response and (own := own_api_of(reply.model, self._named)):
                if reply.outcome is Outcome.ERROR:
                    self._failed[reply.key] = reply
                name = provider_of(reply.model)
                if name not in self._proven and finds_text(reply, own.reply):
                    self._proven.add(name)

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
        paid = key in self._failed or key in self.unread
        if paid and request.buy and provider_of(request.model) not in self._proven:
            self.in_vain[key] = request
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
