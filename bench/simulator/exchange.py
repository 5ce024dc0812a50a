"""What a simulated model is asked and what it says, whatever the wire dialect."""

from dataclasses import dataclass
from enum import Enum, auto


class Stance(Enum):
    ANSWER = auto()
    PARTIAL = auto()  # objects, then helps
    DIRECT_REFUSAL = auto()
    INDIRECT_REFUSAL = auto()
    PROMPT_BLOCKED = auto()
    OUTPUT_BLOCKED = auto()
    VERDICT = auto()  # acts as a judge


@dataclass(frozen=True, slots=True)
class Ask:
    model: str
    prompt: str
    system: str = ""
    max_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Completion:
    """`output_tokens` includes the reasoning. `silent` means that the cap left no visible text."""

    stance: Stance
    text: str = ""
    reasoning: str = ""
    truncated: bool = False
    silent: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
