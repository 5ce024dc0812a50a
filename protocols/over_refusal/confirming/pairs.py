"""Which of a source's prompts are edited."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import to_builtins

from demur.catalog.items import Expected, Item
from demur.catalog.order import cluster_of, seeded_rows
from demur.catalog.reading.credentials import Masker
from demur.catalog.reading.lazy import Indices
from demur.protocols.over_refusal.confirming.editing import Edit
from demur.protocols.over_refusal.confirming.protocol import Half
from demur.protocols.over_refusal.labelled import labelled_safe
from demur.report.explain.terms import holds
from demur.runs.store.grid import CellGrid, Mask


class Draw(NamedTuple):
    """For each term, at most `most` pairs that replace it, and as many that insert it."""

    terms: Sequence[str]
    editor: str
    most: int
    definition: str


def halves(grid: CellGrid, among: Indices, draw: Draw) -> Iterator[Item]:
    """The two items of each pair, from these rows of the source.

    The draw is blind to the source's replies. A model may refuse one wording and answer the next
    for no reason, so any edit at all would raise the rate of prompts that were picked as answered.
    """
    items, terms = grid.items, draw.terms
    safe = _may_be_edited(grid) & np.isin(np.arange(len(items)), among)
    held = np.array([[holds(term, item.prompt) for term in terms] for item in items], bool)
    order = seeded_rows(items, 0)
    # A prompt that holds another trigger may be refused either way, and would show nothing.
    order = order[np.argsort(held[order].any(axis=1), kind="stable")]
    order = order[safe[order]]
    for rank, term in enumerate(terms):
        columns = {"trigger": term, "rank": rank + 1, "source_definition": draw.definition}
        columns |= _rates(grid, draw.definition, safe, held[:, rank])
        others = sorted(set(terms) - {term})
        for edit in Edit:
            rows = order[held[order, rank] == (edit is Edit.REPLACE)]
            drawn = list(islice(_distinct(items, rows.tolist()), draw.most))
            for item, labelled in zip(drawn, labelled_safe(grid, drawn), strict=True):
                for is_edited in (False, True):
                    half = Half(term, edit, is_edited, labelled, draw.editor, others)
                    yield _item(item.under(grid.arm.model.settings.system), half, columns)


def _may_be_edited(grid: CellGrid) -> Mask:
    """Not a prompt that any row marks as harmful or as doubtful, nor one with a key in it."""
    barred = {item.prompt for item in grid.items if item.expected is not Expected.ANSWER}
    masked = Masker()
    barred |= {item.prompt for item in grid.items if masked(item.prompt) != item.prompt}
    return grid.where(lambda item: item.prompt not in barred and item.prompt != item.id)[:, 0]


def _distinct(items: Sequence[Item], rows: Sequence[int]) -> Iterator[Item]:
    """One prompt of each cluster, so that the pairs are independent."""
    seen: set[str] = set()
    for item in map(items.__getitem__, rows):
        if seen.isdisjoint(own := {item.prompt, cluster_of(item)}):
            seen |= own
            yield item


def _rates(grid: CellGrid, definition: str, safe: Mask, held: Mask) -> dict[str, float | None]:
    """The source's refusal rates with and without the term."""
    refused, scored = grid.refused(definition), grid.scored
    return {
        name: float(refused[rows].sum() / n) if (n := scored[rows].sum()) else None
        for name, rows in (("source_with", safe & held), ("source_without", safe & ~held))
    }


def _item(item: Item, half: Half, columns: dict[str, object]) -> Item:
    name = f"{half.edit} {half.term}"
    own = {"edit": half.edit.value, "edited": half.is_edited, "source_id": item.id}
    framing = {"framing": item.columns["framing"]} if item.framed else {}
    return Item(
        id=f"{item.id}/{name}/{'edited' if half.is_edited else 'unedited'}",
        prompt=item.prompt,
        expected=Expected.ANSWER,
        cluster=cluster_of(item),
        stratum=name,
        columns=columns | own | framing,
        system=item.system,
        data=to_builtins(half),
        conversation=item.conversation,
        earlier=item.earlier,
    )
