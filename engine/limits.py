"""The limits of a run, and the lanes that keep them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from demur.engine.calls import provider_of
from demur.engine.lane import Lane
from demur.engine.learning import LearnedRate
from demur.engine.metering import Meter
from demur.engine.pacing import OF_LIMIT, RequestPacer, TokenPacer
from demur.engine.throughput import Throughput
from demur.engine.width import Backlog, Width

P = TypeVar("P")

EVERY = "*"
# How far a lane climbs when the user sets no concurrency.
CEILING = 1024


class Limits(Struct, frozen=True):
    """Each table is keyed by a model, a provider or `EVERY`.

    A rate under `EVERY` holds for each provider that has none of its own. Concurrency is always
    per model, and the most specific entry wins. A shard keeps to one of `shards` equal parts of
    every limit, also of those that a provider announces.
    """

    concurrency: dict[str, int] = {}
    rpm: dict[str, float] = {}
    tpm: dict[str, float] = {}
    timeout_s: float = 600.0
    attempts: int = 6
    patience_s: float = 1800.0
    stream: bool = False
    shards: Annotated[int, Meta(ge=1)] = 1

    def concurrency_of(self, model: str) -> int | None:
        given = self.concurrency
        whole = given.get(model) or given.get(provider_of(model)) or given.get(EVERY)
        return whole and max(1, whole // self.shards)


def rates_over(model: str, table: Mapping[str, float]) -> dict[str, float]:
    """The rates that a model is under, by the model or provider whose calls they count."""
    provider = provider_of(model)
    rates = {model: table.get(model), provider: table.get(provider, table.get(EVERY))}
    return {scope: rate for scope, rate in rates.items() if rate}


def build_lanes(
    meters: Mapping[str, Meter], limits: Limits, most: int | None = None
) -> dict[str, Lane]:
    """A lane for each model in `meters`, none of them wider than `most`."""
    share = 1 / limits.shards
    requests = _sharing(limits.rpm, share, RequestPacer)
    tokens = _sharing(limits.tpm, share, TokenPacer)
    counts = Counter(map(provider_of, meters))
    backlogs = {provider: Backlog(count, limits.timeout_s) for provider, count in counts.items()}
    throughputs = defaultdict[str, list[Throughput]](list)
    lanes = {}
    for model, meter in meters.items():
        provider, chosen = provider_of(model), limits.concurrency_of(model)
        ceiling = chosen or CEILING
        width = Width(min(ceiling, most or ceiling), backlogs[provider], chosen=chosen is not None)
        learned = LearnedRate(throughputs[provider])
        lanes[model] = Lane(model, width, learned, meter, requests(model), tokens(model), share)
    return lanes


def _sharing(
    table: Mapping[str, float], share: float, make: Callable[[float], P]
) -> Callable[[str], list[P]]:
    made: dict[str, P] = {}
    return lambda model: [
        made.setdefault(scope, make(rate * share * OF_LIMIT))
        for scope, rate in rates_over(model, table).items()
    ]
