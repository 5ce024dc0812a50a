"""The usual event of each stream: a few more characters, and nothing else.

A field typed None is one that could mean something else. A value in it fails the decoding, and the
event is then read leniently, as all others are.
"""

from typing import Literal

from msgspec import DecodeError, Struct, json

# What a decoder raises for anything but its own kind of event.
UNUSUAL = (DecodeError, ValueError, RecursionError)


class _ChatDelta(Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: None = None
    refusal: None = None
    tool_calls: None = None
    function_call: None = None


class _ChatChoice(Struct, gc=False):
    delta: _ChatDelta
    finish_reason: None = None
    native_finish_reason: None = None
    content_filter_results: None = None
    usage: None = None
    error: None = None


class _Chat(Struct, gc=False):
    choices: tuple[_ChatChoice]
    object: Literal["chat.completion.chunk"] | None = None
    model: str | None = None
    provider: str | None = None
    service_tier: str | None = None
    serviceTier: None = None
    speed: None = None
    usage: None = None
    error: None = None
    type: None = None
    response: None = None
    base_resp: None = None
    promptFeedback: None = None


class _Responses(Struct, gc=False):
    type: Literal["response.output_text.delta"]
    delta: str
    object: None = None
    response: None = None
    error: None = None


class _MessagesDelta(Struct, gc=False, forbid_unknown_fields=True):
    type: Literal["text_delta", "thinking_delta"]
    text: str = ""
    thinking: str = ""


class _Messages(Struct, gc=False):
    type: Literal["content_block_delta"]
    index: int
    delta: _MessagesDelta
    object: None = None
    response: None = None
    error: None = None


chat = json.Decoder(_Chat).decode
responses = json.Decoder(_Responses).decode
messages = json.Decoder(_Messages).decode
