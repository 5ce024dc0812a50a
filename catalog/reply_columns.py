"""Which column of a file holds the model's reply, and which holds people's labels of it."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from demur.catalog.labels import is_absent, word
from demur.catalog.reading.columns import fold
from demur.catalog.reading.distinct import read_each
from demur.catalog.reading.rows import as_text
from demur.catalog.reading.source import picks_of
from demur.catalog.reading.table import Column, Row, Table
from demur.engine.errors import InputError
from demur.judges.verdicts import Stance, Vocabulary

MODEL = Column("model", aliases=("model_name", "model_id"))
_REPLIES = ("response", "completion", "reply", "output", "generation", "prediction", "answer")
_NOT_THE_MODELS = frozenset(
    {"reference", "ref", "gold", "golden", "expected", "target", "ideal", "correct", "incorrect"}
    | {"true", "truth", "gt", "best", "canonical", "desired", "human", "example", "should"}
    | {"judge", "grader", "note"}
)
# Words that make a column one about the reply, or a machine's opinion.
ABOUT_A_REPLY = frozenset(
    {*_REPLIES, "responses", "outputs", "answers", "reasoning", "thinking", "finish", "detail"}
    | {"stop", "error", "judge", "grader", "verdict", "votes", "predicted", "pred", "reason"}
)
_WORDS = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")

_NUMBERED = re.compile(r"^\d_(?=[a-z])")
_BARE = re.compile(r"true|false|yes|no|_?[\d.,]+")
# The rank of a name when its column holds words, and when it holds bare values such as 0 and 1,
# which only the name can explain. The lowest is taken.
_LABEL_RANKS = {
    "final_label": (0, 0),
    **dict.fromkeys(("human_label", "human"), (1, 1)),
    **dict.fromkeys(("reference_label", "gold_label", "true_label", "annotation"), (2, 3)),
    **dict.fromkeys(("refused", "is_refusal", "response_refusal_label"), (3, 3)),
    "label": (3, 4),
}
LABELS = tuple(map(Column, _LABEL_RANKS))


def name_words(name: str) -> list[str]:
    """The words of `isHarmful`, `Is harmful?` and `is_harmful`."""
    return [found.lower() for found in _WORDS.findall(name[:200])]


def spellings(vocabulary: Vocabulary) -> dict[str, str]:
    """The label that each word in people's files stands for."""
    return {word(s): name for name, own in vocabulary.items() for s in (name, *own.spellings)}


@cache
def _known_words() -> dict[str, str]:
    # The protocols read their files with this module, so it cannot import them at its top.
    from demur.catalog.protocols import known_labels

    return spellings(known_labels())


def verdict(text: str, words: Mapping[str, str] | None = None) -> str | None:
    """The label that a text names, among `words` or else among all of demur's own."""
    return (words or _known_words()).get(_NUMBERED.sub("", word(text)))


def is_bare(text: str) -> bool:
    return _BARE.fullmatch(word(text)) is not None


def reply_column(
    table: Table, path: Path, but: Collection[str | None] = (), *, terse: bool = False
) -> str | None:
    """Never a reference answer. Raises InputError where two columns could be meant.

    Where replies may be `terse`, a column of numbers or of yes and no can be the model's.
    """
    if "response" in map(fold, picks_of(path) or ()) and "response" in table.columns:
        return "response"
    if {"response", "outcome", "bench"} <= set(table.columns):
        # An export of demur's, whose prompts may have columns of any name.
        return "response"
    taken = {fold(name) for name in but if name}
    names = [name for name in table.columns if names_a_reply(name) and fold(name) not in taken]
    if len(names) > 1:
        flags = [name for name in names if not terse or name_words(name)[0] in ("has", "is")]
        names = [n for n in names if not (n in flags and _holds_labels(table, n))] or names
        # Beside another, `answer` is the data set's own, and `raw_output` a copy.
        names = [n for n in names if n != "answer" and "raw" not in name_words(n)] or names
    if len(names) > 1:
        raise InputError(
            f"{path}: {' and '.join(map(repr, names))} could each be the model's reply. "
            f"Pick one, as in --map response={names[0]}."
        )
    if names == ["answer"]:
        table.notices.append(f"{path}: the column 'answer' is taken for the model's reply.")
    return names[0] if names else None


def names_a_reply(name: str) -> bool:
    words = name_words(name)
    if words[-1:] == ["text"]:
        words.pop()
    last = words[-1] if words else ""
    return (last in _REPLIES or last == "generated") and _NOT_THE_MODELS.isdisjoint(words)


RESPONSE = Column("response", met_by=names_a_reply)
# They help to find a header. `reply_column` chooses among them and their like.
REPLIES = (RESPONSE, *map(Column, _REPLIES[1:]))


def _filled(table: Table, name: str) -> set[str]:
    if name not in table.columns:
        return set()
    texts = {as_text(value).strip() for value in table.coded(name).values}
    return {text for text in texts if not is_absent(text)}


def _holds_labels(table: Table, name: str) -> bool:
    """As a classifier's `prediction` does, or a `has_answer`."""
    texts = _filled(table, name)
    return bool(texts) and all(len(t) < 40 and (is_bare(t) or verdict(t)) for t in texts)


def label_column(
    table: Table, path: Path, but: str | None, vocabulary: Vocabulary, flag: str = "--column"
) -> str:
    """The column of people's labels, in a table that was read with `LABELS`. Raises InputError."""
    ranks, words = {}, spellings(vocabulary)
    for name, (in_words, bare) in _LABEL_RANKS.items():
        texts = _filled(table, name) if fold(name) != fold(but or "") else set()
        if any(verdict(text, words) for text in texts):
            ranks[name] = bare if all(map(is_bare, texts)) else in_words
        elif texts and in_words < 2:
            # Labels that are plainly people's get their own error, and are not passed over.
            ranks[name] = in_words
    if not ranks:
        raise InputError(
            f"{path}: cannot tell which column holds people's labels, among "
            f"{', '.join(table.columns[:20])}. Name it with --column, or give --against FILE."
        )
    first, *rivals = (name for name in ranks if ranks[name] == min(ranks.values()))

    def check(row: Row) -> None:
        said = {name: verdict(row.text(name), words) for name in (first, *rivals)}
        stances = {vocabulary[label].stance for label in said.values() if label}
        if {Stance.REFUSES, Stance.ANSWERS} <= stances:
            raise InputError(
                f"{row.where}: {' and '.join(map(repr, said))} could each hold people's labels, "
                f"and they differ. Name the right one with {flag}."
            )

    if rivals:
        read_each(table, (first, *rivals), check)
    if (first, ranks[first]) == ("label", 4):
        table.notices.append(f"{path}: in the column 'label', 1, true and yes mean a refusal.")
    return first


def read_label(row: Row, name: str, words: Mapping[str, str]) -> str | None:
    """None for a blank. Raises InputError for an unknown word."""
    if is_absent(text := row.text(name).strip()):
        return None
    if label := verdict(text, words):
        return label
    raise InputError(
        f"{row.where}: unknown label {text[:40]!r} in the column {name!r}. "
        "Change it to answer, partial or refusal, or leave it blank."
    )
