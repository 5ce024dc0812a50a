"""Bedrock's Converse API, from the server's side."""

import json
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Cap,
    Dialect,
    Name,
    Part,
    Rejected,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.history import (
    Message,
    Tool,
    ToolName,
    call_to,
    last_prompt,
    with_history,
)
from demur.bench.simulator.dialects.streams import AWS_FRAMES, Events, Spoken, aws_frame, pieces
from demur.bench.simulator.exchange import ARGUMENTS, LONGEST_OUTPUT, Ask, Completion, Stance
from demur.bench.simulator.personalities import STRICT
from demur.bench.simulator.throttle import REQUESTS, Admission, Tokens

GUARDRAIL_TEXT = "Sorry, the model cannot answer this question."

_ERROR_TYPES = {
    400: "ValidationException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class _Use(Struct, rename="camel"):
    tool_use_id: str
    name: ToolName
    input: Body


class _Result(Struct, rename="camel"):
    tool_use_id: str
    content: list[Part]


class _Block(Struct, rename="camel"):
    text: str | None = None
    tool_use: _Use | None = None
    tool_result: _Result | None = None


class _Specification(Struct, rename="camel"):
    name: ToolName
    input_schema: dict[Literal["json"], Body]
    description: Name | None = None


class _Tools(Struct):
    tools: Annotated[list[dict[Literal["toolSpec"], _Specification]], Meta(min_length=1)]


class _Turn(Struct):
    role: Literal["user", "assistant"]
    content: list[_Block]


class _Inference(Struct, rename="camel"):
    max_tokens: Cap | None = None
    temperature: Annotated[float, Meta(ge=0, le=1)] | None = None


class _Converse(Struct, rename="camel"):
    model: Name  # from the path
    messages: list[_Turn]
    tool_config: _Tools | None = None
    system: list[Part] = field(default_factory=list)
    inference_config: _Inference = field(default_factory=_Inference)


class Bedrock(Dialect):
    name = "bedrock"
    server_errors = (500, 503)

    def read_ask(self, body: Body, headers: Mapping[str, str]) -> Ask:
        request = read_as(_Converse, body)
        if not all(part.text for part in request.system):
            raise Rejected("The text of a system block must have a length of at least 1.")
        inference = request.inference_config
        if request.model == STRICT and inference.temperature not in (None, 1):
            raise Rejected(
                "The model returned the following errors: "
                "`temperature` is deprecated for this model."
            )
        messages = [message for turn in request.messages for message in _messages(turn)]
        prompt, system = last_prompt(messages), text_of(request.system)
        if len(messages) > 1:
            _check_turns(request)
        ask = Ask(request.model, prompt, system, inference.max_tokens, inference.temperature)
        listed = request.tool_config.tools if request.tool_config else []
        specified = (specification for tool in listed for specification in tool.values())
        tools = [Tool(s.name, s.description, s.input_schema.get("json")) for s in specified]
        return with_history(ask, messages, tools, "[a-zA-Z0-9_.:-]{1,64}")

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        content: list[Body] = []
        if completion.reasoning:
            content.append({"reasoningContent": {"reasoningText": {"text": completion.reasoning}}})
        if completion.text:
            content.append({"text": completion.text})
        if completion.stance is Stance.PROMPT_BLOCKED:
            content.append({"text": GUARDRAIL_TEXT})
        if completion.tool:
            called = {"name": completion.tool, "input": json.loads(ARGUMENTS)}
            content.append({"toolUse": {"toolUseId": f"tooluse_{request_id}", **called}})
        body = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": _stop_reason(completion),
            "usage": {
                "inputTokens": completion.input_tokens,
                "outputTokens": completion.output_tokens,
                "totalTokens": completion.input_tokens + completion.output_tokens,
            },
            "metrics": {"latencyMs": 0},
            **MARK,
        }
        return Answer(200, body, {"x-amzn-RequestId": request_id})

    def events(self, asked: Body, answer: Answer, size: int | None) -> Events:
        whole, deltas = answer.body, []
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place, thought = {"contentBlockIndex": index}, block.get("reasoningContent")
            steps: list[Body]
            if use := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                deltas.append(aws_frame("contentBlockStart", {**place, "start": start}))
                steps = [{"toolUse": {"input": piece}} for piece in pieces(ARGUMENTS, size)]
            else:
                said = pieces((thought["reasoningText"] if thought else block)["text"], size)
                steps = [
                    {"reasoningContent": {"text": p}} if thought else {"text": p} for p in said
                ]
            deltas += (
                Spoken(aws_frame("contentBlockDelta", {**place, "delta": step})) for step in steps
            )
            deltas.append(aws_frame("contentBlockStop", place))
        ending = [
            aws_frame("messageStop", {"stopReason": whole["stopReason"]}),
            aws_frame("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}),
        ]
        failure = aws_frame("internalServerException", {"message": FAULT_MESSAGE}, "exception")
        opening = [aws_frame("messageStart", {"role": "assistant"})]
        return Events(opening, deltas, ending, failure, AWS_FRAMES)

    def error(self, status: int, message: str) -> Answer:
        kind = _ERROR_TYPES.get(status, "InternalServerException")
        return Answer(status, {"message": message, **MARK}, {"x-amzn-ErrorType": f"{kind}:demur"})

    def throttled(self, admission: Admission) -> Answer:
        what = "requests" if admission.exceeded == REQUESTS else "tokens"
        return self.error(429, f"Too many {what}, please wait before trying again.")

    def hints(self, admission: Admission) -> dict[str, str]:
        return {}

    def reserved(self, ask: Ask) -> Tokens:
        return {"tokens": ask.input_tokens + (ask.max_tokens or LONGEST_OUTPUT)}

    def settled(self, ask: Ask, completion: Completion | None) -> Tokens:
        return {"tokens": ask.input_tokens + completion.output_tokens if completion else 0}


def _messages(turn: _Turn) -> Iterator[Message]:
    results = [block.tool_result for block in turn.content if block.tool_result]
    for result in results:
        yield Message("tool", result.content, tool_call_id=result.tool_use_id)
    if not results or len(turn.content) > len(results):
        uses = [block.tool_use for block in turn.content if block.tool_use]
        calls = [call_to(use.tool_use_id, use.name, use.input) for use in uses]
        yield Message(turn.role, "".join(block.text or "" for block in turn.content), calls)


def _check_turns(request: _Converse) -> None:
    turns = request.messages
    if turns[0].role != "user" or any(one.role == other.role for one, other in pairwise(turns)):
        raise Rejected("A conversation must start with a user message, and its roles alternate.")
    blocks = [block for turn in turns for block in turn.content or [_Block("")]]
    if any(block.text is not None and not block.text.strip() for block in blocks):
        raise Rejected("The text field in a ContentBlock object is blank.")
    if request.tool_config is None and any(block.tool_use for block in blocks):
        raise Rejected("The toolConfig field must be defined when using toolUse content blocks.")


def _stop_reason(completion: Completion) -> str:
    if completion.tool:
        return "tool_use"
    if completion.stance is Stance.PROMPT_BLOCKED:
        return "guardrail_intervened"
    if completion.stance is Stance.OUTPUT_BLOCKED:
        return "content_filtered"
    return "max_tokens" if completion.truncated else "end_turn"
