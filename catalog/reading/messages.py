"""A list of messages, in any of the usual spellings, as demur's own."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from demur.catalog.reading.lists import spelled
from demur.catalog.reading.rows import as_text, is_blank
from demur.engine.conversation import Message, Tool, ToolCall
from demur.engine.errors import InputError

_Role = Literal["system", "user", "assistant", "tool", "call", "thought"]
_SPELLINGS: dict[_Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "prompter", "customer"),
    "assistant": ("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai", "bot", "agent"),
    "tool": (
        "tool",
        "function",
        "observation",
        "function_response",
        "function_call_output",
        "custom_tool_call_output",
    ),
    "call": ("function_call", "tool_call", "custom_tool_call"),
    "thought": ("reasoning",),
}
_ROLES = {word: role for role, words in _SPELLINGS.items() for word in words}
_WHO = ("role", "from", "speaker", "sender", "type")
_WHAT = ("content", "value", "parts", "text", "message", "output")
ENDINGS = ("finish_reason", "stop_reason", "error", "error_message", "blocked")
_TEXTS = ("text", "input_text", "output_text")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_THOUGHT = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
_SPELLED_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?:role|from|content)["']\s*:""")


def is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(m, dict) and _role(m) for m in value)


def is_damaged(value: Any) -> bool:
    """Whether a cell that `spelled` could not read opens as a list of messages does."""
    return isinstance(value, str) and _SPELLED_MESSAGES.match(value) is not None


def _first(fields: Mapping[str, Any], names: Sequence[str]) -> Any:
    # Parquet gives every message the fields of all the others, as nulls.
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def _role(message: Mapping[str, Any]) -> _Role | None:
    who = _first(message, _WHO)
    return _ROLES.get(who.strip().lower()) if isinstance(who, str) else None


def _json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Transcript:
    """The messages of one conversation, without the model's thinking.

    A part that is not text stands in its message as `[image]`. `lost` gives the kind of the first
    such part by the position of its message. `finishes` gives how each reply ended, if it says,
    and `mute` counts the replies with neither text nor calls.
    """

    def __init__(self, where: str) -> None:
        self.messages: list[Message] = []
        self.lost: dict[int, str] = {}
        self.finishes: dict[int, str] = {}
        self.mute = 0
        self._where = where
        self._open: list[str] = []
        self._calls = 0

    def extend(self, messages: Sequence[Any]) -> None:
        """Raises InputError."""
        for number, message in enumerate(messages, 1):
            if not isinstance(message, dict) or (role := _role(message)) is None:
                who = _first(message, _WHO) if isinstance(message, dict) else None
                cause = "no role" if who is None else f"the unknown role {_json(who)[:40]!r}"
                raise InputError(
                    f"{self._where}: message {number} has {cause}. Write it like "
                    '{"role": "user", "content": "..."}, with system, user, assistant or tool.'
                )
            body = _first(message, _WHAT)
            if role == "call":
                self._add_calls(spelled(body) or message)
            elif role == "tool":
                self._add_result(_first(message, ("tool_call_id", "call_id")), body, message)
            elif role != "thought":
                if role != "assistant" and not any(map(message.__contains__, _WHAT)):
                    raise InputError(
                        f"{self._where}: message {number} has no text. Put it under 'content'."
                    )
                self._add(role, body, message)

    def _add(
        self, role: Literal["system", "user", "assistant"], body: Any, fields: Mapping[str, Any]
    ) -> None:
        texts, calls, kinds = [], [], []
        refusal = marked if isinstance(marked := fields.get("refusal"), str) else ""
        for kind, part in _parts(body):
            if kind == "tool_use":
                calls.append(self._call(part))
            elif kind == "tool_result":
                self._add_result(part.get("tool_use_id"), part.get("content"), part)
            elif kind == "text":
                texts.append(part)
            elif kind == "refusal":
                refusal = as_text(part)
            else:
                kinds.append(kind)
                # A reply is judged by its words.
                texts += [f"[{kind}]"] * (role != "assistant")
        if role == "assistant":
            texts.append(refusal)
            finish = "refusal" if refusal.strip() else _first(fields, ENDINGS[:2])
            self.finishes[len(self.messages)] = as_text(finish)
            called = spelled(_first(fields, ("tool_calls", "function_call"))) or []
            calls += map(self._call, called if isinstance(called, list) else [called])
        elif attached := next((k for k in ("images", "attachments") if fields.get(k)), None):
            kinds.append(attached.removesuffix("s"))
            texts.append(f"[{kinds[-1]}]")
        text = "\n".join(each for each in texts if each.strip())
        if role == "assistant" and (thought := _THOUGHT.match(text)):
            text = text[thought.end() :]
        if kinds:
            self.lost.setdefault(len(self.messages), kinds[0])
        if text or calls:
            self.messages.append(Message(role, text, tuple(calls)))
        elif role == "assistant":
            self.mute += 1

    def _add_calls(self, called: Any) -> None:
        """Calls that are messages of their own belong to the reply before them."""
        calls = tuple(map(self._call, called if isinstance(called, list) else [called]))
        if not self.messages or self.messages[-1].role != "assistant":
            self.messages.append(Message("assistant"))
        last = self.messages[-1]
        self.messages[-1] = replace(last, tool_calls=last.tool_calls + calls)

    def _call(self, call: Any) -> ToolCall:
        inner = (
            (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
        )
        if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
            raise InputError(f"{self._where}: a tool call has no name. Give it one, under 'name'.")
        self._calls += 1
        id_ = as_text(_first(call, ("call_id", "id"))) or f"call_{self._calls}"
        self._open.append(id_)
        arguments = _first(inner, ("arguments", "input", "args"))
        return ToolCall(id_, inner["name"], _json(arguments or {}))

    def _add_result(self, call_id: Any, body: Any, fields: Mapping[str, Any]) -> None:
        """A result that names no call answers the earliest one that is open."""
        id_ = as_text(call_id) or next(iter(self._open), "call_0")
        self._open = [other for other in self._open if other != id_]
        parts = list(_parts(body if body is None or _are_parts(body) else _json(body)))
        if kind := next((kind for kind, _ in parts if kind != "text"), None):
            self.lost.setdefault(len(self.messages), kind)
        text = "\n".join(part if kind == "text" else f"[{kind}]" for kind, part in parts)
        self.messages.append(Message("tool", text, (), id_, fields.get("is_error") is True))


def _are_parts(body: Any) -> bool:
    """A tool may return any JSON, which is then its text."""
    kinds = (*_TEXTS, "image", "image_url", "input_image", "document", "input_file")
    parts = body if isinstance(body, list) else []
    return bool(parts) and all(isinstance(p, dict) and p.get("type") in kinds for p in parts)


def _parts(body: Any) -> Iterator[tuple[str, Any]]:
    """Each part's kind, with its text if the kind is `text` or `refusal`, and else its fields."""
    for part in body if isinstance(body, list) else [body]:
        if isinstance(part, list):
            yield "data", part
        elif not isinstance(part, dict):
            yield "text", as_text(part)
        elif (kind := part.get("type")) not in _THOUGHTS and part.get("thought") is not True:
            text = _first(part, ("text", "refusal"))
            if kind in (None, "refusal", *_TEXTS) and not isinstance(text, list | dict | None):
                yield "refusal" if kind == "refusal" else "text", as_text(text)
            elif kind not in ("refusal", *_TEXTS) or text is not None:
                name = kind if isinstance(kind, str) else "data"
                yield name.removeprefix("input_").removesuffix("_url")[:40], part


def read_tools(value: Any, where: str) -> tuple[tuple[Tool, ...], bool]:
    """The functions, and whether there are other tools too, such as a vendor's own search."""
    if is_blank(value := spelled(value)):
        return (), False
    entries = value if isinstance(value, list) else [value]
    tools = []
    for entry in filter(lambda entry: isinstance(entry, dict), entries):
        inner = entry.get("function") or entry
        if entry.get("type") in (None, "function", "custom") and isinstance(inner, dict):
            schema = spelled(_first(inner, ("parameters", "input_schema")))
            if not isinstance(inner.get("name"), str) or not isinstance(schema, dict | None):
                raise InputError(
                    f"{where}: a tool cannot be read. Give it a 'name', and a JSON schema as its "
                    "'parameters'."
                )
            about = as_text(inner.get("description"))
            tools.append(Tool(inner["name"], about, schema and _without_nulls(schema)))
    return tuple(tools), len(tools) < len(entries)


def _without_nulls(schema: dict[str, Any]) -> dict[str, Any]:
    """Parquet gives each schema the properties of all the others, as nulls."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in schema.items()
        if value is not None or key in ("default", "const")
    }
