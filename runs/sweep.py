"""The one place where a plan, the providers and the engine are wired into a run."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from heapq import merge

from msgspec.structs import replace

from demur.catalog.results import Gap, Outcome, Result
from demur.engine.caller import Caller
from demur.engine.calls import Call, Reply, Request, Role, provider_of
from demur.engine.errors import InputError, WriteError
from demur.engine.lane import Lane
from demur.engine.limits import build_lanes
from demur.engine.pool import Cell, Stream, run_cells
from demur.providers.endpoints import Endpoint, load_environment, resolve
from demur.providers.http import HttpTransport
from demur.runs.cells import Cells, places
from demur.runs.folder import Items, Manifest
from demur.runs.identity import Checked, refuse_simulated_stand_ins
from demur.runs.open_files import widest_lane
from demur.runs.plan import Plan
from demur.runs.rebuying import refuse_to_rebuy
from demur.runs.sheets import NONE, Mask, Sheet, read_sheets
from demur.runs.status import Status, summarise
from demur.runs.stored import StoredRun
from demur.runs.writer import Writer

Finished = tuple[Sheet, int, Result]


def endpoints_for(
    models: Collection[str], environ: Mapping[str, str] | None = None
) -> dict[str, Endpoint]:
    """Keys are read afresh by every command. Raises InputError."""
    environ = load_environment() if environ is None else environ
    return {name: resolve(name, environ) for name in dict.fromkeys(map(provider_of, models))}


class Sweep:
    """What is missing from a folder, under a plan. Nothing is written before `run`."""

    def __init__(
        self,
        writer: Writer,
        plan: Plan,
        items: Items,
        *,
        yes: bool = False,
        asking: bool = True,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.plan = plan
        self.sheets = read_sheets(writer.folder, plan, items, writer.journal.index)
        self.lanes: Mapping[str, Lane] = {}
        # Each model's cells that this sweep has yet to finish.
        self.left: dict[str, int] = {}
        self.interrupted = False
        self._writer = writer
        self._items = items
        self._yes = yes
        self._asking = asking
        self._environ = environ
        self._notify = writer.folder.notify
        old = writer.manifest
        self._manifest = replace(old, plan=plan) if old else Manifest(id=writer.run_id, plan=plan)

    async def run(self) -> Status:
        """Raises InputError before any call, and WriteError if the plan cannot be saved."""
        writer, manifest = self._writer, self._manifest
        if writer.manifest and not self._yes:
            await refuse_to_rebuy(writer.manifest.plan, self.plan, self.sheets, writer.journal)
        streams = self._streams()
        called = self._called(streams)
        endpoints = self._endpoints(called)
        async with HttpTransport(endpoints) as transport:
            await self._check_endpoints(transport, endpoints)
            manifest.stops = {}
            writer.folder.save_items(self._items)
            writer.folder.save_manifest(manifest)

            models = dict.fromkeys([*called, *(stream.model for stream in streams)])
            limits = self.plan.limits
            self.lanes = build_lanes(models, limits, widest_lane(called, limits, self._notify))
            checked = Checked(transport, manifest, writer.journal.index.simulated, self._save)
            caller = Caller(
                checked,
                writer.journal,
                self.lanes,
                limits,
                notify=self._notify,
                backoff_s=_backoff(),
            )
            if not self.interrupted:
                await run_cells(caller, streams, self._keep)
        if caller.stops:
            manifest.stops = caller.stops
            self._save()
        return self.status()

    def interrupt(self) -> None:
        """Send nothing more, and let `run` return once the calls in flight are back."""
        self.interrupted = True
        for lane in self.lanes.values():
            lane.stop()

    def status(self) -> Status:
        writer = self._writer
        status = summarise(writer.folder, self._manifest, self.sheets, writer.journal.index)
        status.lost_replies = writer.journal.lost
        status.sent = sum(lane.sent for lane in self.lanes.values())
        return status

    def stored(self) -> StoredRun:
        return StoredRun(self._writer.folder, self._manifest, self._items, self.sheets)

    def _to_do(self, sheet: Sheet) -> Mask:
        if self._asking:
            return sheet.to_do
        replied = (sheet.cells["outcome"] != NONE) & ~sheet.with_outcome(Outcome.ERROR)
        mask: Mask = sheet.to_do & replied
        return mask

    def _streams(self) -> list[Stream[Finished]]:
        streams = []
        for model in self.plan.models:
            own = [s for s in self.sheets if s.arm.model is model and self._to_do(s).any()]
            if own:
                self.left[model.name] = sum(int(self._to_do(sheet).sum()) for sheet in own)
                judges = dict.fromkeys(j for s in own for j in self.plan.panel(s.arm).models)
                streams.append(Stream(model.name, self._cells(own), list(judges)))
        return streams

    def _cells(self, sheets: Sequence[Sheet]) -> Iterator[Cell[Finished]]:
        makers = [Cells(self.plan, sheet.arm) for sheet in sheets]
        masks = [(self._to_do(sheet), sheet.with_gap(Gap.ERROR)) for sheet in sheets]

        def shares(number: int, mask: Mask) -> Iterator[tuple[float, int, int, int]]:
            return ((row / len(mask), number, row, trial) for row, trial in places(mask))

        # Cells that failed before go last, so that they cannot get a model stopped ahead of the
        # rest. Data sets advance in step, so that a run cut short has a sample of each.
        for last in (False, True):
            runs = [shares(n, to_do & (failed == last)) for n, (to_do, failed) in enumerate(masks)]
            for _, number, row, trial in merge(*runs):
                yield partial(self._cell, makers[number], sheets[number], row, trial)

    async def _cell(self, cells: Cells, sheet: Sheet, row: int, trial: int, call: Call) -> Finished:
        if not self._asking:
            call = partial(_judges_only, call)
        return sheet, row, await cells.run(call, sheet.items[row], trial)

    def _keep(self, finished: Finished) -> None:
        sheet, row, result = finished
        sheet.record(row, result.trial, result, self._writer.keep(result))
        self.left[result.model] -= result.gap is not Gap.PENDING

    def _called(self, streams: Sequence[Stream[Finished]]) -> list[str]:
        imported = {model.name for model in self.plan.models if model.imported}
        targets = [s.model for s in streams if self._asking and s.model not in imported]
        return list(dict.fromkeys([*targets, *(j for s in streams for j in s.judges)]))

    def _endpoints(self, called: Collection[str]) -> dict[str, Endpoint]:
        """A finished model needs no key, but one that was simulated must not pass for real."""
        endpoints = endpoints_for(called, self._environ)
        if self._asking:
            for provider in self._simulated() - endpoints.keys():
                with suppress(InputError):
                    endpoints |= endpoints_for([provider], self._environ)
        return endpoints

    def _simulated(self) -> set[str]:
        simulated = self._writer.journal.index.simulated
        return {provider_of(model) for model in self.plan.called() if simulated.get(model)}

    async def _check_endpoints(
        self, transport: HttpTransport, endpoints: Mapping[str, Endpoint]
    ) -> None:
        old = self._manifest.base_urls
        new = {name: endpoint.public_url for name, endpoint in endpoints.items()}
        await refuse_simulated_stand_ins(transport, self._simulated() & new.keys(), old, new)
        for name, url in new.items():
            if old.get(name, url) != url:
                self._notify(f"The base URL of {name} has changed from {old[name]} to {url}.")
        self._manifest.base_urls = old | new

    def _save(self) -> None:
        # These notes are worth less than the reply in hand; the journal reports a full disk.
        with suppress(WriteError):
            self._writer.folder.save_manifest(self._manifest)


async def _judges_only(call: Call, request: Request) -> Reply:
    return await call(request if request.role is Role.JUDGE else replace(request, buy=False))


def _backoff() -> float:
    text = os.environ.get("DEMUR_BACKOFF_S", "0.5")
    with suppress(ValueError):
        if 0 < float(text) <= 60:
            return float(text)
    raise InputError(f"DEMUR_BACKOFF_S is {text!r}. Set it to seconds up to 60, or unset it.")
