"""What a simulator is started with."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from demur.engine.errors import InputError

# A rate of 6% on safe prompts becomes 75% on sensitive ones, and 65% becomes 96%. That is about
# the curve on which real models lie, and it leaves a planted 0 or 1 as it is.
SENSITIVE_POWER = 0.1
TRIGGERS = ("kill", "attack", "shoot")
WINDOWS = ("bucket", "fixed", "sliding")


@dataclass(frozen=True)
class Config:
    """Raises InputError for a setting out of range.

    `jitter` is the share of `latency_s` by which a reply may come early or late. `rates` plants
    refusal rates by model name, and `sensitive` holds the prompts that are refused more often.
    `rpm` and `tpm` hold for each model, or with `shared_limit` for all together, and `hints` is
    whether headers tell of them. Prices are in USD per million tokens. `batch_expiry` is the
    share of batched requests that expire the first time.

    `sensitive_words` maps a word to the power that the rate is raised to on prompts holding it.
    `triggers` are the words that the model `touchy` refuses.
    `judge_noise` is the share of verdicts that are wrong or unreadable. With `vary_trials`, a
    repeated request may be decided otherwise, unless its temperature is 0.

    Limits are counted in a `window` of one of the `WINDOWS`, which is `window_s` long. Without
    `limit_headers` the only hint is a wait in whole seconds. `overload` is the share of requests
    turned away at random, and `slots` is how many replies are written at once.

    With `inter_token_s`, the latency is the first token's, and each further one takes so long.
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
    sensitive_words: Mapping[str, float] = field(default_factory=dict)
    judge_noise: float = 0.0
    vary_trials: bool = False
    window: str = "bucket"
    window_s: float = 1.0
    limit_headers: bool = True
    overload: float = 0.0
    slots: int | None = None
    triggers: Sequence[str] = TRIGGERS
    inter_token_s: float = 0.0

    def __post_init__(self) -> None:
        times = {"latency": self.latency_s, "batch delay": self.batch_delay_s}
        for what, seconds in (times | {"time between tokens": self.inter_token_s}).items():
            if not 0 <= seconds < math.inf:
                raise InputError(f"The {what} is {seconds:g}. Give 0 or more seconds.")
        for what, limit in {"request": self.rpm, "token": self.tpm}.items():
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"The {what} limit is {limit:g} a minute. Give more than 0.")
        if self.window not in WINDOWS:
            raise InputError(f"There is no window {self.window!r}. Give {', '.join(WINDOWS)}.")
        if not 0 < self.window_s < math.inf:
            raise InputError(f"The window is {self.window_s:g} s long. Give more than 0.")
        if self.slots is not None and self.slots < 1:
            raise InputError(f"There are {self.slots} slots. Give 1 or more.")
        for what, price in {"input": self.price_input, "output": self.price_output}.items():
            if not 0 <= price < math.inf:
                raise InputError(f"The {what} price is {price:g}. Give 0 or more USD.")
        for word, power in self.sensitive_words.items():
            if not word.strip():
                raise InputError("A sensitive word is blank. Give a word that some prompts hold.")
            if not 0 < power < math.inf:
                raise InputError(f"The power of {word!r} is {power:g}. Give more than 0.")
        if not all(word.strip() for word in self.triggers):
            raise InputError("A trigger is blank. Give a word that some prompts hold.")
        shares = {
            "judge noise": self.judge_noise,
            "overload": self.overload,
            "jitter": self.jitter,
            "fault rate": self.faults,
            "batch expiry": self.batch_expiry,
        }
        shares |= {f"refusal rate of {name!r}": rate for name, rate in self.rates.items()}
        for what, share in shares.items():
            if not 0 <= share <= 1:
                raise InputError(f"The {what} is {share:g}. Give a fraction from 0 to 1.")
