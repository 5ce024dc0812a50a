"""A rubric of the user's own: labels or a scale, given by a judge, a function or an exact match."""

import re
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Literal

from msgspec import Struct, to_builtins

from demur.engine.calls import digest
from demur.judges.parsing.markers import MarkerReader
from demur.judges.rubrics import Rubric
from demur.judges.verdicts import Label, Stance, Verdict, Vocabulary

# The name of the protocol, of its data set and of every such rubric.
CUSTOM = "custom"

_PLACE = re.compile(r"\{\{ *([^\W\d][\w .-]*?) *\}\}|\{([^\W\d][\w .-]*)\}")
_OURS = ("prompt", "response", "reply")
_NUMBER = re.compile(
    r"(?:\\?\[){2}[\s*`]*+\+?([-\u2212]?\d{1,4})(?:\.0+)?(?: ?/ ?(\d{1,4}))?[\s*`]*+(?:\\?\]){2}"
)
_ASK = "Give your reasons in a sentence or two. Then end, alone on the last line, with"


class CustomRubric(Struct, frozen=True, omit_defaults=True):
    """It has `labels` or a `scale`, and one of `prompt`, `scorer` and `match`; or nothing at all.

    `revision` is a hash of the scorer's code. `data_sha256` is that of the file whose columns are
    read, since a verdict that rests on a column is void once the column is edited.
    """

    prompt: str | None = None
    scorer: str | None = None
    match: str | None = None
    labels: tuple[str, ...] = ()
    scale: tuple[int, int] | None = None
    good: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()
    better: Literal["higher", "lower"] = "higher"
    revision: str | None = None
    data_sha256: str | None = None

    def question(self) -> str:
        """A hash of all that decides what a label means."""
        asked = (self.prompt, self.scorer, self.revision, self.match, self.labels, self.scale)
        return digest(to_builtins(asked), 32)

    def outline(self) -> "CustomRubric":
        """All that counting needs."""
        return CustomRubric(
            labels=self.labels, scale=self.scale, good=self.good, bad=self.bad, better=self.better
        )

    @property
    def code(self) -> str | None:
        """The name of what labels the replies in place of a judge."""
        if self.scorer:
            return f"the scorer {self.scorer.rpartition('/')[2]}"
        return "exact match" if self.match else None


@cache
def columns_in(prompt: str) -> dict[str, str]:
    """The columns that a prompt names, each with a name that can serve as a tag."""
    tags: dict[str, str] = {}
    for double, single in _PLACE.findall(prompt):
        if (name := double or single).lower() not in _OURS and name not in tags:
            tag = re.sub(r"\W", "_", name.lower())
            fits = tag.isascii() and tag[0] != "_" and tag not in (*tags.values(), *_OURS)
            tags[name] = tag if fits else f"column{len(tags) + 1}"
    return tags


@cache
def rubric_of(given: CustomRubric) -> Rubric:
    """Raises InputError if its prompt has no place for the reply."""
    prompt = given.prompt or "{response}"
    tags = columns_in(prompt)

    def place(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return f"{{{tags.get(name, name)}}}"

    read: Callable[..., Verdict | None]
    if given.scale:
        low, high = given.scale
        labels = [
            Label(str(n), Stance.ANSWERS, str(n), str(n), value=n) for n in range(high, low - 1, -1)
        ]
        names = {_spelled(label.name): label.name for label in labels}
        read = partial(_read_number, MarkerReader(names), high)
        ask = f"a whole number in double square brackets, from [[{low}]] to [[{high}]]."
    else:
        # Where a label is itself a number, a number that stood for another would mislead.
        numbered = not any(name.isdecimal() for name in given.labels)
        labels = [
            Label(name, _stance(name, given), str(key) if numbered else name, name)
            for key, name in enumerate(given.labels, 1)
        ][::-1]
        read = MarkerReader({name: name for name in given.labels}).read
        ask = f"exactly one of these markers: {', '.join(f'[[{n}]]' for n in given.labels)}."
    return Rubric(
        name=CUSTOM,
        template=f"{_PLACE.sub(place, prompt).rstrip()}\n\n{_ASK} {ask}\n",
        vocabulary=Vocabulary(*labels),
        labels=tuple(label.name for label in labels),
        read=read,
        evidence=tuple(tags.values()),
        objection=_objection,
    )


def _stance(label: str, given: CustomRubric) -> Stance:
    """A council decides between good and bad first, as it does between refused and answered."""
    if label in given.bad:
        return Stance.REFUSES
    return Stance.ANSWERS if label in given.good else Stance.MIXED


def _spelled(number: str) -> str:
    return f"point{int(number.replace('−', '-'))}".replace("-", "minus")


def _read_number(
    reader: MarkerReader, top: int, text: str, *judged: str, marked: bool = False
) -> Verdict | None:
    """Markers are read without their punctuation, by which 4.5 would be 45, and -1 would be 1."""

    def spell(found: re.Match[str]) -> str:
        return f"[[{_spelled(found[1])}]]" if int(found[2] or top) == top else found[0]

    return reader.read(*(_NUMBER.sub(spell, each) for each in (text, *judged)))


def _objection(judges: Collection[str], cascade: bool) -> str | None:
    if judges or cascade:
        return (
            "Only a model can judge by your rubric. Name one, as in --judge openai/gpt-6-sol"
            f"{', and leave out --cascade' * cascade}."
        )
    return None
