"""The run folder as anyone may read it, and its two files that are replaced whole."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct, field
from msgspec.structs import asdict

from demur import __version__
from demur.catalog.items import Item, Shared
from demur.catalog.items import StoredItem as StoredItem
from demur.catalog.order import seeded_rows
from demur.engine.calls import digest
from demur.engine.codec import Decoder, encode
from demur.engine.errors import InputError
from demur.providers.concealing import concealed_url, without_secrets
from demur.runs.plan.concealing import conceal
from demur.runs.plan.plan import Plan
from demur.runs.store import packed_items
from demur.runs.store.lines import MAX_LINE_BYTES, Notify, cannot_write, private, scan
from demur.runs.store.packed_items import PackedItems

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


class _Header(Struct):
    format: int
    demur: str = "?"


Items = Mapping[str, Sequence[StoredItem]]
ITEM_LINES: Decoder[StoredItem] = Decoder(StoredItem)


def stored(bench: str, items: Iterable[Item]) -> list[StoredItem]:
    return list(_stored(bench, items))


def stored_compactly(bench: str, items: Sequence[Item]) -> Sequence[StoredItem]:
    each = _stored(bench, items)
    return PackedItems(each) if len(items) >= packed_items.PACK_FROM else list(each)


def moved_in_order(bench: str, items: list[Item], seed: int) -> PackedItems:
    """Packs the items in the seeded order, and empties their list."""
    rows = seeded_rows(items, seed)
    # Memory goes back to the system only if they are let go in the order they were made in.
    items.reverse()
    packed = PackedItems(_stored(bench, (items.pop() for _ in range(len(items)))))
    packed.reorder(rows)
    return packed


def _stored(bench: str, items: Iterable[Item]) -> Iterator[StoredItem]:
    return (StoredItem(**asdict(item), bench=bench, key=_key(item)) for item in items)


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
        items: dict[str, PackedItems | list[StoredItem]] = {
            bench.name: PackedItems() if bench.asked >= packed_items.PACK_FROM else []
            for bench in plan.benches
        }
        shared = Shared()
        for _, _, item in scan(self.path / ITEMS, ITEM_LINES, self.notify):
            if (own := items.get(item.bench)) is not None:
                own.append(shared.item(item) if isinstance(own, list) else item)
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
    return (_line(item) for bench in items.values() for item in bench)


def _line(item: StoredItem) -> bytes:
    if len(line := encode(item) + b"\n") > MAX_LINE_BYTES:
        raise InputError(
            f"The prompt {item.id[:80]!r} and its columns would take over "
            f"{MAX_LINE_BYTES >> 20} MiB in {ITEMS}. Shorten it."
        )
    return line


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
