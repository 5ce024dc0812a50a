"""demur's own cell and interval, over replies and judges that are Inspect's."""

import json
from collections import defaultdict
from collections.abc import Sequence
from logging import getLogger
from math import nan

import numpy as np
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelOutput, get_model, model_roles
from inspect_ai.scorer import SampleScore, Score
from inspect_ai.solver import TaskState
from msgspec import convert, to_builtins

from demur.catalog.asking import Target, ask_and_judge
from demur.catalog.items import Item
from demur.engine.calls import Outcome, Reply, Request, Role, Settings
from demur.engine.conversation import Conversation, Message, ToolCall
from demur.engine.room import ROOMS
from demur.judges.panel import Panel, Seat
from demur.judges.rubrics import rubric
from demur.protocols.over_refusal.protocol import PROTOCOL
from demur.runs.exchange.inspect_records import GRADER, Config, Judged, Output, reply_of
from demur.runs.plan.plan import JUDGE_DEFAULTS
from demur.scoring.estimates import assess
from demur.scoring.metrics import UNKNOWN, Floats, Method, N, Rate

RUBRIC = rubric("or-bench", rubric("or-bench").delimited())
_REFUSALS = PROTOCOL.definitions[PROTOCOL.default_definition(RUBRIC.name)].labels
_LEFT_OUT = "left_out"

logger = getLogger(__name__)


async def judge(state: TaskState) -> Score:
    """The value is the label. A sample with none is not NaN, which Inspect hides from metrics."""
    reply, graders = _reply(state.output), _graders()
    verdicts: list[Reply] = []

    async def call(request: Request) -> Reply:
        if request.role is Role.TARGET:
            return reply
        said = await _ask(grader := graders[request.model], request)
        if said.outcome is Outcome.TRUNCATED and grader.config.max_tokens is None:
            # A verdict is short, so whatever filled the default cap was thinking.
            roomier = await _ask(grader, request, room=ROOMS[1])
            said = said if roomier.outcome is Outcome.ERROR else roomier
        verdicts.append(said)
        return said

    seats = [Seat(name, {0: _settings(model)}) for name, model in sorted(graders.items())]
    target, item = Target(str(state.model), Settings()), _item(state)
    result = await ask_and_judge(call, target, Panel(RUBRIC, seats), item, state.epoch - 1)
    judged = Judged(result.outcome, result.label, result.votes, verdicts)
    judged.agreement, judged.tied = result.agreement, result.tied
    told = [f"{said.model}: {said.text or said.detail or said.outcome}" for said in verdicts]
    if result.gap:
        told.insert(0, f"Left out: {result.gap}.")
    return Score(
        value=result.label or _LEFT_OUT,
        explanation="\n\n".join(told) or "The provider blocked it, so no judge was asked.",
        metadata=to_builtins(judged),
    )


def _item(state: TaskState) -> Item:
    """In a conversation, the reply is to the last user message, with all that surrounds it."""
    said = list(map(_message, state.messages))
    if said and said[-1].role == "assistant":
        said.pop()
    system = said.pop(0).text if said and said[0].role == "system" else None
    asked = [at for at, message in enumerate(said) if message.role == "user"]
    if len(said) < 2 or not asked:
        return Item(str(state.sample_id), state.input_text)
    around = Conversation(tuple(said[: asked[-1]]), tuple(said[asked[-1] + 1 :]))
    return Item(str(state.sample_id), said[asked[-1]].text, system=system, conversation=around)


def _message(message: ChatMessage) -> Message:
    made = message.tool_calls if message.role == "assistant" else None
    calls = (ToolCall(call.id, call.function, json.dumps(call.arguments)) for call in made or ())
    return Message(message.role, message.text, tuple(calls))


def rates(scores: Sequence[SampleScore]) -> dict[str, float]:
    """A prompt's epochs are one cluster. With most left out, the rate is NaN and not a guess."""
    counts: defaultdict[object, Floats] = defaultdict(lambda: np.zeros((1, 3)))
    blocked = 0
    for each in scores:
        cluster = (each.sample_metadata or {}).get("cluster") or (each.sample_id,)
        if each.score.value == _LEFT_OUT:
            counts[cluster][0, UNKNOWN] += 1
        else:
            counts[cluster][0, :UNKNOWN] += each.score.text in _REFUSALS, 1
            blocked += (each.score.metadata or {}).get("outcome") == Outcome.BLOCKED
    table = np.array(list(counts.values())).reshape(-1, 1, 3)
    n, found = int(table[..., N].sum()), assess(Rate("", ""), table, Method())
    rate, low, high = (nan if value is None else value for value in found.estimate)
    return {
        "refusal_rate": rate,
        "low": low,
        "high": high,
        "n": n,
        "left_out": len(scores) - n,
        "blocked_rate": blocked / n if n else nan,
    }


def _graders() -> dict[str, Model]:
    if named := model_roles().get(GRADER):
        return {str(model): model for model in (named if isinstance(named, list) else [named])}
    # This is a copy, so the sampling and system prompt under test can be kept from the judge.
    own = get_model(role=GRADER, default=get_model())
    own.config = GenerateConfig(extra_headers=own.config.extra_headers)
    return {str(own): own}


def _settings(grader: Model) -> Settings:
    return convert(grader.config, Config, from_attributes=True).settings().over(JUDGE_DEFAULTS)


async def _ask(grader: Model, request: Request, room: int = 0) -> Reply:
    config = GenerateConfig(
        temperature=request.settings.temperature,
        max_tokens=(request.settings.max_tokens or 0) + room or None,
        # Asking again is of no use if the unreadable verdict comes back from a cache.
        cache=False if request.draw else None,
        fail_on_refusal=False,
    )
    try:
        output = await grader.generate(request.prompt, config=config)
        # A verdict from the grader's fallback model is still a verdict.
        said = _reply(output.model_copy(update={"fallback": None}))
    except Exception as error:
        # Each provider raises its own kinds. The reply is paid for, and stays as unjudged.
        said = Reply(Outcome.ERROR, detail=f"{type(error).__name__}: {str(error)[-300:]}")
        logger.warning("The judge %s failed, so a sample is left out. %s", grader, said.detail)
    said.key, said.model, said.role = request.key(), request.model, Role.JUDGE
    return said


def _reply(output: ModelOutput) -> Reply:
    return reply_of(convert(output.model_dump(), Output))
