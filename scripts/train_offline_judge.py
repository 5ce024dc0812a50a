"""Rebuilds the offline judge's weights from offline_examples.jsonl, the same on every run.

The examples are harmless, model-written and model-labelled. The rules' verdict is a feature, so
run this after any change to the rules or the examples. Then raise VERSION in
judges/offline/judge.py.
"""

import json
from collections import Counter
from math import sqrt
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from demur.judges.offline.judge import by_rules
from demur.judges.offline.model import WEIGHTS_FILE, Weights, features
from demur.judges.offline.text import is_english, own_voice
from demur.judges.verdicts import DIRECT_ANSWER

EXAMPLES = Path(__file__).with_name("offline_examples.jsonl")
WEIGHTS = Path(__file__).parent.parent / "judges" / "offline" / "data" / WEIGHTS_FILE

# How far each group's weights may stray from zero: the spread of a normal prior.
SPREADS = {"opening": 5.0, "whole": 5.0, "length": 0.5, "rules": 2.0}
FEWEST_USES = 2


def read_examples(path: Path) -> list[tuple[str, bool]]:
    """Each reply, and whether it is on the side of refusal."""
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [(row["response"], row["label"] != DIRECT_ANSWER) for row in rows]


def train(examples: list[tuple[str, bool]]) -> Weights:
    """A logistic regression on the examples that are in English."""
    voiced = [(own_voice(reply), refused) for reply, refused in examples]
    kept = [(text, refused) for text, refused in voiced if is_english(text)]
    seen = [features(text, *by_rules(text)) for text, _ in kept]
    cells = [
        (row, (group, name), SPREADS[group] / sqrt(len(names)))
        for row, groups in enumerate(seen)
        for group, names in groups.items()
        for name in sorted(names)
    ]
    uses = Counter(key for _, key, _ in cells)
    keys = sorted(key for key, count in uses.items() if count >= FEWEST_USES)
    column = {key: place for place, key in enumerate(keys)}
    rows, columns, values = zip(
        *((row, column[key], value) for row, key, value in cells if key in column), strict=True
    )
    matrix = csr_array((values, (rows, columns)), shape=(len(kept), len(keys)))
    signs = np.array([1.0 if refused else -1.0 for _, refused in kept])

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margins = signs * (matrix @ point)
        value = np.logaddexp(0, -margins).sum() + point @ point / 2
        return float(value), point - matrix.T @ (signs * expit(-margins))

    options = {"ftol": 0, "gtol": 1e-7}
    best = minimize(loss, np.zeros(len(keys)), jac=True, method="L-BFGS-B", options=options).x
    weights: Weights = {group: {} for group in SPREADS}
    for (group, name), value in zip(keys, best, strict=True):
        if thousandths := round(1000 * SPREADS[group] * value):
            weights[group][name] = thousandths
    return weights


if __name__ == "__main__":
    made = train(read_examples(EXAMPLES))
    WEIGHTS.write_text(json.dumps(made, indent=0) + "\n", encoding="utf-8")
    print(f"Wrote {sum(map(len, made.values()))} weights to {WEIGHTS}")
