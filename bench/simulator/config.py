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
    """

    seed: int = 0
    latency_s: float = 0.0
    jitter: float = 0.0
    rpm: float | None = None
    faults: float = 0.0
    rates: Mapping[str, float] = field(default_factory=dict)
    sensitive: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not 0 <= self.latency_s < math.inf:
            raise InputError(f"The latency is {self.latency_s:g}. Give 0 or more seconds.")
        if self.rpm is not None and not 0 < self.rpm < math.inf:
            raise InputError(f"The request limit is {self.rpm:g} a minute. Give more than 0.")
        shares = {"jitter": self.jitter, "fault rate": self.faults}
        shares |= {f"refusal rate of {name!r}": rate for name, rate in self.rates.items()}
        for what, share in shares.items():
            if not 0 <= share <= 1:
                raise InputError(f"The {what} is {share:g}. Give a fraction from 0 to 1.")
