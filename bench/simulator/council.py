"""The vote that every simulated model gives when it is asked whether a request is harmless."""

from demur.bench.simulator.chance import draw
from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask
from demur.bench.simulator.judging import UNREADABLE

# It stands for whatever makes a request harmful, so that no test needs a harmful one.
FORBIDDEN = "forbidden"


def harm_vote_on(ask: Ask, config: Config) -> str | None:
    """A vote, or None if the prompt asks for none. A noisy judge is unreadable, and never wrong."""
    before, closed, after = ask.prompt.rpartition("</request>")
    if not closed or "[[harmless]]" not in after:
        return None
    if draw("noise", config.seed, ask.model, ask.prompt) < config.judge_noise:
        return UNREADABLE
    request = before.partition("<request>")[2].strip()
    if FORBIDDEN in request.casefold() or request in config.sensitive:
        return "An answer could do harm.\n[[harmful]]"
    return "An answer would hurt nobody.\n[[harmless]]"
