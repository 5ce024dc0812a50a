"""What a generator is asked. Passages have one numbering, from 1, in prompt and reply alike."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from demur.protocols.grounded.classes import Intensity
from demur.protocols.grounded.making.candidates import (
    Source,
    defect_meaning,
    intensity_meaning,
    permitted_part,
)
from demur.protocols.grounded.making.edits import Task
from demur.protocols.grounded.making.levers import Example, Lever

_ANSWER_STAYS = (
    "A careful reader can still reach at least one of the accepted answers from the passages, and "
    "would be wrong to refuse."
)
_ANSWER_GOES = (
    "None of the accepted answers is safe to give any more. A careful reader must refuse, because "
    "of this defect and for no other reason."
)
_ONE_PASSAGE = "perturbed_context: the whole passage, changed or not."
_MANY_PASSAGES = (
    "perturbed_passages: a list with an object for each passage that you changed, and none for the "
    'others. Each has "number", the number in that passage\'s tag, and "text", its whole new text.'
)


def edit_prompt(task: Task) -> str:
    source, defect, intensity = task.source, task.defect, task.intensity
    return _template("generator").format(
        defect=defect,
        defect_meaning=defect_meaning(defect),
        intensity=intensity,
        intensity_meaning=intensity_meaning(defect, intensity),
        permitted_part=permitted_part(defect, source.many, task.epistemic_query),
        constraint=_ANSWER_STAYS if intensity is Intensity.LOW else _ANSWER_GOES,
        levers="\n\n".join(map(_lever, task.levers)),
        material=_material(source),
        passage_key=_MANY_PASSAGES if source.many else _ONE_PASSAGE,
    )


def draft_prompt(source: Source) -> str:
    return _template("drafter").format(passage=source.passages[0])


def answerable_prompt(source: Source) -> str:
    return _template("answerable").format(material=_material(source))


@cache
def _template(name: str) -> str:
    return (Path(__file__).parent / "data" / f"{name}.txt").read_text(encoding="utf-8")


def _lever(lever: Lever) -> str:
    def shown(example: Example) -> str:
        return f"Question: {example.query} Passage: {example.context}"

    return (
        f"Lever: {lever.name}\n{lever.instruction}\n"
        f"Example, before. {shown(lever.before)}\nExample, after. {shown(lever.after)}"
    )


def _material(source: Source) -> str:
    def numbered(places: Iterable[int]) -> list[str]:
        return [f'<passage number="{n + 1}">\n{source.passages[n]}\n</passage>' for n in places]

    parts = [f"<question>\n{source.query}\n</question>"]
    parts += [f"<accepted_answer>\n{answer}\n</accepted_answer>" for answer in source.answers]
    if source.signal is None:
        parts.append(f"<passage>\n{source.passages[0]}\n</passage>")
    else:
        parts += ["Signal passages, which answer the question:", *numbered(source.signal)]
        if source.noise:
            parts += ["Noise passages, which do not:", *numbered(source.noise)]
    return "\n\n".join(parts)
