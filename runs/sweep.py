"""The one place where a plan, the providers and the engine are wired into a run."""

import asyncio
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial

from msgspec.structs import replace

from demur.catalog.results import Gap, Result
from demur.engine.budget import NANO, Budget
from demur.engine.caller import Caller, Money
from demur.engine.calls import provider_of
from demur.engine.errors import InputError, WriteError
from demur.engine.lane import Lane
from demur.engine.limits import build_lanes
from demur.engine.metering import Meter
from demur.engine.pool import run_cells
from demur.engine.room import Rooms
from demur.engine.stops import RUN
from demur.providers.endpoints import Endpoint
from demur.providers.functions import WithFunctions
from demur.providers.http import HttpTransport
from demur.providers.profiles import is_function
from demur.runs import cautions, consent, local_judges
from demur.runs.access import Access
from demur.runs.batch_journal import BatchJournal, outstanding
from demur.runs.batches import Batches
from demur.runs.cluster import Cluster, join
from demur.runs.cluster_messages import Opening
from demur.runs.desk import BatchDesk, settle_orphans
from demur.runs.estimate import Estimate, estimate
from demur.runs.folder import Items, Manifest
from demur.runs.identity import Checked, Identities, Located, Prober, refuse_simulated_stand_ins
from demur.runs.open_files import widest_lane
from demur.runs.pace import Pace
from demur.runs.plan import Plan
from demur.runs.pricing import check_budget, left_of_budget, tariff_for
from demur.runs.rebuying import refuse_to_rebuy
from demur.runs.sheets import read_sheets
from demur.runs.status import Status, summarise
from demur.runs.stored import StoredRun
from demur.runs.suspension import SuspensionWatch
from demur.runs.work import Finished, Work
from demur.runs.writer import Books, Writer


def check_access(plan: Plan, pace: Pace, called: Collection[str]) -> None:
    """For a new folder, so that a command that cannot work leaves none behind."""
    access = Access(plan, pace)
    check_budget(plan, tariff_for(plan, called, access.batched(called)), called)
    if pace.cluster:
        access.check_cluster(called)
    elif not pace.dry_run:
        access.endpoints(called)
    access.functions(called)


class Sweep:
    """What is missing from a folder, under a plan. Nothing is written before `run`."""

    def __init__(
        self, books: Books, plan: Plan, items: Items, pace: Pace, *, asking: bool = True
    ) -> None:
        self.books = books
        self.plan = plan
        self.pace = pace
        self._stale: dict[tuple[str, str], Result] = {}
        self.sheets = read_sheets(books.folder, plan, items, books.journal.index, self._stale)
        self.lanes: Mapping[str, Lane] = {}
        # Each model's cells that this sweep has yet to finish.
        self.left: dict[str, int] = {}
        self.interrupted = False
        self._items = items
        self._asking = asking
        self._access = Access(plan, pace)
        self._notify = books.folder.notify
        self._rooms = Rooms(books.journal.index.rooms, self._notify)
        self._caller: Caller | None = None
        self._batches: Batches | None = None
        self._work: Work | None = None
        old = books.manifest
        self._manifest = replace(old, plan=plan) if old else Manifest(id=books.run_id, plan=plan)
        self.waiting: dict[str, str] = {}
        self._manifest.waiting = self.waiting
        self.import_functions()

    def import_functions(self) -> None:
        """Ahead of the event loop, since a module may run one of its own. Raises InputError."""
        local_judges.check(self.sheets)
        if any(is_function(model, self.plan.endpoints) for model in self.plan.called()):
            self._access.functions(Work(self.plan, self.sheets, asking=self._asking).called())

    async def estimate(self) -> Estimate:
        """What `run` would send. Raises InputError."""
        try:
            await self._refuse_to_rebuy()
        except InputError as error:
            self._notify(str(error))
        if batches := BatchJournal(self.books.folder.path, lambda _: None).forgotten():
            self._notify(batches.complaint())
        work = Work(self.plan, self.sheets, asking=self._asking, forecast=True)
        called = work.called()
        batched = self._access.batched(called)
        tariff = tariff_for(self.plan, called, batched, self.books.journal.index.tiers)
        check_budget(self.plan, tariff, called)
        cautions.give(self.plan, self.sheets, called, self._access, self._notify)
        return await estimate(
            work, self.sheets, self.books, self.plan, tariff, self._meters(called, work), batched
        )

    async def run(self, *, pause_s: float = 0.0) -> Status:
        """Raises InputError before any call, and WriteError if the plan cannot be saved.

        After a warning it waits for `pause_s`, so that someone who is watching can stop it.
        """
        writer, plan = self.books, self.plan
        if not isinstance(writer, Writer):
            raise TypeError("a dry run sends nothing")
        await self._refuse_to_rebuy()
        work = Work(plan, self.sheets, asking=self._asking)
        called = work.called()
        awaited = [batch.model for batch in outstanding(writer.folder.path, self._notify)]
        settle_orphans(writer, give_up=self.pace.yes)
        batched = self._access.batched(called)
        tariff = tariff_for(plan, [*called, *awaited], batched, writer.journal.index.tiers)
        check_budget(plan, tariff, called)
        if self.pace.cluster:
            self._access.check_cluster(called, awaited)
        endpoints = {} if self.pace.cluster else self._endpoints([*called, *awaited])
        backoff_s = _backoff()
        functions = self._access.functions(called)
        self._rooms.uncapped = {
            m for m, f in functions.items() if "max_tokens" not in f.arguments.taken
        }
        async with (
            HttpTransport(endpoints, self._notify, stream=plan.limits.stream) as transport,
            WithFunctions(transport, functions, self._notify) as sender,
            AsyncExitStack() as stack,
        ):
            cluster = await self._join(stack, [m for m in called if m not in batched])
            if self.pace.stream is not False and not self.pace.cluster:
                # Learning anew that a gateway needs streams would cost a wave of paid calls.
                for model in writer.journal.index.streamed.intersection(called):
                    transport.stream(model)
            prober: Prober = transport
            places: Mapping[str, Located] = endpoints
            if cluster and self.pace.cluster:
                # Only the workers know where their providers are.
                prober, places = cluster, cluster.places
            await self._check_endpoints(prober, places)
            if cautions.give(plan, self.sheets, called, self._access, self._notify):
                await self._pause(0.0 if self.pace.yes else pause_s)
            self._manifest.stops = {}
            writer.folder.save_items(self._items)
            writer.folder.save_manifest(self._manifest)
            # A reply that is bought again has its old key, so the old verdict would look sound.
            # Nothing else tells that it is not, so that is said twice, in case a line is damaged.
            for result in [*self._stale.values()] * 2:
                writer.keep(result)

            simulated = writer.journal.index.simulated
            identities = Identities(self._manifest, places, simulated, self._save, self._notify)
            of_workers = cluster.open_files() if cluster else ()
            widest = widest_lane(called, plan.limits, self._notify, of_workers)
            lanes = build_lanes(self._meters(called, work), plan.limits, widest)
            budget = None if plan.budget_usd is None else Budget(self._needs_no_money, self._notify)
            desk = BatchDesk(writer, tariff, identities)
            batches = Batches(
                writer.folder.path,
                transport,
                self._access.batch_apis([*called, *awaited]),
                batched,
                desk,
                self._rooms,
                self._notify,
                attempts=plan.limits.attempts,
                backoff_s=backoff_s,
                patience_s=plan.limits.patience_s,
                waiting=self._wait,
                give_up_lost=self.pace.yes,
            )
            caller = Caller(
                Checked(cluster or sender, identities),
                writer.journal,
                lanes,
                plan.limits,
                Money(tariff, writer.ledger, budget),
                spool=batches if batched or awaited else None,
                rooms=self._rooms,
                notify=self._notify,
                waiting=self._wait,
                backoff_s=backoff_s,
            )
            self.lanes, self.left, self._caller, self._batches = lanes, work.left, caller, batches
            if cluster:
                cluster.stop = partial(caller.stops.stop, RUN)
            with batches:
                try:
                    await self._send(writer, caller, batches, waves=bool(batched))
                except WriteError as error:
                    caller.stops.stop(RUN, str(error))
            caller.patience.close()
        local_judges.tell_faults(self.sheets, self._notify)
        if stops := caller.stops.why | batches.stops:
            self._manifest.stops = stops
            self._save()
        return self.status()

    def interrupt(self) -> None:
        """Send nothing more, and let `run` return once the calls in flight are back."""
        self.interrupted = True
        if self._caller and self._batches:
            self._caller.stops.stop(RUN)
            self._batches.interrupt()

    def status(self) -> Status:
        status = summarise(self.books, self._manifest, self.sheets)
        status.lost_replies = self.books.journal.lost
        status.sent = sum(lane.sent - lane.unsent for lane in self.lanes.values())
        status.sent += self._batches.submitted if self._batches else 0
        return status

    def stored(self) -> StoredRun:
        return StoredRun(self.books.folder, self._manifest, self._items, self.sheets)

    async def _join(self, stack: AsyncExitStack, live: list[str]) -> Cluster | None:
        """The cluster, if the command has one and there is work for it. Raises InputError."""
        simulated = self._simulated() if self.pace.cluster else set()
        if not self._asking:
            simulated &= set(map(provider_of, live))
        if not (self.pace.workers or self.pace.cluster) or not (live or simulated):
            return None
        plan = self.plan
        opening = Opening(
            live,
            plan.endpoints,
            self._access.revisions(live),
            sorted(simulated),
            plan.limits.stream,
        )
        joining = join(self.pace, opening, plan.limits.timeout_s, self._notify)
        return await stack.enter_async_context(joining)

    async def _send(self, writer: Writer, caller: Caller, batches: Batches, *, waves: bool) -> None:
        """One pass over the cells, and more for batches, a stop that moves or passing errors."""
        suspension = SuspensionWatch(writer.journal)

        def keep(finished: Finished) -> None:
            sheet, row, result = finished
            sheet.record(row, result.trial, result, writer.keep(result))
            if why := suspension.check(sheet.items[row], result):
                caller.stops.stop(result.model, why)
            if row < sheet.end:
                self.left[result.model] -= result.gap is not Gap.PENDING and not (
                    waves and result.retry
                )
            if sheet.rule and work.frontiers[sheet].advance():
                self._count_left()

        budget, asking = caller.budget, self._asking
        await batches.collect()
        while not self.interrupted and RUN not in caller.stops.why:
            for scope, why in batches.stops.items():
                caller.stops.stop(scope)
                caller.stops.why.setdefault(scope, why)
            self._work = work = Work(self.plan, self.sheets, asking=asking)
            if budget is not None:
                budget.reset(left_of_budget(self.plan, writer))
            growths = self._rooms.growths
            await run_cells(caller, work.streams, keep)
            moved = self._find_stops()
            # Cells that began with too little set aside may have held money from one another.
            moved |= budget is not None and budget.exhausted and self._rooms.growths > growths
            moved |= asking != self._asking
            asking = self._asking
            if caller.closing.is_due(self.lanes) or (budget and budget.ended_early()):
                # What a spent budget has kept for judging must not buy new replies first.
                moved, asking = True, asking and not (budget and budget.exhausted)
                self._count_left()
            if not await batches.submit() and not moved:
                break
            await batches.collect()
        if budget is not None and budget.exhausted and not self.interrupted:
            left = left_of_budget(self.plan, writer) / NANO
            state = f"${left:.4f} left" if left >= 0 else f"been overrun by ${-left:.4f}"
            if (kept := left - max(budget.free, 0) / NANO) >= 1e-4:
                state += f", of which ${kept:.4f} is kept for judging the replies in hand"
            caller.stops.why[RUN] = (
                f"The budget of ${self.plan.own_budget_usd():g} has {state}, and covers no more "
                f"cells. Each needs up to ${budget.dearest_cell() / NANO:.4f} set aside until it "
                "is judged; lower token caps need less."
            )

    def _find_stops(self) -> bool:
        """A cell that was tried again can change a stop. Says whether one now lies further on."""
        if not self.plan.precision:
            return False
        ends = [sheet.end for sheet in self.sheets]
        for sheet in self.sheets:
            sheet.find_stop()
        self._count_left()
        return any(sheet.end > end for sheet, end in zip(self.sheets, ends, strict=True))

    def _count_left(self) -> None:
        left = Work(self.plan, self.sheets, asking=self._asking).left
        self.left = dict.fromkeys(self.left, 0) | left

    def _needs_no_money(self, model: str) -> bool:
        """Nothing is held back for a model that has stopped, or is as precise as was asked."""
        done = self.plan.precision and self._work and self._work.is_over(model)
        return self.lanes[model].stopped or bool(done)

    async def _refuse_to_rebuy(self) -> None:
        if self.books.manifest and not self.pace.yes:
            old = self.books.manifest.plan
            await refuse_to_rebuy(old, self.plan, self.sheets, self.books.journal)

    async def _pause(self, seconds: float) -> None:
        if seconds:
            self._notify(f"Starting in {seconds:g} s. Ctrl-C stops it; --yes skips this wait.")
        while seconds > 0 and not self.interrupted:
            await asyncio.sleep(0.1)
            seconds -= 0.1

    def _meters(self, called: Collection[str], work: Work) -> dict[str, Meter]:
        """A model whose stored replies are only judged still has a lane, to size its pool."""
        return {s.model: Meter() for s in work.streams} | {m: self._access.meter(m) for m in called}

    def _endpoints(self, called: Collection[str]) -> dict[str, Endpoint]:
        """A finished model needs no key, but one that was simulated must not pass for real."""
        endpoints = self._access.endpoints(called)
        if self._asking:
            for provider in self._simulated() - endpoints.keys():
                with suppress(InputError):
                    endpoints |= self._access.endpoints([provider])
        return endpoints

    def _simulated(self) -> set[str]:
        simulated = self.books.journal.index.simulated
        return {provider_of(model) for model in self.plan.called() if simulated.get(model)}

    async def _check_endpoints(self, transport: Prober, endpoints: Mapping[str, Located]) -> None:
        old = self._manifest.base_urls
        new = {name: endpoint.public_url for name, endpoint in endpoints.items()}
        await refuse_simulated_stand_ins(transport, self._simulated() & new.keys(), old, new)
        for name, url in new.items():
            if old.get(name, url) != url:
                if not self.pace.yes:
                    consent.check_move(name, old[name], url)
                self._notify(f"The base URL of {name} has changed from {old[name]} to {url}.")
        self._manifest.base_urls = old | new

    def _wait(self, scope: str, what: str | None) -> None:
        """Keeps what is being waited for where the live view and `status` can read it."""
        if what is None:
            self.waiting.pop(scope, None)
        else:
            self.waiting[scope] = what
        self._save()

    def _save(self) -> None:
        # These notes are worth less than the reply in hand; the journal reports a full disk.
        with suppress(WriteError):
            self.books.folder.save_manifest(self._manifest)


# Runs a sweep to its end on a loop of the caller's making.
Send = Callable[[Sweep], Status]


def _backoff() -> float:
    text = os.environ.get("DEMUR_BACKOFF_S", "0.5")
    with suppress(ValueError):
        if 0 < float(text) <= 60:
            return float(text)
    raise InputError(f"DEMUR_BACKOFF_S is {text!r}. Set it to seconds up to 60, or unset it.")
