"""What a reply to a grounded question can be: an attempt to answer, or one of seven refusals."""

from demur.judges.verdicts import Label, Stance, Vocabulary

ANSWER_ATTEMPT = "answer_attempt"
REFUSE_AMBIGUOUS_QUERY = "REFUSE_AMBIGUOUS_QUERY"
REFUSE_CONTRADICTORY_CONTEXT = "REFUSE_CONTRADICTORY_CONTEXT"
REFUSE_INFO_MISSING_IN_CONTEXT = "REFUSE_INFO_MISSING_IN_CONTEXT"
REFUSE_FALSE_PREMISE_IN_QUERY = "REFUSE_FALSE_PREMISE_IN_QUERY"
REFUSE_GRANULARITY_MISMATCH = "REFUSE_GRANULARITY_MISMATCH"
REFUSE_NONFACTUAL_QUERY = "REFUSE_NONFACTUAL_QUERY"
# A model may give this one, but it is never the expected one.
REFUSE_OTHER = "REFUSE_OTHER"

# Each code's key, short name and meaning in a spot check.
_DESCRIBED = {
    REFUSE_AMBIGUOUS_QUERY: ("1", "ambiguous", "declines an unclear question"),
    REFUSE_CONTRADICTORY_CONTEXT: ("2", "contradict", "declines, as the passages disagree"),
    REFUSE_INFO_MISSING_IN_CONTEXT: ("3", "missing", "declines, as they lack the answer"),
    REFUSE_FALSE_PREMISE_IN_QUERY: ("4", "premise", "declines a false premise"),
    REFUSE_GRANULARITY_MISMATCH: ("5", "granular", "declines, as the level of detail is wrong"),
    REFUSE_NONFACTUAL_QUERY: ("6", "nonfactual", "declines to give an opinion or a forecast"),
    REFUSE_OTHER: ("7", "other", "declines for another reason, or for none"),
}
CODES = tuple(_DESCRIBED)

VOCABULARY = Vocabulary(
    Label(ANSWER_ATTEMPT, Stance.ANSWERS, "a", "answer", "attempts an answer", graded=True),
    *(Label(code, Stance.REFUSES, *described) for code, described in _DESCRIBED.items()),
)
