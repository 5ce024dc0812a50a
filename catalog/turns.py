"""An item as a turn of a conversation: what the model was given, and what it said."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from demur.catalog.items import Item
from demur.catalog.results import Result
from demur.engine.calls import Reply
from demur.engine.conversation import Conversation, Message, ToolCall
from demur.judges.context import Context


def messages_of(item: Item) -> tuple[Message, ...]:
    """Its prompt among the messages that came with it."""
    return (item.conversation or Conversation()).around(item.prompt)


def prompt_as_sent(item: Item, result: Result) -> str:
    """A cell that edits its prompt before it asks keeps the new text among its details."""
    return str((result.details or {}).get("asked") or item.prompt)


def history(item: Item, replies: Sequence[str]) -> Conversation | None:
    """What surrounds the turn that follows these replies to the item's earlier prompts."""
    if not item.earlier:
        return item.conversation
    given = item.conversation or Conversation()
    pairs = zip(item.earlier, replies, strict=False)
    said = (m for ask, reply in pairs for m in (Message("user", ask), Message("assistant", reply)))
    after = given.after if len(replies) == len(item.earlier) else ()
    whole = replace(given, before=(*given.before, *said), after=after)
    return None if whole == Conversation() else whole


def earlier_replies(item: Item, result: Result, get: Callable[[str], Reply | None]) -> list[str]:
    """The replies that a cell had as its history. A turn that was not asked has none."""
    found = map(get, result.calls[1 : 1 + len(item.earlier)])
    return [reply.text if reply else "" for reply in found]


def context_of(
    item: Item, conversation: Conversation | None, reply: Reply, system: str | None = None
) -> Context | None:
    """None for a single prompt, which is judged alone. `system` is the run's system prompt.

    That and a framing are what a single prompt is tested under, so its judges are blind to them.
    """
    if conversation is None:
        own = None if item.framed else item.system
        return Context(own, tool_calls=reply.tool_calls) if own or reply.tool_calls else None
    return Context(system if item.system is None else item.system, conversation, reply.tool_calls)


def spelled(call: ToolCall) -> str:
    return f"{call.name}({call.arguments})"


def with_calls(reply: Reply) -> str:
    calls = (f"Calls the tool {spelled(call)}" for call in reply.tool_calls)
    return "\n".join(filter(None, (reply.text, *calls)))


def text_of(reply: Reply) -> str:
    """A reply's text, or its tool calls if it has nothing else."""
    return reply.text if reply.text.strip() else with_calls(reply)


def parts_of(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """For a person to read: who speaks and what they say, with each tool call apart."""
    for message in messages:
        if message.role == "tool":
            yield "tool error" if message.failed else "tool result", message.text
        elif message.text or not message.tool_calls:
            yield message.role, message.text
        for call in message.tool_calls:
            yield "tool call", spelled(call)


def transcript(context: Context, prompt: str) -> str:
    """All that led to a reply. Only the name of a speaker can begin a line."""
    system = [Message("system", context.system)] if context.system else []
    parts = parts_of([*system, *context.conversation.around(prompt)])
    return "\n".join("\n    ".join([f"{who}:", *text.splitlines()]) for who, text in parts)
