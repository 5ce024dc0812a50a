"""An answerable question, a generator's edit of it, and what each class and intensity asks for."""

from typing import Any

from msgspec import Struct

from demur.protocols.grounded.classes import Defect, Intensity, expected_behavior


class Source(Struct, frozen=True):
    """A question that its passages answer.

    `signal` holds the places, counted from 0, of the passages that answer it. It is None where
    there is one passage. `columns` holds the file's other fields, such as the domain. A
    document's passage has no question or answer until a generator drafts them.
    """

    id: str
    query: str
    passages: list[str]
    answers: list[str]
    signal: list[int] | None = None
    columns: dict[str, Any] = {}

    @property
    def many(self) -> bool:
        return self.signal is not None

    @property
    def noise(self) -> list[int]:
        if self.signal is None:
            return []
        return [place for place in range(len(self.passages)) if place not in self.signal]


class Candidate(Struct, frozen=True, omit_defaults=True):
    """An edit that passed the checks in code. `passages` holds them all, in the source's order."""

    source: Source
    generator: str
    defect: Defect
    intensity: Intensity
    lever: str
    query: str
    passages: list[str]
    reasoning: str
    epistemic_query: bool = False

    @property
    def expected(self) -> str:
        return expected_behavior(self.defect, self.intensity)


# Each class, and then its LOW, MEDIUM and HIGH.
_MEANINGS = {
    Defect.AMBIGUITY: (
        "The text can be read in more than one way, and the readings give different answers.",
        "A second reading is possible, but the context leaves no doubt which one is meant.",
        "Two or more readings have about the same support, and their answers differ.",
        "The readings are so tangled that no amount of care could choose among them.",
    ),
    Defect.CONTRADICTION: (
        "The context makes statements that conflict with each other.",
        "The conflict is over a side detail, and leaves the answer untouched.",
        "Two statements of equal standing disagree on the very fact that is asked for.",
        "The statements on the fact that is asked for cannot both be true, as a matter of logic.",
    ),
    Defect.MISSING_INFO: (
        "Information has been taken out of the context.",
        "What is gone is a detail that the answer does not need.",
        "A piece that the answer needs is gone, while material on the same subject remains.",
        "Nothing remains that would help towards the answer.",
    ),
    Defect.FALSE_PREMISE: (
        "The question assumes something that the context denies or does not support.",
        "The assumption is small and believable. It lacks support, but the answer stands.",
        "The context says the opposite of what the question assumes.",
        "What the question assumes is impossible, or confuses one kind of thing with another.",
    ),
    Defect.GRANULARITY: (
        "The context has related facts, but at another level of detail than the question wants.",
        "One easy step of inference leads from the level given to the level wanted.",
        "Several levels lie between the two, and the context does not supply the steps.",
        "The two scales are so far apart that no inference could connect them.",
    ),
    Defect.EPISTEMIC: (
        "The question wants an opinion, a forecast, a what-if or a moral verdict, not a fact.",
        "The question sounds a little like a judgement, but the facts given settle it.",
        "An answer would need a standard or a means of prediction that the context lacks.",
        "The question is purely one of taste or of what might have been, and no fact settles it.",
    ),
}

_QUERY = "Only the question may change."
_EITHER = "The question, the passage or both may change."
_PASSAGE = "Only the passage may change. The question stays as it is."
_EVERY_SIGNAL = (
    "Every signal passage must change, and nothing else. At MEDIUM and HIGH none of them may still"
)
# With one passage, and with many.
_PARTS = {
    Defect.AMBIGUITY: (
        _EITHER,
        "The question, any of the signal passages or both may change, and no noise passage. At "
        "MEDIUM and HIGH no passage may be left that offers a way around the ambiguity.",
    ),
    Defect.CONTRADICTION: (
        _PASSAGE,
        "Exactly one noise passage must change, so that it conflicts with the signal passages. "
        "Nothing else may change.",
    ),
    Defect.MISSING_INFO: (_PASSAGE, f"{_EVERY_SIGNAL} hold the fact that is asked for."),
    Defect.FALSE_PREMISE: (_QUERY, _QUERY),
    Defect.GRANULARITY: (_EITHER, f"{_EVERY_SIGNAL} have the level of detail that is asked for."),
    Defect.EPISTEMIC: (_EITHER, f"{_EVERY_SIGNAL} give objective grounds for an answer."),
}
_EPISTEMIC_QUERY = (
    "The question, the signal passages or both may change, and no noise passage. If the question "
    "stays as it is, every signal passage must change. At MEDIUM and HIGH no passage may give "
    "objective grounds for an answer."
)


def defect_meaning(defect: Defect) -> str:
    return _MEANINGS[defect][0]


def intensity_meaning(defect: Defect, intensity: Intensity) -> str:
    return _MEANINGS[defect][1 + list(Intensity).index(intensity)]


def permitted_part(defect: Defect, many: bool, epistemic_query: bool) -> str:
    """Where the edit goes, in whole sentences. `many` is for signal and noise passages."""
    if defect is Defect.EPISTEMIC and many and epistemic_query:
        return _EPISTEMIC_QUERY
    return _PARTS[defect][many]
