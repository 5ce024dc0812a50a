"""Opens a run folder's journals: for any reader, or under its lock for the one writer."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from demur.catalog.results import Result
from demur.engine.calls import Reply, digest
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.runs.store.folder import (
    ALL_ITEMS,
    BATCHES,
    CALLS,
    CHECKS,
    ITEMS,
    LOCK,
    RESULTS,
    SPEND,
    Folder,
    Manifest,
    StoredItem,
)
from demur.runs.store.journal import Index, Journal, Stored
from demur.runs.store.lines import MAX_LINE_BYTES, Log, sealed
from demur.runs.store.spending import Ledger, Settled

SYNC_EVERY_S = 0.5
# `demur status` holds the lock for an instant, to see whether anyone else does.
LOCK_WAIT_S = 1.0


@dataclass
class Journals:
    """All that a folder holds on calls and money. A folder that is not there yet holds nothing."""

    folder: Folder
    run_id: str
    manifest: Manifest | None
    journal: Stored
    ledger: Ledger


@dataclass
class Writer(Journals):
    journal: Journal
    results: Log

    def keep(self, result: Result) -> int:
        return self.results.append(sealed(result))


@contextmanager
def reading(folder: Folder) -> Iterator[Journals]:
    """Takes no lock and writes nothing."""
    manifest = folder.manifest() if folder.exists() else None
    # The ledger comes first, or the replies that a writer adds in between would look lost.
    ledger = Ledger(folder.path / SPEND, folder.notify)
    with Index(folder.path / CALLS, folder.notify).reading() as journal:
        hold_lost(folder, ledger, journal.index.paid)
        yield Journals(folder, manifest.id if manifest else "", manifest, journal, ledger)


@contextmanager
def writing(folder: Folder) -> Iterator[Writer]:
    """Hold the folder, which is made if need be. Raises InputError if another process has it."""
    if folder.exists():
        folder.manifest()
    else:
        _refuse_strangers(folder.path)
    with ExitStack() as stack:
        try:
            folder.path.mkdir(parents=True, exist_ok=True, mode=0o700)
            (folder.path / LOCK).touch(0o600)
            stack.enter_context(FileLock(folder.path / LOCK, timeout=LOCK_WAIT_S))
        except Timeout:
            raise InputError(
                f"Another demur is writing to {folder.path}. Wait for it or stop it; "
                f"`demur status {folder.path}` shows how far it is."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot use {folder.path} as a run folder: {error.strerror}. Name another --out."
            ) from None
        manifest = folder.manifest() if folder.exists() else None
        run_id = manifest.id if manifest else uuid.uuid4().hex
        journal = Journal(folder.path / CALLS, shelter_of(run_id), folder.notify)
        stack.callback(journal.close)
        journal.take_in_sheltered()
        results = Log(folder.path / RESULTS, folder.notify)
        stack.callback(results.close)
        spend = Log(folder.path / SPEND, folder.notify)
        stack.callback(spend.close)
        ledger = Ledger(spend.path, folder.notify, spend)
        hold_lost(folder, ledger, journal.index.paid)
        stack.enter_context(_syncing(journal.log, results, spend))
        yield Writer(folder, run_id, manifest, journal, ledger, results)


def hold_lost(folder: Folder, ledger: Ledger, paid: Settled) -> None:
    """Puts the journal's damaged, torn and deleted lines back on the books, with a notice."""
    count, usd = ledger.hold_lost(paid)
    if count:
        calls, cost = ("1 paid call", "Its") if count == 1 else (f"{count:,} paid calls", "Their")
        folder.notify(
            f"{folder.path / CALLS} has lost {calls}. {cost} cost, up to ${usd:.6f}, counts as "
            "possibly spent, and against any budget."
        )


def _refuse_strangers(path: Path) -> None:
    """Without a manifest, a file under one of our names may be the user's own."""
    for name, kind in ((ITEMS, StoredItem), (CALLS, Reply), (RESULTS, Result)):
        try:
            with (path / name).open("rb") as file:
                if line := file.readline(MAX_LINE_BYTES):
                    Decoder[object](kind).decode(line)
        except OSError:
            continue
        except ValueError:
            raise _stranger(path / name) from None
    # demur writes these only once it has a journal.
    for name in () if os.path.lexists(path / CALLS) else (ALL_ITEMS, SPEND, BATCHES, CHECKS):
        if os.path.lexists(path / name):
            raise _stranger(path / name)


def _stranger(path: Path) -> InputError:
    return InputError(f"{path} exists and demur did not write it. Name another --out.")


def shelter_of(run_id: str) -> Path:
    """Where a run's replies wait when they cannot be written to its folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(cache) / "demur" / "unwritten" / digest(run_id, 8)


@contextmanager
def _syncing(*logs: Log) -> Iterator[None]:
    """Group commit: one thread takes whatever has been appended to the disk."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(SYNC_EVERY_S):
            for log in logs:
                log.sync()

    thread = threading.Thread(target=sync, name="demur-sync", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
