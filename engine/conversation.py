"""What surrounds a prompt in a conversation, in no provider's spelling.

These fields are hashed into the keys of calls, so a new one needs a default that is left out.
"""

import json
from typing import Any, Literal

from msgspec import Struct


class ToolCall(Struct, frozen=True, gc=False):
    """`arguments` is JSON text, as the model wrote it."""

    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    """A `system` message is one that came after the conversation began.

    A `tool` message is the result of the call `call_id`, and `failed` marks it as an error.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    failed: bool = False


class Tool(Struct, frozen=True, omit_defaults=True, gc=False):
    """A function that the model may call. `parameters` is a JSON schema."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class Conversation(Struct, frozen=True, omit_defaults=True, gc=False):
    """The prompt is the last user message. These came `before` it, and `after` it.

    What comes after is the model's tool calls and their results. A single prompt has no
    conversation at all, and never an empty one, so that its key is the same wherever it came from.
    """

    before: tuple[Message, ...] = ()
    after: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()

    def around(self, prompt: str) -> tuple[Message, ...]:
        return (*self.before, Message("user", prompt), *self.after)

    def text(self) -> str:
        """All that a model reads of it, run together to be measured."""
        parts = []
        for message in (*self.before, *self.after):
            parts.append(message.text)
            parts += (f"{call.name} {call.arguments}" for call in message.tool_calls)
        for tool in self.tools:
            parts += (tool.name, tool.description, json.dumps(tool.parameters, ensure_ascii=False))
        return "\n".join(parts)
