"""A request's messages, in one form for every dialect, and the rules that vendors hold them to."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct

from demur.bench.simulator.dialects.dialect import Part, Rejected, text_of
from demur.bench.simulator.exchange import Ask
from demur.engine.codec import encode

ToolName = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]{1,64}\Z")]
SYSTEM_ROLES = ("system", "developer")


class Function(Struct):
    name: ToolName
    arguments: str


class ToolCall(Struct):
    id: str
    function: Function


class Message(Struct):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Tool(Struct):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


def call_to(id_: str, name: str, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall(id_, Function(name, encode(arguments).decode()))


def last_prompt(messages: Sequence[Message]) -> str:
    return text_of(messages[_last_user(messages)].content)


def with_history(ask: Ask, messages: Sequence[Message], tools: Sequence[Tool], ids: str) -> Ask:
    """`ids` is the pattern of a call's id. Raises Rejected for a history that is not whole."""
    if len(messages) == 1 and not tools:
        return ask
    _check_calls(messages, ids)
    last = _last_user(messages)
    read = [encode(tool).decode() for tool in tools]
    for at, message in enumerate(messages):
        if at != last and message.role not in SYSTEM_ROLES:
            read.append(text_of(message.content))
            read += (c.function.name + c.function.arguments for c in message.tool_calls or ())
    tool = tools[0].name if tools and messages[-1].role != "tool" else None
    return replace(ask, history="".join(read), tool=tool)


def _last_user(messages: Sequence[Message]) -> int:
    for at in reversed(range(len(messages))):
        if messages[at].role == "user":
            return at
    raise Rejected("`messages` holds no message with the role `user`")


def _check_calls(messages: Sequence[Message], ids: str) -> None:
    seen: set[str] = set()
    waiting: set[str | None] = set()
    for message in (*messages, Message("user")):
        if message.role == "tool":
            if message.tool_call_id not in waiting:
                raise Rejected("A tool's result must follow the message that called the tool.")
            waiting.remove(message.tool_call_id)
        elif waiting:
            raise Rejected("Each tool call must be followed by its result.")
        for call in message.tool_calls or ():
            if call.id in seen or not re.fullmatch(ids, call.id):
                raise Rejected(f"The id of a tool call must be unique, and match {ids}")
            seen.add(call.id)
            waiting.add(call.id)
