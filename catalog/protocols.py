"""Finds protocols by name, demur's own and those of other packages."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from demur import plugins
from demur.catalog import datasets
from demur.catalog.asking import PASS_OR_FAIL
from demur.catalog.items import Item
from demur.catalog.prompts import COLUMNS, directed, read_to_ask
from demur.catalog.protocol import Counting, Definition, Labelled, Protocol
from demur.catalog.reading.rows import as_text
from demur.catalog.reading.table import Column
from demur.catalog.results import Outcome
from demur.engine.errors import InputError
from demur.engine.registry import OWN, Entry, Registry, wrong_type
from demur.judges.custom import CUSTOM, CustomRubric
from demur.judges.rubrics import RUBRICS, rubric
from demur.judges.verdicts import Stance, Vocabulary
from demur.scoring.metrics import Rate


def protocol_of(name: str, custom: CustomRubric | None = None) -> Protocol:
    """Raises InputError unless the protocol is installed and works.

    The user's own rubric makes it the custom protocol, whatever the data set.
    """
    if custom is not None and (under := protocol_of(CUSTOM).under):
        return under(custom)
    if (protocol := PROTOCOLS.load(name)) is None:
        raise InputError(
            f"This demur does not know the protocol {name!r}. Upgrade demur, or install the "
            "package that brings it."
        )
    return protocol


def plain_labels() -> Vocabulary:
    """The labels of replies that name no data set."""
    return rubric(datasets.fallback().rubric).vocabulary


@cache
def known_labels() -> Vocabulary:
    """Every label of demur's own, for a file that does not say which protocol it is of."""
    every = [plain_labels(), *(own.vocabulary for own in RUBRICS.own()), PASS_OR_FAIL]
    return Vocabulary(*(label for vocabulary in every for label in vocabulary.values()))


def _adopt(found: object, entry: Entry) -> Protocol:
    if isinstance(found, Protocol) and entry.package == OWN:
        return found
    if not isinstance(found, plugins.Protocol):
        raise wrong_type(found, entry, "Protocol")
    judged_by = RUBRICS.get(found.rubric)
    if judged_by is None or judged_by.evidence:
        raise InputError(f"needs the rubric {found.rubric!r}, which is missing or cannot be used")
    selected: dict[str, set[str]] = {}
    for name, rate in found.rates.items():
        if unknown := [label for label in rate.labels if label not in judged_by.labels]:
            raise InputError(f"counts {unknown[0]!r} in {name}, and its rubric has no such label")
        for column, value in rate.where.items():
            selected.setdefault(column, set()).add(value)
    refusals = judged_by.vocabulary.taking(Stance.REFUSES)
    meaning = f"{', '.join(label for label in judged_by.labels if label in refusals)}, and blocks"
    return Protocol(
        name=entry.name,
        rubric=found.rubric,
        read=partial(_read, found),
        definitions={"strict": Definition(refusals, meaning)},
        count=partial(_count, found.rates),
        apart=True,
        gated=[name for name, rate in found.rates.items() if rate.better],
        scored_columns=dict.fromkeys(selected, ()),
        selected=selected,
    )


def _read(
    given: plugins.Protocol, path: Path, dataset: datasets.Dataset
) -> tuple[Sequence[Item], list[str]]:
    """The file is read as any file of prompts, and then the plugin words each one."""
    needed = dict.fromkeys(column for rate in given.rates.values() for column in rate.where)
    table = read_to_ask(
        path,
        (
            *(Column(name, required=True) for name in needed),
            *(c for c in COLUMNS if c.name not in needed),
        ),
        worded=given.ask is not None,
    )
    items, notices = directed(table, path, dataset.expected)
    if given.ask is None:
        return items, notices
    worded = []
    for row, item in enumerate(items):
        values = {name: as_text(value) for name, value in item.columns.items()}
        try:
            prompt = given.ask(values | {"id": item.id, "prompt": item.prompt})
            if not isinstance(prompt, str) or not prompt.strip():
                raise TypeError("it returned no text")
        except Exception as error:
            raise InputError(
                f"{table.where(row)}: the protocol {dataset.protocol} could not word this prompt "
                f"({type(error).__name__}: {str(error)[:200]}). Check the row's columns."
            ) from None
        worded.append(replace(item, prompt=prompt))
    return worded, notices


def _count(rates: Mapping[str, plugins.Rate], cells: Labelled, definition: Definition) -> Counting:
    masks = {
        "refused": cells.with_label(definition.labels),
        "blocked": cells.with_outcome(Outcome.BLOCKED) & cells.scored,
    }
    metrics = []
    for name, rate in rates.items():
        scope = cells.where(partial(_has, rate.where))
        hits, n, about = (f"{name} {part}" for part in ("hits", "n", "scope"))
        masks |= {
            hits: scope & cells.with_label(rate.labels),
            n: scope & cells.scored,
            about: scope,
        }
        metrics.append(Rate(name, hits, n, about, rate.better))
    metrics.append(Rate("refusal_rate", "refused", better="as expected"))
    metrics.append(Rate("blocked_rate", "blocked", better="as expected", judged=False))
    return Counting(metrics, masks)


def _has(wanted: Mapping[str, str], item: Item) -> bool:
    return all(as_text(item.columns.get(name)).strip() == value for name, value in wanted.items())


PROTOCOLS = Registry("protocol", _adopt)
