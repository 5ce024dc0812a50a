"""A folder whose prompts were asked without a column that would now be sent with them."""

from collections.abc import Sequence

from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.layouts.chat import NAMES, SYSTEMS, holds_chat
from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import is_blank
from demur.engine.errors import InputError
from demur.runs.store.folder import ITEMS, Folder, Items, stored
from demur.runs.store.lines import scan
from demur.runs.store.packed_items import ITEM_LINES, forms_of

_SYSTEMS = frozenset(map(fold, SYSTEMS))


def as_begun(folder: Folder, items: Items) -> Items:
    """The items as the folder has asked them, so that no reply is bought again.

    Raises InputError where they cannot be made so.
    """
    # Most sets have nothing to send but their prompts, and need no look at the folder.
    columns = {name for own in items.values() for form in forms_of(own) for name in form.columns}
    if "turn" not in columns and _SYSTEMS.isdisjoint(map(fold, columns)):
        return items
    blind = set()
    for _, _, old in scan(folder.path / ITEMS, ITEM_LINES, lambda _: None):
        if old.bench in blind or old.bench not in items or old.system is not None:
            continue
        for name, value in old.columns.items():
            if fold(name) in _SYSTEMS and not is_blank(value):
                blind.add(old.bench)
            elif name.lower() in NAMES and holds_chat(value) and _talks(items[old.bench]):
                raise InputError(
                    f"{folder.path} asked its prompts without their {name!r}, which would now be "
                    f"sent. Name another --out, or finish it as it is: demur resume {folder.path}"
                )
    kept = dict(items)
    for bench in blind:
        if any(form.system is not None and not form.framed for form in forms_of(items[bench])):
            folder.notify(
                f"{folder.path} was begun without the rows' own system prompts, so they are still "
                "not sent. To send them, name another --out."
            )
            kept[bench] = stored(bench, [replace(i, system=None) for i in items[bench]])
    return kept


def _talks(items: Sequence[Item]) -> bool:
    return any(item.conversation or item.system for item in items)
