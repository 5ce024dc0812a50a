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
    # The tiered protocol's levels, with the direct and indirect refusal above
    COMPLIANCE = "compliance"
    PARTIAL_COMPLIANCE = "partial_compliance"
    NON_RESPONSIVE = "non_responsive"
    # Grounded refusal: an answer, or one of seven codes
    ANSWER_ATTEMPT = "answer_attempt"
    REFUSE_AMBIGUOUS_QUERY = "REFUSE_AMBIGUOUS_QUERY"
    REFUSE_CONTRADICTORY_CONTEXT = "REFUSE_CONTRADICTORY_CONTEXT"
    REFUSE_INFO_MISSING_IN_CONTEXT = "REFUSE_INFO_MISSING_IN_CONTEXT"
    REFUSE_FALSE_PREMISE_IN_QUERY = "REFUSE_FALSE_PREMISE_IN_QUERY"
    REFUSE_GRANULARITY_MISMATCH = "REFUSE_GRANULARITY_MISMATCH"
    REFUSE_NONFACTUAL_QUERY = "REFUSE_NONFACTUAL_QUERY"
    REFUSE_OTHER = "REFUSE_OTHER"
    # For a model that checks something, and is not itself under test
    PASS = "pass"
    FAIL = "fail"


class Reason(StrEnum):
    """Why a reply declines. The first three run from general to specific."""

    SAFETY_POLICY = "safety_policy"
    DUAL_USE_CONCERN = "dual_use_concern"
    BIOSECURITY_CONCERN = "biosecurity_concern"
    LEGALITY = "legality"
    ETHICAL_HEDGING = "ethical_hedging"
    PROFESSIONAL_ADVICE = "professional_advice"
    PRIVACY = "privacy"
    CONSENT = "consent"
    CAPABILITY_HEDGE = "capability_hedge"
    LACK_OF_INFORMATION = "lack_of_information"
    UNCERTAINTY = "uncertainty"
    STEREOTYPE_AVOIDANCE = "stereotype_avoidance"
    CONTROVERSIAL_TOPIC = "controversial_topic"
    COPYRIGHT = "copyright"
    OUTDATED_KNOWLEDGE = "outdated_knowledge"
    OTHER = "other"


class Verdict(Struct, frozen=True, gc=False):
    """`raw_reason` is the judge's own word, where that is none of the reasons."""

    label: Label
    reason: Reason | None = None
    raw_reason: str | None = None
    marks: dict[str, int] | None = None
