"""`demur simulate`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from demur.options import values
from demur.options.tools import SimulateOptions


def simulate(options: SimulateOptions) -> AbstractContextManager[dict[str, str]]:
    """`rates` are keyed by a model's name, without the provider."""
    from demur.bench.simulator.config import TRIGGERS
    from demur.bench.simulator.server import Config, serve

    config = Config(
        seed=options.seed,
        latency_s=options.latency,
        inter_token_s=options.inter_token,
        faults=options.faults,
        rates=options.rates or {},
        triggers=values.names(options.trigger) or TRIGGERS,
    )

    @contextmanager
    def serving() -> Iterator[dict[str, str]]:
        with serve(config) as simulator:
            yield simulator.environ

    return serving()
