"""The parts of Inspect AI's records that demur reads, and a model's output as a reply."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from demur.catalog.results import Label, Vote
from demur.engine.calls import Outcome, Reply, Settings
from demur.providers import thinking
from demur.providers.loose import as_amount
from demur.providers.replies import TOO_LONG, is_too_long, usage_beside_cache

GRADER = "grader"
# Each epoch is a column of cells for every prompt. This is also the most trials of a run.
Epoch = Annotated[int, Meta(le=10_000)]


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
    label: Label | None = None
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


class Output(Struct):
    model: str = ""
    choices: list[Choice] = []
    usage: Tokens | None = None
    time: float | None = None
    error: str | None = None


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
    messages: list[Message] = []
    output: Output | None = None
    scores: dict[str, Score] | None = None
    metadata: dict[str, Any] | None = None
    events: list[Event] = []
    error: Problem | None = None


class Grader(Struct):
    model: str
    config: Config | None = None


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
    model_generate_config: Config | None = None
    model_roles: dict[str, Grader | list[Grader]] | None = None
    metadata: dict[str, Any] | None = None


class Step(Struct):
    solver: str
    params: Any = None


class Steps(Struct):
    steps: list[Step] = []
    config: Config | None = None


class Header(Struct):
    eval: Eval
    plan: Steps | None = None
    status: str = "started"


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
    reply = Reply(Outcome.ANSWERED, said.text, said.reasoning, stop)
    if stop == "content_filter" or any(part.refusal for part in parts):
        reply.outcome, reply.detail = Outcome.BLOCKED, stop if stop != "stop" else "refusal"
        if rejected and stop == "content_filter":
            reply.text, reply.detail = "", f"{stop}: {text}" if text else stop
    elif said.cut_off or stop in ("max_tokens", "model_length"):
        reply.outcome = Outcome.TRUNCATED
    elif not said.text.strip():
        reply.outcome = Outcome.EMPTY
    if used := output.usage:
        cache = used.input_tokens_cache_read, used.input_tokens_cache_write
        reply.usage = usage_beside_cache(
            used.input_tokens, used.output_tokens, *cache, used.reasoning_tokens
        )
        reply.cost_usd = as_amount(used.total_cost)
    reply.served_model, reply.latency_s = output.model or None, as_amount(output.time) or 0.0
    return reply
