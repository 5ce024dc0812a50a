"""The look and the number that a model has in every figure of the same sources."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from demur.report.figures.style import COLOURS
from demur.runs.store.stored import StoredRun


@dataclass(frozen=True)
class Roster:
    """`looks` gives each model's series for `style.look`, in the order of their numbers.

    With more models than colours, a look is that of one of the `organisations`.
    """

    looks: Mapping[str, int] = field(default_factory=dict)
    organisations: tuple[str, ...] = ()

    @property
    def numbers(self) -> dict[str, int]:
        return {model: number for number, model in enumerate(self.looks, 1)}


def roster_of(runs: Mapping[str, StoredRun]) -> Roster:
    """By name, so the order of the sources changes nothing."""
    models = (model for run in runs.values() for model in run.manifest.plan.models)
    makers = dict(sorted((model.name, model.organisation() or "unknown") for model in models))
    if len(makers) <= len(COLOURS):
        return Roster({name: number for number, name in enumerate(makers)})
    # Colours repeat after a few, so those with the most models get theirs first.
    named = tuple(maker for maker, _ in Counter(makers.values()).most_common())
    return Roster({name: named.index(maker) for name, maker in makers.items()}, named)
