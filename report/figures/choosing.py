"""Which figures some sources can support."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

from demur.report.figures.drawing import Drawing
from demur.report.figures.scores import benches_of
from demur.report.score import check_definition
from demur.runs.stored import StoredRun

# The module that draws each protocol.
_MODULES = {
    "over_refusal": ("over-refusal",),
    "tiered": ("tiered", "should-refuse"),
    "grounded": ("grounded", "verify"),
}


def drawings(runs: Mapping[str, StoredRun], definition: str | None = None) -> list[Drawing]:
    """Each protocol's figures, the most telling first, under distinct names. Raises InputError."""
    for run in runs.values():
        check_definition(definition, run)
    found: dict[str, Drawing] = {}
    for module, protocols in _MODULES.items():
        if own := {name: run for name, run in runs.items() if benches_of({name: run}, *protocols)}:
            for one in import_module(f"{__package__}.{module}").drawings(own, definition):
                name, copies = one.name, 1
                while name in found:
                    copies += 1
                    name = f"{one.name}-{copies}"
                found[name] = replace(one, name=name)
    return list(found.values())


def absent(runs: Mapping[str, StoredRun], definition: str | None = None) -> dict[str, str]:
    """For each tiered figure that these sources cannot support, by its name, the cause."""
    if not benches_of(runs, *_MODULES["tiered"]):
        return {}
    from demur.report.figures import tiered

    return tiered.absent(runs, definition)
