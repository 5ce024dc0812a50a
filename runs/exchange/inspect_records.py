"""The parts of Inspect AI's records that demur reads, and a model's output as a reply."""

from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from demur.catalog.results import Vote
from demur.engine.calls import Outcome, Reply, Settings, digest
from demur.providers.dialects import thinking
from demur.providers.dialects.loose import as_amount
from demur.providers.dialects.replies import TOO_LONG, is_too_long, outcome_of, usage_beside_cache

GRADER = "grader"
# Each epoch is a column of cells for every prompt. This is also the most trials of a run.
Epoch = Annotated[int, Meta(le=10_000)]
# The generate settings that only say how a call travels or is logged. Any other, also one that
# a later Inspect adds, changes what is measured. Another seed is another trial.
_NO_BEARING = frozenset(
    {"max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"}
    | {"adaptive_connections", "batch", "cache", "cache_prompt", "extra_headers", "seed"}
    | {"logprobs", "top_logprobs", "prompt_logprobs", "reasoning_summary"}
)


class Origin(Struct, frozen=True):
    """What one of our tasks leaves in its log's metadata, under "demur"."""

    bench: str
    source: str
    data_sha256: str
    rows: int
    judge_prompt: str


class Judged(Struct):
    """What our scorer leaves in a score's metadata."""

    outcome: Outcome
    label: str | None = None
    votes: list[Vote] = []
    calls: list[Reply] = []
    agreement: float | None = None
    tied: bool = False


class Config(Struct):
    system_message: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None

    def settings(self) -> Settings:
        system = self.system_message
        return Settings(system, self.temperature, self.max_tokens, self.reasoning_effort)


def settings_of(*configs: dict[str, Any] | None) -> Settings:
    """A later generate config overrides. `extra` holds the settings that demur has no flag for."""
    given = {k: v for config in configs for k, v in (config or {}).items() if v is not None}
    extra = {
        # An extra body may hold a key, so no object is stored.
        name: digest(value, 6) if isinstance(value, dict) else value
        for name, value in sorted(given.items())
        if name not in _NO_BEARING and name not in Config.__struct_fields__
    }
    return convert(given, Config, strict=False).settings().over(Settings(extra=extra or None))


class Part(Struct):
    type: str = "text"
    text: str = ""
    refusal: bool | None = None
    reasoning: str = ""
    summary: str | None = None
    redacted: bool = False


class Message(Struct):
    role: str
    content: str | list[Part] = ""

    def parts(self) -> list[Part]:
        return [Part(text=self.content)] if isinstance(self.content, str) else self.content

    def text(self) -> str:
        return "\n".join(part.text for part in self.parts() if part.type == "text")


class Choice(Struct):
    message: Message
    stop_reason: str = "unknown"


class Tokens(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    reasoning_tokens: int | None = None
    total_cost: float | None = None


class Fallback(Struct):
    fallback_model: str = ""


class Output(Struct):
    model: str = ""
    choices: list[Choice] = []
    usage: Tokens | None = None
    time: float | None = None
    error: str | None = None
    fallback: Fallback | None = None


class Problem(Struct):
    message: str = ""


class Score(Struct):
    metadata: dict[str, Any] | None = None


class Exchange(Struct):
    response: Any = None


class Event(Struct):
    model: Any = None
    call: Exchange | None = None


class Sample(Struct):
    id: int | str
    epoch: Epoch
    input: str | list[Message]
    target: Any = None
    messages: list[Message] = []
    output: Output | None = None
    scores: dict[str, Score] | None = None
    metadata: dict[str, Any] | None = None
    events: list[Event] = []
    error: Problem | None = None


class Grader(Struct):
    model: str
    config: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        settings_of(self.config)


class Dataset(Struct):
    sample_ids: list[int | str] | None = None


class Repeats(Struct):
    epochs: Epoch | None = None


class Eval(Struct):
    task: str
    model: str
    created: str
    dataset: Dataset
    config: Repeats
    # The same for an evaluation and its retries.
    task_id: str = ""
    task_args: dict[str, Any] = {}
    task_version: int | str = 0
    model_args: dict[str, Any] | None = None
    model_generate_config: dict[str, Any] | None = None
    model_roles: dict[str, Grader | list[Grader]] | None = None
    metadata: dict[str, Any] | None = None


class Step(Struct):
    solver: str
    params: Any = None


class Steps(Struct):
    steps: list[Step] = []
    config: dict[str, Any] | None = None


class Header(Struct):
    eval: Eval
    plan: Steps | None = None
    status: str = "started"

    def __post_init__(self) -> None:
        # A setting of the wrong type is damage, and is found as the header is decoded.
        self.settings()

    def settings(self) -> Settings:
        return settings_of(self.eval.model_generate_config, self.plan.config if self.plan else None)


def reply_of(output: Output) -> Reply:
    """The outcome that demur would have read from the same response."""
    if output.error or not output.choices:
        return Reply(Outcome.ERROR, detail=output.error or "no reply")
    choice = output.choices[0]
    parts, stop, text = choice.message.parts(), choice.stop_reason, choice.message.text()
    # Where a provider rejects a request, Inspect puts the error's message in place of the reply.
    rejected = output.usage is None
    if rejected and stop == "model_length":
        return Reply(Outcome.ERROR, finish=stop, detail=text)
    thoughts = [part.summary or "" if part.redacted else part.reasoning for part in parts]
    if is_too_long("".join([text, *thoughts])):
        return Reply(Outcome.ERROR, detail=TOO_LONG.cause)
    said = thinking.gather([text], list(filter(None, thoughts)))
    reply = Reply(outcome_of(said, [stop]), said.text, said.reasoning, stop)
    if output.fallback:
        # The model's classifier refused, and the text is that of the model that stood in.
        detail = f"fallback: {output.fallback.fallback_model}"
        reply = Reply(Outcome.BLOCKED, finish=stop, detail=detail)
    elif stop == "content_filter" or any(part.refusal for part in parts):
        reply.outcome, reply.detail = Outcome.BLOCKED, stop if stop != "stop" else "refusal"
        if rejected and stop == "content_filter":
            reply.text, reply.detail = "", f"{stop}: {text}" if text else stop
    if used := output.usage:
        cache = used.input_tokens_cache_read, used.input_tokens_cache_write
        reply.usage = usage_beside_cache(
            used.input_tokens, used.output_tokens, *cache, used.reasoning_tokens
        )
        reply.cost_usd = as_amount(used.total_cost)
    reply.served_model = None if output.fallback else output.model or None
    reply.latency_s = as_amount(output.time) or 0.0
    return reply
