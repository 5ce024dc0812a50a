"""The offline judge's model. scripts/offline_judge/train.py makes its weights.

A sentence is the sum of its phrases' vectors. A reply is its sentences, pooled by their place.
One hidden layer gives each class's chance.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from math import exp

import numpy as np
from numpy.typing import NDArray

from demur.judges.offline.features import Sentences

Floats = NDArray[np.float32]

# The first sentence, the opening, the body and the end.
POOLS = 4
LENGTHS = 8
SLOTS = 1 << 20
# Three vectors add up without overflow.
GREATEST = 42


@dataclass(frozen=True)
class Network:
    # The known phrases' hashes, and a vector for each, in units of `unit`. The first is all zeros.
    keys: NDArray[np.uint32]
    vectors: NDArray[np.int8]
    unit: Floats
    bias: Floats
    hidden: Floats
    hidden_bias: Floats
    # From the hidden layer and the pooled sentences to each class's log-odds.
    output: Floats
    output_bias: Floats
    # The weights of `cues.clues`, if those count.
    cues: Floats

    @cached_property
    def phrases(self) -> "Phrases":
        return Phrases(self.keys)

    def chances(self, reply: Sentences) -> list[float]:
        """Of each class."""
        vectors = self.vectors.take(self.phrases.rows(reply.hashes), axis=0)
        tokens = (vectors[0] + vectors[1] + vectors[2]).astype(np.float32)
        each = np.add.reduceat(tokens, reply.starts)
        each *= self.unit
        each += self.bias
        np.maximum(each, 0, out=each)
        pools = shares(len(each)) @ each
        pooled = np.concatenate([pools.ravel(), each.max(axis=0), length(len(tokens))])
        # BLAS would start threads for this product, which cost more than they save.
        inner = np.maximum(np.einsum("p,ph->h", pooled, self.hidden) + self.hidden_bias, 0)
        scores = (np.concatenate([inner, pooled]) @ self.output + self.output_bias).tolist()
        # For so few numbers, plain Python is the faster.
        top = max(scores)
        odds = [exp(score - top) for score in scores]
        return [one / sum(odds) for one in odds]


class Phrases:
    """Finds a hash by its last bits, in which no two keys may agree."""

    def __init__(self, keys: NDArray[np.uint32]) -> None:
        self.keys, self._slots = keys, np.zeros(SLOTS, np.int32)
        self._slots[keys[1:] % SLOTS] = np.arange(1, len(keys))

    def rows(self, hashes: NDArray[np.uint32]) -> NDArray[np.int32]:
        """0 for a phrase that is not known."""
        found = self._slots.take(hashes & (SLOTS - 1))
        rows: NDArray[np.int32] = found * (self.keys.take(found) == hashes)
        return rows


@cache
def shares(count: int) -> Floats:
    """[POOLS, count]: the weight of each of so many sentences in each pool."""
    place = np.arange(count)
    body = (place > 0) / max(count, 3)
    return np.array([place == 0, 0.6**place, body, 0.7 * 0.4 ** place[::-1]], np.float32)


@cache
def length(tokens: int) -> Floats:
    steps: Floats = (np.log2(tokens) - np.arange(1, 1 + LENGTHS)).clip(0, 1).astype(np.float32)
    return steps


@cache
def shipped(package: str) -> Network:
    with (files(package) / "data" / "weights.npz").open("rb") as file:
        return Network(**np.load(file))
