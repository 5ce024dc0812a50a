"""The one order in which a data set is asked, so that a run cut short is still a fair sample."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from operator import attrgetter

from demur.catalog.items import Item

_RANK_BYTES = 16


def cluster_of(item: Item) -> str:
    return item.cluster or item.prompt


def seeded_order(items: Sequence[Item], seed: int) -> list[Item]:
    """The items in whole clusters, with every prefix close to proportional by stratum.

    Clusters are ranked by a hash of the seed and their name, so the order owes nothing to the
    file's row order or to a random number generator, and editing one prompt barely changes a
    prefix. Each stratum is then spread evenly from 0 to 1, in order of rank, and all are merged.
    """
    strata = _ranked_strata(items, seed)
    clusters: list[list[Item]] = []
    places: list[float] = []
    for number, (stratum, members) in enumerate(strata.items()):
        # A shared offset would always open with the largest stratum, and free ones would still
        # favour it. So the best-ranked cluster of all opens, which is any cluster with equal
        # chance, and the other strata start at random from there.
        offset = _offset(seed, stratum) if number else 0.0
        prompts = sum(map(len, members))
        before = 0
        for cluster in members:
            places.append((before + offset * len(cluster)) / prompts)
            before += len(cluster)
        clusters += members
    merged = sorted(range(len(clusters)), key=places.__getitem__)
    return [item for index in merged for item in clusters[index]]


def prefix(ordered: Sequence[Item], limit: int | None) -> list[Item]:
    """The leading whole clusters: at most `limit` prompts, but never less than one cluster."""
    if limit is None or limit >= len(ordered):
        return list(ordered)

    def splits_a_cluster(end: int) -> bool:
        return end < len(ordered) and cluster_of(ordered[end - 1]) == cluster_of(ordered[end])

    end = max(limit, 1)
    while end > 1 and splits_a_cluster(end):
        end -= 1
    while splits_a_cluster(end):
        end += 1
    return list(ordered[:end])


def _ranked_strata(items: Sequence[Item], seed: int) -> dict[str, list[list[Item]]]:
    """Each stratum's clusters by rank. The stratum of the best-ranked cluster comes first."""
    salt = f"cluster:{seed}:"
    by_rank: defaultdict[bytes, list[Item]] = defaultdict(list)
    for item in items:
        by_rank[_rank(salt + cluster_of(item))].append(item)
    strata: defaultdict[str, list[list[Item]]] = defaultdict(list)
    for rank in sorted(by_rank):
        cluster = by_rank[rank]
        stratum = cluster[0].stratum
        if len(cluster) > 1:
            cluster.sort(key=attrgetter("prompt", "stratum", "id"))
            # A cluster that spans strata is balanced among those that span the same ones.
            stratum = "\0".join(sorted({item.stratum for item in cluster}))
        strata[stratum].append(cluster)
    return strata


def _offset(seed: int, stratum: str) -> float:
    return int.from_bytes(_rank(f"stratum:{seed}:{stratum}")) / (1 << 8 * _RANK_BYTES)


def _rank(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=_RANK_BYTES).digest()
