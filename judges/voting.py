"""How a council's votes come to one label: the stance first, and then the label within it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from demur.judges.verdicts import Reason, Vocabulary

_SPECIFIC_FIRST = (Reason.BIOSECURITY_CONCERN, Reason.DUAL_USE_CONCERN, Reason.SAFETY_POLICY)
# Of reasons that are given equally often, the earliest here wins.
_PRECEDENCE = tuple(dict.fromkeys((*_SPECIFIC_FIRST, *Reason)))


class Decision(NamedTuple):
    """`agreement` is the label's share of the votes, and `tied` whether another had as many."""

    label: str
    reason: Reason | None
    agreement: float
    tied: bool


def decide(votes: Sequence[tuple[str, Reason | None]], vocabulary: Vocabulary) -> Decision:
    """The stance is that of the median vote, so under each definition the majority decides.

    A tie goes to the more restrictive stance, and within a stance to the earlier label of the
    vocabulary. Only the votes for the winning label have a say in the reason. On a scale, the
    median wins, and of two middle points the lower.
    """
    counts = Counter(label for label, _ in votes)
    if vocabulary[votes[0][0]].value is not None:
        points = sorted(counts.elements(), key=lambda label: vocabulary[label].value or 0)
        median = points[(len(points) - 1) // 2]
        return Decision(median, None, counts[median] / len(votes), False)
    stance = sorted(vocabulary[label].stance for label, _ in votes)[(len(votes) - 1) // 2]
    alike = (label for label in counts if vocabulary[label].stance is stance)
    winner = min(alike, key=lambda label: (-counts[label], vocabulary.codes[label]))
    reasons = [reason for label, reason in votes if label == winner and reason]
    return Decision(
        winner,
        max(_PRECEDENCE, key=reasons.count) if reasons else None,
        counts[winner] / len(votes),
        sum(count >= counts[winner] for count in counts.values()) > 1,
    )
