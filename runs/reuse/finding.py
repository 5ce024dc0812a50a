"""Rehearses a plan's missing cells, and finds in other folders the replies that they ask for."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from demur.engine.calls import Postponed, Reply, Request, Role, provider_of
from demur.engine.room import counted
from demur.providers.concealing import without_secrets
from demur.runs.batches.journal import outstanding
from demur.runs.plan.plan import Plan
from demur.runs.reuse.scratch import Scratch
from demur.runs.reuse.source import Source
from demur.runs.store.grid import CellGrid
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.writer import Journals
from demur.runs.sweep.cells import Cells, places

_TURN_S = 0.05


class Unfit(Enum):
    """Why a folder's reply to the very call that is needed is not taken."""

    IN_A_BATCH = auto()
    IMPORTED = auto()
    SIMULATED = auto()
    REAL = auto()
    MOVED = auto()
    SERVED = auto()
    ROOM = auto()


class Here(NamedTuple):
    """Where this run's providers are, as far as that is known.

    `simulators` says of those that were probed whether one answers there. `served` is the
    manifest's `served_models`, and is added to.
    """

    base_urls: Mapping[str, str]
    simulators: Mapping[str, bool | None]
    served: dict[str, str]
    yes: bool


class Finder:
    """Puts each reply that it finds in `scratch`, as it is to be stored."""

    def __init__(
        self,
        journals: Journals,
        plan: Plan,
        sources: Sequence[Source],
        here: Here,
        scratch: Scratch,
    ) -> None:
        # By source, the replies of each model. By model, the calls that no source could answer.
        self.taken: defaultdict[Source, Counter[str]] = defaultdict(Counter)
        self.missing: Counter[str] = Counter()
        self.unfit: Counter[tuple[Source, str, Unfit]] = Counter()
        self.here = here
        self._journal = journals.journal
        self._plan = plan
        self._sources = sources
        self._scratch = scratch
        self._simulated = dict(journals.journal.index.simulated)
        self._sought = KeyIndex()
        for batch in outstanding(journals.folder.path, lambda _: None):
            # This folder has paid for them already.
            for key in batch.keys:
                self._sought.put(key, 0, 0)

    async def search(self, grids: Collection[CellGrid], *, asking: bool) -> None:
        """With `asking` off, only judges' replies are taken."""
        turn_ends = monotonic() + _TURN_S
        for grid in grids:
            cells = Cells(self._plan, grid.arm)
            only_asks = grid.protocol.judged and not (cells.judges or self._plan.redos)
            call = partial(self._call, asking, only_asks)
            for row, trial in places(grid.to_do):
                with suppress(Postponed):
                    await cells.run(call, grid.items[row], trial)
                if monotonic() > turn_ends:
                    # Signals and a cluster's heartbeats need the loop.
                    await asyncio.sleep(0)
                    turn_ends = monotonic() + _TURN_S

    async def _call(self, asking: bool, only_asks: bool, request: Request) -> Reply:
        wanted = request.buy and (asking or request.role is Role.JUDGE)

        def held(key: str) -> Reply | None:
            return self._own(key) or (self._seek(key, request) if wanted else None)

        if (reply := held(request.key())) is None:
            raise Postponed
        reply = counted(reply, held)
        if only_asks and not request.sequels:
            # No call follows, and a local judge or a scorer may be slow.
            raise Postponed
        return reply

    def _seek(self, key: str, request: Request) -> Reply | None:
        if key in self._sought:
            return None
        objection = None
        for source in self._sources:
            theirs = self._key_in(source, key, request)
            if (reply := source.get(theirs)) is None:
                why = Unfit.IN_A_BATCH if theirs in source.awaited else None
            elif (why := self._fault(source, request, reply)) is None:
                return self._take(source, request, replace(reply, key=key))
            if why and (objection is None or why in (Unfit.IN_A_BATCH, Unfit.MOVED)):
                objection = source, request.model, why
        self._sought.put(key, 0, 0)
        self.missing[request.model] += 1
        if objection:
            self.unfit[objection] += 1
        return None

    def _key_in(self, source: Source, key: str, request: Request) -> str:
        # A follow-up for room to think has a key of its own.
        if not request.redo or key != request.key():
            return key
        earlier = (replace(request, redo=number).key() for number in range(1, request.redo))
        return source.key_of_round(request, sum(self._own(one) is not None for one in earlier))

    def _own(self, key: str) -> Reply | None:
        return self._journal.get(key) or self._scratch.get(key)

    def has_moved(self, source: Source, model: str) -> bool:
        provider = provider_of(model)
        there, here = source.manifest.base_urls.get(provider), self.here.base_urls.get(provider)
        return bool(there and here and there != here)

    def _fault(self, source: Source, request: Request, reply: Reply) -> Unfit | None:
        """A key holds the model's name, and a name is not an identity."""
        model, moved = request.model, self.has_moved(source, request.model)
        if source.is_imported(reply):
            return Unfit.IMPORTED
        now = self._simulated.get(model, self.here.simulators.get(provider_of(model)))
        if reply.simulated and (moved or now is False):
            return Unfit.SIMULATED
        if now and not reply.simulated:
            return Unfit.REAL
        name = _served_name(request)
        if (was := source.manifest.served_models.get(name)) and (
            self.here.served.get(name, was) != was
        ):
            return Unfit.SERVED
        if not source.fit_room(request, reply):
            return Unfit.ROOM
        return Unfit.MOVED if moved and not self.here.yes else None

    def _take(self, source: Source, request: Request, reply: Reply) -> Reply:
        self._simulated[request.model] = reply.simulated
        if served := source.manifest.served_models.get(name := _served_name(request)):
            # So a local server that has another model loaded by now is stopped at its first reply.
            self.here.served[name] = served
        self.taken[source][request.model] += 1
        source.note_rounds(request, self._plan.redos)
        detail = reply.detail and without_secrets(reply.detail)
        # With no attempt, it counts neither as a call nor as a cost.
        reply = replace(
            reply, reused=source.name, attempts=0, cost_usd=None, batch=None, detail=detail
        )
        self._scratch.put(reply)
        return reply


def _served_name(request: Request) -> str:
    revision = request.settings.revision
    return f"{request.model}@{revision}" if revision else request.model
