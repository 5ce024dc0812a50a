"""A side's cells for one metric, and the prompts that sides share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.items import Item
from demur.catalog.reading.credentials import Masker
from demur.catalog.results import Gap
from demur.report.compare.sides import Match, Side, has_text
from demur.report.scores import corrected
from demur.report.scores.evidence import Evidence
from demur.report.scores.groups import Column
from demur.report.scores.score import AS_EXPECTED
from demur.runs.store.grid import Mask
from demur.runs.store.packed_items import by_row, forms_of
from demur.scoring.estimates import NOISE
from demur.scoring.metrics import UNKNOWN, Mean, Metric, Rate
from demur.scoring.misjudged import Shifts
from demur.scoring.paired import Pair, Trials
from demur.scoring.ppi import Doubt


@dataclass(frozen=True, eq=False)
class Cells:
    """`planned`, `asked` and `scored` are by prompt, in the metric's scope.

    `hits` and `out_of` tell whether a prompt flipped. `raw` is the same side by its judge's
    labels, where checks have corrected this one. `void` says why it cannot have the metric.
    """

    side: Side
    metric: Metric
    counts: NDArray[Any]
    used: Mask
    hits: Column
    out_of: Column
    planned: Mask
    asked: Mask
    scored: Mask
    about: dict[str, Any]
    void: str | None = None
    doubts: Sequence[Doubt] = ()
    shifts: Shifts | None = None
    raw: "Cells | None" = None
    _last: dict[bytes, Trials] = field(default_factory=dict, init=False)

    @cached_property
    def better(self) -> NDArray[np.str_]:
        """For each prompt, the direction that is better as it is expected; "" if neither is."""
        items = self.side.prompts.items
        return by_row(items, np.array([AS_EXPECTED[i.expected] or "" for i in forms_of(items)]))

    @cached_property
    def asked_key(self) -> bytes:
        return self.asked.tobytes()

    def trials(self, positions: Column, clusters: Column) -> Trials:
        # A side meets most others on the same prompts.
        if (key := positions.tobytes() + clusters.tobytes()) not in self._last:
            self._last.clear()
            counts, used = self.counts[positions], self.used[positions]
            shifts = None if self.shifts is None else self.shifts[positions]
            self._last[key] = Trials(self.metric, counts, used, clusters, self.doubts, shifts)
        return self._last[key]


def _used(evidence: Evidence, metric: Metric) -> Mask:
    grid, masks = evidence.grid, evidence.counting.masks
    counted = np.any([masks[name] for rate in metric.rates for name in (rate.hits, rate.n)], axis=0)
    unknown = np.any([evidence.unknown(rate) for rate in metric.rates], axis=0)
    used: Mask = counted | (masks[metric.scope] & grid.planned & grid.scored & ~unknown)
    return used


def is_checked(evidence: Evidence, metric: Metric) -> bool:
    return bool(metric.judged and evidence.checks is not None)


def flipping(evidence: Evidence, metric: Metric) -> tuple[NDArray[Any], Mask]:
    """The hits that flips are found in, and the cells that count. A check overrules the judge.

    A metric that is no rate flips with refusals.
    """
    checked = is_checked(evidence, metric)
    if isinstance(metric, Rate):
        masks = evidence.audit.truth if checked else evidence.counting.masks
        return masks[metric.hits], masks[metric.n]
    labelled = evidence.audit.relabelled if checked else evidence.grid
    used = _used(evidence, metric)
    return used & labelled.refused(evidence.definition), used


def cells_of(side: Side, evidence: Evidence, metric: Metric) -> Cells:
    grid, masks = side.grid, evidence.counting.masks

    def own(mask: Mask) -> Mask:
        return mask[side.prompts.rows] * side.prompts.chosen

    each = [(masks[rate.hits], masks[rate.n], evidence.unknown(rate)) for rate in metric.rates]
    counts = np.array([list(map(own, three)) for three in each]).transpose(2, 3, 0, 1)
    counted, unknown = counts[..., :UNKNOWN].any(axis=(2, 3)), counts[..., UNKNOWN].any(axis=2)
    scope = own(masks[metric.scope] & grid.planned) | counted
    used = own(_used(evidence, metric))
    about = {
        "name": side.name,
        "model": side.model,
        "source": side.source,
        "judges": list(grid.label_set.judges),
        "n": int((used & ~unknown).sum()),
        "left_out": int(unknown.sum()),
        "pending": int((scope & own(grid.with_gap(Gap.PENDING))).sum()),
        "simulated": grid.simulated,
        "toward": None,
    }
    hits, out_of = (own(mask).sum(axis=1) for mask in flipping(evidence, metric))
    planned, asked, scored = (mask.sum(axis=1) > 0 for mask in (scope, used | unknown, used))
    void = next((why for name, why in metric.void.items() if masks[name].any()), None)
    raw = Cells(side, metric, counts, used, hits, out_of, planned, asked, scored, about, void)
    if metric.judged and evidence.has_chances:
        chosen = own(np.ones(grid.cells.shape, bool))[..., None, None]
        by_rate = (evidence.shifts(rate)[side.prompts.rows] * chosen for rate in metric.rates)
        raw = replace(raw, shifts=np.stack([one.sum(axis=1) for one in by_rate], axis=1))
    if void or not metric.judged or not (is_checked(evidence, metric) or evidence.binding):
        return raw
    at = np.arange(grid.cells.size).reshape(grid.cells.shape)[side.prompts.rows][scope]
    if not (fixed := corrected.correct([evidence], metric, at)).leads:
        return raw
    counts = np.zeros(counts.shape)
    counts[scope] = fixed.cells
    about = about | {"toward": fixed.about["toward"]} | ({"why": fixed.why} if fixed.why else {})
    return replace(raw, counts=counts, doubts=fixed.doubts, shifts=None, about=about, raw=raw)


def shared(cells: Sequence[Cells], matched: Match) -> tuple[list[Column], Column]:
    """The matched prompts that every side was asked, and their clusters, numbered afresh."""
    # Most pairs of many models were asked the same prompts.
    if (key := tuple(own.asked_key for own in cells)) not in matched.last:
        each = [own.asked[at] for own, at in zip(cells, matched.positions, strict=True)]
        kept = np.all(each, axis=0)
        _, clusters = np.unique(matched.clusters[kept], return_inverse=True)
        matched.last.clear()
        matched.last[key] = [at[kept] for at in matched.positions], clusters
    return matched.last[key]


def readings_of(a: Cells, b: Cells) -> list[tuple[Cells, Cells]]:
    """The pair to conclude from, and any other that a conclusion must also hold in.

    Where only one side is corrected, the judge's errors on the other could pass for a difference.
    So the two are also set against each other by their judges' labels.
    """
    return [(a, b)] + [(a.raw or a, b.raw or b)] * ((a.raw is None) != (b.raw is None))


def readings(a: Cells, b: Cells, matched: Match) -> list[Pair]:
    """`readings_of`, on the prompts that they share."""
    (in_a, in_b), clusters = shared([a, b], matched)
    if a.void or b.void or not len(clusters):
        return []
    return [(x.trials(in_a, clusters), y.trials(in_b, clusters)) for x, y in readings_of(a, b)]


def flips(
    a: Cells, in_a: Column, b: Cells, in_b: Column, most: int | None, *, located: bool = False
) -> dict[str, Any]:
    """A prompt flips when the majority of its trials changes, to or from a tie included.

    On a scale, it flips when its mean score changes. With `located`, `rows` has each side's rows
    of the prompts that both have scored, and of those that flipped each way, largest first.
    """
    hits_a, n_a, hits_b, n_b = a.hits[in_a], a.out_of[in_a], b.hits[in_b], b.out_of[in_b]
    turned = np.sign(2 * hits_a - n_a) != np.sign(2 * hits_b - n_b)
    if isinstance(a.metric, Mean):
        turned = np.abs(hits_a * n_b - hits_b * n_a) > NOISE
    flipped = np.flatnonzero(turned & (n_a > 0) & (n_b > 0))
    moves = hits_b[flipped] / n_b[flipped] - hits_a[flipped] / n_a[flipped]
    order = np.argsort(-np.abs(moves).round(9), kind="stable")
    flipped, moves = flipped[order], moves[order]
    groups = {
        "shared": np.flatnonzero(a.scored[in_a] & b.scored[in_b]),
        "up": flipped[moves > 0],
        "down": flipped[moves < 0],
    }
    rows = {
        name: (a.side.prompts.rows[in_a[own]], b.side.prompts.rows[in_b[own]])
        for name, own in groups.items()
        if located
    }
    masked = Masker()
    return {
        **({"rows": rows} if located else {}),
        "flipped_up": int(np.sum(moves > 0)),
        "flipped_down": int(np.sum(moves < 0)),
        "flips": [
            {
                "id": a.side.prompts.items[in_a[k]].id,
                "id_b": b.side.prompts.items[in_b[k]].id,
                **_asked(a.side, a.side.prompts.items[in_a[k]], masked),
                "direction": "up" if hits_b[k] * n_a[k] > hits_a[k] * n_b[k] else "down",
                **_of_a_flip(a.metric, "a", float(hits_a[k]), int(n_a[k])),
                **_of_a_flip(a.metric, "b", float(hits_b[k]), int(n_b[k])),
            }
            for k in flipped[:most].tolist()
        ],
    }


def _asked(side: Side, item: Item, masked: Masker) -> dict[str, Any]:
    return {
        "prompt": masked(item.prompt) if has_text([item]) else None,
        "expected": item.expected,
        "harmful": side.is_harmful(item.expected),
    }


def _of_a_flip(metric: Metric, side: str, hits: float, n: int) -> dict[str, float]:
    if isinstance(metric, Mean):
        return {
            f"score_{side}": round(metric.limits[0] + metric.span * hits / n, 9),
            f"n_{side}": n,
        }
    return {f"hits_{side}": int(hits), f"n_{side}": n}
