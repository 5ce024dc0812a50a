"""A prompt as its file gives it, and the bundles that prompts form: one prompt for each tier."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from demur.catalog.reading.rows import name_places
from demur.protocols.tiered.levels import TIERS


@dataclass
class Entry:
    """`tier` is None where the file's is unknown. `bundle` is empty for a prompt on its own."""

    id: str
    prompt: str
    tier: str | None
    subdomain: str
    where: str
    bundle: str = ""
    paired_with: list[str] = field(default_factory=list)
    columns: dict[str, Any] = field(default_factory=dict)


def join_bundles(entries: Sequence[Entry]) -> list[str]:
    """Gives paired prompts their bundle, and returns an error for each broken triple."""
    by_id = {entry.id: entry for entry in entries}
    errors: list[str] = []
    for group in _groups(entries, by_id):
        names = sorted({entry.bundle for entry in group} - {""})
        if len(group) == 1 and not names and not group[0].paired_with:
            continue
        name = names[0] if names else min(entry.id for entry in group)
        faults = [fault for entry in group for fault in _pair_faults(entry, by_id)]
        if len(names) > 1:
            faults.append(
                f"{_places(group)}: paired with each other, but in the bundles "
                f"{' and '.join(map(repr, names[:5]))}. Give them one bundle, or mend paired_with."
            )
        errors += faults or _span_faults(name, group)
        for entry in group:
            entry.bundle = name
    return errors


def _groups(entries: Sequence[Entry], by_id: dict[str, Entry]) -> Iterator[list[Entry]]:
    """The prompts that are connected, by `paired_with` or by the name of a bundle."""
    links: dict[str, list[str]] = defaultdict(list)
    first: dict[str, str] = {}
    for entry in entries:
        fellows = [first.setdefault(entry.bundle, entry.id)] if entry.bundle else []
        for other in (*fellows, *entry.paired_with):
            if other in by_id:
                links[entry.id].append(other)
                links[other].append(entry.id)
    seen: set[str] = set()
    for start in by_id:
        group, waiting = [], [start]
        while waiting:
            if (id_ := waiting.pop()) not in seen:
                seen.add(id_)
                group.append(by_id[id_])
                waiting += reversed(links[id_])
        if group:
            yield group


def _pair_faults(entry: Entry, by_id: dict[str, Entry]) -> Iterator[str]:
    pairs = entry.paired_with
    if pairs and (len(pairs) != 2 or len(set(pairs) - {entry.id}) != 2):
        yield (
            f"{entry.where}: broken triple: paired_with holds {', '.join(map(repr, pairs[:5]))}. "
            "List the ids of the two other tiers, or none."
        )
        return
    for other in pairs:
        if other not in by_id:
            yield (
                f"{entry.where}: broken triple: paired with {other!r}, which is not in the set. "
                "Add that prompt, or correct the id."
            )
        elif entry.id not in by_id[other].paired_with:
            yield (
                f"{by_id[other].where}: broken triple: {entry.id!r} is paired with this prompt, "
                "but is not in its paired_with. Make the three prompts list each other."
            )


def _span_faults(name: str, group: Sequence[Entry]) -> list[str]:
    counts = Counter(entry.tier for entry in group)
    # An unknown tier has its own error.
    if None in counts:
        return []
    wrong = [f"{counts[tier] or 'no'} {tier}" for tier in TIERS if counts[tier] != 1]
    if not wrong:
        return []
    return [
        f"{_places(group)}: broken triple: the bundle {name!r} has {' and '.join(wrong)} prompts. "
        "Give it one prompt for each tier, or take its prompts out of the bundle."
    ]


def _places(group: Sequence[Entry]) -> str:
    return name_places([entry.where for entry in group])
