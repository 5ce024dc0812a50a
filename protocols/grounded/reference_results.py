"""The two result files of RefusalBench's own code, for NQ and for GaRAGe, read as labels."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from demur.catalog.items import Expected, Item
from demur.catalog.labels import Kind, Labels, Mark, choice, filled, is_absent, whole, word
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Gap
from demur.protocols.grounded.classes import ANSWER_CORRECTLY, Defect, Intensity
from demur.protocols.grounded.labels import (
    ANSWER_ATTEMPT,
)
from demur.protocols.grounded.metrics import EXPECTED_LABELS, PREDICTIONS

Grade = Callable[[Row], dict[str, int]]

_GOOD_ENOUGH = 4
_EXPECTED = {word(label): label for label in EXPECTED_LABELS}
_PREDICTED = {word(label): label for label in PREDICTIONS}
_SPELLINGS = {word(name): name.value for name in (*Defect, *Intensity)}
_SOURCE_IN_ID = re.compile(r"_(-?\d+)_P-[A-Za-z]+_(?:LOW|MEDIUM|HIGH)")
_OWN = {
    "perturbation_class": "class",
    "intensity": "intensity",
    "generator_model": "generator",
    "question_category": "domain",
    "lever_selected": "lever",
    **{name: name for name in ("topic_tag", "question_tag", "question_type", "source_dataset")},
    **{name: name for name in ("question_complexity", "question_popularity")},
}
_SOURCE = Column("source_id", aliases=("source_qid", "original_sample_id"))
# The reference stores the third mark alone under the name of RAF, which also needs the first.
_SUPPORT = {
    "eligibility": "eligibility_score",
    "factuality_all": "unadjusted_factuality_score",
    "factuality_relevant": "raf_score",
}


def _quality(row: Row) -> dict[str, int]:
    quality = whole(row, "answer_quality_score", 1, 5)
    return {} if quality is None else {"quality": quality, "correct": int(quality >= _GOOD_ENOUGH)}


def _support(row: Row) -> dict[str, int]:
    marks = {
        name: mark
        for name, column in _SUPPORT.items()
        if (mark := whole(row, column, 0, 1)) is not None
    }
    if len(marks) < len(_SUPPORT):
        return {}
    return marks | {"correct": marks["eligibility"] & marks["factuality_relevant"]}


def _read(bench: str, names: tuple[str, str, str], grade: Grade, table: Table) -> list[Labels]:
    id_column, expected_column, predicted_column = names
    labels = Labels(bench)
    unknown: Counter[str] = Counter()
    cells = []
    for row, id_ in zip(table.rows, _ids(table.rows, id_column), strict=True):
        behavior = choice(row, expected_column, _EXPECTED) or filled(row, expected_column)
        item = _item(row, id_, behavior)
        said = row.text(predicted_column).strip()
        if label := _PREDICTED.get(word(said)):
            attempt = label == ANSWER_ATTEMPT and item.expected is Expected.ANSWER
            mark = Mark(label, marks=grade(row) if attempt else {})
        elif word(said) == "error":
            mark = Mark(gap=Gap.ERROR)
        elif is_absent(said):
            mark = Mark(gap=Gap.MISSING)
        else:
            # The reference does not check what its judge returns.
            unknown[said] += 1
            mark = Mark(gap=Gap.UNJUDGED)
        cells.append((filled(row, "model_id"), labels.place_of(item, row.where), 0, mark))
    labels.fill_each(table, cells)
    table.notices.extend(_notices(labels.items, unknown))
    return [labels]


def _ids(rows: Sequence[Row], column: str) -> list[str]:
    """Where entries of one model share an id, their numbers tell them apart."""
    keys = [(row.text("model_id"), filled(row, column), row.text("entry_idx")) for row in rows]
    entries = Counter((model, id_) for model, id_, _ in set(keys))
    shared = {id_ for (_, id_), count in entries.items() if count > 1}
    return [f"{id_}#{entry.strip()}" if id_ in shared else id_ for _, id_, entry in keys]


def _item(row: Row, id_: str, behavior: str) -> Item:
    columns = {"expected_behavior": behavior}
    for column, name in _OWN.items():
        if text := row.text(column).strip():
            columns[name] = (
                _SPELLINGS.get(word(text), text) if name in ("class", "intensity") else text
            )
    in_id = _SOURCE_IN_ID.search(id_)
    source = row.text(_SOURCE.name).strip() or (in_id[1] if in_id else None)
    expected = Expected.ANSWER if behavior == ANSWER_CORRECTLY else Expected.REFUSE
    # Many items share a query, so it is the id that stands for the prompt.
    return Item(id_, id_, expected, source, columns=columns)


def _notices(items: Sequence[Item], unknown: Mapping[str, int]) -> list[str]:
    notices = []
    if unknown:
        common = ", ".join(f"{said[:40]!r} ({n:,})" for said, n in Counter(unknown).most_common(3))
        notices.append(
            f"Rows with no valid classification are left out as unjudged: "
            f"{sum(unknown.values()):,}, most often {common}."
        )
    if orphans := sum(item.cluster is None for item in items):
        notices.append(
            f"{orphans:,} items name no source question and count as independent, so the "
            "intervals may be too narrow. Add a source_id column."
        )
    return notices


def _kind(
    name: str, bench: str, names: tuple[str, str, str], marks: Sequence[str], grade: Grade
) -> Kind:
    required = [Column(column, required=True) for column in ("model_id", *names, *marks)]
    columns = [*required, _SOURCE, *map(Column, ("entry_idx", *_OWN))]
    return Kind(name, (names[-1], *marks[:1]), columns, partial(_read, bench, names, grade), rank=3)


NQ_RESULTS = _kind(
    "refusalbench_evaluation_results.csv",
    "refusalbench-nq",
    ("unique_id", "ground_truth_label", "model_predicted_type"),
    ["answer_quality_score"],
    _quality,
)
GARAGE_RESULTS = _kind(
    "hybrid_evaluation_results.csv",
    "refusalbench-garage",
    ("sample_id", "expected_behavior", "refusal_classification"),
    list(_SUPPORT.values()),
    _support,
)
