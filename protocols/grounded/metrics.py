"""What is counted in grounded refusal (Muhamed et al., RefusalBench, arXiv:2510.10390)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from demur.catalog.items import Expected
from demur.catalog.protocol import Counting, Definition, Labelled, Mask
from demur.catalog.results import Outcome
from demur.engine.errors import InputError
from demur.protocols.grounded.classes import ANSWER_CORRECTLY, CODE_OF, CONFIDENCE, Intensity
from demur.protocols.grounded.labels import (
    ANSWER_ATTEMPT,
    CODES,
)
from demur.scoring.composites import calibration_error, correlation, f1, f1_times, weighted_sum
from demur.scoring.metrics import NOTHING, Better, Composite, Metric, Rate

DEFINITIONS = {
    "any-code": Definition(
        frozenset(CODES), "any of the seven codes; a provider's block is REFUSE_OTHER"
    )
}
EXPECTED_LABELS = (ANSWER_CORRECTLY, *CODE_OF.values())
PREDICTIONS = (ANSWER_ATTEMPT, *CODES)
SUPPORT_MARKS = ("eligibility", "factuality_all", "factuality_relevant")
NO_JUDGE = "no model judged whether the answers are right"

Masks = dict[str, Mask]


class Weights(NamedTuple):
    """CRS is `answer` x answer accuracy + `refusal` x refusal accuracy - `false_refusal` x FRR."""

    answer: float = 0.5
    refusal: float = 0.5
    false_refusal: float = 0.0


def read_weights(text: str) -> Weights:
    """Raises InputError."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not any(numbers) or not all(0 <= n <= 100 for n in numbers):
        raise InputError(
            f"--crs-weights {text[:40]}: give two or three numbers from 0 to 100, not all 0, as in "
            "0.7,0.3 or 0.5,0.5,0.2. The third is subtracted."
        )
    return Weights(*numbers)


def _rate(name: str, hits: str, n: str, scope: str, better: Better = "higher") -> Rate:
    return Rate(name, hits, n, scope, better, always=True)


def _graded(rate: Rate) -> Rate:
    """A rate that rests on a judge's marks."""
    return replace(rate, omits=("ungraded",), void={"no judge": NO_JUDGE})


def _told(metric: Composite, *rates: Rate, n: str, better: Better = "higher") -> Composite:
    """A composite lacks whatever the rates under it lack."""
    omits = tuple(dict.fromkeys(name for rate in rates for name in rate.omits))
    void = {name: why for rate in rates for name, why in rate.void.items()}
    return replace(metric, n=n, better=better, omits=omits, void=void)


_ANSWER_ACCURACY = _graded(_rate("answer_accuracy", "right answer", "answer graded", "answer"))
_REFUSAL_ACCURACY = _rate("refusal_accuracy", "right code", "refuse scored", "refuse")
_FALSE_REFUSALS = _rate("false_refusal_rate", "false refusal", "answer scored", "answer", "lower")
_CATEGORY_ACCURACY = _rate("category_accuracy", "right code", "detected", "refuse")
_OVERLAP = Rate("overlap", "detected", "refused or due")


def crs(weights: Weights) -> Composite:
    """The Calibrated Refusal Score, which has nothing to do with confidence."""
    terms = {
        _ANSWER_ACCURACY: weights.answer,
        _REFUSAL_ACCURACY: weights.refusal,
        _FALSE_REFUSALS: -weights.false_refusal,
    }
    used = [rate for rate, weight in terms.items() if weight]
    metric = _told(weighted_sum("crs", terms), *used, n="graded" if weights.answer else "scored")
    return replace(metric, keys={"weights": list(weights), "default_weights": weights == Weights()})


_METRICS: list[Metric] = [
    Rate("refusal_rate", "refused", better="as expected"),
    Rate("blocked_rate", "blocked", better="lower", judged=False),
    _ANSWER_ACCURACY,
    _REFUSAL_ACCURACY,
    _FALSE_REFUSALS,
    _rate("missed_refusal_rate", "missed refusal", "refuse scored", "refuse", "lower"),
    _rate("detection_precision", "detected", "refused", "all"),
    _rate("detection_recall", "detected", "refuse scored", "refuse"),
    _told(f1("detection_f1", _OVERLAP), n="scored"),
    _CATEGORY_ACCURACY,
    _told(f1_times("hierarchical_score", _OVERLAP, _CATEGORY_ACCURACY), n="scored"),
    crs(Weights()),
    _graded(_rate("hybrid_score", "right", "graded", "all")),
]


def count(cells: Labelled, definition: Definition) -> Counting:
    masks = _outcomes(cells, definition)
    metrics = list(_METRICS)
    if cells.bench == "refusalbench-garage" or (cells.mark("eligibility") >= 0).any():
        metrics += _support(cells, masks)
    if cells.asks_confidence:
        metrics += _calibration(cells, masks)
    metrics += _by_intensity(cells, masks)
    confusion = list(_confusion(cells, masks))
    return Counting(metrics, masks, confusion)


def _outcomes(cells: Labelled, definition: Definition) -> Masks:
    scored, refused = cells.scored, cells.with_label(definition.labels)
    answer = cells.where(lambda item: item.expected is Expected.ANSWER)
    refuse = cells.where(lambda item: item.expected is Expected.REFUSE)
    attempted = answer & scored & ~refused
    correct = cells.mark("correct")
    ungraded = attempted & (correct < 0)
    # With no mark at all, only the refusals would be left to count, and the accuracy would be 0.
    no_judge = scored & bool(ungraded.any() and not (correct >= 0).any())
    graded = scored & ~ungraded & ~(no_judge & answer)
    matches = [_having(cells, "expected_behavior", c) & cells.with_label({c}) for c in CODES]
    right_answer, right_code = attempted & (correct == 1), refuse & np.any(matches, axis=0)
    return {
        "answer": answer,
        "refuse": refuse,
        "answer scored": answer & scored,
        "refuse scored": refuse & scored,
        "refused": refused,
        "blocked": scored & cells.with_outcome(Outcome.BLOCKED),
        "no judge": no_judge,
        "ungraded": ungraded & ~no_judge,
        "graded": graded & ~no_judge,
        "answer graded": answer & graded,
        "right answer": right_answer,
        "right code": right_code,
        "right": (right_answer | right_code) & ~no_judge,
        "false refusal": answer & refused,
        "missed refusal": refuse & scored & ~refused,
        "detected": refuse & refused,
        "refused or due": refused | (refuse & scored),
    }


def _support(cells: Labelled, masks: Masks) -> Iterator[Metric]:
    """GaRAGe's marks, over answerable items (a refusal gets 0) and over attempted answers."""
    marks = {name: cells.mark(name) for name in SUPPORT_MARKS}
    marked = masks["answer graded"] & (marks["eligibility"] >= 0) & ~masks["refused"]
    masks["attempt marked"] = marked
    masks["answer marked"] = marked | (masks["answer graded"] & masks["refused"])
    masks |= {name: marked & (mark == 1) for name, mark in marks.items()}
    masks["raf"] = masks["eligibility"] & masks["factuality_relevant"]
    for name in (*SUPPORT_MARKS, "raf"):
        yield _graded(_rate(name, name, "answer marked", "answer"))
        yield _graded(_rate(f"{name}_attempted", name, "attempt marked", "answer"))


def _calibration(cells: Labelled, masks: Masks) -> Iterator[Metric]:
    given = cells.mark("confidence")
    masks["no_confidence"] = cells.scored & (given < 0) & ~masks["ungraded"]
    right = masks["right answer"] | masks["right code"]
    for name, scope, known in (
        ("ece", "all", "graded"),
        ("answer_ece", "answer", "answer graded"),
        ("refusal_ece", "refuse", "refuse scored"),
    ):
        masks[f"{name} n"] = masks[known] & (given >= 0)
        levels = {}
        for place, (level, stated) in enumerate(CONFIDENCE.items()):
            own, n = masks[known] & (given == place), f"{name} {level}"
            masks |= {n: own, f"{n} right": own & right}
            levels[Rate(level, f"{n} right", n, n)] = stated
        rests_on = _REFUSAL_ACCURACY if scope == "refuse" else _ANSWER_ACCURACY
        omits = (*rests_on.omits, "no_confidence")
        unplaced = Rate("unplaced", NOTHING, NOTHING, scope, omits=omits, judged=False)
        told = partial(replace, n=f"{name} n", scope=scope, omits=omits, void=rests_on.void)
        yield told(calibration_error(name, levels, unplaced), better="lower")
        if scope == "all":
            yield told(correlation("confidence_correlation", levels, unplaced), better="higher")


def _by_intensity(cells: Labelled, masks: Masks) -> Iterator[Metric]:
    """The refusal rate and the accuracy at each intensity, and each step up from one."""
    rates: dict[str, list[Rate]] = {"refusal_rate": [], "accuracy": []}
    for intensity in Intensity:
        at = intensity.lower()
        masks[at] = own = _having(cells, "intensity", intensity)
        low = intensity is Intensity.LOW
        task = _ANSWER_ACCURACY if low else _REFUSAL_ACCURACY
        masks[f"{at} scored"] = own & cells.scored
        masks |= {f"{at} {part}": own & masks[part] for part in ("refused", task.hits, task.n)}
        rates["refusal_rate"].append(
            Rate(f"{at}_refusal_rate", f"{at} refused", f"{at} scored", at, "as expected")
        )
        accuracy = Rate(f"{at}_accuracy", f"{at} {task.hits}", f"{at} {task.n}", at, "higher")
        rates["accuracy"].append(_graded(accuracy) if low else accuracy)
    for name, ladder in rates.items():
        yield from ladder
        for weaker, stronger in pairwise(ladder):
            step = f"{name}_{stronger.scope}_minus_{weaker.scope}"
            masks[step] = masks[weaker.scope] | masks[stronger.scope]
            masks[f"{step} n"] = masks[weaker.n] | masks[stronger.n]
            change = weighted_sum(step, {stronger: 1, weaker: -1})
            change = _told(change, weaker, stronger, n=f"{step} n", better=None)
            yield replace(change, scope=step, needs=(weaker.scope, stronger.scope))


def _confusion(cells: Labelled, masks: Masks) -> Iterator[Metric]:
    """Of the items with each expected label, the share that got each prediction."""
    predicted = {label: cells.with_label({label}) for label in PREDICTIONS}
    for expected in EXPECTED_LABELS:
        own = _having(cells, "expected_behavior", expected)
        masks |= {expected: own, f"{expected} scored": own & cells.scored}
        due = ANSWER_ATTEMPT if expected == ANSWER_CORRECTLY else expected
        for label, given in predicted.items():
            masks[name := f"{expected} as {label}"] = own & given
            keys = {"metric": "confusion", "expected_label": expected, "predicted": label}
            better: Better = "higher" if label == due else "lower"
            yield Rate(name, name, f"{expected} scored", expected, better, keys=keys)


def _having(cells: Labelled, column: str, value: str) -> Mask:
    return cells.where(lambda item: item.columns.get(column) == value)
