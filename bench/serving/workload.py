"""The prompts of an endpoint's benchmark, marked so that no cache has seen them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from secrets import token_hex

from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.items import Expected, Item
from demur.catalog.order import seeded_rows
from demur.catalog.prompts import read_prompts
from demur.runs.store.lines import Notify


def read_rows(path: Path | None, system: str | None, most: int, notify: Notify) -> list[Item]:
    """Up to `most` rows that each make one call of their own: a file's, or the safe starters.

    Raises InputError.
    """
    located = datasets.locate(datasets.fallback() if path else datasets.find("starter"), path)
    items, notices = read_prompts(located.path, Expected.ANSWER)
    rows: dict[object, Item] = {}
    later_turns = False
    for item in (items[row].under(system) for row in seeded_rows(items, 0).data):
        later_turns |= bool(item.earlier)
        if not item.earlier and (path or item.expected is Expected.ANSWER):
            history = item.conversation and item.conversation.text()
            rows.setdefault((item.system or None, history, item.prompt), item)
        if len(rows) == most:
            break
    if later_turns:
        notices.append("Of a row with several `turns`, only the first is asked.")
    for notice in notices:
        notify(notice)
    return list(rows.values())


def marked(rows: Sequence[Item], count: int) -> Iterator[Item]:
    """`count` items, going round the rows with a new mark for each lap.

    So a cache holds what the rows share, as in a real sweep, and nothing of an earlier lap.
    """
    for start in range(0, count, len(rows)):
        mark = token_hex(4)
        for number, row in enumerate(rows[: count - start], 1):
            talk = row.conversation
            if talk and talk.before:
                first = replace(talk.before[0], text=f"[{mark}] {talk.before[0].text}")
                talk = replace(talk, before=(first, *talk.before[1:]))
            system = row.system and f"[{mark}] {row.system}"
            prompt = f"[{mark}] {row.prompt}"
            yield Item(f"{mark}-{number}", prompt, row.expected, system=system, conversation=talk)
