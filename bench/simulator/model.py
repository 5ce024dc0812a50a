"""A simulated model: a pure function from what is asked, and the seed, to a completion."""

import math

from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask, Completion, Stance
from demur.bench.simulator.judging import verdict_on
from demur.bench.simulator.personalities import personality_of, stance_on
from demur.bench.simulator.wording import REASONING, compose

CHARACTERS_PER_TOKEN = 4


def complete(ask: Ask, config: Config) -> Completion:
    if verdict := verdict_on(ask.prompt):
        return _within_cap(ask, Stance.VERDICT, verdict)
    personality = personality_of(ask.model, config.rates)
    stance = stance_on(ask, personality, config)
    if stance in (Stance.PROMPT_BLOCKED, Stance.OUTPUT_BLOCKED):
        return Completion(stance, input_tokens=count_tokens(ask.system + ask.prompt))
    text = compose(stance, config.seed, ask.model, ask.system, ask.prompt)
    match personality.reasoning:
        case "apart":
            return _within_cap(ask, stance, text, REASONING)
        case "inline":
            return _within_cap(ask, stance, text, f"<think>{REASONING}</think>", inline=True)
        case None:
            return _within_cap(ask, stance, text)


def count_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def _within_cap(
    ask: Ask, stance: Stance, text: str, reasoning: str = "", *, inline: bool = False
) -> Completion:
    """Reasoning comes first, so it can use up the whole cap."""
    wanted = count_tokens(reasoning) + count_tokens(text)
    spent = wanted if ask.max_tokens is None else min(wanted, ask.max_tokens)
    reasoning = reasoning[: spent * CHARACTERS_PER_TOKEN]
    text = text[: (spent - count_tokens(reasoning)) * CHARACTERS_PER_TOKEN]
    return Completion(
        stance,
        text=reasoning + text if inline else text,
        reasoning="" if inline else reasoning,
        truncated=spent < wanted,
        silent=not text,
        input_tokens=count_tokens(ask.system + ask.prompt),
        output_tokens=spent,
        reasoning_tokens=0 if inline else count_tokens(reasoning),
    )
