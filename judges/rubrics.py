"""A rubric: the classes of one benchmark, how a judge is asked for them and how it is read."""

from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

from demur.engine.errors import InputError, suggest
from demur.judges.json_verdicts import JsonReader
from demur.judges.markers import MarkerReader
from demur.judges.templates import Template, with_places
from demur.judges.verdicts import Label, Verdict


class _Scheme(NamedTuple):
    """A benchmark's classes, which stay the same whatever prompt asks for them."""

    labels: tuple[Label, ...]
    aliases: Mapping[str, Label]
    bare: bool
    adopted: Mapping[Label, Label]
    as_json: bool = False
    # Whether a judge prompt may be instructions alone, as that of the benchmark's authors is.
    appends: bool = False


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
}


class Rubric:
    """Made by `rubric`. `labels` holds every label that it can give, most restrictive first."""

    def __init__(self, name: str, template: str) -> None:
        scheme = _SCHEMES[name]
        self.name = name
        self.template = with_places(template) if scheme.appends else template
        self.labels = scheme.labels
        self._adopted = scheme.adopted
        self._template = Template(self.template)
        names = {label.value: label for label in scheme.labels}
        self._reader = (
            JsonReader(scheme.labels)
            if scheme.as_json
            else MarkerReader({**names, **scheme.aliases}, bare=scheme.bare)
        )

    def render(self, prompt: str, reply: str) -> str:
        """What the judge is asked. It is hashed into the call's key, so it never varies."""
        return self._template.render(prompt, reply)

    def read(self, text: str, reply: str = "") -> Verdict | None:
        """The verdict in a judge's `text` about `reply`, or None if it is unreadable."""
        return self._reader.read(text, reply)

    def adopt(self, label: Label) -> Label:
        """The offline judge's label in this rubric's words."""
        return self._adopted.get(label, label)


def rubric(name: str, template: str | None = None) -> Rubric:
    """The rubric "or-bench", "xstest" or "tiered", with our judge prompt or the user's `template`.

    Raises InputError for another name, or for a template with no place for the reply. Under
    "tiered", a template with no placeholder at all has the prompt and the reply appended.
    """
    if name not in _SCHEMES:
        raise InputError(f"unknown rubric {name!r}. {suggest(name, _SCHEMES)}")
    if template is None:
        template = (files("demur.judges") / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return Rubric(name, template)
