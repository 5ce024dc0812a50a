"""The run folder as anyone may read it, and its two files that are replaced whole."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout
from msgspec import Struct, field
from msgspec.structs import astuple

from demur import __version__
from demur.catalog.framings import framed
from demur.catalog.items import Item, Shared
from demur.catalog.items import StoredItem as StoredItem
from demur.catalog.order import prefix, prefix_length, seeded_order, seeded_rows
from demur.catalog.reading import limits
from demur.catalog.reading.lazy import Indices, Lazy, Shelf
from demur.engine.calls import digest
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.providers.concealing import concealed_url, without_secrets
from demur.runs.plan.concealing import conceal
from demur.runs.plan.plan import Plan
from demur.runs.store import packed_items
from demur.runs.store.lines import Notify, cannot_write, private, scan
from demur.runs.store.packed_items import ITEM_LINES as ITEM_LINES
from demur.runs.store.packed_items import PackedItems, line_of

FORMAT = 2
MANIFEST, ITEMS, ALL_ITEMS, CALLS, RESULTS, SPEND, BATCHES, CHECKS, CHECKS_LOCK, LOCK = _FILES = (
    "run.json",
    "items.jsonl",
    # Every shard's prompts, so that a merge knows what a missing shard would have asked.
    "all-items.jsonl",
    "calls.jsonl",
    "results.jsonl",
    "spend.jsonl",
    "batches.jsonl",
    "checks.jsonl",
    "checks.lock",
    "run.lock",
)
# A second copy of the lines of the batches that are outstanding.
OPEN_BATCHES = "open-batches.jsonl"
FILES = (*_FILES, OPEN_BATCHES)
_ITEM_FIELDS = len(Item.__struct_fields__)


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    demur: str = __version__
    id: str
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    plan: Plan
    base_urls: dict[str, str] = {}
    served_models: dict[str, str] = {}
    stops: dict[str, str] = {}
    waiting: dict[str, str] = {}
    # The folders whose replies are being copied in.
    reusing: list[str] = []


class _Header(Struct):
    format: int
    demur: str = "?"


Items = Mapping[str, Sequence[StoredItem]]


def stored(bench: str, items: Iterable[Item]) -> list[StoredItem]:
    return list(_stored(bench, items))


def drawn(
    bench: str,
    items: Sequence[Item],
    seed: int,
    limit: int | None = None,
    framings: Mapping[str, str] | None = None,
) -> Sequence[StoredItem]:
    """What a run asks of these items, in the seeded order. Many of them are kept on disk."""
    if _are_few(items, len(framings or ())):
        return stored(bench, framed(prefix(seeded_order(items, seed), limit), framings or {}))
    packed, rows = _packed_in_order(bench, items, seed)
    if (end := prefix_length(packed, limit)) < len(rows):
        packed = packed.taken(np.arange(end))
    if not framings:
        return packed
    return PackedItems(_stored(bench, (own for item in packed for own in framed([item], framings))))


def in_order(bench: str, items: Sequence[Item], seed: int) -> tuple[Sequence[StoredItem], Indices]:
    """All of the items in the seeded order, and where each of them was before."""
    if not _are_few(items):
        return _packed_in_order(bench, items, seed)
    rows = seeded_rows(items, seed)
    return stored(bench, map(items.__getitem__, rows.data)), rows


def _are_few(items: Sequence[Item], copies: int = 1) -> bool:
    return not isinstance(items, Lazy) and len(items) * max(copies, 1) < packed_items.PACK_FROM


def _packed_in_order(bench: str, items: Sequence[Item], seed: int) -> tuple[PackedItems, Indices]:
    packed = PackedItems(_stored(bench, items))
    # A lazy item is slower to make again than to read back.
    rows = seeded_rows(packed if isinstance(items, Lazy) else items, seed)
    return packed.taken(rows), rows


def _stored(bench: str, items: Iterable[Item]) -> Iterator[StoredItem]:
    for item in items:
        yield StoredItem(*astuple(item)[:_ITEM_FIELDS], bench=bench, key=_key(item))


def _key(item: Item) -> str:
    framing = () if item.system is None else (item.system, item.columns.get("framing"))
    data = (item.data,) if item.data else ()
    talks = item.conversation or item.earlier
    context = (msgspec.to_builtins(item.conversation), item.earlier) if talks else ()
    return digest((item.id, item.prompt, *framing, *data, *context), 8)


class Folder:
    def __init__(self, path: Path, notify: Notify) -> None:
        self.path = path
        self.notify = notify

    def exists(self) -> bool:
        return os.path.isfile(self.path / MANIFEST)  # noqa: PTH113 (never raises)

    def manifest(self) -> Manifest:
        """Raises InputError unless this is a run folder that this version can read."""
        path = self.path / MANIFEST
        if not self.exists():
            raise InputError(
                f"{self.path} is not a run folder: it has no {MANIFEST}. "
                "Name the folder that `demur run` wrote (its --out)."
            )
        try:
            data = path.read_bytes()
            header = Decoder[_Header](_Header).decode(data)
            if header.format > FORMAT:
                raise InputError(
                    f"{self.path} has format {header.format}, written by demur {header.demur}; "
                    f"this demur ({__version__}) reads up to format {FORMAT}. Upgrade demur."
                )
            manifest = Decoder[Manifest](Manifest).decode(data)
            for bench in manifest.plan.benches:
                if bench.label_set not in manifest.plan.label_sets:
                    raise ValueError(f"no label set {bench.label_set}")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check its owner.") from None
        except ValueError as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it, or delete it and give the same "
                "`demur run` command again: the stored replies will be used."
            ) from None
        conceal(manifest.plan)
        manifest.base_urls = {name: concealed_url(url) for name, url in manifest.base_urls.items()}
        manifest.stops = {name: without_secrets(why) for name, why in manifest.stops.items()}
        return manifest

    def items(self, plan: Plan) -> Items:
        path = self.path / ITEMS
        many = sum(bench.asked for bench in plan.benches) >= packed_items.PACK_FROM
        shelf = Shelf(path) if limits.is_large(path) or (many and path.exists()) else None
        items: dict[str, PackedItems | list[StoredItem]] = {
            bench.name: PackedItems(shelf=shelf) if shelf else [] for bench in plan.benches
        }
        shared = Shared()
        # A writer may replace the file at any time, so the offsets come from the one that is open.
        for offset, length, item in scan(
            path, ITEM_LINES, self.notify, shelf.file if shelf else None
        ):
            if isinstance(own := items.get(item.bench), list):
                own.append(shared.item(item))
            elif own is not None:
                own.note(item, offset, length)
        for bench in plan.benches:
            if (found := len(items[bench.name])) != bench.asked:
                self.notify(
                    f"{self.path / ITEMS} has {found} of the {bench.asked} prompts of "
                    f"{bench.name}. Give the same `demur run` command again to restore it."
                )
        return items

    def is_running(self) -> bool:
        if not (self.path / LOCK).exists():
            return False
        try:
            with FileLock(self.path / LOCK, timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def save_manifest(self, manifest: Manifest) -> None:
        manifest.format, manifest.demur = FORMAT, __version__
        text = encode(manifest)
        with suppress(ValueError, msgspec.DecodeError):
            text = msgspec.json.format(text)
        replace_file(self.path / MANIFEST, [text, b"\n"])

    def save_items(self, items: Items) -> None:
        replace_file(self.path / ITEMS, lines_of(items))


def lines_of(items: Items) -> Iterator[bytes]:
    """Raises InputError at an item that could not be read back."""
    for own in items.values():
        yield from own.lines() if isinstance(own, PackedItems) else map(line_of, own)


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Readers see the old file or the new one, never a part. Raises WriteError."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=private if path.name in FILES else None) as file:
            with suppress(OSError):
                shutil.copymode(path, draft)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()
