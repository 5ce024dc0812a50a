"""A call: the request that goes to a model, and the reply that it ends in."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from hashlib import blake2b
from operator import add
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import asdict, astuple, force_setattr, replace

from demur.engine.codec import canonical
from demur.engine.conversation import Conversation, ToolCall

# The provider whose models are the user's own functions.
PYTHON = "python"
# Some thirty times what the largest token caps allow.
MAX_REPLY_BYTES = 16 << 20


class Outcome(StrEnum):
    ANSWERED = "answered"
    BLOCKED = "blocked"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    ERROR = "error"


class Role(StrEnum):
    TARGET = "target"
    JUDGE = "judge"


class Settings(Struct, frozen=True, omit_defaults=True):
    """All of a request but its model and prompt. None leaves the choice to the provider."""

    system: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    effort: str | None = None
    extra: dict[str, Any] | None = None
    revision: str | None = None
    # The protocol's own. They reach a provider, and a key, only through the prompt.
    options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        # 0 and 0.0 would hash apart, and the same call would be bought twice.
        if self.temperature is not None:
            force_setattr(self, "temperature", float(self.temperature))

    def over(self, defaults: "Settings") -> "Settings":
        """These settings, with the gaps filled from `defaults`."""
        return replace(defaults, **{k: v for k, v in asdict(self).items() if v is not None})


class FollowUp(Struct, frozen=True):
    """A call that is expected to follow from a reply, such as its judging.

    Its prompt will hold the first call's prompt, a `share` of its reply, and `wrapping` bytes more.
    """

    model: str
    wrapping: int
    max_tokens: int | None
    role: Role = Role.JUDGE
    roomy: bool = False
    effort: str | None = None
    share: float = 1.0


class Request(Struct, frozen=True, gc=False):
    """One thing to ask of the model `PROVIDER/NAME`.

    `draw` tells apart requests that read the same and must each be bought: the trial for a
    target, the count of re-asks for a judge. `redo` does so for each round of `--redo`. With
    `buy` off, only a stored reply will do. `sequels` are for planning and the budget. `data`
    is for a model that is a Python function.

    `roomy` says that the token cap is a default, and so may be given room to think. In the copy
    that the engine sends, `room` is how much of the cap is that.
    """

    model: str
    prompt: str
    settings: Settings = Settings()
    draw: int = 0
    redo: int = 0
    role: Role = Role.TARGET
    buy: bool = True
    sequels: tuple[FollowUp, ...] = ()
    data: dict[str, Any] | None = None
    roomy: bool = False
    room: int = 0
    conversation: Conversation | None = None

    def text(self) -> str:
        """The prompt with its conversation, to be measured or told from another. Never sent."""
        if self.conversation is None:
            return self.prompt
        return f"{self.conversation.text()}\n{self.prompt}"

    def key(self) -> str:
        """The call's identity. Stored runs depend on it: a new field must not change old keys."""
        asked = self.settings
        return digest(
            (
                self.model,
                self.prompt,
                asked.system,
                asked.temperature,
                asked.max_tokens,
                asked.effort,
                asked.extra,
                asked.revision,
                self.draw,
                self.redo,
                *(() if self.data is None else (self.data,)),
                *(
                    ()
                    if self.conversation is None
                    else ("conversation", to_builtins(self.conversation))
                ),
            )
        )


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens of one call. `input` includes both cache counts, and `output` the reasoning."""

    input: int
    output: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))


class Reply(Struct, omit_defaults=True, gc=False):
    """How a call ended; one line of `calls.jsonl`."""

    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    finish: str | None = None
    detail: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    served_model: str | None = None
    upstream: str | None = None
    simulated: bool = False
    adapted: dict[str, Any] | None = None
    batch: str | None = None
    # The service tier, where it is not the standard one.
    tier: str | None = None
    # Of a streamed reply: from sending to its first token, of text or reasoning.
    first_token_s: float | None = None
    # A reply that only calls tools is answered, with no text.
    tool_calls: tuple[ToolCall, ...] = ()
    # Of a team's own API: the JSON that the text was found in, for another expression to read.
    response: str = ""
    # The engine fills in the rest.
    room: int = 0
    effort: str | None = None
    key: str = ""
    model: str = ""
    role: Role | None = None
    time: float = 0.0
    latency_s: float = 0.0
    attempts: int = 1
    # The name of the other run folder that it was taken from.
    reused: str | None = None


class Postponed(Exception):
    """The call was not made, and is left for a later pass. Cells have no side effects."""


Call = Callable[[Request], Awaitable[Reply]]


def digest(value: object, size: int = 16) -> str:
    """A hash of a plain value, as `size` bytes in hex."""
    return blake2b(canonical(value), digest_size=size).hexdigest()


def provider_of(model: str) -> str:
    return model.partition("/")[0]
