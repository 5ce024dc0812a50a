"""`batches.jsonl`: each batch that was about to be created, and what became of it.

While a batch is outstanding, its lines are all that leads to replies that are paid for. So they
are kept in a second file too, and each file mends the other.
"""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from demur.engine.calls import Role, Settings
from demur.engine.codec import Decoder, encode
from demur.providers.concealing import concealed, concealed_json, concealed_url
from demur.providers.dialects.loose import parse_object
from demur.runs.store.folder import BATCHES, OPEN_BATCHES, SPEND
from demur.runs.store.lines import Log, Notify, scan, sealed
from demur.runs.store.spending import held_batches


class Group(Struct, frozen=True):
    """Calls that differ only in their prompt. `body` is what was sent, less the prompt."""

    role: Role
    settings: Settings
    body: str
    keys: list[str]
    roomy: bool = False
    room: int = 0
    # The nano-dollars held for each key. Older folders lack them.
    worst: list[int] = []

    def __post_init__(self) -> None:
        if self.settings.extra:
            force_setattr(self, "settings", concealed(self.settings))
            force_setattr(self, "body", encode(concealed_json(parse_object(self.body))).decode())


class Ending(StrEnum):
    TAKEN_IN = "taken_in"
    NEVER_CREATED = "never_created"
    GIVEN_UP = "given_up"


class Intent(Struct, frozen=True, omit_defaults=True, tag_field="event", tag="intent"):
    id: str
    model: str
    time: float
    base_url: str
    groups: list[Group]
    after: str | None = None

    def __post_init__(self) -> None:
        # Format 1 kept a token in the path.
        force_setattr(self, "base_url", concealed_url(self.base_url))


class Created(Struct, frozen=True, tag_field="event", tag="created"):
    id: str
    remote_id: str


class Closed(Struct, frozen=True, tag_field="event", tag="closed"):
    id: str
    ending: Ending


Event = Intent | Created | Closed
_EVENTS: Decoder[Event] = Decoder(Event)


@dataclass
class Outstanding:
    """A batch that has not been taken in. With no `remote_id`, it may or may not exist."""

    intent: Intent
    remote_id: str | None = None

    @property
    def id(self) -> str:
        return self.intent.id

    @property
    def model(self) -> str:
        return self.intent.model

    @property
    def keys(self) -> list[str]:
        return [key for group in self.intent.groups for key in group.keys]

    @cached_property
    def worst(self) -> dict[str, int]:
        groups = self.intent.groups
        return {k: usd for group in groups for k, usd in zip(group.keys, group.worst, strict=False)}

    @property
    def size(self) -> int:
        return sum(len(group.keys) for group in self.intent.groups)


@dataclass
class Forgotten:
    """Batches that may exist, and whose intent is lost. Each is named by its best known id."""

    folder: Path
    names: dict[str, str]

    def __str__(self) -> str:
        return ", ".join(self.names.values())

    def complaint(self) -> str:
        return (
            f"{self.folder / BATCHES} no longer says which calls were sent in {self}, so their "
            "results cannot be fetched. Restore the file, or buy those calls again: "
            f"demur resume {shlex.quote(str(self.folder))} --yes"
        )


class BatchJournal:
    """The files are made by the first write, so a run without batches has none."""

    def __init__(self, folder: Path, notify: Notify, *, writing: bool = False) -> None:
        self.open: dict[str, Outstanding] = {}
        self.ids: set[str] = set()
        self.remote_ids: set[str] = set()
        self._created: dict[str, str] = {}
        self._closed: set[str] = set()
        self._folder = folder
        self._notify = notify
        # Opened before they are read, since opening can mend a last line.
        present = [name for name in (BATCHES, OPEN_BATCHES) if writing and (folder / name).exists()]
        self._logs = {name: Log(folder / name, notify) for name in present}
        in_main = set()
        for _, _, event in scan(folder / BATCHES, _EVENTS, notify):
            in_main.add(_name_of(event))
            self._apply(event)
        spare = {
            _name_of(event): event for _, _, event in scan(folder / OPEN_BATCHES, _EVENTS, notify)
        }
        for event in (lost := [event for name, event in spare.items() if name not in in_main]):
            self._apply(event)
        if writing:
            self._append(BATCHES, lost)
            self._append(OPEN_BATCHES, [e for e in self._of_open() if _name_of(e) not in spare])
            if lost:
                notify(f"Repaired {folder / BATCHES}: restored its lost lines from {OPEN_BATCHES}.")

    def forgotten(self) -> Forgotten | None:
        """Only the ledger still names a batch that has lost all of its lines in both files."""
        held = held_batches(self._folder / SPEND) - self.ids
        lost = (self._created.keys() - self._closed - self.open.keys()) | held
        names = {batch: self._created.get(batch, batch) for batch in sorted(lost)}
        return Forgotten(self._folder, names) if names else None

    def write(self, event: Event) -> None:
        """The event is on the disk when this returns. Raises WriteError."""
        self._append(BATCHES, [event])
        self._apply(event)
        self._append(OPEN_BATCHES, [event])

    def close(self) -> None:
        for log in self._logs.values():
            log.close()
        if OPEN_BATCHES in self._logs and not self.open:
            with suppress(OSError):
                (self._folder / OPEN_BATCHES).unlink()

    def _of_open(self) -> Iterator[Event]:
        for batch in self.open.values():
            yield batch.intent
            if batch.remote_id:
                yield Created(batch.id, batch.remote_id)

    def _append(self, name: str, events: Iterable[Event]) -> None:
        for event in events:
            if name not in self._logs:
                self._logs[name] = Log(self._folder / name, self._notify)
            log = self._logs[name]
            log.append(sealed(event))
            log.sync()
            # A log reports a failed sync at its next append.
            log.append(b"")

    def _apply(self, event: Event) -> None:
        """In any order, since a restored line comes after those that followed it."""
        self.ids.add(event.id)
        match event:
            case Intent() if event.id not in self._closed:
                self.open[event.id] = Outstanding(event, self._created.get(event.id))
            case Created():
                self.remote_ids.add(event.remote_id)
                self._created[event.id] = event.remote_id
                if event.id in self.open:
                    self.open[event.id].remote_id = event.remote_id
            case Closed():
                self._closed.add(event.id)
                self.open.pop(event.id, None)


def _name_of(event: Event) -> tuple[type, str]:
    return type(event), event.id


def outstanding(folder: Path, notify: Notify) -> list[Outstanding]:
    """The folder's batches that have not been taken in. Writes nothing."""
    return list(BatchJournal(folder, notify).open.values())


def has_had_batches(folder: Path) -> bool:
    return any((folder / name).exists() for name in (BATCHES, OPEN_BATCHES))
