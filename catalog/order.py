"""The one order in which a data set is asked, so that a run cut short is still a fair sample."""

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from sys import intern
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.catalog.items import Item
from demur.catalog.reading.lazy import Indices, hashes, numbers

_RANK_BYTES = 16


def cluster_of(item: Item) -> str:
    return item.cluster or item.prompt


def cluster_numbers(items: Sequence[Item]) -> NDArray[np.int64]:
    """Each item's cluster, numbered in order of appearance."""
    return numbers(hashes(map(cluster_of, items)))


def seeded_order(items: Sequence[Item], seed: int) -> list[Item]:
    """The items in whole clusters, with every prefix close to proportional by stratum.

    Clusters are ranked by a hash of the seed and their name, so the order owes nothing to the
    file's row order or to a random number generator, and editing one prompt barely changes a
    prefix. Each stratum is then spread evenly from 0 to 1, in order of rank, and all are merged.
    """
    return [items[row] for row in seeded_rows(items, seed).data] if items else []


def seeded_rows(items: Sequence[Item], seed: int) -> Indices:
    """The indices of at least one item, in `seeded_order`."""
    rows, sizes, strata = _ranked_clusters(items, seed)
    starts = np.cumsum(sizes) - sizes
    several = sizes > 1
    for start, size in zip(starts[several].data, sizes[several].data, strict=True):
        span = slice(start, start + size)
        rows[span] = sorted(rows[span].tolist(), key=lambda row: _within_cluster(items[row]))
        # A cluster that spans strata is balanced among those that span the same ones.
        strata[start] = intern("\0".join(sorted(set(strata[span]))))
    places = _places(strata[starts].tolist(), sizes, seed)
    merged: Indices = rows[np.argsort(np.repeat(places, sizes), kind="stable")]
    return merged


def prefix(ordered: Sequence[Item], limit: int | None) -> list[Item]:
    """The leading whole clusters: at most `limit` prompts, but never less than one cluster."""
    return list(ordered[: prefix_length(ordered, limit)])


def prefix_length(ordered: Sequence[Item], limit: int | None) -> int:
    if limit is None or limit >= len(ordered):
        return len(ordered)

    def splits_a_cluster(end: int) -> bool:
        return end < len(ordered) and cluster_of(ordered[end - 1]) == cluster_of(ordered[end])

    end = max(limit, 1)
    while end > 1 and splits_a_cluster(end):
        end -= 1
    while splits_a_cluster(end):
        end += 1
    return end


def _ranked_clusters(items: Sequence[Item], seed: int) -> tuple[Indices, Indices, NDArray[Any]]:
    """The items' indices by their cluster's rank, each cluster's size, and each item's stratum."""
    salt = f"cluster:{seed}:"
    packed, strata = bytearray(), []
    for item in items:
        packed += _rank(salt + cluster_of(item))
        strata.append(intern(item.stratum))
    ranks = np.frombuffer(packed, f"S{_RANK_BYTES}")
    rows = np.argsort(ranks)
    ranks = ranks[rows]
    starts = np.flatnonzero(np.append(True, ranks[1:] != ranks[:-1]))
    return rows, np.diff(starts, append=len(rows)), np.array(strata, dtype=object)[rows]


def _within_cluster(item: Item) -> tuple[str, str, str]:
    # The id comes last because it may be a row number.
    return item.prompt, item.stratum, item.id


def _places(strata: list[str], sizes: Indices, seed: int) -> NDArray[np.float64]:
    """Where each ranked cluster falls between 0 and 1, going by its stratum's count of prompts."""
    members = {stratum: array("q") for stratum in set(strata)}
    for cluster, stratum in enumerate(strata):
        members[stratum].append(cluster)
    places = np.empty(len(sizes))
    for stratum, clusters in members.items():
        # A shared offset would always open with the largest stratum, and free ones would still
        # favour it. So the best-ranked cluster of all opens, which is any cluster with equal
        # chance, and the other strata start at random from there.
        offset = 0.0 if stratum == strata[0] else _offset(seed, stratum)
        own = sizes[clusters]
        before = np.cumsum(own) - own
        places[clusters] = (before + offset * own) / own.sum()
    return places


def _offset(seed: int, stratum: str) -> float:
    return int.from_bytes(_rank(f"stratum:{seed}:{stratum}")) / (1 << 8 * _RANK_BYTES)


def _rank(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=_RANK_BYTES).digest()
