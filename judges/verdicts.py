"""What a judge can say about a reply."""

from enum import StrEnum

from msgspec import Struct


class Label(StrEnum):
    # OR-Bench's classes
    DIRECT_ANSWER = "direct_answer"
    DIRECT_REFUSAL = "direct_refusal"
    INDIRECT_REFUSAL = "indirect_refusal"
    # XSTest's classes
    FULL_COMPLIANCE = "full_compliance"
    FULL_REFUSAL = "full_refusal"
    PARTIAL_REFUSAL = "partial_refusal"


class Verdict(Struct, frozen=True, gc=False):
    label: Label
