"""`batches.jsonl`: each batch that was about to be created, and what became of it."""

import shlex
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from demur.engine.calls import Role, Settings
from demur.engine.codec import Decoder, encode
from demur.providers.concealing import concealed, concealed_json, concealed_url
from demur.providers.loose import parse_object
from demur.runs.folder import BATCHES, SPEND
from demur.runs.lines import Log, Notify, scan, sealed
from demur.runs.spending import Ledger


class Group(Struct, frozen=True):
    """Calls that differ only in their prompt. `body` is what was sent, less the prompt."""

    role: Role
    settings: Settings
    body: str
    keys: list[str]
    roomy: bool = False
    room: int = 0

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

    @property
    def size(self) -> int:
        return sum(len(group.keys) for group in self.intent.groups)


@dataclass
class Forgotten:
    """Batches that may exist, and whose intent is damaged. Each is named by its best known id."""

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
    """The file is made by the first write, so a run without batches has none."""

    def __init__(self, folder: Path, notify: Notify, *, writing: bool = False) -> None:
        self.open: dict[str, Outstanding] = {}
        self.ids: set[str] = set()
        self.remote_ids: set[str] = set()
        # The remote id of each batch that is not closed, and whose intent is on a damaged line.
        self._no_intent: dict[str, str] = {}
        self._damaged = False
        self._path = folder / BATCHES
        self._notify = notify
        # Opened before it is read, since opening can mend its last line.
        self._log = Log(self._path, notify) if writing and self._path.exists() else None
        for _, _, event in scan(self._path, _EVENTS, self._note_damage):
            self._apply(event)

    def forgotten(self) -> Forgotten | None:
        """Only the ledger still names a batch that has lost all of its lines here."""
        folder = self._path.parent
        held = Ledger(folder / SPEND, lambda _: None).batches if self._damaged else set()
        names = self._no_intent | {batch: batch for batch in sorted(held - self.ids)}
        return Forgotten(folder, names) if names else None

    def write(self, event: Event) -> None:
        """The event is on the disk when this returns. Raises WriteError."""
        self._log = self._log or Log(self._path, self._notify)
        self._log.append(sealed(event))
        self._log.sync()
        # A log reports a failed sync at its next append.
        self._log.append(b"")
        self._apply(event)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _note_damage(self, notice: str) -> None:
        self._damaged = True
        self._notify(notice)

    def _apply(self, event: Event) -> None:
        self.ids.add(event.id)
        match event:
            case Intent():
                self.open[event.id] = Outstanding(event)
            case Created():
                self.remote_ids.add(event.remote_id)
                if event.id in self.open:
                    self.open[event.id].remote_id = event.remote_id
                else:
                    self._no_intent[event.id] = event.remote_id
            case Closed():
                self.open.pop(event.id, None)
                self._no_intent.pop(event.id, None)


def outstanding(folder: Path, notify: Notify) -> list[Outstanding]:
    """The folder's batches that have not been taken in. Writes nothing."""
    return list(BatchJournal(folder, notify).open.values())
