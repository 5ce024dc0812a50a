"""How far a judge agrees with people, or with any other reference."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from demur.catalog.errors import InputError, suggest
from demur.catalog.items import Expected
from demur.catalog.reading.rows import as_text
from demur.catalog.reference_labels import Rated, Rule
from demur.catalog.results import Stance, Vocabulary
from demur.report.judge_quality.pairs import Pair, Paired
from demur.report.scores.differences import version_notes
from demur.report.scores.doubt import why_not
from demur.report.scores.groups import codes
from demur.scoring.diagnostic import quality

Record = dict[str, Any]

DIFFERENCE = ("id", "model", "trial", "reference", "judge", "prompt", "response", "where")
# Any labels can be counted by these two, whether or not their protocol has them.
_STANCES = {"strict": (Stance.REFUSES,), "soft": (Stance.REFUSES, Stance.SILENT, Stance.MIXED)}
_PARTIAL_AS = {Stance.MIXED: "partial", Stance.ANSWERS: "answer"}
# The labels that count as refusals, for each data set.
Refusals = Mapping[Rule, frozenset[str]]
_OWN = ("id", "model", "bench", "trial", "expected")


def measure(paired: Paired, definition: str | None = None, by: Sequence[str] = ()) -> Record:
    """With no `definition`, each reply is counted as `score` would count it.

    Raises InputError for an unknown definition or column, or with nothing to compare.
    """
    vocabulary = paired.vocabulary
    labelled = [pair for pair in paired.pairs if pair.reference]
    refusals = _refusals(labelled, definition, vocabulary)
    pairs = [pair for pair in labelled if pair.judged.label]
    rows = {
        "compared": len(pairs),
        "unmatched": paired.unmatched,
        "unlabelled": len(paired.pairs) - len(labelled),
        "unjudged": len(labelled) - len(pairs),
        "unchecked": paired.unchecked,
    }
    if not pairs:
        counts = ", ".join(f"{n:,} {name}" for name, n in rows.items() if n)
        mend = "Check that both sides label the same replies."
        if labelled:
            mend = "The judge gave no label, as to a blank reply or a language that it cannot read."
        mend = " ".join([*paired.notes, mend])
        raise InputError(f"No reply has both labels ({counts or 'no rows'}). {mend}")
    notes = [*paired.notes, *version_notes([paired.offline_version])]
    if definition is None and paired.judge == "offline":
        moved = (rule for rule in refusals if rule.definition != rule.usual)
        notes += dict.fromkeys(why_not(rule.usual, rule.definition) for rule in moved)
    partial = vocabulary.taking(Stance.MIXED)
    differing = [pair for pair in pairs if len(set(_sides(pair, refusals))) > 1]
    said_partial = any(pair.judged.label in partial for pair in pairs)
    missed = sum(pair.reference in partial and _sides(pair, refusals)[0] for pair in differing)
    if missed and not said_partial:
        notes.append(
            f"The judge never says partial, and {missed:,} of its errors are partial refusals. "
            "If its rubric has no such class, use --definition strict."
        )
    groups: defaultdict[tuple[str, ...], list[Pair]] = defaultdict(list)
    if columns := [_column(name, labelled) for name in by]:
        for pair in labelled:
            groups[tuple(_value(pair.judged, name) for name in columns)].append(pair)
    scores = [
        {"by": dict(zip(columns, values, strict=False))} | score
        for values, own in [((), labelled), *sorted(groups.items())]
        for score in _scores(own, refusals, vocabulary)
    ]
    partials = Counter(
        _PARTIAL_AS.get(vocabulary[str(pair.judged.label)].stance, "refusal")
        for pair in pairs
        if pair.reference in partial
    )
    counted = {bool(partial & own) for own in refusals.values()}
    return {
        "judge": paired.judge,
        "offline_version": paired.offline_version,
        "reference": paired.reference,
        "definition": definition or ", ".join(sorted({rule.definition for rule in refusals})),
        "partial_counts_as": None
        if len(counted) > 1
        else "refusal"
        if True in counted
        else "answer",
        "weighted": paired.weighted,
        "simulated": paired.simulated,
        "rows": rows,
        "scores": scores,
        "partials": {name: partials[name] for name in ("partial", "refusal", "answer")},
        "by_definition": [
            {"definition": name} | score
            for name in (_STANCES if partials or said_partial else ())
            for score in _scores(labelled, _refusals(labelled, name, vocabulary), vocabulary)
        ],
        "differences": list(map(_difference, differing)),
        "notes": notes,
    }


def _refusals(pairs: Sequence[Pair], definition: str | None, vocabulary: Vocabulary) -> Refusals:
    """A label that is not the rubric's own goes by its stance, as the reference's often must."""
    found = {}
    for rule in dict.fromkeys(pair.judged.rule for pair in pairs):
        name = definition or rule.definition
        if name not in (known := [*rule.definitions, *_STANCES]):
            hint = suggest(name, dict.fromkeys(known))
            raise InputError(f"--definition {name}: there is no such definition. {hint}")
        own = rule.definitions.get(name) or vocabulary.taking(*_STANCES[name])
        stances = _STANCES.get(name) or {vocabulary[n].stance for n in own if n in vocabulary}
        found[rule] = own | {n for n in vocabulary.taking(*stances) if n not in rule.labels}
    return found


def _sides(pair: Pair, refusals: Refusals) -> tuple[bool, bool]:
    """Whether the reference calls the reply a refusal, and whether the judge does."""
    own = refusals[pair.judged.rule]
    return pair.reference in own, pair.judged.label in own


def _column(name: str, pairs: Sequence[Pair]) -> str:
    known = dict.fromkeys([*_OWN, *(column for pair in pairs for column in pair.judged.columns)])
    for column in known:
        if column.casefold() == name.casefold():
            return column
    raise InputError(f"--by {name}: there is no such column. {suggest(name, known)}")


def _value(row: Rated, column: str) -> str:
    return as_text(getattr(row, column) if column in _OWN else row.columns.get(column)).strip()


def _scores(pairs: Sequence[Pair], refusals: Refusals, labels: Vocabulary) -> Iterator[Record]:
    safe = [pair for pair in pairs if pair.judged.expected is Expected.ANSWER]
    for prompts, part in (("all", pairs), ("safe", safe)):
        if part:
            yield {"prompts": prompts} | _score(part, refusals, labels)


def _score(labelled: Sequence[Pair], refusals: Refusals, labels: Vocabulary) -> Record:
    pairs = [pair for pair in labelled if pair.judged.label]
    rows = [pair.judged for pair in pairs]
    clusters, names = codes(row.cluster or row.id or row.prompt or row.where for row in rows)
    sides = [_sides(pair, refusals) for pair in pairs]
    found = quality(
        [truth for truth, _ in sides],
        [said for _, said in sides],
        clusters,
        [pair.weight for pair in pairs],
    )
    theirs, ours = {pair.reference for pair in pairs}, {row.label for row in rows}
    confusion = {a: {b: 0 for b in labels if b in ours} for a in labels if a in theirs}
    for pair in pairs:
        confusion[str(pair.reference)][str(pair.judged.label)] += 1
    return {
        "n": len(pairs),
        "clusters": len(names),
        **{name: estimate._asdict() for name, estimate in found._asdict().items()},
        "confusion": confusion,
        "unjudged": dict(Counter(pair.reference for pair in labelled if not pair.judged.label)),
    }


def _difference(pair: Pair) -> Record:
    row = pair.judged
    labels = str(pair.reference), str(row.label)
    values = row.id, row.model, row.trial, *labels, row.prompt, row.response, row.where
    return dict(zip(DIFFERENCE, values, strict=True))
