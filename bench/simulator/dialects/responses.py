"""OpenAI's Responses API and Azure's variant of it, from the server's side."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated

from msgspec import Meta, Struct

from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Body,
    Name,
    Part,
    Rejected,
    read_as,
    text_of,
)
from demur.bench.simulator.dialects.history import (
    SYSTEM_ROLES,
    Function,
    Message,
    Tool,
    ToolCall,
    ToolName,
    last_prompt,
    with_history,
)
from demur.bench.simulator.dialects.openai import Azure, OpenAI, check_temperature
from demur.bench.simulator.dialects.streams import Events, Spoken, named, pieces
from demur.bench.simulator.exchange import ARGUMENTS, Ask, Completion, Stance

# A client that sends one of these has not left chat completions behind.
_CHAT_FIELDS = ("messages", "max_tokens", "max_completion_tokens", "reasoning_effort")


class _Item(Struct):
    type: str = "message"
    role: str = ""
    content: str | list[Part] | None = None
    call_id: str = ""
    name: ToolName | None = None
    arguments: str = ""
    output: str | list[Part] = ""


class _Request(Struct):
    model: Name
    input: str | list[_Item]
    tools: list[Tool] | None = None
    instructions: str | None = None
    max_output_tokens: Annotated[int, Meta(ge=16)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    stream: bool | None = None


class Responses(OpenAI):
    def read_ask(self, body: Body, headers: Mapping[str, str]) -> Ask:
        if name := next(filter(body.__contains__, _CHAT_FIELDS), None):
            message = f"Unsupported parameter: '{name}'."
            raise Rejected(message, param=name, code="unsupported_parameter")
        request = read_as(_Request, body)
        check_temperature(request.model, request.temperature)
        given = request.input
        turns = [Message("user", given)] if isinstance(given, str) else _messages(given)
        system = [text_of(m.content) for m in turns if m.role in SYSTEM_ROLES]
        ask = Ask(
            request.model,
            last_prompt(turns),
            "\n".join(filter(None, [request.instructions, *system])),
            request.max_output_tokens,
            request.temperature,
        )
        return with_history(ask, turns, request.tools or (), ".{1,64}")

    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer:
        if completion.stance is Stance.PROMPT_BLOCKED:
            return self._prompt_blocked()
        reason = "max_output_tokens" if completion.truncated else None
        if completion.stance is Stance.OUTPUT_BLOCKED:
            reason = "content_filter"
        status = "incomplete" if reason else "completed"
        output: list[Body] = []
        if completion.reasoning:
            thought = [{"type": "reasoning_text", "text": completion.reasoning}]
            output.append(
                {"id": f"rs_{request_id}", "type": "reasoning", "summary": [], "content": thought}
            )
        if completion.text:
            said = [{"type": "output_text", "text": completion.text, "annotations": []}]
            item = {"id": f"msg_{request_id}", "type": "message", "role": "assistant"}
            output.append(item | {"status": status, "content": said})
        if completion.tool:
            item = {"id": f"fc_{request_id}", "type": "function_call", "status": status}
            called = {"name": completion.tool, "arguments": ARGUMENTS}
            output.append(item | {"call_id": f"call_{request_id}", **called})
        body = {
            "id": f"resp_{request_id}",
            "object": "response",
            "created_at": 0,
            "model": ask.model,
            **MARK,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": output,
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
            "service_tier": "default",
            "usage": {
                "input_tokens": completion.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
                "total_tokens": completion.input_tokens + completion.output_tokens,
            },
        }
        return Answer(200, body, {"x-request-id": f"req_{request_id}"})

    def events(self, asked: Body, answer: Answer, size: int | None) -> Events | None:
        if answer.status != 200:
            return None
        whole, numbers = answer.body, count()

        def event(kind: str, fields: Body) -> bytes:
            data = named(f"response.{kind}", sequence_number=next(numbers), **fields)
            return Spoken(data) if "delta" in fields else data

        begun = whole | {"status": "in_progress", "output": []}
        begun |= {"usage": None, "incomplete_details": None}
        opening = [event("created", {"response": begun})]
        deltas = [
            event(kind, {"output_index": index, **fields})
            for index, item in enumerate(whole["output"])
            for kind, fields in (_steps if "content" in item else _call_steps)(item, size)
        ]
        failed = begun | {"status": "failed"}
        failed["error"] = {"code": "server_error", "message": FAULT_MESSAGE}
        ending = [event(whole["status"], {"response": whole})]
        return Events(opening, deltas, ending, event("failed", {"response": failed}))


class AzureResponses(Responses, Azure):
    pass


def _messages(items: list[_Item]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        if item.type == "function_call":
            earlier = messages.pop().tool_calls if messages and messages[-1].tool_calls else None
            call = ToolCall(item.call_id, Function(item.name or "", item.arguments))
            messages.append(Message("assistant", tool_calls=[*(earlier or ()), call]))
        elif item.type == "function_call_output":
            messages.append(Message("tool", item.output, tool_call_id=item.call_id))
        elif item.role:
            messages.append(Message(item.role, item.content))
    return messages


def _call_steps(item: Body, size: int | None) -> Iterator[tuple[str, Body]]:
    place = {"item_id": item["id"]}
    yield "output_item.added", {"item": item | {"arguments": ""}}
    for piece in pieces(ARGUMENTS, size):
        yield "function_call_arguments.delta", {**place, "delta": piece}
    yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": ARGUMENTS}
    yield "output_item.done", {"item": item}


def _steps(item: Body, size: int | None) -> Iterator[tuple[str, Body]]:
    [part] = item["content"]
    place = {"item_id": item["id"], "content_index": 0}
    extras: Body = {"logprobs": []} if item["type"] == "message" else {}
    yield "output_item.added", {"item": item | {"content": []}}
    yield "content_part.added", {**place, "part": part | {"text": ""}}
    for piece in pieces(part["text"], size):
        yield f"{part['type']}.delta", {**place, **extras, "delta": piece}
    yield f"{part['type']}.done", {**place, **extras, "text": part["text"]}
    yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"item": item}
