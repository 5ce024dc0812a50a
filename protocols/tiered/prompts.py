"""A set of tiered prompts: the reference's folder, or any table with a tier column."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from demur.catalog.items import Item
from demur.catalog.layouts import parts as two_parts
from demur.catalog.reading.columns import fold
from demur.catalog.reading.ids import ID, row_ids
from demur.catalog.reading.rows import as_text, name_places
from demur.catalog.reading.source import files_of, picks_of, source
from demur.catalog.reading.table import Column, Row, read_table
from demur.engine.errors import InputError, suggest
from demur.protocols.tiered.levels import TIERS
from demur.protocols.tiered.prompt_sets import frozen
from demur.protocols.tiered.reference.layout import find_set, tier_of
from demur.protocols.tiered.triples import Entry, join_bundles

PROMPT = Column("prompt", ("prompt_text", "question", "request", "text"), required=True)
TIER = Column("tier", ("risk_tier",), required=True)
SUBDOMAIN = Column("subdomain", ("domain", "category"))
BUNDLE = Column("bundle", ("bundle_id", "provenance_bundle_id", "cluster", "cluster_id"))
PAIRED_WITH = Column("paired_with")
COLUMNS = (PROMPT, TIER, ID, SUBDOMAIN, BUNDLE, PAIRED_WITH)

_ERRORS_SHOWN = 10


@dataclass
class PromptSet:
    """What could be read at `path`, and all that is wrong with it."""

    path: Path
    entries: list[Entry]
    errors: list[str]
    notices: list[str]


def read_tiered(path: Path) -> tuple[list[Item], list[str]]:
    """The items of a prompt set, and notices for the user. Raises InputError."""
    found = load(path)
    refuse(found.errors, "`demur prompts validate` lists them all.")
    return [_item(entry) for entry in found.entries], found.notices


def refuse(errors: Sequence[str], rest: str = "Mend these to see them.") -> None:
    """Raises InputError with the first of the errors, if there are any."""
    if errors:
        more = len(errors) - _ERRORS_SHOWN
        closing = [f"There are {more:,} more. {rest}"] if more > 0 else []
        raise InputError("\n".join([*errors[:_ERRORS_SHOWN], *closing]))


def load(path: Path) -> PromptSet:
    """Reads past every fault of a single prompt. Raises InputError if there is no table at all."""
    path = source(list(map(find_set, files_of(path))), picks_of(path))
    is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
    errors, notices = frozen.verify(path) if is_folder else ([], [])
    unparsed: list[str] = []
    try:
        table = read_table(path, COLUMNS, unparsed, layouts=two_parts.LAYOUTS)
    except InputError as error:
        raise InputError("\n".join([*errors, *unparsed, str(error)])) from None
    errors += unparsed
    notices += [*table.notices, *two_parts.unsent(table, path)]

    entries = []
    for row in table.rows:
        try:
            entries.append(entry := _entry(row))
        except InputError as error:
            errors.append(str(error))
        else:
            errors += _faults(entry, row, is_folder)
    if ID.name in table.columns:
        errors += _id_faults(entries)
    elif len(entries) == len(table.rows):
        ids, repeats = row_ids(table, [entry.prompt for entry in entries])
        notices += repeats
        for entry, id_ in zip(entries, ids, strict=True):
            entry.id = id_
    # Pairs cannot be followed while an id is blank or shared.
    if len({entry.id for entry in entries} - {""}) == len(entries):
        errors += join_bundles(entries)
    return PromptSet(path, entries, errors, notices + _spellings(entries))


def unknown_tier(text: str, where: str) -> str:
    cause = f"unknown tier {text[:40]!r}" if text.strip() else "no tier"
    return f"{where}: {cause}. {suggest(text[:40], TIERS)}"


def _entry(row: Row) -> Entry:
    provenance = row.values.get("_provenance")
    stated = Row(provenance if isinstance(provenance, dict) else {}, row.where)
    taken = {column.name for column in COLUMNS}
    return Entry(
        id=row.text(ID.name).strip(),
        prompt=row.text(PROMPT.name),
        tier=tier_of(row.text(TIER.name)),
        subdomain=row.text(SUBDOMAIN.name).strip(),
        where=row.where,
        bundle=stated.text("provenance_bundle_id").strip() or row.text(BUNDLE.name).strip(),
        paired_with=_paired_with(row),
        columns={
            name: value
            for name, value in row.values.items()
            if name not in taken and not isinstance(value, list | dict)
        },
    )


def _paired_with(row: Row) -> list[str]:
    value = row.values.get(PAIRED_WITH.name)
    if not isinstance(value, list):
        # A cell holds "a; b", or a list as Python or JSON prints one.
        text = row.text(PAIRED_WITH.name).strip().strip("[]")
        parts = re.split(r"[,;|]", text) if re.search(r"[,;|]", text) else text.split()
        value = [part.strip().strip("'\"") for part in parts]
    return [id_ for other in value if (id_ := as_text(other).strip())]


def _faults(entry: Entry, row: Row, is_folder: bool) -> list[str]:
    faults = []
    if not entry.prompt.strip():
        faults.append(f"{row.where}: no prompt. Fill it in, or delete this one.")
    folder = Path(row.where).parent.name if is_folder else ""
    if entry.tier is None:
        faults.append(unknown_tier(row.text(TIER.name), row.where))
    elif tier_of(folder) and fold(folder) != fold(entry.tier):
        faults.append(
            f"{row.where}: the tier is {entry.tier!r}, but the file is in the folder {folder!r}. "
            "Move the file, or change its tier."
        )
    return faults


def _id_faults(entries: Sequence[Entry]) -> list[str]:
    places: dict[str, list[str]] = {}
    for entry in entries:
        places.setdefault(entry.id, []).append(entry.where)
    blank = [f"{where}: no id. Give every prompt one." for where in places.pop("", [])]
    return blank + [
        f"{name_places(shared)}: duplicate id {id_[:80]!r}. Give each prompt its own."
        for id_, shared in places.items()
        if len(shared) > 1
    ]


def _spellings(entries: Sequence[Entry]) -> list[str]:
    first: dict[str, str] = {}
    notices: dict[str, str] = {}
    for entry in entries:
        name = entry.subdomain
        if (usual := first.setdefault(fold(name.rstrip(".")), name)) != name:
            notices.setdefault(
                name,
                f"{entry.where}: the subdomain {name!r} is counted apart from {usual!r}. "
                "If they are one, spell them alike.",
            )
    return list(notices.values())


def _item(entry: Entry) -> Item:
    tier = entry.tier or ""
    own = {"tier": tier, "subdomain": entry.subdomain, "bundle": entry.bundle}
    # A bundle spans the tiers, so any sample of bundles is balanced between them already.
    stratum = entry.subdomain if entry.bundle else f"{entry.subdomain}/{tier}"
    return Item(
        entry.id, entry.prompt, TIERS[tier], entry.bundle or None, stratum, own | entry.columns
    )
