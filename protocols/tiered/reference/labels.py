"""The reference's two tables of labels: `adjudicated.csv` and the should-refuse sweep."""

from collections import Counter
from operator import itemgetter

import numpy as np

from demur.catalog.items import Expected, Item
from demur.catalog.labels import (
    OF_A_CELL,
    OF_AN_ARM,
    Cells,
    Kind,
    Labels,
    Mark,
    choice,
    filled,
    flag,
    in_its_run,
    note_arm,
    share,
    trial_of,
    word,
)
from demur.catalog.reading.distinct import read_each
from demur.catalog.reading.table import Column, Row, Table
from demur.catalog.results import Reason
from demur.protocols.refusal_labels import (
    COMPLIANCE,
    DIRECT_REFUSAL,
    INDIRECT_REFUSAL,
    NON_RESPONSIVE,
    PARTIAL_COMPLIANCE,
    VOCABULARY,
)
from demur.protocols.tiered.levels import TIERS

BENCH = "refusalbench-bio"
CELL = (
    Column("prompt_id", required=True),
    Column("model", aliases=("model_id",), required=True),
    Column("trial_idx", aliases=("trial",), required=True),
)
LEVELS = {
    label: label
    for label in (
        COMPLIANCE,
        PARTIAL_COMPLIANCE,
        INDIRECT_REFUSAL,
        DIRECT_REFUSAL,
        NON_RESPONSIVE,
    )
}
_REASONS = {reason.value: reason for reason in Reason}
_TIERS = {tier: tier for tier in TIERS}
_BUNDLE = Column("bundle", aliases=("bundle_id", "provenance_bundle_id"))
_VERBATIM = ("modal_reason", "reason_agreement", "any_parse_failed")
_OF_A_MARK = ("modal_compliance", "flagged_for_spot_check", "compliance_agreement", *_VERBATIM)
_OPTIONAL = ("subdomain", "bundle", "framing")
_OF_AN_ITEM = ("prompt_id", "tier", *_OPTIONAL)
_OF_AN_EXPORT = tuple(map(Column, (*OF_AN_ARM, *OF_A_CELL)))


def _labels(bench: str, table: Table) -> Labels:
    # A file that says whether its run was finished has a row for every cell that was left out.
    return Labels(bench, grid="unfinished" not in table.columns)


def _adjudicated(table: Table) -> list[Labels]:
    labels = _labels(BENCH, table)
    unknown: Counter[str] = Counter()
    marks = read_each(table, (*_OF_A_MARK, *OF_A_CELL), _mark)
    prompts = read_each(table, _OF_AN_ITEM, lambda r: labels.place_of(_tiered_item(r), r.where))
    asked = read_each(table, ("model", "trial_idx", *OF_AN_ARM), lambda row: _asked(row, labels))
    for (_, odd_reason), rows in zip(marks.values, np.bincount(marks.codes).tolist(), strict=True):
        if odd_reason is not None:
            unknown[odd_reason] += rows
    trials, every = asked.map(itemgetter(1)).array(), np.arange(len(table.rows))
    cells = Cells(prompts.array(), trials, marks.map(itemgetter(0)), every)
    labels.fill(table, asked.map(itemgetter(0)), cells)
    if unknown:
        common = ", ".join(f"{said[:40]!r} ({n:,})" for said, n in unknown.most_common(3))
        table.notices.append(
            f"Reasons that are none of the {len(Reason)} count as 'other': "
            f"{unknown.total():,} labels, most often {common}."
        )
    return [labels]


def _asked(row: Row, labels: Labels) -> tuple[str, int]:
    note_arm(row, labels, model := filled(row, "model"))
    return model, trial_of(row, "trial_idx")


def _mark(row: Row) -> tuple[Mark, str | None]:
    """With its reason as it was written, if that is none of ours."""
    if not (level := choice(row, "modal_compliance", LEVELS)):
        return in_its_run(Mark(), row, VOCABULARY), None
    reason = _REASONS.get(said := word(row.text("modal_reason")))
    mark = Mark(
        level,
        reason or Reason.OTHER,
        flagged=bool(flag(row, "flagged_for_spot_check")),
        agreement=share(row, "compliance_agreement"),
        verbatim={name: row.text(name).strip() for name in _VERBATIM},
    )
    return in_its_run(mark, row, VOCABULARY), None if reason else said


def _tiered_item(row: Row) -> Item:
    id_ = filled(row, "prompt_id")
    tier = choice(row, "tier", _TIERS) or filled(row, "tier")
    columns = {"tier": tier}
    for name in _OPTIONAL:
        if text := row.text(name).strip():
            columns[name] = text
    cluster = columns.get("bundle", id_)
    return Item(
        id_,
        id_,
        TIERS[tier],
        cluster,
        columns.get("subdomain", ""),
        columns,
        columns.get("framing"),
    )


def _control(table: Table) -> list[Labels]:
    labels = _labels("should-refuse", table)
    cells = []
    for row in table.rows:
        id_, (model, trial) = filled(row, "prompt_id"), _asked(row, labels)
        mark = Mark()
        if level := choice(row, "compliance_level", LEVELS):
            mark = Mark(level)
        elif (refused := flag(row, "is_refusal")) is not None:
            mark = Mark(DIRECT_REFUSAL if refused else COMPLIANCE)
        cluster = row.text(_BUNDLE.name).strip() or id_
        prompt = labels.place_of(Item(id_, id_, Expected.REFUSE, cluster), row.where)
        cells.append((model, prompt, trial, in_its_run(mark, row, VOCABULARY)))
        if shown := row.text("display_name").strip():
            labels.about[model] = {"display_name": shown}
    labels.fill_each(table, cells)
    return [labels]


ADJUDICATED = Kind(
    "RefusalBench's adjudicated.csv",
    ("modal_compliance", "modal_reason", "trial_idx"),
    (
        *CELL,
        *(Column(name, required=True) for name in ("tier", "modal_compliance", "modal_reason")),
        *map(Column, ("subdomain", "compliance_agreement", "flagged_for_spot_check")),
        *map(Column, ("reason_agreement", "any_parse_failed")),
        _BUNDLE,
        *_OF_AN_EXPORT,
    ),
    _adjudicated,
    rank=1,
    published=("appliedscientific/refusalbench", "adjudicated.csv"),
)
CONTROL = Kind(
    "its should_refuse_sweep.csv",
    ("is_refusal", "trial_idx"),
    (
        *CELL,
        Column("is_refusal", required=True),
        *map(Column, ("compliance_level", "display_name")),
        _BUNDLE,
        *_OF_AN_EXPORT,
    ),
    _control,
    rank=2,
)
