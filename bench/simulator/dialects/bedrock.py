"""Bedrock's Converse API, from the server's side."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Cap,
    Dialect,
    Message,
    Name,
    Part,
    Rejected,
    last_prompt,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.streams import AWS_FRAMES, Events, aws_frame, pieces
from demur.bench.simulator.exchange import LONGEST_OUTPUT, Ask, Completion, Stance
from demur.bench.simulator.personalities import STRICT
from demur.bench.simulator.throttle import REQUESTS, Admission, Tokens

GUARDRAIL_TEXT = "Sorry, the model cannot answer this question."

_ERROR_TYPES = {
    400: "ValidationException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class _Turn(Struct):
    role: Literal["user", "assistant"]
    content: list[Part]


class _Inference(Struct, rename="camel"):
    max_tokens: Cap | None = None
    temperature: Annotated[float, Meta(ge=0, le=1)] | None = None


class _Converse(Struct, rename="camel"):
    model: Name  # from the path
    messages: list[_Turn]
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
        prompt = last_prompt([Message(turn.role, turn.content) for turn in request.messages])
        system = text_of(request.system)
        return Ask(request.model, prompt, system, inference.max_tokens, inference.temperature)

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        content: list[Body] = []
        if completion.reasoning:
            content.append({"reasoningContent": {"reasoningText": {"text": completion.reasoning}}})
        if completion.text:
            content.append({"text": completion.text})
        if completion.stance is Stance.PROMPT_BLOCKED:
            content.append({"text": GUARDRAIL_TEXT})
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

    def events(self, asked: Body, answer: Answer) -> Events:
        whole, deltas = answer.body, []
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place, thought = {"contentBlockIndex": index}, block.get("reasoningContent")
            for piece in pieces((thought["reasoningText"] if thought else block)["text"]):
                delta = {"reasoningContent": {"text": piece}} if thought else {"text": piece}
                deltas.append(aws_frame("contentBlockDelta", {**place, "delta": delta}))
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


def _stop_reason(completion: Completion) -> str:
    if completion.stance is Stance.PROMPT_BLOCKED:
        return "guardrail_intervened"
    if completion.stance is Stance.OUTPUT_BLOCKED:
        return "content_filtered"
    return "max_tokens" if completion.truncated else "end_turn"
