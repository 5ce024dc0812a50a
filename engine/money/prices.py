"""What a call costs."""

from msgspec import Struct

from demur.engine.calls import Usage

BATCH = "batch"
# What a tier costs where the model has no list price for it: the most that it does for any model.
# Capacity that is paid for in advance has no price by the token, so it is taken at the standard.
TIER_FACTORS = {
    BATCH: 0.5,
    "flex": 0.5,
    "scale": 1.0,
    "reserved": 1.0,
    "fast": 2.0,
    "priority": 2.5,
    "ultrafast": 3.0,
}

# What a tier multiplies the rates by: input, output, cache reads and cache writes.
Factors = tuple[float, float, float, float]


class Price(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens, at the standard tier. A cache rate that is not given is the input's.

    `long` takes the place of all these rates for a call of over `long_above` input tokens.
    `call` takes the place of everything: it is the most USD that one call may cost, and what is
    charged for one that reports no cost.
    """

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    long_above: int = 0
    long: "Price | None" = None
    call: float | None = None
    tiers: dict[str, Factors] = {}

    def at(self, tier: str | None) -> "Price":
        """The rates of a service tier, or of a batch."""
        if tier is None or self.call is not None:
            return self
        usual = TIER_FACTORS.get(tier, 1.0)
        fresh, output, cached, written = self.tiers.get(tier, (usual, usual, usual, usual))
        return Price(
            self.input * fresh,
            self.output * output,
            None if self.cached is None else self.cached * cached,
            None if self.cache_write is None else self.cache_write * written,
            self.long_above,
            self.long and self.long.at(tier),
        )

    def of(self, usage: Usage) -> float:
        if self.call is not None:
            return self.call
        if self.long is not None and usage.input > self.long_above:
            return self.long.of(usage)
        fresh = max(0, usage.input - usage.cached - usage.cache_write)
        micro = fresh * self.input + usage.output * self.output
        micro += usage.cached * (self.input if self.cached is None else self.cached)
        micro += usage.cache_write * (self.input if self.cache_write is None else self.cache_write)
        return micro / 1e6

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """The dearest that a call of up to so many tokens can be."""
        if self.call is not None:
            return self.call
        dearest = max(self.input, self.cached or 0, self.cache_write or 0)
        own = (input_tokens * dearest + output_tokens * self.output) / 1e6
        if self.long is not None and input_tokens > self.long_above:
            return max(own, self.long.at_most(input_tokens, output_tokens))
        return own
