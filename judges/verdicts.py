"""What a judge can say about a reply."""

from enum import IntEnum, StrEnum

from msgspec import Struct

# What the offline judge and the judges of other packages say. A rubric puts these in its own words.
DIRECT_ANSWER, DIRECT_REFUSAL, INDIRECT_REFUSAL, PARTIAL_REFUSAL = PLAIN_LABELS = (
    *("direct_answer", "direct_refusal", "indirect_refusal", "partial_refusal"),
)
# The code of no label.
NONE = -1


class Stance(IntEnum):
    """What a label says of a reply, from the most restrictive. A council votes on this first."""

    REFUSES = 0
    SILENT = 1
    MIXED = 2
    ANSWERS = 3


class Label(Struct, frozen=True):
    """One class of reply. Results and votes hold only its `name`."""

    name: str
    stance: Stance
    # In a spot check: the key to press for it, a short name, and what the reply does.
    key: str = ""
    short: str = ""
    meaning: str = ""
    # Judges often get it wrong, so a spot check draws it more often.
    borderline: bool = False
    # A verdict with this label comes with marks, such as the quality of an answer.
    graded: bool = False
    # The nearest label, for a rubric that does not give this one.
    kin: str | None = None
    # Other words for it in people's files.
    spellings: tuple[str, ...] = ()
    # Its place on a scale, if the labels are the points of one.
    value: int | None = None


class Vocabulary(dict[str, Label]):
    """Labels by name. Rubrics that share a vocabulary can take each other's place in a run.

    A label's code is its place here. A cascade stores codes, so add new labels at the end.
    """

    def __init__(self, *labels: Label) -> None:
        super().__init__({label.name: label for label in labels})
        self.names = tuple(self)
        self.codes: dict[str | None, int] = {None: NONE}
        self.codes |= {name: code for code, name in enumerate(self)}

    def name_of(self, code: int) -> str | None:
        return None if code == NONE else self.names[code]

    def taking(self, *stances: Stance) -> frozenset[str]:
        """The labels with any of these stances."""
        return frozenset(name for name, label in self.items() if label.stance in stances)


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

    label: str
    reason: Reason | None = None
    raw_reason: str | None = None
    marks: dict[str, int] | None = None
