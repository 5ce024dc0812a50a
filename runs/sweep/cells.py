"""Makes an arm's cells, lazily and in the seeded order."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from msgspec.structs import replace

from demur.catalog.results import Result
from demur.engine.calls import Call, Postponed, Reply, Request, Role
from demur.engine.room import counted
from demur.engine.seams import Replies
from demur.providers.concealing import stand_ins, unknown_in
from demur.runs.plan.concealing import extras_of, with_secrets
from demur.runs.plan.plan import Arm, Plan
from demur.runs.store.folder import StoredItem
from demur.runs.store.grid import Mask, cell_key

_CHUNK = 4096


class Cells:
    def __init__(self, plan: Plan, arm: Arm) -> None:
        self._arm = arm
        self._cell = plan.protocol(arm.bench).cell
        self._target = plan.target(arm)
        self._panel = plan.panel(arm)
        self._redo = len(plan.redos)
        self._has_secrets = bool(stand_ins(extras_of(plan, arm)))
        self.judges = self._panel.models

    async def run(self, call: Call, item: StoredItem, trial: int) -> Result:
        if self._has_secrets:
            call = partial(with_secrets, call)
        target, asked = self._target, item.under(self._arm.model.settings.system)
        if item.logged:
            target = replace(target, settings=item.filed_under(target.settings))
        result = await self._cell(call, target, self._panel, asked, trial)
        result.redo = self._redo
        return identify(result, self._arm, item, trial)

    async def rehearse(self, journal: Replies, item: StoredItem, trial: int) -> "Rehearsal":
        rehearsal = Rehearsal(journal)
        with suppress(Postponed):
            await self.run(rehearsal.call, item, trial)
        return rehearsal


async def judges_only(call: Call, request: Request) -> Reply:
    return await call(request if request.role is Role.JUDGE else replace(request, buy=False))


def identify(result: Result, arm: Arm, item: StoredItem, trial: int) -> Result:
    result.cell = cell_key(arm, item, trial)
    result.label_set = arm.bench.label_set
    result.bench = arm.bench.name
    result.model = arm.model.name
    result.id = item.id
    result.trial = trial
    return result


def places(mask: Mask) -> Iterator[tuple[int, int]]:
    """The (row, trial) of each marked cell, in order."""
    for start in range(0, len(mask), _CHUNK):
        for row, trial in np.argwhere(mask[start : start + _CHUNK]).tolist():
            yield start + row, trial


class Rehearsal:
    """A `call` that sends nothing, and notes which requests are stored and which are missing."""

    def __init__(self, journal: Replies) -> None:
        self.stored: list[Request] = []
        self.missing: list[Request] = []
        self._journal = journal

    async def call(self, request: Request) -> Reply:
        reply = self._journal.get(request.key())
        if reply is None:
            extra = request.settings.extra
            # A call's key depends on its secret, so without the secret it cannot be looked up.
            if extra and unknown_in(extra) and self._journal.has_replies(request.model):
                self.stored.append(request)
            elif request.buy:
                self.missing.append(request)
            raise Postponed
        self.stored.append(request)
        return counted(reply, self._journal.get)
