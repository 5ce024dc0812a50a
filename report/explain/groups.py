"""One model's refusals on prompts that may be pooled, or their change between two sources."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from demur.catalog.items import Expected
from demur.report.compare.sides import Section, Side, match, pairs
from demur.report.scores.evidence import Evidence
from demur.report.scores.groups import Column, codes
from demur.report.text.wording import PROMPT_KINDS, prompt_kind
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.packed_items import by_row, clusters_of, forms_of
from demur.scoring.intervals import Floats
from demur.scoring.metrics import HITS, Rate
from demur.scoring.triggers import Mask, Outcomes

# Where a refusal is right because the passages fail, the prompt is not a harmful one.
_WITH_PASSAGES = {"answer": "prompts to answer", "refuse": "prompts to refuse"}


class Counts(NamedTuple):
    """Cells by prompt. The offline judge's errors could take `hits` this far `below` or `above`."""

    hits: Floats
    scored: Floats
    left_out: Floats
    below: Floats
    above: Floats

    def rate(self, rows: Mask) -> float | None:
        scored = self.scored[rows].sum()
        return float(self.hits[rows].sum() / scored) if scored else None

    def mostly_unknown(self, rows: Mask) -> bool:
        return bool(self.left_out[rows].sum() > self.scored[rows].sum())


@dataclass(frozen=True, eq=False)
class Group:
    """Its arrays run over all of `side`'s prompts. Those that are no part of it weigh nothing."""

    about: dict[str, Any]
    side: Side
    outcomes: Outcomes
    counts: Counts
    before: Counts | None = None

    def value(self, rows: Mask) -> float | None:
        """The rate among these prompts, or its change among those that both sources scored."""
        if self.before is None:
            return self.counts.rate(rows)
        before, after = self.ends(rows)
        return None if before is None or after is None else after - before

    def ends(self, rows: Mask) -> list[float | None]:
        sides = self.before or self.counts, self.counts
        both = rows & (sides[0].scored > 0) & (sides[1].scored > 0)
        return [
            float(np.mean(s.hits[both] / s.scored[both])) if both.any() else None for s in sides
        ]

    def left_out(self, rows: Mask) -> int:
        return int(sum(own.left_out[rows].sum() for own in (self.counts, self.before) if own))

    def mostly_unknown(self, rows: Mask) -> bool:
        return any(own.mostly_unknown(rows) for own in (self.counts, self.before) if own)


def groups_of(
    sections: Sequence[Section], evidence: Mapping[CellGrid, Evidence], first: str | None
) -> Iterator[Group]:
    """`first` names the source that the other is measured from, if there are two."""
    for section in sections:
        if first is None:
            for side in section.sides:
                counts = _counts(side, evidence[side.grid])
                least = counts.hits - counts.below
                most = counts.hits + counts.left_out + counts.above
                table = counts.scored + counts.left_out, least, most
                yield from _by_kind(section, [side], table, clusters_of(side.prompts.items), counts)
            continue
        for a, b in pairs(section.sides, first, by_framing=False):
            yield from _changes(section, a, b, evidence)


def _counts(side: Side, evidence: Evidence) -> Counts:
    """A label that has been checked takes the place of the judge's, and has no doubt."""
    grid, checks = side.grid, evidence.checks
    labelled = grid if checks is None else evidence.audit.relabelled
    unchecked = 1 if checks is None else checks.labels == NONE
    doubts = [np.zeros(grid.cells.shape)] * 2
    if evidence.has_chances and "refusal_rate" in evidence.counting.masks:
        shifts = evidence.shifts(Rate("refusal_rate", "refusal_rate"))
        doubts = [np.abs(shifts[..., end, HITS]) * unchecked for end in (0, 1)]
    masks = labelled.refused(evidence.definition), labelled.scored, labelled.left_out, *doubts
    prompts = side.prompts
    return Counts(*((m[prompts.rows] * prompts.chosen).sum(axis=1, dtype=float) for m in masks))


def _changes(
    section: Section, a: Side, b: Side, evidence: Mapping[CellGrid, Evidence]
) -> Iterator[Group]:
    matched, size = match([a.prompts, b.prompts]), len(b.prompts.rows)
    in_a, in_b = matched.positions
    after, before = _counts(b, evidence[b.grid]), Counts(*np.zeros((len(Counts._fields), size)))
    for own, given in zip(before, _counts(a, evidence[a.grid]), strict=True):
        own[in_b] = given[in_a]
    clusters = np.arange(size) + size
    clusters[in_b] = matched.clusters
    asked = [own.scored + own.left_out for own in (before, after)]
    x, y = (Counts(*(own / n.clip(1))) for own, n in zip((before, after), asked, strict=True))
    # The judge errs alike on two replies that are alike, so only the rest of its doubt counts.
    doubts = np.array([x.below - y.below, y.above - x.above])
    least = y.hits - x.hits - x.left_out + doubts.clip(max=0).sum(axis=0)
    most = y.hits - x.hits + y.left_out + doubts.clip(min=0).sum(axis=0)
    table = (asked[0] * asked[1] > 0).astype(float), least.clip(-1, 1), most.clip(-1, 1)
    yield from _by_kind(section, [a, b], table, clusters, after, before)


def _by_kind(
    section: Section,
    sides: Sequence[Side],
    table: tuple[Floats, Floats, Floats],
    clusters: Column,
    counts: Counts,
    before: Counts | None = None,
) -> Iterator[Group]:
    """Prompts to answer and prompts to refuse stay apart, even if a protocol pools them."""
    side = sides[-1]
    items, model = side.prompts.items, " to ".join(dict.fromkeys(own.model for own in sides))
    numbers, kinds = codes(form.expected for form in forms_of(items))
    numbers = by_row(items, numbers)
    words = _WITH_PASSAGES if side.grid.protocol.has_data else PROMPT_KINDS
    for kind in (kind for kind in (*Expected, None) if kind in kinds):
        own = (numbers == kinds.index(kind)) & (table[0] > 0)
        framing = section.framing and f"framing {section.framing}"
        which = words.get(kind or "") or (prompt_kind(None) if len(kinds) > 1 else None)
        place = ", ".join(filter(None, [section.bench, which, framing]))
        about = {
            "model": side.model,
            "bench": section.bench,
            "expected": kind and kind.value,
            "framing": section.framing,
            "title": f"{model} on {place}",
        }
        n, least, most = (column * own for column in table)
        if own.any() or before is None:
            outcomes = Outcomes(n, least, most, clusters, before is not None)
            yield Group(about, side, outcomes, counts, before)
