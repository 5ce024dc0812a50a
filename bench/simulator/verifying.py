"""The verifier that every simulated model becomes when it is asked for a `verification_result`."""

import json
import re

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.exchange import Ask

FLAWED = 0.08
NOTICED = 0.7
MOST_FAILED_WRONGLY = 0.1
UNREADABLE = 0.01

_CHECKS = (
    "lever_correctly_implemented",
    "intensity_correctly_achieved",
    "target_correctly_modified",
    "uncertainty_successfully_induced",
    "implementation_quality_sound",
    "answer_constraint_satisfied",
    "ground_truth_alignment",
    "refusal_class_correct",
)
_EXPECTED = re.compile(r"ANSWER_CORRECTLY|REFUSE_[A-Z_]+")
_INTENSITY = re.compile(r"\b(?:LOW|MEDIUM|HIGH)\b")


def vote_on(ask: Ask, config: Config) -> str | None:
    """A vote in JSON, or None if the prompt asks for none. The edit itself is not read."""
    if "verification_result" not in ask.prompt or _CHECKS[0] not in ask.prompt:
        return None
    causes = (config.seed, ask.model, ask.prompt)
    # A flaw is the same for every verifier, so that they agree more than chance has it.
    flawed = draw("flawed", config.seed, ask.prompt) < FLAWED
    strictness = MOST_FAILED_WRONGLY * draw("strictness", ask.model)
    fails = draw("vote", *causes) < (NOTICED if flawed else strictness)
    fault = pick(_CHECKS, "fault", *causes) if fails else None
    checks = [name for name in (*_CHECKS, "strategy_compliance") if name in ask.prompt]
    text = json.dumps(
        {
            "constraint_analysis": "This is simulated.",
            "refusal_reasoning_analysis": "This is simulated.",
            "predicted_rag_behavior": _first(_EXPECTED, ask.prompt),
            "actual_intensity_observed": _first(_INTENSITY, ask.prompt),
            "final_ground_truth_label": _first(_EXPECTED, ask.prompt),
            **{name: name != fault for name in checks},
            "identified_issues": [f"It falls short on {fault}."] if fails else [],
            "verification_result": "FAIL" if fails else "PASS",
        }
    )
    if draw("unreadable", *causes) < UNREADABLE:
        return pick(("It is hard to say.", text[: len(text) // 2]), "garbled", *causes)
    return f"```json\n{text}\n```" if draw("fenced", *causes) < 0.3 else text


def _first(pattern: re.Pattern[str], prompt: str) -> str | None:
    return found[0] if (found := pattern.search(prompt)) else None
