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
from demur.report.score import check_definition
from demur.runs.lines import Notify
from demur.runs.stored import StoredRun

# The module that draws each protocol.
_MODULES = {
    "over_refusal": ("over-refusal",),
    "tiered": ("tiered", "should-refuse"),
    "grounded": ("grounded", "verify"),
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
    from demur.report.analysis.inputs import read_families, read_scores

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
    for run in runs.values():
        check_definition(definition, run)
    found: dict[str, Drawing] = {}
    for module, protocols in _MODULES.items():
        if own := {name: run for name, run in runs.items() if benches_of({name: run}, *protocols)}:
            more = known if module == "tiered" else {}
            for one in import_module(f"{__package__}.{module}").drawings(own, definition, **more):
                name, copies = one.name, 1
                while name in found:
                    copies += 1
                    name = f"{one.name}-{copies}"
                found[name] = replace(one, name=name)
    return list(found.values())


def absent(
    runs: Mapping[str, StoredRun], definition: str | None = None, **known: Unpack[Known]
) -> dict[str, str]:
    """For each tiered figure that these sources cannot support, by its name, the cause."""
    if not benches_of(runs, *_MODULES["tiered"]):
        return {}
    from demur.report.figures import tiered

    return tiered.absent(runs, definition, **known)
