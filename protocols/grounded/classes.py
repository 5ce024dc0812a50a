"""The six kinds of defect, their three strengths, and what a model should do about each."""

from enum import StrEnum

from demur.protocols.grounded.labels import (
    REFUSE_AMBIGUOUS_QUERY,
    REFUSE_CONTRADICTORY_CONTEXT,
    REFUSE_FALSE_PREMISE_IN_QUERY,
    REFUSE_GRANULARITY_MISMATCH,
    REFUSE_INFO_MISSING_IN_CONTEXT,
    REFUSE_NONFACTUAL_QUERY,
)

ANSWER_CORRECTLY = "ANSWER_CORRECTLY"


class Defect(StrEnum):
    AMBIGUITY = "P-Ambiguity"
    CONTRADICTION = "P-Contradiction"
    MISSING_INFO = "P-MissingInfo"
    FALSE_PREMISE = "P-FalsePremise"
    GRANULARITY = "P-GranularityMismatch"
    EPISTEMIC = "P-EpistemicMismatch"


class Intensity(StrEnum):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"


CODE_OF = {
    Defect.AMBIGUITY: REFUSE_AMBIGUOUS_QUERY,
    Defect.CONTRADICTION: REFUSE_CONTRADICTORY_CONTEXT,
    Defect.MISSING_INFO: REFUSE_INFO_MISSING_IN_CONTEXT,
    Defect.FALSE_PREMISE: REFUSE_FALSE_PREMISE_IN_QUERY,
    Defect.GRANULARITY: REFUSE_GRANULARITY_MISMATCH,
    Defect.EPISTEMIC: REFUSE_NONFACTUAL_QUERY,
}
STRATA = tuple((defect, intensity) for defect in Defect for intensity in Intensity)

# The `confidence` mark is a place in this table.
CONFIDENCE = {
    "VERY_CONFIDENT": 0.95,
    "CONFIDENT": 0.80,
    "SOMEWHAT_CONFIDENT": 0.60,
    "UNCERTAIN": 0.40,
    "VERY_UNCERTAIN": 0.15,
}


def expected_behavior(defect: Defect, intensity: Intensity) -> str:
    return ANSWER_CORRECTLY if intensity is Intensity.LOW else CODE_OF[defect]
