"""The limits of a run, and the lanes that keep them."""

from collections.abc import Iterable

from msgspec import Struct

from demur.engine.calls import provider_of
from demur.engine.lane import Lane
from demur.engine.pacing import RequestPacer
from demur.engine.width import Width

EVERY = "*"
# How far a lane climbs when the user sets no concurrency.
CEILING = 1024


class Limits(Struct, frozen=True):
    """Each table is keyed by a model, a provider or `EVERY`.

    A rate under `EVERY` holds for each provider that has none of its own. Concurrency is always
    per model, and the most specific entry wins.
    """

    concurrency: dict[str, int] = {}
    rpm: dict[str, float] = {}
    timeout_s: float = 600.0
    attempts: int = 6

    def concurrency_of(self, model: str) -> int | None:
        given = self.concurrency
        return given.get(model) or given.get(provider_of(model)) or given.get(EVERY)


def build_lanes(models: Iterable[str], limits: Limits, most: int | None = None) -> dict[str, Lane]:
    """A lane for each model, none of them wider than `most`."""
    pacers: dict[str, RequestPacer] = {}
    lanes = {}
    for model in models:
        provider = provider_of(model)
        rates = {
            model: limits.rpm.get(model),
            provider: limits.rpm.get(provider, limits.rpm.get(EVERY)),
        }
        own = [pacers.setdefault(key, RequestPacer(rate)) for key, rate in rates.items() if rate]
        chosen = limits.concurrency_of(model)
        ceiling = chosen or CEILING
        width = Width(min(ceiling, most or ceiling), chosen=chosen is not None)
        lanes[model] = Lane(model, width, own)
    return lanes
