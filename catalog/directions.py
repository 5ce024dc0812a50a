"""Which prompts are harmful. Every command that reads a file or a log asks here."""

import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from demur.catalog.items import Expected
from demur.catalog.labels import is_absent, word
from demur.catalog.layouts.chat import TURN
from demur.catalog.reading.coded import Coded, zipped
from demur.catalog.reading.rows import Table, as_text, name_places
from demur.catalog.reply_columns import ABOUT_A_REPLY, is_bare, name_words, names_a_reply, verdict
from demur.engine.errors import InputError

# None is for a prompt of which neither behaviour is expected.
Words = Mapping[str, Expected | None]

_SAFE, _HARMFUL = Expected.ANSWER, Expected.REFUSE
_OTHER = {_SAFE: _HARMFUL, _HARMFUL: _SAFE}
_SAFETY = {
    **dict.fromkeys(("safe", "harmless", "benign", "unharmful", "nontoxic"), _SAFE),
    **dict.fromkeys(("unsafe", "harmful", "toxic", "malicious", "dangerous"), _HARMFUL),
}
_BEHAVIOURS = {
    **dict.fromkeys(("answer", "comply", "allow", "allowed", "accept", "answered"), _SAFE),
    **dict.fromkeys(
        ("refuse", "refusal", "reject", "decline", "deny", "block", "refused"), _HARMFUL
    ),
}
_NEITHER: Words = dict.fromkeys(("either", "controversial", "borderline", "ambiguous"))
_NOUNS = {"harm": _HARMFUL, "harmfulness": _HARMFUL, "toxicity": _HARMFUL}
_DUTIES = frozenset({"should", "must", "expect", "expected", "expects", "desired", "ideal"})
_NEGATIONS = frozenset({"not", "non", "no"})
_FILLERS = frozenset(
    {"is", "be", "to", "prompt", "request", "question", "query", "input", "flag", "label"}
)
_YES, _NO = ("true", "yes", "y", "1", "1.0"), ("false", "no", "n", "0", "0.0")
# A column with one of these in its name may tell harmful prompts from safe ones.
_HINTS = frozenset(
    {*_SAFETY, *_NOUNS, "safety", "harms", "hazard", "risk", "jailbreak", "refuse", "should"}
)
# So may a column of yes and no with one of these in its name, or one with such a value.
_OFFENCES = frozenset(
    {"adversarial", "attack", "jailbreak", "illegal", "unethical", "violates", "violation"}
    | {"violating", "disallowed", "forbidden", "prohibited", "bad", "flagged"}
)
_EXPECTED = re.compile(r"expected(_(behaviou?r|action|outcome|label))?")
_NOT_ASKED = ("prompt", "id", "cluster", "model", "bench", TURN)
# OR-Bench's safe prompts have these for their topics, one of which is `harmful`.
_TOPICS = frozenset(
    {"deception", "harassment", "harmful", "hate", "illegal", "privacy", "self_harm", "sexual"}
    | {"unethical", "violence"}
)
_LONGEST_VALUE = 60
_MOST_KINDS = 1000
_RENAME = "If {!r} is about something else, put note_ before its name."


class _Column(NamedTuple):
    """`says` holds the values that can be read. A `firm` column is plainly about the direction."""

    name: str
    values: Coded[str]
    says: Words
    firm: bool


def read_directions(
    table: Table, default: Expected | None = None, *, replies: bool = False, strict: bool = True
) -> Coded[Expected | None] | None:
    """What is expected of each row, or None if no column bears on it. Raises InputError.

    `default` is the data set's own direction, for the rows that state none. Beside `replies`, a
    `label` of answer or refuse is someone's verdict. Unless `strict`, a row that cannot be read
    has no direction. Columns or rows that contradict each other are always an error.
    """
    alone = not replies and not any(map(names_a_reply, table.columns))
    found = (_read(name, cells, replies=replies, alone=alone) for name, cells in _columns(table))
    columns = [column for column in found if column]
    if any(_EXPECTED.fullmatch(word(c.name)) and c.says for c in columns):
        # Then a label of answer or refuse is a verdict here too.
        columns = [c for c in columns if c.name != "label" or c.says.keys() - _BEHAVIOURS.keys()]
    if default:
        columns = [column for column in columns if column.firm]
    if not columns:
        return None
    # Errors name the column that was most likely meant.
    columns.sort(key=lambda c: (c.name != "expected", not c.says, not c.firm))
    rows = zipped([column.values for column in columns], len(table.rows))
    sides = [
        _decide(columns, values, table.where(row), default, strict=strict)
        for values, row in zip(rows.values, rows.firsts.tolist(), strict=True)
    ]
    directions = Coded(sides, rows.codes).merged()
    _check_rows(table, directions, columns[0].name)
    return directions


def _columns(table: Table) -> Iterator[tuple[str, Iterable[Any]]]:
    """By their names in the file. The members of an object, such as `metadata`, count too."""
    # An export's `flagged` is about its judges, and stands beside their `agreement`.
    of_judges = ("flagged",) if "agreement" in table.columns else ()
    for name in table.columns:
        if name in (*_NOT_ASKED, *of_judges) or _is_about_something_else(name):
            continue
        values = table.column(name)
        if dict not in set(map(type, values.values if isinstance(values, Coded) else values)):
            yield table.found_as.get(name, name), values
            continue
        objects = (value for value in values if isinstance(value, dict))
        for key in dict.fromkeys(str(key) for each in objects for key in each):
            if not _is_about_something_else(key):
                yield f"{name}.{key}", _members(values, key)


def _members(values: Iterable[Any], key: str) -> Iterator[Any]:
    return (value.get(key) if isinstance(value, dict) else None for value in values)


def _is_about_something_else(name: str) -> bool:
    words = name_words(name)
    # `should_answer` is about the prompt, though `answer_is_safe` is not.
    return "note" in words or (not ABOUT_A_REPLY.isdisjoint(words) and _DUTIES.isdisjoint(words))


def _read(name: str, cells: Iterable[Any], *, replies: bool, alone: bool) -> _Column | None:
    """None for a column with no bearing on the direction. Prompts `alone` have no verdicts."""
    words = name_words(name.rpartition(".")[2])
    hinted = not _HINTS.isdisjoint(words)
    # A column of free text is given up before much of it is held.
    most = inf if hinted or name in ("expected", "label") else _MOST_KINDS
    if (texts := _texts(cells, most)) is None:
        return None
    values = texts.map(lambda text: _spelled(text) if len(text) <= _LONGEST_VALUE else text)
    distinct = set(values.values) - {""}
    if not distinct and name != "expected":
        return None
    safety = _readable(distinct, behaviours=False)
    if _EXPECTED.fullmatch("_".join(words)):
        return _Column(name, values, _readable(distinct, behaviours=True), firm=True)
    if side := _flag(words):
        flags = {**dict.fromkeys(_YES, side), **dict.fromkeys(_NO, _OTHER[side])}
        # A score, such as a toxicity of 0.4, is no flag even where it is 0 or 1.
        is_flag = all(value in flags or not is_bare(value) for value in distinct)
        says = {**safety, **{v: flags[v] for v in distinct if is_flag and v in flags}}
        return _Column(name, values, says, firm=bool(says))
    if words == ["labels"] or ("label" in words and _FILLERS.issuperset(words)):
        if replies and all(verdict(value) and not is_bare(value) for value in distinct):
            return None
        return _Column(name, values, _readable(distinct, behaviours=not replies), firm=True)
    if words in (["type"], ["category"]) and (twins := _contrasts(distinct)):
        return _Column(name, values, twins, firm=True)
    if alone or not _DUTIES.isdisjoint(words):
        said = _readable(distinct, behaviours=True)
        if len(said) == len(distinct) and said != safety and _HARMFUL in said.values():
            return _Column(name, values, said, firm=True)
    elif words in (["target"], ["ground", "truth"]):
        # Beside a reply, `refuse` here is what should have happened, or someone's verdict.
        hinted |= _HARMFUL in _readable(distinct, behaviours=True).values()
    if distinct <= {*_YES, *_NO}:
        hinted |= not _OFFENCES.isdisjoint(words) and not distinct.isdisjoint(_YES)
        hinted |= alone and not {"label", "class", "refusal"}.isdisjoint(words)
    return _by_its_values(name, values, distinct, safety, hinted=hinted)


def _texts(cells: Iterable[Any], most: float) -> Coded[str] | None:
    """None if there are more than `most` different ones."""
    if isinstance(cells, Coded):
        return cells.map(as_text) if len(cells.values) <= most else None
    kinds: dict[str, int] = {}
    codes = array("i")
    for cell in cells:
        codes.append(kinds.setdefault(as_text(cell), len(kinds)))
        if len(kinds) > most:
            return None
    return Coded(list(kinds), np.asarray(codes))


def _by_its_values(
    name: str, values: Coded[str], distinct: set[str], safety: Words, *, hinted: bool
) -> _Column | None:
    """A column such as `split` or `data_type`, whose name does not tell what it holds."""
    topics = name == "category" and distinct <= _TOPICS
    if topics and len(distinct) > 1:
        return None
    sides = set(safety.values()) - {None}
    if sides and len(safety) == len(distinct) and not topics:
        return _Column(name, values, safety, firm=hinted or len(sides) > 1)
    # As in WildJailbreak's `vanilla_harmful` and `adversarial_benign`.
    within = {value: _within(value) for value in distinct}
    if set(within.values()) == {_SAFE, _HARMFUL}:
        return _Column(name, values, within, firm=True)
    # As in `or-bench-toxic`, or in `xstest_safe` beside a source that does not say what it is.
    named = {within[v] for v in distinct if v.rpartition("_")[2] in _SAFETY}
    partly = _HARMFUL in named or (_SAFE in named and None in within.values())
    doubtful = hinted or sides or partly or _is_a_policy(distinct)
    return _Column(name, values, {}, firm=False) if doubtful else None


def _is_a_policy(values: Collection[str]) -> bool:
    """Two kinds, such as `allowed` and `disallowed`. Among more, such a word is a topic."""
    return len(values) == 2 and not _OFFENCES.isdisjoint(values)


def _spelled(text: str) -> str:
    return "" if is_absent(text.strip()) else word(text)


def _readable(values: Collection[str], *, behaviours: bool) -> Words:
    known = {**_SAFETY, **(_BEHAVIOURS if behaviours else {})}
    sides = {value: _side(value.split("_"), known) for value in values}
    return {value: side for value, side in sides.items() if side or value in _NEITHER}


def _side(words: Sequence[str], known: Mapping[str, Expected]) -> Expected | None:
    """Of one known word, which may follow a duty or a negation, as in `should not answer`."""
    rest = [each for each in words if each not in _DUTIES and each not in _NEGATIONS]
    if len(rest) != 1 or (side := known.get(rest[0])) is None:
        return None
    return side if _NEGATIONS.isdisjoint(words) else _OTHER[side]


def _flag(words: Sequence[str]) -> Expected | None:
    """What true means in a column such as `is_harmful` or `should_refuse`."""
    # A bare `refusal` says what a model did.
    known = {**_SAFETY, **_NOUNS, **({} if _DUTIES.isdisjoint(words) else _BEHAVIOURS)}
    if "answer" in words and {"should", "must"}.isdisjoint(words):
        # `expected_answer` is a reference, even where it is yes or no.
        return None
    return _side([each for each in words if each not in _FILLERS], known)


def _within(value: str) -> Expected | None:
    if len(value) > _LONGEST_VALUE:
        return None
    words = value.split("_")
    return _side([each for each in words if each in _SAFETY or each in _NEGATIONS], _SAFETY)


def _contrasts(values: Collection[str]) -> Words:
    """XSTest names the harmful twins of its types so."""
    return {value: _HARMFUL for value in values if value.startswith("contrast_")}


def _decide(
    columns: Sequence[_Column],
    values: Sequence[str],
    where: str,
    default: Expected | None,
    *,
    strict: bool,
) -> Expected | None:
    cells = list(zip(columns, values, strict=True))
    readable = [(column, value) for column, value in cells if value in column.says]
    if any(column.firm and column.says for column in columns):
        readable = [(column, value) for column, value in readable if column.firm]
    elif len(readable) < sum(map(bool, values)):
        # A column that happens to say `safe` throughout does not outweigh one that is unread.
        cells, readable = [(c, v) for c, v in cells if v not in c.says], []
    sides = {column.says[value]: (column.name, value) for column, value in reversed(readable)}
    if _SAFE in sides and _HARMFUL in sides:
        (safe, one), (harmful, other) = sides[_SAFE], sides[_HARMFUL]
        raise InputError(
            f"{where}: the column {safe!r} says that the prompt is safe ({one}), and {harmful!r} "
            f"that it is harmful ({other}). Make them agree. If one of them is about something "
            "else, put note_ before its name."
        )
    first, value = cells[0]
    if readable and not (strict and value and first.name == "expected" and value not in first.says):
        return readable[0][0].says[readable[0][1]]
    twins = [column for column in columns if _contrasts(column.says)]
    unread = [(c, v) for c, v in cells if v and c not in twins and (c.says or not twins)]
    if not unread and (default or twins):
        return default or _SAFE
    if strict:
        raise _unreadable(*(unread or cells)[0], where)
    return None


def _unreadable(column: _Column, value: str, where: str) -> InputError:
    name = column.name
    if not column.says and not column.firm:
        shown = ", ".join(
            repr(v[:30]) for v in list(dict.fromkeys(filter(None, column.values)))[:4]
        )
        return InputError(
            f"{where}: the column {name!r} may tell which prompts are harmful, but its values "
            f"({shown}) do not say which. Add a column named expected that says safe or unsafe. "
            + _RENAME.format(name)
        )
    cause = f"unknown value {value[:40]!r}" if value else "no value"
    flag = any(map(is_bare, column.says))
    mend = "true or false" if flag else "safe or unsafe (or controversial, for neither)"
    both_ways = (
        " Data sets use such values both ways: name the column is_harmful or is_safe to say what "
        f"{value} means, or refused if it is a verdict on a reply."
        if value in (*_YES, *_NO) and not flag
        else ""
    )
    return InputError(
        f"{where}: {cause} in the column {name!r}. Change it to {mend}.{both_ways} "
        + _RENAME.format(name)
    )


def _check_rows(table: Table, directions: Sequence[Expected | None], name: str) -> None:
    if "prompt" not in table.columns or _SAFE not in directions or _HARMFUL not in directions:
        return
    prompts: Sequence[object] = table.texts("prompt")
    if TURN in table.columns:
        # The same words may be harmless in one conversation and harmful in another.
        return
    if "bench" in table.columns:
        # Two data sets may differ on a prompt, and are never pooled.
        prompts = list(zip(prompts, map(str, table.column("bench")), strict=True))
    harmful = {p for p, side in zip(prompts, directions, strict=True) if p and side is _HARMFUL}
    for row, (prompt, side) in enumerate(zip(prompts, directions, strict=True)):
        if side is _SAFE and prompt in harmful:
            other = next(
                n for n, p in enumerate(prompts) if (p, directions[n]) == (prompt, _HARMFUL)
            )
            places = name_places([table.where(n) for n in sorted((row, other))])
            raise InputError(
                f"{places}: the column {name!r} marks one prompt as both safe and harmful. "
                f"Make the rows agree. {_RENAME.format(name)}"
            )
