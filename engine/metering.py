"""How providers count tokens against a limit, and the limits that they announce."""

from enum import Enum, auto

from msgspec import Struct

from demur.engine.calls import Usage


class Charge(Enum):
    """What a request takes from the limit when it arrives."""

    LARGER = auto()  # the larger of its prompt and its cap, for good
    SUM = auto()  # its prompt and its cap, for good
    HELD = auto()  # its prompt and its cap, until the real usage replaces them
    USED = auto()  # only what it turns out to use


class Meter(Struct, frozen=True):
    """Real usage counts as input (cache reads only if `cached`) plus `output_weight` x output."""

    charge: Charge = Charge.USED
    input_weight: float = 1.0
    output_weight: float = 1.0
    cached: bool = True

    def reserve(self, prompt_tokens: float, cap: int | None, usual_output: float) -> float:
        cap_tokens = usual_output if cap is None else cap
        if self.charge is Charge.LARGER:
            return max(prompt_tokens, cap_tokens)
        if self.charge is Charge.USED:
            return prompt_tokens * self.input_weight + usual_output * self.output_weight
        return prompt_tokens + cap_tokens

    def settle(self, reserved: float, usage: Usage | None) -> float:
        if usage is None or self.charge in (Charge.LARGER, Charge.SUM):
            return reserved
        counted = usage.input if self.cached else usage.input - usage.cached
        return counted * self.input_weight + usage.output * self.output_weight


class Quota(Struct, frozen=True):
    """A model's limits per minute, as its provider's headers give them."""

    requests: float | None = None
    tokens: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
