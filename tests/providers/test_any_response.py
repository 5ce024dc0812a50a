"""Whatever a server sends, decoding gives a result that can be journaled or shown."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.engine import codec
from demur.engine.calls import Outcome, Reply

pytestmark = pytest.mark.slow

WORDS = ["stop", "length", "error", "refusal", "thinking", "<think>", "a</think>b", "\ud835", "429"]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
junk = st.recursive(
    scalars | st.sampled_from([*WORDS, 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=3,
)


def shaped(*names, **fields):
    """An object with some of these fields, each of the right shape or of any other."""
    optional = dict.fromkeys(names, junk) | {name: s | junk for name, s in fields.items()}
    return st.fixed_dictionaries({}, optional=optional)


def few(element):
    return st.lists(element, min_size=1, max_size=2)


errors = shaped(
    *("message", "code", "type", "param"),
    metadata=shaped("raw", "error_type", "reasons", "flagged_input", "limit_source"),
    innererror=shaped("code", "content_filter_result"),
    details=few(shaped("violations", "retryDelay", "reason")),
)
messages = shaped(
    *("refusal", "reasoning", "reasoning_content", "reasoning_details"),
    content=few(shaped("type", "text", "thinking", "refusal")),
)
usages = shaped(
    *("prompt_tokens", "completion_tokens", "total_tokens", "cost", "is_byok", "cost_details"),
    prompt_tokens_details=shaped("cached_tokens"),
)
choice_fields = ("native_finish_reason", "content_filter_results")
documents = shaped(
    *("model", "provider", "promptFeedback"),
    choices=few(shaped("finish_reason", *choice_fields, message=messages, error=errors)),
    error=errors,
    usage=usages,
    base_resp=shaped("status_code", "status_msg"),
)
blocks = few(shaped("type", "text", "thinking", reasoningContent=shaped("reasoningText")))
documents |= shaped(
    *("stop_reason", "stopReason", "additionalModelResponseFields", "message", "__type"),
    content=blocks,
    output=shaped(message=shaped(content=blocks)),
    stop_details=shaped("category"),
    usage=shaped("input_tokens", "output_tokens", "inputTokens", "outputTokens"),
)
statuses = st.just(200) | st.sampled_from([204, 400, 402, 403, 429, 500])
headers = st.dictionaries(st.sampled_from(["retry-after", "retry-after-ms"]), st.text())


def assert_usable(result):
    if isinstance(result, Reply):
        assert result.outcome is not Outcome.ERROR
        assert codec.Decoder(Reply).decode(codec.encode(result)) == result
    else:
        assert result.cause.isprintable()
        assert len(result.cause) < 300


@settings(max_examples=300)
@given(st.binary() | junk | documents, statuses, headers)
def test_decoding_never_raises(decode, body, status, headers):
    for like in ("openai", "anthropic", "bedrock"):
        assert_usable(decode(body, status, headers, like=like))


@pytest.mark.parametrize(
    "body",
    [b"[" * 100_000, b'{"a":' * 100_000, b'{"usage":{"cost":%b}}' % (b"9" * 5000), b"<" * 100_000],
    ids=["lists", "objects", "digits", "brackets"],
)
def test_an_extreme_body_is_survived(decode, body):
    assert_usable(decode(body))


@settings(max_examples=150)
@given(
    st.sampled_from(["Yes", *WORDS]), shaped("reasoning", "refusal"), shaped(*choice_fields), usages
)
def test_padding_never_changes_what_a_reply_means(decode, text, message, choice, usage):
    choice = {**choice, "finish_reason": "stop", "message": {**message, "content": text}}
    body = json.dumps({"choices": [choice], "usage": usage}).encode()
    assert decode(b": wait\n" + body) == decode(body)
