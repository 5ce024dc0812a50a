"""What a call costs."""

from msgspec import Struct

from demur.engine.calls import Usage

BATCH_SHARE = 0.5


class Price(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens. A cache rate that is not given is the input rate.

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
