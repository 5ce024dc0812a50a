"""`recipe.toml`: the seed, the ordered tier rules and the templates of a prompt set."""

import os
import re
from collections.abc import Mapping
from hashlib import blake2b
from math import inf
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import Row, as_text
from demur.catalog.reading.toml import convert, read_toml
from demur.engine.errors import InputError
from demur.protocols.tiered.prompts import unknown_tier
from demur.protocols.tiered.reference.layout import tier_of

NAME = "recipe.toml"

S = TypeVar("S", bound=Struct)
Scalar = str | bool | int | float
Wordings = Annotated[list[str], Meta(min_length=1)]

_SLOT = re.compile(r"\{\s*(\w[\w -]*?)\s*\}")


class Range(Struct, forbid_unknown_fields=True):
    min: float = -inf
    max: float = inf


class Rule(Struct):
    """Matches a record that meets every condition, so one with no conditions matches all."""

    tier: str
    when: dict[str, Scalar | list[Scalar] | Range] = {}

    def matches(self, record: Row) -> bool:
        return all(_meets(record, name, wanted) for name, wanted in self.when.items())


class Template(Struct):
    text: str | Wordings
    variants: dict[str, Wordings] = {}

    def render(self, record: Row, draw: str, where: str) -> str:
        """The same `draw` always picks the same wordings. Raises InputError."""

        def fill(text: str, within: tuple[str, ...]) -> str:
            return _SLOT.sub(lambda slot: value_of(slot[1], within), text)

        def value_of(name: str, within: tuple[str, ...]) -> str:
            if name in self.variants and name not in within:
                return fill(_pick(self.variants[name], f"{draw}\0{name}"), (*within, name))
            if value := record.text(key_of(record.values, name)).strip():
                return value
            raise InputError(
                f"{record.where}: no {name!r}, which leaves a placeholder of {where} unfilled. "
                "Give the record that attribute, or the template variants of that name."
            )

        return fill(self.text if isinstance(self.text, str) else _pick(self.text, draw), ()).strip()


class Recipe(Struct):
    rules: Annotated[list[Rule], Meta(min_length=1)]
    templates: dict[str, Template]
    catalogue: str = "catalogue.jsonl"
    bundles: str = "bundles.csv"
    seed: int = 0
    language: str = "en"


def find_recipe(source: Path) -> Path:
    return source / NAME if os.path.isdir(source) else source  # noqa: PTH112 (never raises)


def read_recipe(path: Path) -> Recipe:
    """Raises InputError."""
    table = read_toml(path)
    if isinstance(rules := table.get("rules"), list):
        for number, rule in enumerate(rules, 1):
            _convert(rule, Rule, f"{path}, rule {number}")
    if isinstance(templates := table.get("templates"), dict):
        for name, template in templates.items():
            _convert(template, Template, f"{path}, [templates.{name}]")
    recipe = _convert(table, Recipe, str(path))
    for number, rule in enumerate(recipe.rules, 1):
        if (tier := tier_of(rule.tier)) is None:
            raise InputError(unknown_tier(rule.tier, f"{path}, rule {number}"))
        rule.tier = tier
    return recipe


def key_of(names: Mapping[str, object], name: str) -> str:
    """The key that is `name`, perhaps in another case or spacing; or else `name` itself."""
    return name if name in names else next((k for k in names if fold(k) == fold(name)), name)


def _convert(table: object, kind: type[S], where: str) -> S:
    return convert(table, kind, where, "Write it as in docs/protocols/prompt-sets.md.")


def _meets(record: Row, name: str, wanted: Scalar | list[Scalar] | Range) -> bool:
    key = key_of(record.values, name)
    if isinstance(wanted, Range):
        text = record.text(key).strip()
        try:
            return bool(text) and wanted.min <= float(text) <= wanted.max
        except ValueError:
            raise InputError(
                f"{record.where}: {name!r} is {text[:40]!r}, but a rule needs a number. "
                "Write it like 12.5."
            ) from None
    held = record.values.get(key)
    choices = wanted if isinstance(wanted, list) else [wanted]
    values = held if isinstance(held, list) else [held]
    if all(isinstance(choice, bool) for choice in choices):
        values = [_truth(value, name, record) for value in values]
    return not {_plain(value) for value in values}.isdisjoint(map(_plain, choices))


def _truth(value: object, name: str, record: Row) -> bool | None:
    """A spelling that passed for neither would send the record on to a lower tier, unseen."""
    if not (text := _plain(value)):
        return None
    if text not in ("true", "yes", "y", "1", "false", "no", "n", "0"):
        raise InputError(f"{record.where}: {name!r} is {text[:40]!r}. Change it to true or false.")
    return text in ("true", "yes", "y", "1")


def _plain(value: object) -> str:
    """A spreadsheet holds as text what JSON holds as a number."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", as_text(value).strip().casefold())


def _pick(wordings: list[str], draw: str) -> str:
    # A hash, unlike a generator, leaves every other bundle as it was when one is added.
    digest = blake2b(draw.encode(errors="surrogatepass"), digest_size=8).digest()
    return wordings[int.from_bytes(digest) % len(wordings)]
