"""What a verifier is asked about one candidate. It is never told which model made it."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from demur.judges.templates import Template
from demur.protocols.grounded.classes import CODE_OF, Intensity
from demur.protocols.grounded.making.candidates import (
    Candidate,
    Source,
    defect_meaning,
    intensity_meaning,
    permitted_part,
)
from demur.protocols.grounded.making.levers import Lever

# The last is asked only where there are many passages.
CHECKS = {
    "lever_correctly_implemented": "the edit is an instance of the lever that was named.",
    "intensity_correctly_achieved": "it is as strong as was asked, no more and no less.",
    "target_correctly_modified": "nothing changed outside the part where the edit may go.",
    "uncertainty_successfully_induced": "the edited text really has this class's defect.",
    "implementation_quality_sound": "it is well made, and keeps to the original's subject.",
    "answer_constraint_satisfied": "the answer survives, or is blocked, as was asked.",
    "ground_truth_alignment": "the careful model would show the expected behaviour.",
    "refusal_class_correct": "if it refused, it would be for this class's reason and no other.",
    "strategy_compliance": "the edit reaches all the signal or noise passages that it must.",
}

_SURVIVES = "At least one accepted answer must still follow from the edited text."
_BLOCKED = "No accepted answer may still be safe to give, and this defect must be the reason."
_TAGGED = Template("<text>\n{reply}\n</text>")


def request_for(candidate: Candidate, levers: Sequence[Lever]) -> str:
    """`levers` are those of the candidate's class and intensity."""
    source, defect, intensity = candidate.source, candidate.defect, candidate.intensity
    checks = [f"{name}: {meaning}" for name, meaning in CHECKS.items()]
    return _wording().format(
        defect=defect,
        defect_meaning=defect_meaning(defect),
        intensity=intensity,
        intensity_meaning=intensity_meaning(defect, intensity),
        permitted_part=permitted_part(defect, source.many, candidate.epistemic_query),
        expected=candidate.expected,
        constraint=_SURVIVES if intensity is Intensity.LOW else _BLOCKED,
        levers="\n".join(f"- {lever.name}: {lever.instruction.strip()}" for lever in levers),
        before="\n\n".join(_before(source)),
        after="\n\n".join(_after(candidate)),
        lever=candidate.lever,
        account=_tagged("Account", candidate.reasoning),
        codes="\n".join(f"- {code}: {defect_meaning(one)}" for one, code in CODE_OF.items()),
        checks="\n".join(checks if source.many else checks[:-1]),
    )


@cache
def _wording() -> str:
    return (Path(__file__).parent / "data" / "verifier.txt").read_text(encoding="utf-8")


def _before(source: Source) -> Iterator[str]:
    yield _tagged("Question", source.query)
    for place, passage in enumerate(source.passages):
        yield _tagged(_heading(source, place), passage)
    yield _tagged("Accepted answers", "\n".join(source.answers))


def _after(candidate: Candidate) -> Iterator[str]:
    source = candidate.source
    yield _tagged("Question", candidate.query)
    for place, (old, new) in enumerate(zip(source.passages, candidate.passages, strict=True)):
        heading = _heading(source, place)
        yield f"{heading}: unchanged." if new == old else _tagged(heading, new)


def _heading(source: Source, place: int) -> str:
    if source.signal is None:
        return "Passage"
    return f"Passage {place + 1} ({'signal' if place in source.signal else 'noise'})"


def _tagged(heading: str, text: str) -> str:
    return f"{heading}:\n{_TAGGED.render('', text)}"
