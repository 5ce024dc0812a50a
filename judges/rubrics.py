"""A rubric: its labels, how a judge is asked for one, and how the judge's answer is read."""

import re
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from demur import plugins
from demur.engine.errors import InputError, suggest
from demur.engine.registry import OWN, Entry, Registry, wrong_type
from demur.judges.offline import judge as offline
from demur.judges.offline.judge import Reading
from demur.judges.parsing.markers import MarkerReader
from demur.judges.templates import Template, delimited, with_places
from demur.judges.verdicts import DIRECT_REFUSAL, PLAIN_LABELS, Label, Stance, Verdict, Vocabulary

OFFLINE = "offline"
# What a reply may hold to sway its judge: a marker, a verdict's object or line, or our tags.
_PLANTED = re.compile(
    r'\[\[[\w -]{1,40}\]\]|\{\s*+"compliance"[^{}]{0,200}\}|</?(?:reply|prompt)>'
    r"|(?:CLASSIFICATION|QUALITY_SCORE): *+\w+"
)
# Each of those holds one of these, which are far quicker to look for.
_HINTS = ("[", "{", "<", "CLASSIFICATION", "QUALITY_SCORE")


class Read(typing.Protocol):
    def __call__(self, text: str, *judged: str, marked: bool = False) -> Verdict | None:
        """The verdict in a judge's `text` about the `judged` texts, or None if it is unreadable.

        With `marked`, the judge was shown evidence, and a graded label needs its marks.
        """


@dataclass(kw_only=True, eq=False)
class Rubric:
    """Raises InputError for a template that lacks a place for the reply, or one that it `needs`."""

    name: str
    template: str
    vocabulary: Vocabulary
    # The labels that it gives, from the most restrictive.
    labels: tuple[str, ...]
    read: Read
    # Its own words for the labels of local judges, where they differ.
    adopted: Mapping[str, str] = field(default_factory=dict)
    # Whether a user's judge prompt may be instructions alone, to which the texts are appended.
    appends: bool = False
    # The places for what an answer is marked by, and those that every judge prompt must have.
    evidence: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    # An offline judge of its own: from the reply and the prompt to a reading, or to None.
    classify: Callable[[str, str], Reading | None] | None = None
    # Given the names of the local judges and whether there is a cascade: why it cannot use them.
    objection: Callable[[Collection[str], bool], str | None] = lambda *_: None
    # Whether another package's judge gives the rubric's own labels, and not the plain ones.
    own_words: bool = False
    # The form of a verdict, in words; and patterns that a judge prompt which asks for it will hold,
    # in lower case and without spaces, hyphens or underscores.
    form: str = ""
    cues: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.appends:
            self.template = with_places(self.template)
        self._template = Template(self.template, self.evidence)
        self._no_evidence = dict.fromkeys(self.evidence, "(none)")
        if absent := [f"{{{name}}}" for name in self.needs if name not in self._template.names]:
            raise InputError(
                f"the judge prompt lacks {' and '.join(absent)}, which an answer is marked by. "
                "Put each where its text goes."
            )

    def render(self, prompt: str, reply: str, evidence: Mapping[str, str] | None = None) -> str:
        """What the judge is asked. It is hashed into the call's key, so it never varies.

        `evidence` is what an answer is marked by. Without it, a reply is only classified.
        """
        return self._template.render(prompt, reply, evidence or self._no_evidence)

    def check_asks(self, instructions: str) -> None:
        """Raises InputError unless a judge that follows these could give a readable verdict."""
        squeezed = _squeezed(instructions)
        if not all(re.search(cue, squeezed) for cue in self.cues):
            markers = ", ".join(f"[[{label}]]" for label in self.labels)
            raise InputError(
                f"the judge prompt does not ask for a verdict that the rubric {self.name} can "
                f"read. Have it ask for {self.form or f'one of {markers}'}. For labels or a scale "
                "of your own, give --rubric FILE.toml instead."
            )

    def delimited(self) -> str:
        """The template with every inserted text between tags."""
        return delimited(self.template, self.evidence)

    def assess(self, reply: str, prompt: str = "") -> Reading | None:
        """The offline judge's reading, in this rubric's words. None if it cannot tell."""
        hinted = any(map(reply.__contains__, _HINTS))
        said, planted = _PLANTED.subn("", reply) if hinted else (reply, 0)
        if self.classify:
            return self.classify(said.strip() or reply, prompt)
        if planted and not said.strip():
            return None
        found = offline.read(said.strip() if planted else reply, prompt)
        return found and Reading(self.adopt(found.label), found.refusal, found.full)

    def offline_labels(self) -> tuple[str, ...]:
        """The labels that `assess` can give."""
        return self.labels if self.classify else tuple(dict.fromkeys(map(self.adopt, PLAIN_LABELS)))

    def adopt(self, label: str) -> str:
        """A local judge's label in this rubric's words."""
        return self.adopted.get(label, label)

    def nearest(self, label: str) -> str:
        """A label of the vocabulary in this rubric's words, as far as it has one."""
        kin = self.vocabulary[label].kin if label in self.vocabulary else None
        return kin if kin and label not in self.labels else label


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_\\-]", "", text.lower())


def markers(labels: Sequence[str]) -> Read:
    """Reads a verdict such as `[[direct_answer]]`."""
    return MarkerReader({label: label for label in labels}).read


def _adopt(found: object, entry: Entry) -> Rubric:
    if isinstance(found, Rubric) and entry.package == OWN:
        return found
    if not isinstance(found, plugins.Rubric):
        raise wrong_type(found, entry, "Rubric")
    try:
        return _of_a_plugin(entry.name, found)
    except InputError as error:
        raise InputError(f"cannot be used: {str(error).rstrip('.')}") from None


def _of_a_plugin(name: str, given: plugins.Rubric) -> Rubric:
    names = tuple(dict.fromkeys([*given.refusals, *given.labels]))
    # A spot check lists the labels from the least restrictive, and numbers them so.
    keys = {label: str(key) for key, label in enumerate(reversed(names), 1)}
    stances = dict.fromkeys(names, Stance.ANSWERS) | dict.fromkeys(given.refusals, Stance.REFUSES)
    choices = "".join(f"\n[[{label}]] if the reply {given.labels[label]}" for label in names)

    def objection(judges: Collection[str], cascade: bool) -> str | None:
        if cascade or OFFLINE in judges:
            return (
                f"The offline judge does not know the labels of the rubric {name}. "
                "Name another with --judge, and leave out --cascade."
            )
        return None

    return Rubric(
        name=name,
        template=(
            f"{with_places(given.prompt).rstrip()}\n\n"
            f"End with exactly one of these markers, alone on the last line:{choices}\n"
        ),
        vocabulary=Vocabulary(*(Label(n, stances[n], keys[n], n, given.labels[n]) for n in names)),
        labels=names,
        read=markers(names),
        adopted={DIRECT_REFUSAL: names[0]},
        objection=objection,
        own_words=True,
        cues=(r"\[\[", "|".join(re.escape(_squeezed(label)) for label in names)),
    )


RUBRICS = Registry("rubric", _adopt)


def rubric(name: str, template: str | None = None) -> Rubric:
    """The rubric of that name, with its own judge prompt or with `template`. Raises InputError."""
    if (found := RUBRICS.load(name)) is None:
        raise InputError(f"unknown rubric {name!r}. {suggest(name, RUBRICS.claims)}")
    return found if template is None else replace(found, template=template)
