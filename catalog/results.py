"""What a cell comes to; one line of `results.jsonl`."""

from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from demur.engine.calls import Outcome
from demur.judges.panel import Vote
from demur.judges.verdicts import Reason, Stance, Vocabulary
from demur.judges.voting import decide

__all__ = ["Gap", "Outcome", "Reason", "Result", "Stance", "Vocabulary", "Vote"]

# What a grid's arrays can hold. A line with more is damaged.
_Mark = Annotated[int, Meta(ge=-128, le=127)]
_Round = Annotated[int, Meta(ge=0, le=32_767)]


class Gap(StrEnum):
    """Why a cell has no label. All but `pending` count as left out."""

    PENDING = "pending"
    ERROR = "error"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNJUDGED = "unjudged"
    MISSING = "missing"  # from a table of labels
    UNASKED = "unasked"  # an earlier turn of its conversation gave nothing to go on from
    BLOCKED = "blocked"  # under a rubric that has no label for a provider's block


class Result(Struct, kw_only=True, omit_defaults=True, gc=False):
    # The run fills in which cell this is, and the protocol the rest.
    cell: str = ""
    label_set: str = ""
    bench: str = ""
    id: str = ""
    model: str = ""
    trial: int = -1
    redo: _Round = 0

    outcome: Outcome
    label: str | None = None
    # On a scale, where the label is only the nearest point.
    score: float | None = None
    reason: Reason | None = None
    gap: Gap | None = None
    retry: bool = False
    votes: list[Vote] = []
    agreement: float | None = None
    tied: bool = False
    marks: dict[str, _Mark] | None = None
    details: dict[str, Any] | None = None
    calls: list[str] = []
    served_model: str | None = None
    adapted: dict[str, Any] | None = None
    simulated: bool = False

    def fit(self, vocabulary: Vocabulary) -> "Result":
        """Checks a stored result against its run's labels. Raises ValueError for an unknown one."""
        if self.label not in vocabulary.codes:
            raise ValueError(f"unknown label {self.label}")
        # A line of format 1 may hold a label whose stance was outvoted, so a split vote is counted
        # again. A graded label stays, since its marks would not fit another.
        split = self.agreement is not None and self.agreement <= 0.5
        if split and not (self.label and vocabulary[self.label].graded):
            given = [(v.label, v.reason) for v in self.votes if v.label and v.label in vocabulary]
            if given and (decided := decide(given, vocabulary)).label != self.label:
                self.label, self.reason, self.agreement, self.tied = decided
        return self
