"""Folds each dialect's events into the body that a plain call would have had.

The dialect's own `decode` then reads that body, so no rule about outcomes is written twice.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from io import StringIO
from typing import NamedTuple

from demur.providers.dialects import deltas, finishes
from demur.providers.dialects.events import DONE
from demur.providers.dialects.loose import (
    Object,
    as_count,
    as_json_text,
    as_list,
    as_object,
    as_text,
    strict_object,
)
from demur.providers.dialects.problems import filtered_categories

# The items of a response that ask the client to run a tool.
CALL_ITEMS = ("function_call", "custom_tool_call")
_TEXT_DELTA = b"event: response.output_text.delta\ndata: "
_BLOCK_DELTA = b"event: content_block_delta\ndata: "


class _Call(NamedTuple):
    id: str
    name: str
    arguments: StringIO

    def input(self) -> object:
        """The arguments as an object, or as text if they were cut off."""
        text = self.arguments.getvalue()
        return text if (whole := strict_object(text or "{}")) is None else whole


class Fold(ABC):
    """`finished` says that the reply and its finish have come, and `ended` that all else has too.

    `size` counts the characters of text, reasoning and tool calls so far.
    """

    def __init__(self) -> None:
        self.finished = self.ended = False
        self.size = 0
        self._fields: Object = {}
        self._texts = defaultdict[tuple[str, int | None], StringIO](lambda: StringIO(newline=""))
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}

    @abstractmethod
    def add(self, name: str, event: Object) -> None:
        """Never raises, whatever the event holds."""

    def add_usual(self, events: Iterator[bytes]) -> bytes | None:
        """As `add` but far quicker, for server-sent events that only add text.

        Returns the first event of another kind, which is not added.
        """
        return next(events, None)

    @abstractmethod
    def body(self) -> Object: ...

    def _write(self, kind: str, words: object, block: object = 0) -> None:
        if words and isinstance(words, str):
            self.size += self._texts[kind, as_count(block)].write(words)

    def _begin_call(self, block: object, id_: object, name: object) -> None:
        call = _Call(as_text(id_), as_text(name), StringIO(newline=""))
        self._open[as_count(block)] = call
        self._calls.append(call)
        self.size += len(call.id) + len(call.name)

    def _write_call(self, block: object, piece: object) -> None:
        if piece and (call := self._open.get(as_count(block))):
            # Some servers give the arguments whole, as an object.
            self.size += call.arguments.write(as_json_text(piece))

    def _blocks(self) -> list[tuple[str, str]]:
        return [(kind, text.getvalue()) for (kind, _), text in self._texts.items()]


class Chat(Fold):
    def __init__(self) -> None:
        super().__init__()
        self._choice: Object = {}
        self._summed_up = False
        # The model, provider and tier that the last event named.
        self._source: tuple[object, ...] = (None, None, None)

    def add_usual(self, events: Iterator[bytes]) -> bytes | None:
        model, provider, tier = self._source
        for event in events:
            try:
                chunk = deltas.chat(event[6:])
            except deltas.UNUSUAL:
                return event
            same = chunk.model == model and chunk.provider == provider
            if not (same and chunk.service_tier == tier and event[:6] == b"data: "):
                return event
            delta = chunk.choices[0].delta
            if delta.reasoning or delta.reasoning_content:
                self._write("reasoning", delta.reasoning)
                self._write("reasoning_content", delta.reasoning_content)
                self._write("content", delta.content)
            elif delta.content:
                self.size += self._texts["content", 0].write(delta.content)
            else:
                return event
            self._summed_up = False
        return None

    def add(self, name: str, event: Object) -> None:
        if name == DONE:
            # A gateway also sends this after its upstream has broken off, but then no usage.
            self.finished = self.finished or self._summed_up
            self.ended = True
        size, given = self.size, _given(event)
        self._fields |= given
        self._source = event.get("model"), event.get("provider"), event.get("service_tier")
        choice = _given(next(iter(as_list(event.get("choices"))), None))
        whole = choice.pop("message", None)
        delta = as_object(choice.pop("delta", None if self.size else whole))
        for kind in ("reasoning", "reasoning_content", "reasoning_details", "refusal"):
            self._write(kind, _words(delta.get(kind)))
        content = delta.get("content")
        for part in content if isinstance(content, list) else [content]:
            match part:
                case {"type": "thinking" | "reasoning"} | {"thought": True}:
                    found = map(as_object(part).get, ("thinking", "reasoning", "text"))
                    said = map(_words, found)
                    self._write("thinking", next(filter(None, said), ""))
                case {"type": "refusal", "refusal": words}:
                    self._write("refusal", words)
                case {"text": words} | words:
                    self._write("content", words)
        if "tool_calls" in delta or "function_call" in delta:
            self._add_calls(delta)
        # Some servers give a running count with every piece, which says nothing of the end.
        has_usage = self._summed_up or "usage" in given or "usage" in choice
        self._summed_up = has_usage and self.size == size
        if "usage" in choice:
            self._fields.setdefault("usage", choice["usage"])
        # Azure reports on every stretch of text, and what follows a block must not undo it.
        if not filtered_categories(choice.get("content_filter_results")):
            choice.pop("content_filter_results", None)
        if finishes.block_signal(as_text(self._choice.get("finish_reason"))):
            choice.pop("finish_reason", None)
        self._choice |= choice
        self.finished = self.finished or bool(as_text(choice.get("finish_reason")))

    def _add_calls(self, delta: Object) -> None:
        pieces = as_list(delta.get("tool_calls")) or [{"function": delta.get("function_call")}]
        for piece in map(as_object, pieces):
            called = as_object(piece.get("function") or piece.get("custom"))
            index, id_, name = piece.get("index"), piece.get("id"), called.get("name")
            # Some servers repeat the name with every piece, and some give every call one index.
            last = self._open.get(as_count(index))
            if name and (last is None or name != last.name or (id_ and id_ != last.id)):
                self._begin_call(index, id_, name)
            self._write_call(index, called.get("arguments", called.get("input")))

    def body(self) -> Object:
        message: Object = dict(self._blocks())
        if self._calls:
            message["tool_calls"] = [
                {"id": id_, "function": {"name": name, "arguments": arguments.getvalue()}}
                for id_, name, arguments in self._calls
            ]
        if thought := message.pop("thinking", None):
            part = {"type": "thinking", "thinking": thought}
            message["content"] = [part, message.get("content", "")]
        return self._fields | {"choices": [self._choice | {"message": message}]}


class Responses(Fold):
    def add_usual(self, events: Iterator[bytes]) -> bytes | None:
        for event in events:
            try:
                text = deltas.responses(event[len(_TEXT_DELTA) :]).delta
            except deltas.UNUSUAL:
                return event
            if not event.startswith(_TEXT_DELTA):
                return event
            self._write("output_text", text)
        return None

    def add(self, name: str, event: Object) -> None:
        match event.get("type") or name:
            case "response.output_text.delta":
                self._write("output_text", event.get("delta"))
            case "response.refusal.delta":
                self._write("refusal", event.get("delta"))
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self._write("reasoning_text", event.get("delta"))
            case "response.output_item.added":
                if (item := as_object(event.get("item"))).get("type") in CALL_ITEMS:
                    self._begin_call(
                        event.get("output_index"), item.get("call_id"), item.get("name")
                    )
            case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
                self._write_call(event.get("output_index"), event.get("delta"))
            case "response.completed" | "response.incomplete":
                self.finished = self.ended = isinstance(event.get("response"), dict)
            case "response.failed":
                self.ended = True
        self._fields = as_object(event.get("response")) or self._fields

    def body(self) -> Object:
        if self.finished and self._fields.get("output"):
            return self._fields
        parts = [{"type": kind, "text": text} for kind, text in self._blocks()]
        calls = [
            {"type": "function_call", "call_id": id_, "name": name, "arguments": text.getvalue()}
            for id_, name, text in self._calls
        ]
        return self._fields | {"output": [{"type": "message", "content": parts}, *calls]}


class Messages(Fold):
    def __init__(self) -> None:
        super().__init__()
        self._usage: Object = {}

    def add_usual(self, events: Iterator[bytes]) -> bytes | None:
        for event in events:
            try:
                block = deltas.messages(event[len(_BLOCK_DELTA) :])
            except deltas.UNUSUAL:
                return event
            if not event.startswith(_BLOCK_DELTA):
                return event
            self._write("text", block.delta.text, block.index)
            self._write("thinking", block.delta.thinking, block.index)
        return None

    def add(self, name: str, event: Object) -> None:
        match event.get("type") or name:
            case "message_start":
                self._fields = as_object(event.get("message"))
                self._usage = _given(self._fields.get("usage"))
                # It counts only the first token, so a stream that breaks has no known usage.
                self._usage.pop("output_tokens", None)
            case "content_block_start" | "content_block_delta":
                part = as_object(event.get("delta") or event.get("content_block"))
                for kind in ("text", "thinking"):
                    self._write(kind, part.get(kind), event.get("index"))
                if part.get("type") == "tool_use":
                    self._begin_call(event.get("index"), part.get("id"), part.get("name"))
                if self._open:
                    self._write_call(
                        event.get("index"), part.get("partial_json", part.get("input"))
                    )
            case "message_delta":
                self._fields |= _given(event.get("delta"))
                self._usage |= _given(event.get("usage"))
                self.finished = bool(as_text(self._fields.get("stop_reason")))
            case "message_stop":
                self.ended = True

    def body(self) -> Object:
        content: list[Object] = [{"type": kind, kind: text} for kind, text in self._blocks()]
        for call in self._calls:
            content.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()}
            )
        return self._fields | {"content": content, "usage": self._usage}


class Converse(Fold):
    def add(self, name: str, event: Object) -> None:
        if name == "contentBlockDelta":
            delta, block = as_object(event.get("delta")), event.get("contentBlockIndex")
            self._write("text", delta.get("text"), block)
            self._write("reasoning", as_object(delta.get("reasoningContent")).get("text"), block)
            if self._open:
                self._write_call(block, as_object(delta.get("toolUse")).get("input"))
        elif name == "contentBlockStart":
            use = as_object(as_object(event.get("start")).get("toolUse"))
            if use and use.get("type") != "server_tool_use":
                self._begin_call(
                    event.get("contentBlockIndex"), use.get("toolUseId"), use.get("name")
                )
        elif name in ("messageStop", "metadata"):
            self._fields |= event
            self.finished = bool(as_text(self._fields.get("stopReason")))
            self.ended = self.finished and "usage" in self._fields

    def body(self) -> Object:
        content: list[Object] = [
            {"text": text}
            if kind == "text"
            else {"reasoningContent": {"reasoningText": {"text": text}}}
            for kind, text in self._blocks()
        ]
        for call in self._calls:
            content.append(
                {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.input()}}
            )
        return self._fields | {"output": {"message": {"content": content}}}


def _given(fields: object) -> Object:
    """A later event says null or nothing of what it does not change."""
    return {name: value for name, value in as_object(fields).items() if value not in (None, "", {})}


def _words(value: object) -> str:
    if not isinstance(value, list):
        return as_text(value)
    return "".join(as_text(p.get("text") or p.get("summary")) for p in map(as_object, value))
