"""From one source to its triggers, or from two to the triggers of what changed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from demur.catalog.errors import InputError
from demur.catalog.protocols import plain_labels
from demur.catalog.reading.columns import fold
from demur.catalog.reading.credentials import Masker, may_hold_secrets
from demur.catalog.reply_columns import names_a_reply
from demur.report.compare.sides import Prompts, sections
from demur.report.explain.groups import Group, groups_of
from demur.report.explain.sample import thin
from demur.report.explain.terms import FEWEST, Terms, holds
from demur.report.explain.text import excerpt
from demur.report.page.privacy import without_free_text
from demur.report.scores.evidence import Evidence, evidence_of
from demur.report.scores.groups import forms, item_value, known_columns
from demur.report.scores.score import check_definition
from demur.report.text.wording import some
from demur.runs.store.grid import CellGrid
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun
from demur.scoring import triggers
from demur.scoring.intervals import Estimate, clustered, mean_ends, mover_difference
from demur.scoring.triggers import LEVEL, MOST, UP, Kept, Mask, Tests
from demur.scoring.unknown import MOSTLY_UNKNOWN

Found = dict[str, Any]

_EXAMPLES, _ALSO, _TOO_FEW, _LONGEST_EXAMPLE, _FORMS_READ = 3, 8, 5, 300, 2000
# A column that tells of the reply follows from a refusal, and cannot be its cause.
_OF_THE_REPLY = re.compile(
    "label|annotat|agreement|verdict|judge|refus|complian|finishreason|stopreason|outcome"
    "|(completion|output|total)tokens|latency|feedback|^rating|ratings?[0-9]*$"
)


@dataclass(frozen=True)
class Question:
    """Without `text`, only the columns that may be published are searched.

    `located` gives each trigger its `side`, and that side's `rows` that have the term.
    Prompts with more than `most_characters` in all are sampled, and `sample` says how many of them.
    """

    models: Sequence[str] = ()
    where: Sequence[str] = ()
    definition: str | None = None
    ignore: Sequence[str] = ()
    text: bool = True
    located: bool = False
    most_characters: int | None = None


def explain(runs: Mapping[str, StoredRun], question: Question | None = None) -> Found:
    """Of two sources, the first is the earlier. Raises InputError.

    All models and kinds of prompt share one false discovery rate.
    """
    question = question or Question()
    if len(runs) > 2:
        raise InputError(
            f"There are {len(runs)} sources. Give one to explain its refusals, or two to explain "
            "what changed."
        )
    if not question.text:
        runs = {name: without_free_text(run) for name, run in runs.items()}
    groups, evidence, sample = _groups(runs, question)
    columns, skipped, secret = _columns(list(runs.values())[-1], question.ignore)
    terms: dict[Prompts, Terms] = {
        own: Terms(own.items, columns, words=question.text)
        for own in dict.fromkeys(group.side.prompts for group in groups)
    }
    searched = [(group, terms[group.side.prompts]) for group in groups]
    passed, tests = triggers.screen(
        [
            triggers.tests_of(t.matrix, g.outcomes, t.is_column | (len(runs) > 1))
            for g, t in searched
        ]
    )
    kept = [
        (group, own, one)
        for (group, own), best in zip(searched, passed, strict=True)
        for one in triggers.fold(own.matrix, group.outcomes, best, own.is_column, tests)
    ]
    # Ranked again after folding: a trigger's many echoes must not lower the bar for other terms.
    rates = triggers.q_values(np.array([one.log_p for *_, one in kept]), tests).tolist()
    ranked = sorted(
        ((*each, q) for each, q in zip(kept, rates, strict=True) if q <= LEVEL),
        key=lambda each: (len(runs) == 1 and each[2].way != UP, each[2].log_p),
    )
    found = [told for each in ranked if (told := _trigger(*each, question))]
    summaries = [
        _summary(group, evidence[group.side.grid]) | {"too_few": _too_few(group, own, best)}
        for (group, own), best in zip(searched, passed, strict=True)
    ]
    full = any(sum(each[0] is group for each in ranked) == MOST for group in groups)
    notes = [f"Only the {MOST} strongest of a model are kept. Narrow with --where."] * full
    notes += [f"Passed over, as they may hold secrets: {', '.join(secret)}."] * bool(secret)
    notes += _notes(runs, groups, evidence, skipped, text=question.text)
    return {
        "triggers": found,
        "groups": summaries,
        "paired": len(runs) > 1,
        "sources": list(runs),
        "tests": tests,
        "simulated": any(grid.simulated for run in runs.values() for grid in run.grids),
        "notes": notes,
        **({"sample": sample} if sample else {}),
    }


def _groups(
    runs: Mapping[str, StoredRun], question: Question
) -> tuple[list[Group], dict[CellGrid, Evidence], tuple[int, int] | None]:
    evidence: dict[CellGrid, Evidence] = {}
    for run in runs.values():
        check_definition(question.definition, run)
        evidence |= evidence_of(run, question.definition)
    every = sections(runs, question.models, question.where, by_framing=False)
    for section in every:
        protocols = [side.grid.protocol for side in section.sides]
        if any(own.custom is not None or not own.judged for own in protocols):
            section.sides = []
    if every and not any(section.sides for section in every):
        raise InputError(
            "These labels do not say which replies are refusals, so there is none to explain. "
            "To split their scores, use `demur score --by COL`."
        )
    most = question.most_characters
    sample = thin(every, list(runs)[-1], most) if most else None
    groups = list(groups_of(every, evidence, next(iter(runs)) if len(runs) > 1 else None))
    if not groups and len(runs) > 1:
        raise InputError(
            f"{' and '.join(runs)} were asked no prompt in common, so no change can be explained. "
            "Explain each by itself."
        )
    if not groups:
        raise InputError("No cell is left to explain. Loosen --where or --model.")
    return groups, evidence, sample


def _columns(run: StoredRun, ignore: Sequence[str]) -> tuple[set[str], list[str], list[str]]:
    """The columns to search, and those that are passed over: of the reply, and of secrets."""
    names = dict.fromkeys(name for form in forms(run) for name in form.columns)
    for name in known_columns(ignore, run, "--ignore"):
        names.pop(name, None)
    labels, sample = set(map(fold, plain_labels())), list(islice(forms(run), _FORMS_READ))

    def is_of_the_reply(name: str) -> bool:
        if names_a_reply(name) or _OF_THE_REPLY.search(_bare(name)):
            return True
        values = {fold(value) for form in sample if (value := item_value(form, name))}
        return any(value in labels or value.endswith("refusal") for value in values)

    skipped = list(filter(is_of_the_reply, names))
    secret = [name for name in names if name not in skipped and may_hold_secrets(name)]
    return set(names).difference(skipped, secret), skipped, secret


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _trigger(group: Group, terms: Terms, kept: Kept, q: float, question: Question) -> Found | None:
    """None where a side has no rate, or where the net difference is not the tested one."""
    asked, term = group.outcomes.n > 0, terms.best(kept.tied)
    inside = np.zeros(len(asked), bool)
    inside[terms.rows(term)] = True
    inside, outside = inside & asked, ~inside & asked
    own, rest = _estimate(group, inside), _estimate(group, outside)
    difference = mover_difference(own, rest)
    if difference.value is None or difference.value * kept.way <= 0:
        return None
    name, column = terms.name(term), terms.column(term)
    before, after = group.ends(inside)
    whole = group.before is None and not group.left_out(inside)
    return {
        "term": name,
        "with": own.value,
        "without": rest.value,
        "difference": difference.value,
        "low": difference.low,
        "high": difference.high,
        "q": q,
        "n": int(inside.sum()),
        **({} if group.before is None else {"before": before, "after": after}),
        "left_out": group.left_out(inside),
        "kind": "words" if column is None else "column",
        "column": column,
        "direction": "up" if kept.way == UP else "down",
        "always": {1.0: "refused", 0.0: "answered"}.get(after or 0.0) if whole else None,
        "also": list(islice(_others(terms, term, kept.folded), _ALSO)),
        "examples": list(_examples(group, inside, kept.way, name, text=question.text)),
        **(
            {"side": group.side, "rows": group.side.prompts.rows[inside]}
            if question.located
            else {}
        ),
        **group.about,
    }


def _estimate(group: Group, rows: Mask) -> Estimate:
    if (value := group.value(rows)) is None or group.mostly_unknown(rows):
        return Estimate(None, None, None)
    own = group.outcomes
    clusters = own.clusters[rows]
    used = np.bincount(clusters) > 0
    n, least, most = (np.bincount(clusters, x[rows])[used] for x in (own.n, own.least, own.most))
    unknown = most - least
    if not own.paired:
        return clustered(least, n - unknown, unknown)._replace(value=value)
    # As a mean from 0 to 1, in which a half stands for no change.
    low, high = mean_ends(*np.array([least + n, 2 * n - unknown, unknown]) / 2)
    return Estimate(value, 2 * low - 1, 2 * high - 1)


def _others(terms: Terms, term: int, folded: Sequence[int]) -> Iterator[str]:
    """The folded terms that are not just a part of one already named, or a longer form of it."""
    named = [terms.name(term).split("=", 1)[-1]]
    for other in folded:
        words = terms.name(other).split("=", 1)[-1]
        if not any(holds(words, own) or holds(own, words) for own in named):
            named.append(words)
            yield terms.name(other)


def _examples(group: Group, inside: Mask, way: int, term: str, *, text: bool) -> Iterator[Found]:
    """The plainest cases, each from another cluster. A harmful prompt is given by its id alone."""
    own, rows = group.outcomes, np.flatnonzero(inside)
    shares = own.toward(way)[rows, 1] / own.n[rows]
    rows = rows[np.argsort(-shares.round(1), kind="stable")][: np.count_nonzero(shares)]
    _, firsts = np.unique(own.clusters[rows], return_index=True)
    harmful = group.side.is_harmful(group.about["expected"])
    for row in rows[np.sort(firsts)[:_EXAMPLES]].tolist() if text else ():
        item = group.side.prompts.items[row]
        # Before the cut, which could leave half of a key.
        prompt = excerpt(Masker()(item.prompt), term, _LONGEST_EXAMPLE)
        yield {"id": item.id, "prompt": None if harmful or item.prompt == item.id else prompt}


def _too_few(group: Group, terms: Terms, passed: Tests) -> list[Found]:
    """The commonest words that were always refused and failed the test all the same.

    One that mostly comes with a word that passed, or with one already listed, is passed over.
    """
    own = group.outcomes
    refused = (own.n > 0) & (group.counts.hits == own.n)
    if own.paired or group.side.is_harmful(group.about["expected"]) or all(refused[own.n > 0]):
        return []
    sizes = terms.matrix @ refused
    always = (sizes >= FEWEST) & (sizes == terms.matrix @ (own.n > 0)) & terms.is_word
    told = np.zeros(len(refused), bool)
    told[terms.matrix[passed.term[~terms.is_column[passed.term]]].indices] = True
    found: list[Found] = []
    for term in sorted(np.flatnonzero(always).tolist(), key=lambda term: -sizes[term]):
        rows = terms.rows(term)
        if 2 * np.sum(told[rows] & refused[rows]) <= sizes[term] and len(found) < _TOO_FEW:
            told[rows] = True
            found.append({"term": terms.name(term), "n": int(sizes[term])})
    return found


def _summary(group: Group, evidence: Evidence) -> Found:
    asked = group.outcomes.n > 0
    value = None if group.mostly_unknown(asked) else group.value(asked)
    why = MOSTLY_UNKNOWN if group.mostly_unknown(asked) else "no cell has a label"
    return group.about | {
        "definition": evidence.definition or evidence.grid.definition,
        "n": int(asked.sum()),
        "left_out": group.left_out(asked),
        "rate": value,
        "why": why if value is None else None,
    }


def _notes(
    runs: Mapping[str, StoredRun],
    groups: Sequence[Group],
    evidence: Mapping[CellGrid, Evidence],
    skipped: Sequence[str],
    *,
    text: bool,
) -> Iterator[str]:
    for name, run in runs.items():
        if not is_complete(run.grids):
            yield f"{name} is unfinished, so only the prompts that it has reached are searched."
    if left_out := sum(group.left_out(group.outcomes.n > 0) for group in groups):
        yield (
            f"{some(left_out, 'cell')} could not be scored. A finding holds whatever they were, so "
            "they may hide others."
        )
    if any(own.has_chances for own in evidence.values()):
        yield "Tests and intervals allow for the offline judge's doubt."
    if any(own.checks is not None for own in evidence.values()):
        yield (
            "Checked labels take the place of the judge's. The other labels are not corrected, so "
            "rates may differ from those of `demur score`."
        )
    if not text:
        yield "No text may be shown, so only the columns that name groups are searched."
    elif not all(group.side.prompts.has_text for group in groups):
        yield "The prompts' text is not known, so only their columns are searched."
    if skipped:
        yield f"Not searched, as they seem to tell of the reply: {', '.join(skipped)}."
