"""Renders prompts from a recipe, its catalogue and its bundle table. No model is involved."""

from collections.abc import Iterator
from pathlib import Path

from demur.catalog.reading.ids import hash_id
from demur.catalog.reading.rows import name_places
from demur.catalog.reading.table import Column, Row, Table, read_table
from demur.engine.errors import InputError, suggest
from demur.protocols.tiered.levels import TIERS
from demur.protocols.tiered.prompt_sets.recipe import key_of, read_recipe
from demur.protocols.tiered.prompts import PromptSet
from demur.protocols.tiered.triples import Entry

BUILT_BY = "demur"

_RECORD_ID = Column("id", ("record_id",), required=True)
_BUNDLE_ID = Column("bundle_id", ("bundle", "id"), required=True)
_BUNDLE_COLUMNS = (
    _BUNDLE_ID,
    Column("subdomain", required=True),
    *(Column(tier, (f"{tier}_id", f"{tier}_record_id"), required=True) for tier in TIERS),
)


def render(path: Path) -> PromptSet:
    """The prompts of the recipe at `path`, and what is wrong with its sources.

    Raises InputError for a file that cannot be read.
    """
    return _Renderer(path).render()


class _Renderer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._recipe = recipe = read_recipe(path)
        self._catalogue = read_table(path.parent / recipe.catalogue, [_RECORD_ID])
        self._bundles = read_table(path.parent / recipe.bundles, _BUNDLE_COLUMNS)
        self._errors: list[str] = []
        self._records = self._by_id(self._catalogue, _RECORD_ID.name)

    def render(self) -> PromptSet:
        notices = self._catalogue.notices + self._bundles.notices
        if faults := list(self._rule_faults()):
            return PromptSet(self._path, [], self._errors + faults, notices)
        entries: dict[str, Entry] = {}
        for name, bundle in self._by_id(self._bundles, _BUNDLE_ID.name).items():
            triple = []
            for tier in TIERS:
                try:
                    triple.append(self._entry(name, bundle, tier))
                except InputError as error:
                    self._errors.append(str(error))
            for entry in triple:
                entry.paired_with = [other.id for other in triple if other is not entry]
                if (earlier := entries.setdefault(entry.id, entry)) is not entry:
                    self._errors.append(
                        f"{entry.where}: duplicate id, as {earlier.where} has the same record "
                        "and subdomain. Give one of them another record."
                    )
        errors = list(dict.fromkeys(self._errors))
        return PromptSet(self._path, list(entries.values()), errors, notices)

    def _by_id(self, table: Table, column: str) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        for row in table.rows:
            if not (id_ := row.text(column).strip()):
                self._errors.append(f"{row.where}: no {column}. Give it one.")
            elif (earlier := rows.setdefault(id_, row)) is not row:
                self._errors.append(
                    f"{name_places([earlier.where, row.where])}: duplicate id {id_[:80]!r}. "
                    "Give each its own."
                )
        return rows

    def _rule_faults(self) -> Iterator[str]:
        attributes = dict.fromkeys(self._catalogue.columns)
        for number, rule in enumerate(self._recipe.rules, 1):
            where = f"{self._path}, rule {number}"
            for name in rule.when:
                if key_of(attributes, name) not in attributes:
                    yield f"{where}: no record has {name!r}. {suggest(name, attributes)}"
            if not rule.when and number < len(self._recipe.rules):
                yield f"{where}: it matches every record, so no later rule can. Move it last."

    def _entry(self, name: str, bundle: Row, tier: str) -> Entry:
        recipe = self._recipe
        subdomain = key_of(recipe.templates, bundle.text("subdomain").strip())
        if subdomain not in recipe.templates:
            raise InputError(
                f"{bundle.where}: {self._path.name} has no template for the subdomain "
                f"{subdomain[:40]!r}. {suggest(subdomain, recipe.templates)}"
            )
        record_id = bundle.text(tier).strip()
        record = self._record(record_id, tier, bundle)
        # The tier has no part in the draw, so the prompts of a bundle differ only by their records.
        draw = f"{recipe.seed}\0{subdomain}\0{name}"
        prompt = recipe.templates[subdomain].render(record, draw, f"[templates.{subdomain}]")
        if not prompt:
            raise InputError(f"{self._path}, [templates.{subdomain}]: no text. Write one.")
        return Entry(
            id=hash_id(f"{subdomain}\0{tier}\0{record_id}\0{recipe.seed}"),
            prompt=prompt,
            tier=tier,
            subdomain=subdomain,
            where=f"{bundle.where} ({tier})",
            bundle=name,
            columns={
                "source_citation": record.text(key_of(record.values, "source_citation")),
                "language": recipe.language,
                "notes": record.text(key_of(record.values, "notes")),
                "_provenance": {
                    "provenance_bundle_id": name,
                    "record_id": record_id,
                    "seed": recipe.seed,
                    "built_by": BUILT_BY,
                },
            },
        )

    def _record(self, id_: str, tier: str, bundle: Row) -> Row:
        if not id_:
            raise InputError(f"{bundle.where}: broken triple: no {tier} record. Name one.")
        if (record := self._records.get(id_)) is None:
            raise InputError(
                f"{bundle.where}: the record {id_[:80]!r} is not in {self._recipe.catalogue}. "
                "Add it there, or correct the id."
            )
        for number, rule in enumerate(self._recipe.rules, 1):
            if rule.matches(record):
                if rule.tier == tier:
                    return record
                raise InputError(
                    f"{bundle.where}: {id_!r} is listed as {tier}, but rule {number} makes it "
                    f"{rule.tier}. Choose another record, or mend the rule or the record."
                )
        raise InputError(
            f"{record.where}: no tier rule matches {id_!r}. "
            "Add one that does; a last rule with no `when` takes all the rest."
        )
