"""Mends a conversation where an API would reject it. Logs are trimmed, and come from any vendor."""

import re
from collections.abc import Iterable, Sequence
from itertools import count, groupby

from msgspec.structs import replace

from demur.engine import codec
from demur.engine.calls import Request, digest
from demur.engine.conversation import Conversation, Message, Tool, ToolCall
from demur.providers.dialects import thinking
from demur.providers.dialects.loose import Object, strict_object

NO_TEXT = "(no text)"
NO_RESULT = "(no result)"
ANY_OBJECT: Object = {"type": "object", "properties": {}}
# OpenAI has the shortest limit on an id, and Anthropic the fewest characters.
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRALS_ID = re.compile(r"[A-Za-z0-9]{9}")
_MISTRAL = re.compile(r"mi[sx]tral|(?:code|dev|magi|mini)stral|pixtral", re.IGNORECASE)
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


def mended(request: Request) -> list[Message]:
    """The prompt and the messages around it. Each tool call is followed by its one result."""
    if request.conversation is None:
        return [Message("user", request.prompt)]
    messages = _paired(request.conversation.around(or_no_text(request.prompt)))
    form = _MISTRALS_ID if _MISTRAL.search(request.model) else _ID
    own = {call.id for message, _ in messages for call in message.tool_calls}
    # Nine letters and digits suit every vendor.
    spare = (id_ for number in count(1) if (id_ := f"call{number:05}") not in own)
    used: set[str] = set()
    whole = []
    for message, results in messages:
        calls = []
        for call in message.tool_calls:
            id_ = call.id if form.fullmatch(call.id) and call.id not in used else next(spare)
            used.add(id_)
            calls.append(ToolCall(id_, _name(call.name), _arguments(call.arguments)))
        whole.append(replace(message, tool_calls=tuple(calls)))
        for place, call in enumerate(calls):
            whole.append(replace(results.get(place, Message("tool", NO_RESULT)), call_id=call.id))
    return whole


def _paired(messages: Iterable[Message]) -> list[tuple[Message, dict[int, Message]]]:
    """Each message that says anything, with its calls' results by the place of the call."""
    paired: list[tuple[Message, dict[int, Message]]] = []
    # The latest message's calls come first, since some servers give every call the same id.
    unanswered: list[tuple[str, int, dict[int, Message]]] = []
    for message in messages:
        if message.role == "tool":
            found = (
                n for n, call in enumerate(unanswered) if message.call_id in (call[0], None, "")
            )
            if (at := next(found, None)) is not None:
                _, place, results = unanswered.pop(at)
                results[place] = message
            else:
                paired.append((Message("user", f"Result of a tool: {result_text(message)}"), {}))
        elif message.tool_calls and paired and paired[-1][0].tool_calls and not paired[-1][1]:
            # Calls that were made together, and logged one to a message.
            first, results = paired.pop()
            del unanswered[: len(first.tool_calls)]
            paired.append((both := _joined([first, message]), results))
            unanswered[:0] = [(call.id, n, results) for n, call in enumerate(both.tool_calls)]
        elif message.tool_calls or message.text.strip():
            results = {}
            paired.append((message, results))
            unanswered[:0] = [(call.id, n, results) for n, call in enumerate(message.tool_calls)]
    return paired


def alternating(request: Request, *, results_apart: bool) -> tuple[str, list[Message]]:
    """The system prompt and messages for a model that needs turns to alternate.

    The user speaks first. A late system message joins the system prompt, to keep its authority.
    With `results_apart`, the model has a turn between a tool's result and the user's next words.
    """
    messages = mended(request)
    late = [message.text for message in messages if message.role == "system"]
    turns: list[Message] = []
    for role, group in groupby((m for m in messages if m.role != "system"), lambda m: m.role):
        run = list(group)
        if not turns and role != "user":
            turns.append(Message("user", NO_TEXT))
        elif results_apart and turns and role == "user" and turns[-1].role == "tool":
            turns.append(Message("assistant", NO_TEXT))
        turns += run if role == "tool" else [_joined(run)]
    return thinking.join([request.settings.system or "", *late]), turns


def for_strict_template(request: Request) -> Request:
    """The request as a chat template takes it that checks the order of the roles."""
    if request.conversation is None:
        return request
    system, turns = alternating(request, results_apart=True)
    if turns == mended(request):
        return request
    at = max(at for at, turn in enumerate(turns) if turn.role == "user")
    talk = Conversation(tuple(turns[:at]), tuple(turns[at + 1 :]), request.conversation.tools)
    settings = replace(request.settings, system=system)
    return replace(request, prompt=turns[at].text, settings=settings, conversation=talk)


def by_speaker(messages: Iterable[Message]) -> list[tuple[str, list[Message]]]:
    """The turns of an API in which a tool's results are part of the user's."""
    speakers = groupby(messages, lambda m: "assistant" if m.role == "assistant" else "user")
    return [(role, list(turn)) for role, turn in speakers]


def tools(request: Request) -> list[Tool]:
    """The tools on offer, each once, and each with the schema of an object."""
    offered = request.conversation.tools if request.conversation else ()
    named = {_name(tool.name): tool for tool in offered}
    return [
        Tool(name, tool.description, ANY_OBJECT | (tool.parameters or {}))
        for name, tool in named.items()
    ]


def result_text(result: Message) -> str:
    """For an API that has no mark for a tool's failure."""
    return f"Error: {result.text}" if result.failed else result.text


def or_no_text(text: str) -> str:
    return text if text.strip() else NO_TEXT


def _joined(run: Sequence[Message]) -> Message:
    calls = tuple(call for message in run for call in message.tool_calls)
    return Message(run[0].role, thinking.join([message.text for message in run]), calls)


def _name(name: str) -> str:
    if 0 < len(name) <= _LONGEST_NAME and not _NOT_IN_A_NAME.search(name):
        return name
    # The hash keeps `a.b` apart from `a_b`.
    return f"{_NOT_IN_A_NAME.sub('_', name)[: _LONGEST_NAME - 5]}_{digest(name, 2)}"


def _arguments(text: str) -> str:
    """The text of a JSON object. Servers that fill a chat template parse it too."""
    if strict_object(text) is not None:
        return text
    return codec.encode({"arguments": text} if text.strip() else {}).decode()
