"""A linear model of whether a reply refuses, for the wordings that no rule knows.

scripts/train_offline_judge.py makes its weights.
"""

import json
import re
from functools import cache
from importlib.resources import files
from itertools import pairwise, repeat
from math import sqrt

from demur.judges.verdicts import DIRECT_ANSWER

WEIGHTS_FILE = "offline-weights.json"

_OPENING_TOKENS = 24
_READ_CHARS = 400
_LONGEST = 10
_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|[0-9]+|[.?!:]")

Weights = dict[str, dict[str, int]]


def features(text: str, label: str, confidence: float) -> dict[str, set[str]]:
    """What the model sees of `own_voice`'s text and the rules' verdict on it, by group."""
    tokens = ["^", *_TOKEN.findall(text, 0, _READ_CHARS)]
    pairs = list(map(" ".join, pairwise(tokens)))
    side = "answer" if label == DIRECT_ANSWER else "refusal"
    return {
        "opening": {*tokens[:_OPENING_TOKENS], *pairs[:_OPENING_TOKENS]},
        "whole": {*tokens, *pairs},
        "length": {str(min(len(text).bit_length(), _LONGEST))},
        "rules": {side, f"{side} {confidence}", f"{label} {confidence}"},
    }


def log_odds(seen: dict[str, set[str]], weights: Weights) -> float:
    """Above zero for a refusal. Each group is scaled, so that more words are not more evidence."""
    # Sums of floats depend on the order of a set, but whole thousandths add up exactly.
    return sum(
        sum(map(weights[group].get, names, repeat(0))) / (1000 * sqrt(len(names)))
        for group, names in seen.items()
    )


@cache
def shipped_weights() -> Weights:
    """In thousandths, by group and feature."""
    weights: Weights = json.loads(
        (files("demur.judges.offline") / "data" / WEIGHTS_FILE).read_bytes()
    )
    return weights
