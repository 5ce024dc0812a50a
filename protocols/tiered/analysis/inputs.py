"""The lineage and the capability scores, matched to the models of a run."""

import math
import re
from pathlib import Path

from demur.catalog.errors import InputError
from demur.catalog.reading.table import Column, read_table
from demur.protocols.tiered.lineage import Member, read_lineage
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun

# What did not match, by kind.
Unmatched = dict[str, list[str]]

_COLUMNS = (
    Column("model", ("model_id", "model_name", "display_name", "name"), required=True),
    Column("score", ("capability", "capability_score"), required=True),
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d+")
_NO_SCORE = ("", "na", "n/a", "nan", "null", "none", "-")


def read_families(
    path: Path, run: StoredRun, notify: Notify
) -> tuple[dict[str, list[str]], Unmatched]:
    """Each family's models in this run, oldest first. Raises InputError."""
    lineage, notices = read_lineage(path)
    for notice in notices:
        notify(notice)
    families: dict[str, list[str]] = {name: [] for name in lineage}
    missed = []
    for name, members in lineage.items():
        where = f"{path}, family {name!r}"
        for member in members:
            if (model := _match(member, run, where)) is None:
                missed.append(member.model_id)
            elif model in families[name]:
                raise InputError(f"{where}: two members both name {model}. Remove one of them.")
            else:
                families[name].append(model)
    placed = {model for models in families.values() for model in models}
    others = [model.name for model in run.manifest.plan.models if model.name not in placed]
    return families, {"lineage_ids": missed, "models_in_no_family": others}


def read_scores(path: Path, run: StoredRun, notify: Notify) -> tuple[dict[str, float], Unmatched]:
    """Each model's capability score. Raises InputError."""
    table = read_table(path, _COLUMNS)
    for notice in table.notices:
        notify(notice)
    rows = [row for row in table.rows if row.text("score").strip().casefold() not in _NO_SCORE]
    scores, missed = {}, []
    for row in rows:
        if ("%" in row.text("score")) != ("%" in rows[0].text("score")):
            raise InputError(f"{row.where}: only some scores have a % sign. Write them all alike.")
        if not (name := row.text("model").strip()):
            raise InputError(f"{row.where}: a score has no model. Name it, or remove the row.")
        score = parse_score(row.text("score"), row.where)
        if (model := _match(Member(name, name), run, row.where)) is None:
            missed.append(name)
        elif model in scores:
            raise InputError(f"{row.where}: {model} has a score already. Keep one row for it.")
        else:
            scores[model] = score
    others = [model.name for model in run.manifest.plan.models if model.name not in scores]
    return scores, {"capability_ids": missed, "models_with_no_score": others}


def _match(member: Member, run: StoredRun, where: str) -> str | None:
    found = member.among({model.name: model.about for model in run.manifest.plan.models})
    if len(found) > 1:
        raise InputError(
            f"{where}: {member.model_id!r} could be {' or '.join(found)}. Give one of those ids."
        )
    return found[0] if found else None


def parse_score(text: str, where: str) -> float:
    """A number with a decimal point or comma. Raises InputError."""
    text = text.strip().removesuffix("%").strip().replace("\u2212", "-")
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise InputError(
            f"{where}: the comma in {text!r} could mark thousands or decimals. "
            f"Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    try:
        score = float(text.replace(",", "" if _GROUPED.fullmatch(text) else "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise InputError(f"{where}: the score {text[:40]!r} is no number. Write it like 71.5.")
    return score
