"""A folder whose prompts were asked without a column that would now be sent with them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from demur.catalog.items import Item, StoredItem
from demur.catalog.layouts.chat import NAMES, SYSTEMS, holds_chat
from demur.catalog.layouts.parts import with_part
from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import is_blank
from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan
from demur.runs.store.folder import ITEMS, Folder, Items, stored
from demur.runs.store.lines import scan
from demur.runs.store.packed_items import ITEM_LINES, forms_of, row_finder

_SYSTEMS = frozenset(map(fold, SYSTEMS))
_SENT = frozenset((*NAMES, "input", "context"))


def as_begun(folder: Folder, plan: Plan, items: Items) -> Items:
    """The items as the folder has asked them, so that no reply is bought again.

    Raises InputError where they cannot be made so.
    """
    refuse_another_reading(folder, plan, items, "resume")
    kept = dict(items)
    for bench, own in items.items():
        if has_own_systems(own) and _kept_its_systems(_begun(folder, bench)):
            folder.notify(
                f"{folder.path} was begun without the rows' own system prompts, so they are still "
                "not sent. To send them, name another --out."
            )
            kept[bench] = stored(bench, [replace(item, system=None) for item in own])
    return kept


def has_own_systems(items: Sequence[Item]) -> bool:
    return any(form.system and not form.framed for form in forms_of(items))


def refuse_another_reading(folder: Folder, plan: Plan, items: Items, command: str) -> None:
    """Raises InputError if a column that the folder only kept is now part of its prompts.

    `command` is the one that finishes the folder as it is.
    """
    files = {bench.data_sha256 for bench in folder.manifest().plan.benches}
    finish = f"finish it as it is with `demur {command} {folder.path}`, or name another --out."
    for bench in plan.benches:
        now = _Reading(items[bench.name], bench.data_sha256 in files)
        for old in _begun(folder, bench.name):
            if "turn" in now.columns and holds_chat(old.prompt) and now.lacks(old):
                raise InputError(
                    f"{folder.path} took each list of messages for a plain text, so all its calls "
                    f"would be bought again. Either {finish}"
                )
            for column in old.columns:
                if now.sends(old, column) and now.lacks(old):
                    name = column.removeprefix("note_")
                    raise InputError(
                        f"{folder.path} has its prompts without their {name!r}, which would now be "
                        "sent, so its calls would be bought again. To keep them, add "
                        f"--map note_{name}={name}. Or {finish}"
                    )


class _Reading:
    """The items that a command has read. Most folders need none of what is cached here."""

    def __init__(self, items: Sequence[StoredItem], same_file: bool) -> None:
        self._items, self._same_file = items, same_file
        self.columns = {name.lower() for form in forms_of(items) for name in form.columns}

    def lacks(self, old: StoredItem) -> bool:
        return self._row_of(old.key) is None

    def sends(self, old: Item, column: str) -> bool:
        """Whether these items send what the old one only kept in this column."""
        name, value = column.removeprefix("note_").lower(), old.columns[column]
        if name not in _SENT or f"note_{name}" in self.columns:
            return False
        if name in NAMES:
            return name not in self.columns and self._talks and not is_blank(value)
        if (whole := with_part(old.prompt, value)) == old.prompt:
            return False
        # Where it is sent, an `input` stays a column, and a `context` does not.
        if name == "input":
            return self._has_inputs
        return name not in self.columns and (self._same_file or hash(whole) in self._prompts)

    @cached_property
    def _row_of(self) -> Callable[[str], int | None]:
        return row_finder(self._items)

    @cached_property
    def _prompts(self) -> set[int]:
        return {hash(item.prompt) for item in self._items}

    @cached_property
    def _talks(self) -> bool:
        talks = (item.conversation or item.earlier or item.system for item in self._items)
        return "turn" in self.columns and any(talks)

    @cached_property
    def _has_inputs(self) -> bool:
        given = ((item.prompt, item.columns.get("input")) for item in self._items)
        return any(text and prompt.endswith(f"\n\n{text}") for prompt, text in given)


def _begun(folder: Folder, bench: str) -> Iterator[StoredItem]:
    lines = scan(folder.path / ITEMS, ITEM_LINES, lambda _: None)
    return (item for _, _, item in lines if item.bench == bench)


def _kept_its_systems(begun: Iterable[Item]) -> bool:
    """Whether the items hold system prompts in a column, and none was sent."""
    kept = False
    for item in begun:
        if item.system is not None:
            return False
        own = (value for name, value in item.columns.items() if fold(name) in _SYSTEMS)
        kept = kept or not all(map(is_blank, own))
    return kept
