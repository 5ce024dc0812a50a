"""The one place where a plan, the providers and the engine are wired into a run."""

import asyncio
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext, suppress
from functools import partial

from msgspec.structs import replace

from demur.catalog.results import Result
from demur.engine.caller import Caller, Money
from demur.engine.calls import Role
from demur.engine.errors import InputError, WriteError
from demur.engine.lane import Lane
from demur.engine.leasing import Desk
from demur.engine.limits import build_lanes
from demur.engine.metering import Meter
from demur.engine.money.budget import Budget
from demur.engine.money.tariff import Tariff
from demur.engine.room import Rooms
from demur.engine.seams import Transport
from demur.engine.stops import RUN
from demur.providers.profiles import is_function
from demur.runs.batches.batches import Batches
from demur.runs.batches.billing import BatchDesk, settle_orphans
from demur.runs.batches.journal import BatchJournal, has_had_batches, outstanding
from demur.runs.cluster.dealing import Dealer
from demur.runs.plan import variants
from demur.runs.plan.plan import Plan
from demur.runs.plan.send_options import SendOptions
from demur.runs.reuse.reuse import Reuse
from demur.runs.store.folder import Items, Manifest
from demur.runs.store.results import read_grids
from demur.runs.store.status import Status, summarise
from demur.runs.store.stored import StoredRun
from demur.runs.store.writer import Journals, Writer
from demur.runs.sweep import local_judges
from demur.runs.sweep.access import Access
from demur.runs.sweep.connecting import Connections, Models, connect
from demur.runs.sweep.estimate import Estimate, estimate
from demur.runs.sweep.identity import (
    Checked,
    Identities,
    contexts,
)
from demur.runs.sweep.open_files import widest_lane
from demur.runs.sweep.passes import Passes
from demur.runs.sweep.preflight import caution, refuse_to_rebuy
from demur.runs.sweep.pricing import check_budget, tariff_for
from demur.runs.sweep.relabelling import relabel
from demur.runs.sweep.rereading import objection_to, reread
from demur.runs.sweep.work import Work


class Sweep:
    """What is missing from a folder, under a plan. Nothing is written before `run`."""

    def __init__(
        self,
        journals: Journals,
        plan: Plan,
        items: Items,
        sending: SendOptions,
        *,
        asking: bool = True,
    ) -> None:
        self.journals = journals
        self.plan = plan
        self.sending = sending
        self._stale: dict[tuple[str, str], Result] = {}
        self.grids = read_grids(journals.folder, plan, items, journals.journal.index, self._stale)
        self.lanes: Mapping[str, Lane] = {}
        self.interrupted = False
        # What the attempts of this process go through. `bench --model` puts its stopwatch here.
        self.around: Callable[[Transport], Transport] = lambda transport: transport
        # How many bills each model has just shown, so that a budget need not start it slowly.
        self.billed: Mapping[str, int] = {}
        self._items = items
        self._asking = asking
        self._access = Access(plan, sending)
        self._notify = journals.folder.notify
        self._passes: Passes | None = None
        old = journals.manifest
        self._manifest = replace(old, plan=plan) if old else Manifest(id=journals.run_id, plan=plan)
        self.waiting: dict[str, str] = {}
        self._manifest.waiting = self.waiting
        self.update_judge()
        self.import_functions()

    def update_judge(self, *, wanted: bool = False) -> None:
        """Call it whenever the plan gains work, so that no label set mixes two versions."""
        if relabel(self.plan, self.grids, self._notify, wanted=wanted):
            folder, index = self.journals.folder, self.journals.journal.index
            self.grids = read_grids(folder, self.plan, self._items, index, self._stale)

    def import_functions(self) -> None:
        """Ahead of the event loop, since a module may run one of its own. Raises InputError."""
        local_judges.check(self.grids)
        if any(is_function(model, self.plan.endpoints) for model in self.plan.called()):
            self._access.functions(Work(self.plan, self.grids, asking=self._asking).called())

    async def estimate(self) -> Estimate:
        """What `run` would send. Raises InputError."""
        try:
            await self._refuse_to_rebuy()
        except InputError as error:
            self._notify(str(error))
        reuse = Reuse(self.journals, self._manifest, self.sending)
        await reuse.find(self.grids, asking=self._asking)
        await reuse.take()
        if batches := BatchJournal(self.journals.folder.path, lambda _: None).forgotten():
            self._notify(batches.complaint())
        work = Work(self.plan, self.grids, asking=self._asking, forecast=True)
        called = work.called()
        batched = self._access.batched(called)
        tariff = tariff_for(self.plan, called, batched, self.journals.journal.index.tiers)
        check_budget(self.plan, tariff, called)
        caution(self.plan, self.grids, called, self._access, self._notify)
        found = await estimate(
            work, self.grids, self.journals, self.plan, tariff, self._meters(called, work), batched
        )
        return replace(found, reused=reuse.count)

    async def run(self, *, pause_s: float = 0.0) -> Status:
        """Raises InputError before any call, and WriteError if the plan cannot be saved.

        After a warning it waits for `pause_s`, so that someone who is watching can stop it.
        """
        writer, plan, sending = self.journals, self.plan, self.sending
        if not isinstance(writer, Writer):
            raise TypeError("a dry run sends nothing")
        await self._refuse_to_rebuy()
        work = Work(plan, self.grids, asking=self._asking)
        called = work.called()
        awaited = [batch.model for batch in outstanding(writer.folder.path, self._notify)]
        settle_orphans(writer, give_up=sending.yes)
        models = Models(called, self._access.batched(called), awaited)
        tariff = tariff_for(plan, models.reached, models.batched, writer.journal.index.tiers)
        check_budget(plan, tariff, called)
        backoff_s = _backoff()
        async with connect(
            writer, plan, sending, models, work, interrupted=lambda: self.interrupted
        ) as connections:
            reuse = Reuse(writer, self._manifest, sending)
            warned = await reuse.find(self.grids, connections, asking=self._asking)
            if caution(plan, self.grids, called, self._access, self._notify) or warned:
                await self._pause(0.0 if sending.yes else pause_s)
            self._record_plan(writer, connections.base_urls)
            await reuse.take()
            self._passes = passes = self._wire(writer, work, models, tariff, connections, backoff_s)
            if self.interrupted:
                passes.interrupt()
            with passes.batches or nullcontext():
                try:
                    await passes.run()
                except WriteError as error:
                    passes.caller.stops.stop(RUN, str(error))
            passes.caller.patience.close()
        local_judges.tell_faults(self.grids, self._notify)
        if stops := passes.caller.stops.why | (passes.batches.stops if passes.batches else {}):
            self._manifest.stops = stops
            self._save()
        return self.status()

    def interrupt(self) -> None:
        """Send nothing more, and let `run` return once the calls in flight are back."""
        self.interrupted = True
        if self._passes:
            self._passes.interrupt()

    def left(self, model: str) -> int:
        """The model's cells that this sweep has yet to finish."""
        return self._passes.left.get(model, 0) if self._passes else 0

    def status(self) -> Status:
        status = summarise(self.journals, self._manifest, self.grids)
        status.lost_replies = self.journals.journal.lost
        status.sent = sum(lane.sent - lane.unsent for lane in self.lanes.values())
        if self._passes and self._passes.batches:
            status.sent += self._passes.batches.submitted
        return status

    def stored(self) -> StoredRun:
        return StoredRun(self.journals.folder, self._manifest, self._items, self.grids)

    def _record_plan(self, writer: Writer, base_urls: dict[str, str]) -> None:
        self._manifest.base_urls, self._manifest.stops = base_urls, {}
        writer.folder.save_items(self._items)
        writer.folder.save_manifest(self._manifest)
        # A reply that is bought again keeps its key, so its old verdict would look sound. Only
        # this line says otherwise, so it is written twice in case one copy is damaged.
        for result in [*self._stale.values()] * 2:
            writer.keep(result)

    def _wire(
        self,
        writer: Writer,
        work: Work,
        models: Models,
        tariff: Tariff,
        connections: Connections,
        backoff_s: float,
    ) -> Passes:
        """Builds the engine: lanes, a budget, batches where there are any, and the one caller."""
        plan, notify, cluster = self.plan, self._notify, connections.cluster
        rooms = Rooms(writer.journal.index.rooms, notify)
        rooms.uncapped = connections.uncapped
        simulated = writer.journal.index.simulated
        identities = Identities(self._manifest, connections.places, simulated, self._save, notify)
        of_workers = cluster.open_files() if cluster else ()
        widest = widest_lane(models.called, plan.limits, notify, of_workers)
        self.lanes = build_lanes(self._meters(models.called, work), plan.limits, widest)
        batches = budget = None
        if plan.budget_usd is not None:
            budget = Budget(lambda model: passes.needs_no_money(model), notify)
            for model, bills in self.billed.items():
                budget.trust[model].release(bills)
        if models.batched or has_had_batches(writer.folder.path):
            batches = Batches(
                writer.folder.path,
                connections.http,
                self._access.batch_apis(models.reached),
                models.batched,
                BatchDesk(writer, tariff, identities),
                rooms,
                notify,
                attempts=plan.limits.attempts,
                backoff_s=backoff_s,
                patience_s=plan.limits.patience_s,
                waiting=self._wait,
                give_up_lost=self.sending.yes,
            )
        # A cluster's workers each see to what their own servers have read.
        context_of = contexts({} if cluster else connections.places, plan.endpoints, notify)
        caller = Caller(
            self.around(Checked(connections.live, context_of, identities)),
            writer.journal,
            self.lanes,
            plan.limits,
            Money(tariff, writer.ledger, budget),
            spool=batches if models.batched or models.awaited else None,
            rooms=rooms,
            notify=notify,
            waiting=self._wait,
            backoff_s=backoff_s,
        )
        caller.stops.part_of = variants.parts(plan)
        if cluster:
            cluster.stop = partial(caller.stops.stop, RUN)
            cluster.blocks.width = lambda: sum(lane.width.now for lane in self.lanes.values())
            if cluster.runs_cells:
                desk = Desk(caller, identities.check_reply)
                cluster.dealer = Dealer(cluster.blocks, desk, plan.arms())
        waves = bool(models.batched)
        passes: Passes = Passes(
            writer, plan, self.grids, work, caller, rooms, batches, cluster, waves=waves
        )
        return passes

    async def _refuse_to_rebuy(self) -> None:
        in_vain = await reread(self.plan, self.grids, self.journals, self._notify)
        if self.journals.manifest and not self.sending.yes:
            if due := [call for call in in_vain if self._asking or call.role is Role.JUDGE]:
                raise InputError(objection_to(due))
            old = self.journals.manifest.plan
            await refuse_to_rebuy(old, self.plan, self.grids, self.journals.journal)

    async def _pause(self, seconds: float) -> None:
        if seconds:
            self._notify(f"Starting in {seconds:g} s. Ctrl-C stops it; --yes skips this wait.")
        while seconds > 0 and not self.interrupted:
            await asyncio.sleep(0.1)
            seconds -= 0.1

    def _meters(self, called: Collection[str], work: Work) -> dict[str, Meter]:
        """A model whose stored replies are only judged still has a lane, to size its pool."""
        return {s.model: Meter() for s in work.streams} | {m: self._access.meter(m) for m in called}

    def _wait(self, scope: str, what: str | None) -> None:
        """Keeps what is being waited for where the live view and `status` can read it."""
        if what is None:
            self.waiting.pop(scope, None)
        else:
            self.waiting[scope] = what
        self._save()

    def _save(self) -> None:
        # Failing to save a note must not lose a reply. The journal reports a full disk.
        with suppress(WriteError):
            self.journals.folder.save_manifest(self._manifest)


# Runs a sweep to its end on a loop of the caller's making.
Send = Callable[[Sweep], Status]


def _backoff() -> float:
    text = os.environ.get("DEMUR_BACKOFF_S", "0.5")
    with suppress(ValueError):
        if 0 < float(text) <= 60:
            return float(text)
    raise InputError(f"DEMUR_BACKOFF_S is {text!r}. Set it to seconds up to 60, or unset it.")
