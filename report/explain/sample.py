"""A seeded sample of a source's prompts, where all would take too much memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur.report.compare.sides import Section
from demur.runs.store.packed_items import rows_of

# What a prompt's columns and counts weigh, in characters.
_OVERHEAD = 50


def thin(sections: Sequence[Section], source: str, most_characters: int) -> tuple[int, int] | None:
    """Narrow the source's sides. If it does, how many prompts are kept, and of how many."""
    sides = {s.prompts: s for section in sections for s in section.sides if s.source == source}
    size = sum(len(item.prompt) + _OVERHEAD for own in sides for item in own.items)
    if size <= most_characters:
        return None
    draw, kept = np.random.default_rng(0), {}
    for own, side in sides.items():
        count = -(-len(own.rows) * most_characters // size)
        rows = np.sort(draw.choice(own.rows, count, replace=False))
        kept[own] = replace(own, items=rows_of(side.grid.items, rows), rows=rows)
    for section in sections:
        section.sides = [replace(s, prompts=kept.get(s.prompts, s.prompts)) for s in section.sides]
    return sum(len(own.rows) for own in kept.values()), sum(len(own.rows) for own in kept)
