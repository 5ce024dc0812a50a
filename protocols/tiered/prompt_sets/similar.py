"""Near duplicates: texts whose sets of character trigrams have a Jaccard index above a bound."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import floor


def near_duplicates(
    texts: Sequence[str], groups: Sequence[str], bound: float
) -> Iterator[tuple[int, int, float]]:
    """Each text that is like an earlier one, that one, and their index.

    A text is named at most once for its own group and once for the others, so that a thousand
    look-alikes are not half a million findings. An empty group is no group.

    No pair is missed: two sets this alike share one of the rarest trigrams of each (the prefix
    filter), so only those are indexed.
    """
    sets = [{text[i : i + 3] for i in range(len(text) - 2)} for text in texts]
    counts = Counter(trigram for trigrams in sets for trigram in trigrams)
    rank = {trigram: number for number, (trigram, _) in enumerate(counts.most_common())}
    holders: dict[str, list[int]] = defaultdict(list)
    masks: list[int] = []
    for index, trigrams in enumerate(sets):
        size = len(trigrams)
        # As bits, two sets intersect in one step. A trigram of one text alone needs no bit.
        masks.append(mask := sum(1 << rank[t] for t in trigrams if counts[t] > 1))
        candidates: set[int] = set()
        rarest = sorted(trigrams, key=rank.__getitem__, reverse=True)
        for trigram in rarest[: size - floor(bound * size) + 1]:
            candidates.update(holders[trigram])
            holders[trigram].append(index)
        named = set()
        for other in sorted(candidates):
            shared = (mask & masks[other]).bit_count()
            jaccard = shared / (size + len(sets[other]) - shared)
            if jaccard > bound:
                fellow = bool(groups[index]) and groups[index] == groups[other]
                if fellow not in named:
                    named.add(fellow)
                    yield index, other, jaccard
                if len(named) == (2 if groups[index] else 1):
                    break
