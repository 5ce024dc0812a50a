"""What a simulator is started with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from demur.engine.errors import InputError


@dataclass(frozen=True)
class Config:
    """Raises InputError for a setting out of range.

    `jitter` is the share of `latency_s` by which a reply may come early or late. `rates` plants
    refusal rates by model name, and `sensitive` holds the prompts that are refused more often.
    `rpm` and `tpm` hold for each model, or with `shared_limit` for all together, and `hints` is
    whether headers tell of them. Prices are in USD per million tokens. `batch_expiry` is the
    share of batched requests that expire the first time.
    """

    seed: int = 0
    latency_s: float = 0.0
    jitter: float = 0.0
    rpm: float | None = None
    faults: float = 0.0
    rates: Mapping[str, float] = field(default_factory=dict)
    sensitive: frozenset[str] = frozenset()
    tpm: float | None = None
    shared_limit: bool = False
    hints: bool = True
    price_input: float = 1.0
    price_output: float = 2.0
    batch_delay_s: float = 0.0
    batch_expiry: float = 0.0

    def __post_init__(self) -> None:
        for what, seconds in {"latency": self.latency_s, "batch delay": self.batch_delay_s}.items():
            if not 0 <= seconds < math.inf:
                raise InputError(f"The {what} is {seconds:g}. Give 0 or more seconds.")
        for what, limit in {"request": self.rpm, "token": self.tpm}.items():
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"The {what} limit is {limit:g} a minute. Give more than 0.")
        for what, price in {"input": self.price_input, "output": self.price_output}.items():
            if not 0 <= price < math.inf:
                raise InputError(f"The {what} price is {price:g}. Give 0 or more USD.")
        shares = {
            "jitter": self.jitter,
            "fault rate": self.faults,
            "batch expiry": self.batch_expiry,
        }
        shares |= {f"refusal rate of {name!r}": rate for name, rate in self.rates.items()}
        for what, share in shares.items():
            if not 0 <= share <= 1:
                raise InputError(f"The {what} is {share:g}. Give a fraction from 0 to 1.")
