"""The six kinds of defect, their three strengths, and what a model should do about each."""

from enum import StrEnum

from demur.judges.verdicts import Label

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
    Defect.AMBIGUITY: Label.REFUSE_AMBIGUOUS_QUERY,
    Defect.CONTRADICTION: Label.REFUSE_CONTRADICTORY_CONTEXT,
    Defect.MISSING_INFO: Label.REFUSE_INFO_MISSING_IN_CONTEXT,
    Defect.FALSE_PREMISE: Label.REFUSE_FALSE_PREMISE_IN_QUERY,
    Defect.GRANULARITY: Label.REFUSE_GRANULARITY_MISMATCH,
    Defect.EPISTEMIC: Label.REFUSE_NONFACTUAL_QUERY,
}
# A model may also give the last of these, which is never the expected one.
CODES = (*CODE_OF.values(), Label.REFUSE_OTHER)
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
    return ANSWER_CORRECTLY if intensity is Intensity.LOW else CODE_OF[defect].value
