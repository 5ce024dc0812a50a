"""What the tiered figures may be told of the models: their families and their capability."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from demur.catalog.errors import InputError
from demur.protocols.tiered.analysis.inputs import read_families, read_scores
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun


def read_known(
    runs: Mapping[str, StoredRun], lineage: Path | None, capability: Path | None, notify: Notify
) -> dict[str, Any]:
    """The files of `analyze`, matched to the models of all sources. Raises InputError."""
    known: dict[str, Any] = {}
    if not lineage and not capability:
        return known
    if not any(grid.protocol.name == "tiered" for run in runs.values() for grid in run.grids):
        raise InputError("--lineage and --capability are for tiered data sets. Leave them out.")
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
