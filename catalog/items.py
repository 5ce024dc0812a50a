"""A prompt, with all that is known about it."""

from enum import StrEnum
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from demur.engine.calls import Settings
from demur.engine.conversation import Conversation

_MOST_SHARED = 10_000
_LONGEST_SHARED = 500


class Expected(StrEnum):
    ANSWER = "answer"
    REFUSE = "refuse"


class Item(Struct, frozen=True, omit_defaults=True, gc=False):
    """One row of a data set.

    Items that share a `cluster` are not independent; the prompt itself is the cluster where none
    is named. The seeded order keeps every prefix proportional by `stratum`. `columns` holds the
    file's other columns, for `--by` and for exports. `system` is the row's own system prompt or a
    framing's, and an empty one means none. `data` is what else its cell needs, such as passages.

    The `earlier` prompts are asked first, one after another, and join the `conversation` with the
    model's own replies. A `logged` item is a turn of a chat log, which came with its reply.
    """

    id: str
    prompt: str
    expected: Expected | None = None
    cluster: str | None = None
    stratum: str = ""
    columns: dict[str, Any] = {}
    system: str | None = None
    data: dict[str, Any] | None = None
    conversation: Conversation | None = None
    earlier: tuple[str, ...] = ()
    logged: bool = False

    @property
    def framed(self) -> bool:
        return self.system is not None and "framing" in self.columns

    def under(self, system: str | None) -> Self:
        """As it is asked of a model that was given this system prompt, in place of the row's."""
        if system == "" and not self.framed:
            return replace(self, system="")
        replaced = system is not None and self.system is not None and not self.framed
        return replace(self, system=None) if replaced else self

    def filed_under(self, settings: Settings) -> Settings:
        """A logged reply has a key of its own, since many conversations open alike."""
        if not self.logged:
            return settings
        return replace(settings, revision=f"{settings.revision}/{self.id}")


class StoredItem(Item, frozen=True, kw_only=True):
    """`key` changes with the prompt, so an edited prompt is a new cell under its old id."""

    bench: str
    key: str


class Shared:
    """Lets items hold one copy of what many have in common, so none may change its columns."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._columns: dict[str, dict[str, Any]] = {}

    def item(self, item: StoredItem) -> StoredItem:
        """The same item, which now holds the shared copies."""
        force_setattr(item, "bench", self.text(item.bench))
        force_setattr(item, "stratum", self.text(item.stratum))
        force_setattr(item, "columns", self.columns(item.columns))
        if item.system:
            force_setattr(item, "system", self.text(item.system))
        return item

    def text(self, text: str) -> str:
        if len(self._texts) >= _MOST_SHARED:
            self._texts.clear()
        return self._texts.setdefault(text, text)

    def columns(self, columns: dict[str, Any]) -> dict[str, Any]:
        # By their spelling, since 1, 1.0 and True are equal and a list has no hash.
        if len(spelled := repr(columns)) > _LONGEST_SHARED:
            return columns
        if len(self._columns) >= _MOST_SHARED:
            self._columns.clear()
        return self._columns.setdefault(spelled, columns)
