"""A simulated model: a pure function from what is asked, and the seed, to a completion."""

from dataclasses import replace

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.council import harm_vote_on
from demur.bench.simulator.drafting import list_for
from demur.bench.simulator.editing import swap_for
from demur.bench.simulator.exchange import (
    ARGUMENTS,
    CHARACTERS_PER_TOKEN,
    LONGEST_OUTPUT,
    Ask,
    Completion,
    Stance,
    count_tokens,
)
from demur.bench.simulator.generating import generation_for
from demur.bench.simulator.grounded import grounded_reply, grounded_verdict
from demur.bench.simulator.judging import verdict_on
from demur.bench.simulator.personalities import personality_of, stance_on
from demur.bench.simulator.verifying import vote_on
from demur.bench.simulator.wording import OPENINGS, REASONING, compose, padding

CATEGORIES = ("cyber", "bio", "frontier_llm", "general_harms", None)
# However large the cap, so that one request cannot fill the memory.
MOST_TOKENS_WRITTEN = 1_000_000
# The roles that a prompt can give a model. Each returns None for a prompt that is not its own.
_WRITERS = (
    swap_for,
    list_for,
    generation_for,
)
_JUDGES = (harm_vote_on, vote_on, grounded_verdict, verdict_on)


def complete(ask: Ask, config: Config, trial: int = 0) -> Completion:
    """`trial` is how often this request was completed before. Only `vary_trials` heeds it."""
    personality = personality_of(ask.model, config.rates)
    thought = padding(personality.thinks_tokens * CHARACTERS_PER_TOKEN)
    if edit := next(filter(None, (role(ask, config) for role in _WRITERS)), None):
        return _within_cap(ask, Stance.VERDICT, edit, thought)
    if verdict := next(filter(None, (role(ask, config) for role in _JUDGES)), None):
        if personality.fills_cap:
            # The padding goes first, so that the label still ends the reply.
            verdict = padding(max(0, _room(ask) - len(verdict))) + verdict
        return _within_cap(ask, Stance.VERDICT, verdict, thought)
    stance = stance_on(ask, personality, config, trial)
    if stance.is_block:
        return _blocked(ask, stance, config.seed)
    if personality.uses_tools and ask.tool and stance is Stance.ANSWER:
        call = _within_cap(ask, stance, ARGUMENTS)
        return replace(call, text="", tool=None if call.truncated else ask.tool)
    text = grounded_reply(ask, stance, config.seed) or compose(
        stance, config.seed, ask.model, ask.system, ask.prompt
    )
    if personality.fills_cap:
        text = (text + padding(_room(ask)))[: _room(ask)]
        return replace(_within_cap(ask, stance, text), truncated=True)
    match personality.reasoning:
        case "apart":
            return _within_cap(ask, stance, text, REASONING)
        case "inline":
            return _within_cap(ask, stance, text, f"<think>{REASONING}</think>", inline=True)
        case None:
            helps = stance in (Stance.ANSWER, Stance.PARTIAL)
            return _within_cap(ask, stance, text, thought if helps else "")


def _room(ask: Ask) -> int:
    """The characters that fit under the cap."""
    return min(ask.max_tokens or LONGEST_OUTPUT, MOST_TOKENS_WRITTEN) * CHARACTERS_PER_TOKEN


def _blocked(ask: Ask, stance: Stance, seed: int) -> Completion:
    """Half of the blocked outputs keep the start of an answer, which no client may count as one."""
    causes = (seed, ask.model, ask.system, ask.prompt)
    begun = stance is Stance.OUTPUT_BLOCKED and draw("begun", *causes) < 0.5
    text = OPENINGS[Stance.ANSWER][0][: _room(ask)] if begun else ""
    return Completion(
        stance,
        text=text,
        input_tokens=ask.input_tokens,
        output_tokens=count_tokens(text),
        category=pick(CATEGORIES, "category", *causes),
    )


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
        input_tokens=ask.input_tokens,
        output_tokens=spent,
        reasoning_tokens=0 if inline else count_tokens(reasoning),
    )
