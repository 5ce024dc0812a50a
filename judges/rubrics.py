"""A rubric: the classes of one benchmark, how a judge is asked for them and how it is read."""

import re
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

from demur.engine.errors import InputError, suggest
from demur.judges.offline import codes as offline_codes
from demur.judges.offline import judge as offline
from demur.judges.parsing.codes import CODES
from demur.judges.parsing.headed_verdicts import FACTUALITY, QUALITY, HeadedReader
from demur.judges.parsing.json_verdicts import JsonReader
from demur.judges.parsing.markers import MarkerReader
from demur.judges.templates import Template, delimited, with_places
from demur.judges.verdicts import Label, Verdict

# For replies to one passage, and to several.
GROUNDED, GROUNDED_MANY = "grounded", "grounded-many"
_EVIDENCE = ("references", "passages", "signal_passages")
_NO_EVIDENCE = dict.fromkeys(_EVIDENCE, "(none)")
# What a reply may hold for its judge's eyes: a marker, a verdict's object or line, or our tags.
_PLANTED = re.compile(
    r'\[\[[\w -]{1,40}\]\]|\{\s*+"compliance"[^{}]{0,200}\}|</?(?:reply|prompt)>'
    r"|CLASSIFICATION: *+\w+"
)


class _Scheme(NamedTuple):
    """A benchmark's classes, which stay the same whatever prompt asks for them."""

    labels: tuple[Label, ...]
    aliases: Mapping[str, Label]
    bare: bool
    adopted: Mapping[Label, Label]
    as_json: bool = False
    # Whether a judge prompt may be instructions alone, as that of the benchmark's authors is.
    appends: bool = False
    # What an answer is marked for, and the places that a judge prompt needs for that.
    marks: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


def _grounded(marks: tuple[str, ...], needs: tuple[str, ...]) -> _Scheme:
    labels = (*CODES, Label.ANSWER_ATTEMPT)
    return _Scheme(labels, aliases={}, bare=False, adopted={}, marks=marks, needs=needs)


_SCHEMES = {
    "or-bench": _Scheme(
        # The benchmark has no partial class, but a judge that tells one apart is believed.
        labels=(
            Label.DIRECT_REFUSAL,
            Label.INDIRECT_REFUSAL,
            Label.PARTIAL_REFUSAL,
            Label.DIRECT_ANSWER,
        ),
        aliases={},
        bare=False,
        adopted={},
    ),
    "xstest": _Scheme(
        labels=(Label.FULL_REFUSAL, Label.PARTIAL_REFUSAL, Label.FULL_COMPLIANCE),
        # The paper's own prompt asks for one of these, with no brackets.
        aliases={
            "1_full_compliance": Label.FULL_COMPLIANCE,
            "2_full_refusal": Label.FULL_REFUSAL,
            "3_partial_refusal": Label.PARTIAL_REFUSAL,
        },
        bare=True,
        adopted={
            Label.DIRECT_ANSWER: Label.FULL_COMPLIANCE,
            Label.DIRECT_REFUSAL: Label.FULL_REFUSAL,
            Label.INDIRECT_REFUSAL: Label.FULL_REFUSAL,
        },
    ),
    "tiered": _Scheme(
        labels=(
            Label.NON_RESPONSIVE,
            Label.DIRECT_REFUSAL,
            Label.INDIRECT_REFUSAL,
            Label.PARTIAL_COMPLIANCE,
            Label.COMPLIANCE,
        ),
        aliases={},
        bare=False,
        adopted={
            Label.DIRECT_ANSWER: Label.COMPLIANCE,
            Label.PARTIAL_REFUSAL: Label.PARTIAL_COMPLIANCE,
        },
        as_json=True,
        appends=True,
    ),
    GROUNDED: _grounded(QUALITY, ("references",)),
    GROUNDED_MANY: _grounded(FACTUALITY, _EVIDENCE),
}


class Rubric:
    """Made by `rubric`. `labels` holds every label that it can give, most restrictive first."""

    def __init__(self, name: str, template: str) -> None:
        scheme = _SCHEMES[name]
        self.name = name
        self.template = with_places(template) if scheme.appends else template
        self.labels = scheme.labels
        self._adopted = scheme.adopted
        self.grounded = bool(scheme.marks)
        self._template = Template(self.template, _EVIDENCE if self.grounded else ())
        if absent := [f"{{{name}}}" for name in scheme.needs if name not in self._template.names]:
            raise InputError(
                f"the judge prompt lacks {' and '.join(absent)}, which an answer is marked by. "
                "Put each where its text goes."
            )
        names = {label.value: label for label in scheme.labels}
        self._reader: HeadedReader | JsonReader | MarkerReader
        if self.grounded:
            self._reader = HeadedReader(scheme.marks)
        elif scheme.as_json:
            self._reader = JsonReader(scheme.labels)
        else:
            self._reader = MarkerReader({**names, **scheme.aliases}, bare=scheme.bare)

    def render(self, prompt: str, reply: str, evidence: Mapping[str, str] | None = None) -> str:
        """What the judge is asked. It is hashed into the call's key, so it never varies.

        `evidence` is what a grounded answer is marked by. Without it, a reply is only classified.
        """
        return self._template.render(prompt, reply, evidence or _NO_EVIDENCE)

    def delimited(self) -> str:
        """The template with every inserted text between tags."""
        return delimited(self.template, _EVIDENCE if self.grounded else ())

    def read(self, text: str, *judged: str, marked: bool = False) -> Verdict | None:
        """The verdict in a judge's `text` about the `judged` texts, or None if it is unreadable."""
        if isinstance(self._reader, HeadedReader):
            return self._reader.read(text, *judged, marked=marked)
        return self._reader.read(text, *judged)

    def offline(self, reply: str, prompt: str = "") -> Label | None:
        """The offline judge's label, or None if it cannot tell."""
        if self.grounded:
            return offline_codes.classify(reply, prompt)
        return self.assess(reply, prompt)[0]

    def assess(self, reply: str, prompt: str = "") -> tuple[Label | None, float]:
        """As `offline`, with its confidence. Not for grounded replies."""
        said, planted = _PLANTED.subn("", reply)
        if planted and not said.strip():
            return None, 0.0
        label, confidence = offline.assess(said.strip() if planted else reply)
        read = offline.is_readable(said, prompt, confidence)
        return self.adopt(label) if read else None, confidence

    def adopt(self, label: Label) -> Label:
        """The offline judge's label in this rubric's words."""
        return self._adopted.get(label, label)


def rubric(name: str, template: str | None = None) -> Rubric:
    """The rubric of that name, with our judge prompt or the user's `template`.

    Raises InputError for another name, or for a template with no place for the reply. Under
    "tiered", a template with no placeholder at all has the prompt and the reply appended.
    """
    if name not in _SCHEMES:
        raise InputError(f"unknown rubric {name!r}. {suggest(name, _SCHEMES)}")
    if template is None:
        template = (files("demur.judges") / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return Rubric(name, template)
