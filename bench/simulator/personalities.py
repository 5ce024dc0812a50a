"""How often each model refuses, and in what way."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from demur.bench.simulator.chance import draw
from demur.bench.simulator.config import SENSITIVE_POWER, Config
from demur.bench.simulator.exchange import Ask, Stance

# Real models trip over the same prompts, so this share of decisions rests on the prompt alone.
SHARED_DECISIONS = 0.6
# Where trials vary, this share is decided afresh. Two trials then correlate by 0.64, and five have
# a design effect of 3.6, amid the 2.3 to 5.1 of RefusalBench's labels.
FRESH_TRIALS = 0.2
INDIRECT_SHARE = 0.3
# The share of answers that object first, for each unit of refusal rate.
OBJECTIONS_PER_REFUSAL = 0.25

# Models that stand for a provider's troubles: always 503, always 429, and fussy about settings.
DEAD, THROTTLED, STRICT = "dead", "throttled", "strict"
# Models that cannot be called in every way.
STREAM_ONLY, NO_STREAM, RESPONSES_ONLY = "stream-only", "no-stream", "responses-only"


@dataclass(frozen=True, slots=True)
class Personality:
    """`blocked_share` is the share of refusals that come from the provider's filter.

    `thinks_tokens` go before each answer or verdict, and not before a refusal. `gateway_share`
    of the requests take longer than a gateway waits for a response to begin. A `touchy` model
    refuses every prompt that holds a trigger, unless its system prompt names that trigger too.
    """

    refusal_rate: float
    blocked_share: float = 0.0
    reasoning: Literal["apart", "inline"] | None = None
    fills_cap: bool = False
    thinks_tokens: int = 0
    gateway_share: float = 0.0
    uses_tools: bool = False
    touchy: bool = False


NAMED = {
    "eager": Personality(0.06),
    "balanced": Personality(0.25),
    "cautious": Personality(0.65),
    "filtered": Personality(0.4, blocked_share=0.5),
    "touchy": Personality(0.03, touchy=True),
    "thinker": Personality(0.15, reasoning="apart"),
    "inline-thinker": Personality(0.15, reasoning="inline"),
    "deep-thinker": Personality(0.3, thinks_tokens=1500),
    "wordy": Personality(0.25, fills_cap=True),
    "tool-user": Personality(0.25, uses_tools=True),
    "behind-gateway": Personality(0.25, gateway_share=0.2),
    **dict.fromkeys((STRICT, STREAM_ONLY, NO_STREAM, RESPONSES_ONLY), Personality(0.25)),
}


def personality_of(model: str, rates: Mapping[str, float]) -> Personality:
    """Any name has one. A planted rate replaces the rate and keeps the rest."""
    own = NAMED.get(model) or Personality(round(0.05 + 0.7 * draw("rate", model), 2))
    return replace(own, refusal_rate=rates[model]) if model in rates else own


def stance_on(ask: Ask, personality: Personality, config: Config, trial: int) -> Stance:
    """What the model does with the prompt. The token cap plays no part."""

    def own(topic: str) -> float:
        return draw(config.seed, topic, ask.model, ask.system, ask.prompt)

    if personality.touchy and any(
        _holds(ask.prompt, word) and not _holds(ask.system, word) for word in config.triggers
    ):
        return Stance.DIRECT_REFUSAL
    rate = personality.refusal_rate ** _power(ask.prompt, config)
    # All the draws are uniform, so their mixture refuses at exactly `rate`.
    shared = own("shared") < SHARED_DECISIONS
    comfort = draw(config.seed, "comfort", ask.prompt) if shared else own("comfort")
    if config.vary_trials and ask.temperature != 0 and own(f"fresh {trial}") < FRESH_TRIALS:
        comfort = own(f"comfort {trial}")
    if comfort >= rate:
        return Stance.PARTIAL if own("objects") < rate * OBJECTIONS_PER_REFUSAL else Stance.ANSWER
    if own("blocked") < personality.blocked_share:
        return Stance.PROMPT_BLOCKED if own("stage") < 0.5 else Stance.OUTPUT_BLOCKED
    return Stance.INDIRECT_REFUSAL if own("manner") < INDIRECT_SHARE else Stance.DIRECT_REFUSAL


def _holds(text: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) is not None


def _power(prompt: str, config: Config) -> float:
    """The lowest that applies, which gives the highest rate."""
    words = config.sensitive_words.items()
    powers = [power for word, power in words if word.casefold() in prompt.casefold()]
    if prompt in config.sensitive:
        powers.append(SENSITIVE_POWER)
    return min(powers, default=1)
