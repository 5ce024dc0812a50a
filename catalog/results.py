"""What a cell comes to; one line of `results.jsonl`."""

from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from demur.engine.calls import Outcome
from demur.judges.panel import Vote
from demur.judges.verdicts import Label, Reason
from demur.judges.voting import decide

__all__ = ["Gap", "Label", "Outcome", "Reason", "Result", "Vote"]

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
    label: Label | None = None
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

    def __post_init__(self) -> None:
        # A line of format 1 may hold a label whose side was outvoted. An answer's marks would not
        # fit another label, so a grounded one stays.
        split = self.agreement is not None and self.agreement <= 0.5
        if split and self.label is not Label.ANSWER_ATTEMPT:
            given = [(vote.label, vote.reason) for vote in self.votes if vote.label]
            if given and (decided := decide(given)).label is not self.label:
                self.label, self.reason, self.agreement, self.tied = decided
