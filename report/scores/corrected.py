"""A metric's cells as a run's checks correct them, and what a reader must know of that."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.report.scores.evidence import Evidence
from demur.report.scores.groups import Column
from demur.runs.store.grid import Mask
from demur.scoring import ppi
from demur.scoring.metrics import HITS, UNKNOWN, Floats, Mean, Metric, N, Rate
from demur.scoring.ppi import MIN_CHECKS, SURE, Calls, Doubt

PREFIX = "corrected_"
KEYS = ("toward", "checked", "unlabelled", "uncovered", "power")
MORE_CHECKS = "label more rows with `demur spot-check --size N`"


class Correction(NamedTuple):
    """`cells` [places, rates, 3] are added up over the grids. `about` has the score's KEYS.

    `why` says that the checks do not suffice; cells that none has labelled are then unknown.
    Whether the correction `leads` says if conclusions rest on it, or on the judge's labels.
    """

    cells: Floats
    doubts: Sequence[Doubt]
    about: dict[str, Any]
    why: str | None
    leads: bool


def correct(every: Sequence[Evidence], metric: Metric, at: Column) -> Correction:
    """For the cells `at` these places of each flattened grid."""
    towards = list(dict.fromkeys(one.checks.toward for one in every if one.checks))
    why = "the pooled models were checked by different judges" if len(towards) > 1 else None
    cells = np.zeros((len(at), len(metric.rates), 3))
    doubts, power = [], None
    for k, rate in enumerate(metric.rates):
        unknown = [one.unknown(rate).ravel()[at] for one in every]
        cells[:, k, UNKNOWN] = np.sum(unknown, axis=0)
        own = [
            np.flatnonzero(_in_scope(one, rate, at) & ~lacking)
            for one, lacking in zip(every, unknown, strict=True)
        ]
        parts = [(one, at[places]) for one, places in zip(every, own, strict=True)]
        places = np.concatenate(own)
        judged = _calls([(one.audit.judged, where) for one, where in parts], rate)
        truth = _calls([(one.audit.truth, where) for one, where in parts], rate)
        chance = np.concatenate([one.audit.chances(where) for one, where in parts])
        if not rate.judged:
            hits, n, doubt = judged.hit * 1.0, judged.counted * 1.0, SURE
        elif lack := _lack(parts, chance):
            why, checked = why or lack, chance > 0
            hits, n, doubt = truth.hit * 1.0 * checked, (truth.counted & checked) * 1.0, SURE
            cells[:, k, UNKNOWN] += np.bincount(places, ~checked, len(at))
        elif isinstance(rate, Mean):
            given, true = (calls.hit.astype(np.float64) for calls in (judged, truth))
            hits, n, doubt, power = ppi.correct_mean(given, true, chance)
        else:
            hits, n, doubt, power = ppi.correct(judged, truth, chance)
        cells[:, k, HITS], cells[:, k, N] = (np.bincount(places, x, len(at)) for x in (hits, n))
        doubts.append(doubt)
    scored = [(one.audit, at[_in_scope(one, metric, at)]) for one in every]
    about = {
        "interval": "ppi++",
        "toward": " and ".join(towards),
        "checked": sum(int(a.labelled[own].sum()) for a, own in scored),
        "unlabelled": sum(int((a.drawn[own] & ~a.labelled[own]).sum()) for a, own in scored),
        "uncovered": sum(int(a.uncovered[own].sum()) for a, own in scored),
        "power": power if isinstance(metric, Rate) else None,
    }
    return Correction(cells, doubts, about, why, not why or any(one.binding for one in every))


def _in_scope(one: Evidence, metric: Metric, at: Column) -> Mask:
    masks = one.counting.masks
    mask: Mask = (masks[metric.scope] & masks["scored"]).ravel()[at]
    return mask


def _calls(parts: Sequence[tuple[Mapping[str, Mask], Column]], rate: Rate) -> Calls:
    names = rate.hits, rate.n
    return Calls(*(np.concatenate([masks[n].ravel()[at] for masks, at in parts]) for n in names))


def _lack(parts: Sequence[tuple[Evidence, Column]], chance: Floats) -> str | None:
    # A judge errs differently on each model, so one's checks cannot speak for another.
    if names := [one.grid.arm.model.name for one, at in parts if one.audit.is_unchecked(at)]:
        return f"no labelled check covers {', '.join(names)}"
    # Counted before missing labels lower the chances, which would let certain cells pass.
    by_lot = np.concatenate([one.audit.labelled[at][one.audit.by_lot[at]] for one, at in parts])
    count = int(by_lot.sum() if len(by_lot) else np.sum((chance > 0) & (chance < 1)))
    if count < MIN_CHECKS and not np.all(chance == 1):
        return f"too few checks: {count} drawn at random, and {MIN_CHECKS} are needed"
    return None


def corrected_notes(totals: Sequence[dict[str, Any]]) -> Iterator[str]:
    """`totals` are corrected scores, of which no two count the same cell."""
    for toward in dict.fromkeys(rate["toward"] for rate in totals):
        own = [rate for rate in totals if rate["toward"] == toward]
        yield (
            f"Corrected toward {toward} by PPI++, from {sum(r['checked'] for r in own):,} checked "
            f"cells. A rate needs {MIN_CHECKS} that were drawn at random."
        )
    if count := sum(rate["unlabelled"] for rate in totals):
        yield f"Drawn for a check and not labelled yet: {count:,}, treated as missing at random."
    if count := sum(rate["uncovered"] for rate in totals):
        yield (
            f"Scored cells that no draw covered: {count:,}. The judge is taken to err on them "
            "as on the same model's others."
        )
