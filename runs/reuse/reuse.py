"""Finds all replies before it takes any, so that an objection leaves the folder as it was."""

import asyncio
import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import gettempdir

from demur.engine.calls import provider_of
from demur.engine.errors import InputError
from demur.providers.endpoints import load_environment
from demur.runs.plan.plan import Plan
from demur.runs.plan.send_options import SendOptions
from demur.runs.reuse import telling
from demur.runs.reuse.finding import Finder, Here
from demur.runs.reuse.scratch import Scratch
from demur.runs.reuse.source import Source, name_of, opened
from demur.runs.store.folder import Manifest
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import cannot_write
from demur.runs.store.writer import Journals, Writer
from demur.runs.sweep.access import Access
from demur.runs.sweep.connecting import Connections
from demur.runs.sweep.preflight import ask_consent

_LINES_A_TURN = 1000


class Reuse:
    """`manifest` is the sweep's own, which it saves between `find` and `take`."""

    def __init__(self, journals: Journals, manifest: Manifest, sending: SendOptions) -> None:
        self.count = 0
        self._journals = journals
        self._manifest = manifest
        self._sending = sending
        self._notify = journals.folder.notify
        self._notes: list[str] = []
        self._scratch: Scratch | None = None

    async def find(
        self, grids: Sequence[CellGrid], connections: Connections | None = None, *, asking: bool
    ) -> bool:
        """Says whether there was a warning. Raises InputError or WriteError.

        A dry run is not connected, so it has no `connections` to give.
        """
        journals, manifest, sending = self._journals, self._manifest, self._sending
        paths, plan = self._paths(), manifest.plan
        manifest.reusing = []
        if not paths or not any(grid.to_do.any() for grid in grids):
            return False
        # The usual place for scratch files may be in memory.
        place = Path(gettempdir()) if sending.dry_run else journals.folder.path
        with ExitStack() as stack:
            sources = [stack.enter_context(opened(path, self._notify)) for path in paths]
            urls = connections.base_urls if connections else dict(_base_urls(plan, sending))
            simulators = await _probe(sources, connections) if connections else {}
            here = Here(urls, simulators, manifest.served_models, sending.yes)
            try:
                self._scratch = Scratch(place)
                found = Finder(journals, plan, sources, here, self._scratch)
                await found.search(grids, asking=asking)
            except OSError as error:
                raise cannot_write(place, error) from None
        for why in telling.objections(found):
            ask_consent(why, sending, self._notify)
        self.count = sum(models.total() for models in found.taken.values())
        manifest.reusing = [source.name for source in found.taken]
        self._notes = list(telling.notes(found, journals.folder.path, dry_run=sending.dry_run))
        warnings = list(telling.warnings(found, sources, plan, journals.journal.index.reused))
        for warning in warnings:
            self._notify(f"Warning: {warning}")
        return bool(warnings)

    async def take(self) -> None:
        """Until this is over, the saved manifest says that it is not. Raises WriteError."""
        journals, scratch, self._scratch = self._journals, self._scratch, None
        if scratch is None or not self.count:
            return
        if isinstance(journals, Writer):
            for number, reply in enumerate(scratch, 1):
                journals.journal.put(reply)
                if not number % _LINES_A_TURN:
                    await asyncio.sleep(0)
            journals.journal.log.sync()
            self._manifest.reusing = []
            journals.folder.save_manifest(self._manifest)
        else:
            journals.journal = scratch.over(journals.journal)
        for note in self._notes:
            self._notify(note)

    def _paths(self) -> list[Path]:
        """Each other folder once. Raises InputError if one that was left half taken is missing."""
        folder = self._journals.folder.path
        paths = {os.path.realpath(path): path for path in self._sending.reuse}
        if own := paths.pop(os.path.realpath(folder), None):
            self._notify(f"--reuse {own} is this run's own folder, and is passed over.")
        if left := [n for n in self._manifest.reusing if n not in map(name_of, paths.values())]:
            why = (
                f"{folder} was stopped while it took replies from {', '.join(left)}. "
                "Give that --reuse again, or add --yes to buy the rest."
            )
            ask_consent(why, self._sending, self._notify)
        return list(paths.values())


async def _probe(sources: Sequence[Source], connections: Connections) -> dict[str, bool | None]:
    """A real server may have taken a simulator's address since."""
    doubtful = {
        name
        for source in sources
        for model, simulated in source.models.items()
        if simulated
        and (name := provider_of(model)) in connections.places
        and source.manifest.base_urls.get(name) == connections.base_urls[name]
    }
    return {name: await connections.prober.is_simulator(name) for name in doubtful}


def _base_urls(plan: Plan, sending: SendOptions) -> Iterator[tuple[str, str]]:
    """Where the calls would go. A dry run needs no key, so it makes do with a made-up one."""
    given = load_environment() if sending.environ is None else sending.environ
    environ = {name: value for name, value in given.items() if value.strip()}
    for model in () if sending.cluster else plan.called():
        keys = dict.fromkeys(Access(plan, sending).profile(model).key_variables, "-")
        keyed = dataclasses.replace(sending, environ=keys | environ)
        with suppress(InputError):
            for name, endpoint in Access(plan, keyed).endpoints([model]).items():
                yield name, endpoint.public_url
