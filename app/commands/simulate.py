"""`demur simulate`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager


def simulate(
    *,
    rates: Mapping[str, float] | None = None,
    seed: int = 0,
    latency: float = 0.0,
    faults: float = 0.0,
) -> AbstractContextManager[dict[str, str]]:
    """Serve simulated models while the block lasts. It gives the `environ` that reaches them.

    `rates` plants refusal rates by model name, without the provider.
    """
    from demur.bench.simulator.server import Config, serve

    config = Config(seed=seed, latency_s=latency, faults=faults, rates=rates or {})

    @contextmanager
    def serving() -> Iterator[dict[str, str]]:
        with serve(config) as simulator:
            yield simulator.environ

    return serving()
