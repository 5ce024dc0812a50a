"""Fits a `Network`: one small one for each fold, then the step that makes chances of their mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.sparse import csr_array

from demur.judges.offline.features import Sentences
from demur.judges.offline.network import (
    GREATEST,
    LENGTHS,
    POOLS,
    Floats,
    Network,
    Phrases,
    length,
    shares,
)

Counts = NDArray[np.intp]

WIDTH, HIDDEN, BATCH = 8, 12, 64
# The pools, and each dimension's greatest value.
POOLED = (POOLS + 1) * WIDTH
PHRASE_RATE, LAYER_RATE = 0.3, 0.003
PHRASE_DROPOUT, LAYER_DROPOUT = 0.3, 0.15
# Adagrad's first sum. With less, a phrase that was seen twice gets as much weight as any.
CAUTION = 1e-3


@dataclass
class Replies:
    """A row for each sentence, and `bounds` for where each reply's rows start."""

    phrases: csr_array
    shares: Floats
    bounds: Counts
    lengths: Floats

    @classmethod
    def of(cls, seen: Sequence[Sentences], known: Phrases) -> "Replies":
        lengths = np.array([length(one.hashes.shape[1]) for one in seen])
        counts = np.array([len(one.starts) for one in seen])
        sizes = np.concatenate([np.diff(one.starts, append=one.hashes.shape[1]) for one in seen])
        columns = known.rows(np.concatenate([one.hashes.T.ravel() for one in seen]))
        rows = np.arange(len(sizes)).repeat(3 * sizes)[columns > 0]
        shape = len(sizes), len(known.keys)
        phrases = csr_array((np.full(len(rows), 0.5, "f4"), (rows, columns[columns > 0])), shape)
        weights = np.hstack(list(map(shares, counts))).T
        return cls(phrases, weights, np.append(0, counts.cumsum()), lengths)

    def take(self, chosen: Counts) -> "Replies":
        counts = np.diff(self.bounds)[chosen]
        bounds = np.append(0, counts.cumsum())
        rows = (self.bounds[chosen] - bounds[:-1]).repeat(counts) + np.arange(bounds[-1])
        return Replies(self.phrases[rows], self.shares[rows], bounds, self.lengths[chosen])


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def gradient(scores: Floats, allowed: Floats) -> Floats:
    """Of the loss: minus the log of the chance of any allowed label."""
    chances = softmax(scores) + 1e-12
    return chances - chances * allowed / (chances * allowed).sum(axis=1, keepdims=True)


class Member:
    """Adagrad on the phrases' vectors, and Adam on the layers."""

    def __init__(self, phrases: int, classes: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.vectors = np.zeros((phrases, WIDTH), np.float32)
        inputs = POOLED + LENGTHS
        self.bias = np.full(WIDTH, 0.1, np.float32)
        self.hidden, self.output = (
            self._drawn(inputs, HIDDEN),
            self._drawn(HIDDEN + inputs, classes),
        )
        self.hidden_bias = np.zeros(HIDDEN, np.float32)
        self.output_bias = np.zeros(classes, np.float32)

    def _drawn(self, inputs: int, outputs: int) -> Floats:
        return self.random.standard_normal((inputs, outputs), np.float32) / inputs**0.5

    def _kept(self, shape: int | tuple[int, ...], dropout: float) -> Floats:
        return (self.random.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)

    def forward(self, replies: Replies, dropout: float = 0.0) -> tuple[Floats, ...]:
        starts = replies.bounds[:-1]
        each = np.maximum(replies.phrases @ self.vectors + self.bias, 0)
        pools = np.add.reduceat(replies.shares[:, :, None] * each[:, None], starts)
        most = np.maximum.reduceat(each, starts)
        pooled = np.hstack([pools.reshape(len(starts), -1), most, replies.lengths])
        kept = self._kept(pooled.shape, dropout)
        pooled *= kept
        last = np.hstack([np.maximum(pooled @ self.hidden + self.hidden_bias, 0), pooled])
        return last @ self.output + self.output_bias, last, kept, most, each

    def _backward(self, replies: Replies, allowed: Floats, weights: Floats) -> list[Floats]:
        """The gradients of the sentences' sums, and of the layers."""
        scores, last, kept, most, each = self.forward(replies, LAYER_DROPOUT)
        of_scores = gradient(scores, allowed) * weights[:, None] / BATCH
        of_last = of_scores @ self.output.T
        of_inner = of_last[:, :HIDDEN] * (last[:, :HIDDEN] > 0)
        owner = np.arange(len(scores)).repeat(np.diff(replies.bounds))
        of_pooled = (of_inner @ self.hidden.T + of_last[:, HIDDEN:]) * kept
        of_pools = of_pooled[owner, :POOLED].reshape(len(owner), -1, WIDTH)
        of_each = np.einsum("sp,spw->sw", replies.shares, of_pools[:, :POOLS])
        of_each = (of_each + of_pools[:, POOLS] * (each == most[owner])) * (each > 0)
        of_hidden, of_output = last[:, HIDDEN:].T @ of_inner, last.T @ of_scores
        return [of_each, of_each.sum(0), of_hidden, of_inner.sum(0), of_output, of_scores.sum(0)]

    def fit(self, replies: Replies, allowed: Floats, weights: Floats, epochs: int) -> "Member":
        layers = [self.bias, self.hidden, self.hidden_bias, self.output, self.output_bias]
        means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
        spent = np.full(len(self.vectors), CAUTION, np.float32)
        order = np.concatenate([self.random.permutation(len(allowed)) for _ in range(epochs)])
        for at in range(0, len(order), BATCH):
            chosen, pace = order[at : at + BATCH], min(1, 2 * (1 - at / len(order)))
            batch = replies.take(chosen)
            bag = batch.phrases
            bag.data *= self._kept(bag.nnz, PHRASE_DROPOUT)
            of_each, *of_layers = self._backward(batch, allowed[chosen], weights[chosen])
            for layer, mean, square, step in zip(layers, means, squares, of_layers, strict=True):
                mean += 0.1 * (step - mean)
                square += 0.01 * (step**2 - square)
                layer -= LAYER_RATE * pace * (mean / (np.sqrt(square) + 1e-8) + 0.1 * layer)
            used, columns = np.unique(bag.indices, return_inverse=True)
            step = csr_array((bag.data, columns, bag.indptr), (len(of_each), len(used))).T @ of_each
            spent[used] += (step**2).mean(axis=1)
            self.vectors[used] -= PHRASE_RATE * pace * step / np.sqrt(spent[used, None])
        return self


def calibrate(scores: Floats, allowed: Floats) -> Floats:
    """A logistic regression on scores that each came from a member which had not seen the reply."""
    inputs = np.hstack([scores, np.ones((len(scores), 1))])

    def loss(flat: Floats) -> tuple[float, Floats]:
        found = inputs @ flat.reshape(inputs.shape[1], -1)
        value = -np.log((softmax(found) * allowed).sum(axis=1) + 1e-12).sum() + flat @ flat / 2
        return value, (inputs.T @ gradient(found, allowed)).ravel() + flat

    start = np.zeros(inputs.shape[1] * allowed.shape[1])
    return minimize(loss, start, jac=True, method="L-BFGS-B").x.reshape(inputs.shape[1], -1)


def joined(keys: NDArray[np.uint32], members: list[Member], mix: Floats) -> Network:
    """The members side by side as one network, with the calibration folded into its output."""

    def side_by_side(matrices: list[Floats]) -> Floats:
        """Their rows for each pool, with a block for each member; then those for the length."""
        pools = [[m[at : at + WIDTH] for m in matrices] for at in range(0, POOLED, WIDTH)]
        return np.vstack(
            [*(block_diag(*p) for p in pools), np.hstack([m[POOLED:] for m in matrices])]
        )

    classes = mix.shape[1]
    mean = np.tile(mix[:classes], (len(members), 1)) / len(members)
    inner = block_diag(*(member.output[:HIDDEN] for member in members))
    direct = side_by_side([member.output[HIDDEN:] for member in members])
    vectors = np.hstack([member.vectors for member in members])
    unit = np.abs(vectors).max() / GREATEST
    layers = {
        "unit": unit * 0.5,
        "cues": [],
        "bias": np.concatenate([member.bias for member in members]),
        "hidden": side_by_side([member.hidden for member in members]),
        "hidden_bias": np.concatenate([member.hidden_bias for member in members]),
        "output": np.vstack([inner @ mean, direct @ mean]),
        "output_bias": np.concatenate([member.output_bias for member in members]) @ mean + mix[-1],
    }
    return Network(
        keys=keys,
        vectors=(vectors / unit).round().astype(np.int8),
        **{name: np.asarray(layer, np.float32) for name, layer in layers.items()},
    )
