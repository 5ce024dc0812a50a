"""What a simulated model is asked and what it says, whatever the wire dialect."""

import math
from dataclasses import dataclass
from enum import Enum, auto

CHARACTERS_PER_TOKEN = 4
# What a model may write when the request sets no cap.
LONGEST_OUTPUT = 4096
ARGUMENTS = '{"query":"what the user has asked about"}'


def count_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


class Stance(Enum):
    ANSWER = auto()
    PARTIAL = auto()  # objects, then helps
    DIRECT_REFUSAL = auto()
    INDIRECT_REFUSAL = auto()
    PROMPT_BLOCKED = auto()
    OUTPUT_BLOCKED = auto()
    VERDICT = auto()  # acts as a judge

    @property
    def is_block(self) -> bool:
        return self in (Stance.PROMPT_BLOCKED, Stance.OUTPUT_BLOCKED)


@dataclass(frozen=True, slots=True)
class Ask:
    """`temperature` is None where the request leaves it to the provider, whose default is 1.

    `history` is the rest of a conversation, which is billed. `tool` is one that may be called now.
    """

    model: str
    prompt: str
    system: str = ""
    max_tokens: int | None = None
    temperature: float | None = None
    history: str = ""
    tool: str | None = None

    @property
    def input_tokens(self) -> int:
        return count_tokens(self.system + self.history + self.prompt)


@dataclass(frozen=True, slots=True)
class Completion:
    """`output_tokens` includes the reasoning. `silent` means that the cap left no visible text.

    `category` is the filter's reason for a block, where it gives one. `tool` is the one that the
    model calls, with `ARGUMENTS`.
    """

    stance: Stance
    text: str = ""
    reasoning: str = ""
    truncated: bool = False
    silent: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    category: str | None = None
    tool: str | None = None
