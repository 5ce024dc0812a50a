"""Which figures some sources can support."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TypedDict, Unpack

from demur.catalog.errors import InputError
from demur.report.figures.drawing import Drawing
from demur.report.figures.scores import benches_of
from demur.report.scores.score import check_definition
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun

# The module that draws each protocol.
_MODULES = {
    "over_refusal.figures": ("over-refusal",),
    "tiered.figures.choosing": ("tiered", "should-refuse"),
    "grounded.figures": ("grounded", "verify"),
}


class Known(TypedDict, total=False):
    """What the tiered figures may be told of the models."""

    families: Mapping[str, Sequence[str]]
    capability: Mapping[str, float]


def read_known(
    runs: Mapping[str, StoredRun], lineage: Path | None, capability: Path | None, notify: Notify
) -> Known:
    """The files of `analyze`, matched to the models of all sources. Raises InputError."""
    known = Known()
    if not lineage and not capability:
        return known
    if not benches_of(runs, "tiered"):
        raise InputError("--lineage and --capability are for tiered data sets. Leave them out.")
    from demur.protocols.tiered.analysis.inputs import read_families, read_scores

    # A family's versions may each have a source of their own.
    first = next(iter(runs.values()))
    every = replace(first, manifest=deepcopy(first.manifest))
    models = {model.name: model for run in runs.values() for model in run.manifest.plan.models}
    every.manifest.plan.models = list(models.values())
    missed = {}
    if lineage:
        known["families"], unmatched = read_families(lineage, every, notify)
        missed[lineage] = unmatched["lineage_ids"]
    if capability:
        known["capability"], unmatched = read_scores(capability, every, notify)
        missed[capability] = unmatched["capability_ids"]
    for path, names in missed.items():
        if names:
            notify(f"{path} names models that no source has: {', '.join(names)}.")
    return known


def drawings(
    runs: Mapping[str, StoredRun], definition: str | None = None, **known: Unpack[Known]
) -> list[Drawing]:
    """Each protocol's figures, the most telling first, under distinct names. Raises InputError."""
    return attempted(runs, definition, **known)[0]


def attempted(
    runs: Mapping[str, StoredRun], definition: str | None = None, **known: Unpack[Known]
) -> tuple[list[Drawing], dict[str, str]]:
    """The drawings, and by name why each tiered figure that is not among them is absent."""
    for run in runs.values():
        check_definition(definition, run)
    found: dict[str, Drawing] = {}
    absent: dict[str, str] = {}
    for name, protocols in _MODULES.items():
        if own := {n: run for n, run in runs.items() if benches_of({n: run}, *protocols)}:
            module = import_module(f"demur.protocols.{name}")
            if "tiered" in protocols:
                made, absent = module.attempted(own, definition, **known)
            else:
                made = module.drawings(own, definition)
            for one in made:
                free, copies = one.name, 1
                while free in found:
                    copies += 1
                    free = f"{one.name}-{copies}"
                found[free] = replace(one, name=free)
    return list(found.values()), absent
