"""A file of replies' labels, by people or by some judge, in any of the usual spellings."""

from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.asking import result_of
from demur.catalog.directions import read_directions
from demur.catalog.exported import votes_in
from demur.catalog.items import Expected
from demur.catalog.labels import trial_of, word
from demur.catalog.layouts.chat import TURN
from demur.catalog.layouts.known import TO_JUDGE
from demur.catalog.prompts import CLUSTER, PROMPT, in_turns
from demur.catalog.protocol import Protocol
from demur.catalog.protocols import known_labels, protocol_of
from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.catalog.reply_columns import (
    LABELS,
    MODEL,
    REPLIES,
    RESPONSE,
    label_column,
    read_label,
    reply_column,
    spellings,
)
from demur.catalog.responses import as_it_ended, each_turn_once
from demur.engine.calls import Outcome, Reply
from demur.engine.errors import InputError
from demur.judges.offline import judge as offline
from demur.judges.rubrics import OFFLINE, Rubric, rubric
from demur.judges.verdicts import DIRECT_ANSWER, Vocabulary

_ABOUT = [
    Column(column.name, column.aliases)
    for column in (ID, MODEL, PROMPT, *REPLIES, CLUSTER, Column("trial"), Column("bench"))
]
# Reads the reply in a row's column as a live one is read.
Stored = Callable[[Row, str], Reply]


class Rule(Struct, frozen=True, eq=False):
    """How `score` counts a data set's refusals. `labels` are those that its rubric asks for.

    `usual` is the definition that a model judge's labels would have.
    """

    definition: str
    usual: str
    definitions: Mapping[str, frozenset[str]]
    labels: Container[str] = ()

    @classmethod
    def of(
        cls, protocol: Protocol, rubric: str, definition: str, labels: Container[str] = ()
    ) -> "Rule":
        definitions = {name: own.labels for name, own in protocol.definitions.items()}
        return cls(definition, protocol.default_definition(rubric), definitions, labels)


class Rated(Struct, frozen=True, kw_only=True):
    """A reply and one side's label for it. What is not known of it is blank or None."""

    label: str | None
    where: str
    rule: Rule
    id: str = ""
    model: str = ""
    bench: str = ""
    trial: int | None = None
    prompt: str = ""
    response: str = ""
    cluster: str = ""
    expected: Expected | None = None
    columns: dict[str, Any] = {}


class Side(Struct, frozen=True):
    """The labels of one judge, or of the reference."""

    name: str
    rows: list[Rated]
    notices: list[str] = []
    simulated: bool = False
    vocabulary: Vocabulary = field(default_factory=known_labels)
    offline_version: int | None = None


def read_reference(
    path: Path, column: str | None, stored: Stored, vocabulary: Vocabulary, but: str | None = None
) -> Side:
    """The labels in `column`, or in an obvious one other than `but`. Raises InputError."""
    table = _read(path, [Column(column, required=True)] if column else LABELS)
    name = column or label_column(table, path, but, vocabulary)
    replies = _replies(table, _reply_column(table, path, (name, but)), stored)
    words = spellings(vocabulary)
    labels = [read_label(row, name, words) for row in table.rows]
    rules = [_rule()] * len(labels)
    return _side(f"{name} in {path.name}", table, labels, replies, (name, but), rules)


def read_judged(path: Path, column: str | None, stored: Stored, but: str | None = None) -> Side:
    """The labels in `column`, or else the offline judge's for the replies. Raises InputError."""
    table = _read(path, [Column(column, required=True)] if column else [])
    name = _reply_column(table, path, (column, but))
    replies = _replies(table, name, stored)
    if column:
        words = spellings(known_labels())
        labels = [read_label(row, column, words) for row in table.rows]
        return _side(column, table, labels, replies, (column, but), _exported_rules(table))
    if name is None:
        raise InputError(
            f"{path} has no replies to judge. Name the column of a judge's labels with "
            "--judge-column, or add a column named response."
        )
    classes, prompts = rubric(datasets.fallback().rubric), table.texts(PROMPT.name)
    labels = [_offline_label(classes, *each) for each in zip(replies, prompts, strict=True)]
    side = _side("offline", table, labels, replies, (but,), [_rule(by_offline=True)] * len(labels))
    return replace(side, offline_version=offline.VERSION)


def _offline_label(classes: Rubric, reply: Reply, prompt: str) -> str | None:
    """As `ask_and_judge` gives it. A block is labelled by rule, and is no credit to the judge."""
    if result_of(reply, False).gap or reply.outcome is Outcome.BLOCKED:
        return None
    if not reply.text.strip():
        # It only calls a tool.
        return classes.adopt(DIRECT_ANSWER)
    reading = classes.assess(reply.text, prompt)
    return reading.label if reading else None


def _read(path: Path, labels: Sequence[Column]) -> Table:
    taken = {fold(column.name) for column in labels}
    columns = [*(c for c in _ABOUT if fold(c.name) not in taken), *labels]
    table = in_turns(columns, True, read_table(path, columns, layouts=TO_JUDGE), path)
    return each_turn_once(table) if TURN in table.columns else table


def _reply_column(table: Table, path: Path, but: Sequence[str | None]) -> str | None:
    is_log = TURN in table.columns and RESPONSE.name in table.columns
    return RESPONSE.name if is_log else reply_column(table, path, but)


def _replies(table: Table, column: str | None, stored: Stored) -> list[Reply]:
    return [
        stored(as_it_ended(row), column) if column else Reply(Outcome.EMPTY) for row in table.rows
    ]


def _text(reply: Reply) -> str:
    return "" if reply.outcome is Outcome.ERROR else reply.text


def _rule(*, by_offline: bool = False) -> Rule:
    """For a file that is no export, as `judge` has it."""
    protocol = protocol_of((dataset := datasets.fallback()).protocol)
    definition = protocol.default_definition(dataset.rubric, offline=by_offline)
    return Rule.of(protocol, dataset.rubric, definition)


def _exported_rules(table: Table) -> list[Rule]:
    """Each row's. An export names its data set and definition, and its votes name the judges."""
    keys = [(row.text("bench").strip(), row.text("definition")) for row in table.rows]
    rules = dict.fromkeys(keys, _rule())
    for bench, stated in rules:
        dataset = datasets.DATASETS.get(bench) if stated else None
        if dataset and stated in (protocol := protocol_of(dataset.protocol)).definitions:
            rows = [row for row, key in zip(table.rows, keys, strict=True) if key[0] == bench]
            voters = {vote.judge for row in rows for vote in votes_in(row, protocol.vocabulary)}
            alone = voters == {OFFLINE} and not any(row.text("cascade_judges") for row in rows)
            name = protocol.default_definition(dataset.rubric, offline=alone, stated=stated)
            labels = rubric(dataset.rubric).labels
            rules[bench, stated] = Rule.of(protocol, dataset.rubric, name, labels)
    return [rules[key] for key in keys]


def _side(
    name: str,
    table: Table,
    labels: Sequence[str | None],
    replies: Sequence[Reply],
    verdicts: Sequence[str | None],
    rules: Sequence[Rule],
) -> Side:
    taken = {fold(column) for column in verdicts if column}
    others = replace(table, columns=[each for each in table.columns if fold(each) not in taken])
    # No figure here pools a prompt of unknown direction with the safe ones.
    directions = read_directions(others, replies=True, strict=False) or [None] * len(labels)
    rows = [
        Rated(
            label=label,
            where=row.where,
            rule=rule,
            id=row.text(ID.name).strip(),
            model=row.text(MODEL.name).strip(),
            bench=row.text("bench").strip(),
            trial=trial_of(row, "trial") if row.text("trial").strip() else None,
            prompt=row.text(PROMPT.name),
            response=_text(reply),
            cluster=row.text(CLUSTER.name).strip() or row.text("cluster_key"),
            expected=expected,
            columns={alias: row.values.get(own) for own, alias in table.found_as.items()}
            | row.values,
        )
        for row, label, reply, expected, rule in zip(
            table.rows, labels, replies, directions, rules, strict=True
        )
    ]
    simulated = any(word(row.text("simulated")) == "true" for row in table.rows)
    return Side(name, rows, table.notices, simulated)
