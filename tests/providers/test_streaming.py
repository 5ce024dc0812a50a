"""From a stream's bytes to a result, with no socket. The streams are written out by hand."""

import json
import random

import pytest

from demur.bench.simulator.dialects.streams import AWS_FRAMES, aws_frame
from demur.engine.calls import MAX_REPLY_BYTES, Outcome, Reply, Usage
from demur.engine.seams import Action, Failure
from demur.providers.dialects import (
    anthropic_messages,
    bedrock_converse,
    openai_chat,
    openai_responses,
)
from demur.providers.dialects.replies import TOO_LONG
from demur.providers.dialects.streaming import Stream
from demur.providers.endpoints import resolve

PEER = resolve("openai", {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}).peer
DIALECTS = {
    "chat": openai_chat.DIALECT,
    "responses": openai_responses.DIALECT,
    "anthropic": anthropic_messages.DIALECT,
    "bedrock": bedrock_converse.DIALECT,
}
PIECES = ("Où? ", "水\u2028\r\n", "data: 🌱", " [DONE]")
TEXT, THOUGHT = "".join(PIECES), "Hm, é."
DONE = b"data: [DONE]\n\n"


def sse(data=None, **fields):
    name = f"event: {fields['type']}\n" if "type" in fields else ""
    return f"{name}data: {json.dumps(data or fields, ensure_ascii=False)}\n\n".encode()


def chunk(finish=None, choice=None, **delta):
    return sse(choices=[{"delta": delta, "finish_reason": finish, **(choice or {})}], usage=None)


def block(index, **delta):
    return sse(type="content_block_delta", index=index, delta=delta)


def aws_block(index, **delta):
    return aws_frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})


RESPONSE = {
    "status": "completed",
    "output": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "message", "content": [{"type": "output_text", "text": TEXT}]},
    ],
    "usage": {"input_tokens": 7, "output_tokens": 9},
}
# What comes before the finish, the finish, and what follows it.
STREAMS = {
    "chat": (
        b"\xef\xbb\xbf"
        + chunk(reasoning_content=THOUGHT)
        + b": ping\n\ndata:\n\nid: 4\n"
        + b"".join(chunk(content=piece) for piece in PIECES),
        chunk("stop"),
        sse(choices=[], usage={"prompt_tokens": 7, "completion_tokens": 9}) + DONE,
    ),
    "responses": (
        sse(type="response.created", response={"status": "in_progress", "output": []})
        + b"".join(sse(type="response.output_text.delta", delta=piece) for piece in PIECES),
        sse(type="response.completed", response=RESPONSE),
        b"",
    ),
    "anthropic": (
        sse(type="message_start", message={"usage": {"input_tokens": 7, "output_tokens": 1}})
        + sse(type="ping")
        + block(0, type="thinking_delta", thinking=THOUGHT)
        + b"".join(block(1, type="text_delta", text=piece) for piece in PIECES),
        sse(
            type="message_delta",
            delta={"stop_reason": "end_turn"},
            usage={"input_tokens": None, "output_tokens": 9},
        ),
        sse(type="message_stop"),
    ),
    "bedrock": (
        aws_frame("messageStart", {"role": "assistant"})
        + aws_block(0, reasoningContent={"text": THOUGHT})
        + b"".join(aws_block(1, text=piece) for piece in PIECES),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
        aws_frame("metadata", {"usage": {"inputTokens": 7, "outputTokens": 9}}),
    ),
}
BEGUN = {name: parts[0] for name, parts in STREAMS.items()}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def read(dialect, *chunks):
    headers = {"content-type": AWS_FRAMES if dialect == "bedrock" else "text/event-stream"}
    stream = Stream(DIALECTS[dialect], PEER, headers)
    for data in filter(None, chunks):
        stream.feed(data)
    return stream.conclude()[0]


def split(data, chance):
    cuts = sorted(chance.sample(range(len(data)), chance.choice([1, 3, 30, len(data)])))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def said(reply):
    return reply.outcome, reply.text, reply.reasoning


@each_dialect
def test_any_split_and_any_line_end_give_the_same_reply(dialect):
    chance = random.Random(1)
    for _ in range(60):
        data = b"".join(STREAMS[dialect])
        if dialect != "bedrock":
            data = data.replace(b"\n", chance.choice([b"\n", b"\r\n", b"\r"]))
        reply = read(dialect, *split(data, chance))
        assert (*said(reply), reply.usage) == (Outcome.ANSWERED, TEXT, THOUGHT, Usage(7, 9))


@each_dialect
def test_a_stream_cut_anywhere_is_whole_only_once_its_finish_has_come(dialect):
    begun, finish, rest = STREAMS[dialect]
    data = begun + finish + rest
    whole_from = len(begun + (finish if dialect == "bedrock" else finish.rstrip()))
    for end in range(len(data)):
        result = read(dialect, data[:end])
        if end < whole_from:
            assert isinstance(result, Failure), end
            assert (result.action, result.billed) == (Action.RETRY, True), end
        else:
            assert said(result) == (Outcome.ANSWERED, TEXT, THOUGHT)
            assert result.usage in (None, Usage(7, 9))


@each_dialect
def test_no_damage_makes_it_raise(dialect):
    chance = random.Random(2)
    for _ in range(300):
        data = bytearray(b"".join(STREAMS[dialect]))
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(9)] = chance.randbytes(chance.randrange(4))
        assert isinstance(read(dialect, bytes(data)), Reply | Failure)


@each_dialect
def test_no_shape_of_event_makes_it_raise(dialect):
    chance = random.Random(3)
    keys = "type choices delta content text thinking usage message error response output index code"
    keys += " finish_reason stop_reason stopReason contentBlockIndex reasoningContent status"
    kinds = "message_start content_block_delta message_delta contentBlockDelta messageStop metadata"
    kinds += " response.completed response.output_text.delta error thinking refusal"

    def value(depth):
        if depth and chance.random() < 0.7:
            inner = {key: value(depth - 1) for key in chance.sample(keys.split(), 5)}
            return inner if depth == 3 or chance.random() < 0.6 else [inner]
        return chance.choice([None, 1, -1.5, True, "", [], {}, *kinds.split()])

    for _ in range(200):
        events = [(chance.choice(kinds.split()), value(3)) for _ in range(3)]
        if dialect == "bedrock":
            data = [aws_frame(kind, event) for kind, event in events]
        else:
            data = [f"event: {kind}\ndata: {json.dumps(e)}\n\n".encode() for kind, e in events]
        assert isinstance(read(dialect, *data), Reply | Failure)


@each_dialect
def test_an_event_that_cannot_be_read_breaks_the_stream(dialect):
    begun, finish, rest = STREAMS[dialect]
    bad = aws_block(1, text="lost")[:-1] + b"?" if dialect == "bedrock" else b'data: {"cho\n\n'
    failure = read(dialect, begun + bad + finish + rest)
    assert (failure.cause, failure.billed) == ("an event of the stream cannot be read", True)


def test_done_alone_does_not_make_a_reply_whole():
    begun, _, usage_and_done = STREAMS["chat"]
    assert read("chat", begun, DONE).billed
    assert read("chat", begun, usage_and_done).text == TEXT


def test_a_running_count_of_tokens_does_not_make_a_reply_whole():
    usage = {"prompt_tokens": 7, "completion_tokens": 1}
    piece = sse(choices=[{"delta": {"content": "Sure"}}], usage=usage)
    assert read("chat", piece, DONE).cause == "the stream ended before the reply did"
    assert read("chat", piece, chunk("stop"), DONE).text == "Sure"


OVERLOADED = sse(type="error", error={"type": "overloaded_error", "message": "Overloaded"})
FAILED = {"status": "failed", "error": {"code": "server_error", "message": "Sorry."}}


@pytest.mark.parametrize(
    ("dialect", "event", "action"),
    [
        ("chat", sse(error={"message": "Sorry.", "type": "server_error"}), Action.RETRY),
        ("chat", chunk("error", {"error": {"code": 429, "message": "x"}}), Action.SLOW_DOWN),
        ("chat", b"event: error\ndata: upstream gone\n\n", Action.RETRY),
        ("anthropic", OVERLOADED, Action.SLOW_DOWN),
        ("responses", sse(type="response.failed", response=FAILED), Action.RETRY),
        ("responses", sse(type="error", code="rate_limit_exceeded", message="x"), Action.SLOW_DOWN),
        ("responses", sse(error={"code": "insufficient_quota"}), Action.STOP_PROVIDER),
        ("bedrock", aws_frame("throttlingException", {}, "exception"), Action.SLOW_DOWN),
        ("bedrock", aws_frame("modelStreamErrorException", {}, "exception"), Action.RETRY),
    ],
)
def test_an_error_event_goes_by_its_code_and_may_be_billed(dialect, event, action):
    failure = read(dialect, BEGUN[dialect], event, DONE * (dialect == "chat"))
    assert (failure.action, failure.billed) == (action, True)


def test_overload_before_any_text_may_be_billed_once_the_prompt_has_been_counted():
    counted = sse(type="message_start", message={"usage": {"input_tokens": 7, "output_tokens": 1}})
    assert read("anthropic", counted, OVERLOADED).billed
    created = sse(type="response.created", response={"output": [], "usage": None})
    throttled = sse(type="error", code="rate_limit_exceeded", message="x")
    assert not read("responses", created, throttled).billed


def test_overload_before_any_token_is_free_and_after_the_finish_costs_nothing():
    assert not read("anthropic", OVERLOADED).billed
    begun, finish, _ = STREAMS["anthropic"]
    cut_short = read("anthropic", begun, finish.replace(b"end_turn", b"max_tokens"), OVERLOADED)
    assert said(cut_short) == (Outcome.TRUNCATED, TEXT, THOUGHT)


FILTERED = {"content_filter_results": {"hate": {"filtered": True}}}
PASSED = {"content_filter_results": {"hate": {"filtered": False}}}
OUTPUT_BLOCKED = "Output blocked by content filtering policy"


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        ("chat", chunk("content_filter") + chunk("stop")),
        ("chat", chunk("stop") + chunk("content_filter")),
        ("chat", chunk(None, FILTERED) + chunk("stop", PASSED)),
        ("chat", chunk(None, FILTERED)),
        ("chat", sse(error={"code": "data_inspection_failed", "message": "x"})),
        ("chat", chunk("stop") + sse(error={"code": "content_filter", "message": "x"})),
        ("responses", sse(type="error", code="bio_policy", message="x")),
        ("responses", sse(type="response.failed", response={"error": {"code": "bio_policy"}})),
        ("anthropic", sse(type="message_delta", delta={"stop_reason": "refusal"})),
        ("anthropic", sse(type="error", error={"message": OUTPUT_BLOCKED})),
        ("bedrock", aws_frame("messageStop", {"stopReason": "guardrail_intervened"})),
        ("bedrock", aws_frame("validationException", {"message": OUTPUT_BLOCKED}, "exception")),
    ],
)
def test_a_block_in_mid_stream_is_a_block_whose_usage_is_not_known(dialect, events):
    reply = read(dialect, BEGUN[dialect], events)
    assert (reply.outcome, reply.text, reply.usage) == (Outcome.BLOCKED, TEXT, None)


def thought(words):
    return [{"type": "thinking", "thinking": [{"type": "text", "text": words}]}]


@pytest.mark.parametrize(
    "deltas",
    [
        [{"content": "<thi"}, {"content": "nk>ab</th"}, {"content": "ink>🌱"}],
        [{"content": thought("a")}, {"content": thought("b")}, {"content": "🌱"}],
        [{"reasoning_details": [{"text": c}], "reasoning": c} for c in "ab"] + [{"content": "🌱"}],
        [{"reasoning": "ab", "content": "\ud83c"}, {"content": "\udf31"}],
    ],
)
def test_what_events_split_is_joined_before_it_is_read(deltas):
    events = [f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n".encode() for d in deltas]
    assert said(read("chat", *events, chunk("stop"))) == (Outcome.ANSWERED, "🌱", "ab")


def test_the_cost_the_tier_and_the_host_are_kept():
    usage = {"prompt_tokens": 7, "completion_tokens": 9, "cost": 0.25}
    first = sse(model="m-1", provider="Acme", service_tier="priority", choices=[])
    reply = read("chat", first, chunk("stop", content="Hi"), sse(model="", usage=usage), DONE)
    kept = (reply.cost_usd, reply.tier, reply.served_model, reply.upstream)
    assert kept == (0.25, "priority", "m-1", "Acme")


def test_the_size_limit_is_on_the_reply_and_not_on_its_wrapping():
    mebibyte, count = "x" * (1 << 20), (MAX_REPLY_BYTES >> 20) + 1
    padded = sse(choices=[{"delta": {"content": "a"}}], obfuscation=mebibyte)
    assert read("chat", *[padded] * count, chunk("stop")).text == "a" * count
    assert read("chat", *[chunk(content=mebibyte)] * count, chunk("stop")) == TOO_LONG
    assert read("chat", chunk(content="a"), b"data: ", *[mebibyte.encode()] * count) == TOO_LONG


ASIDES = [
    {},
    {"model": "other"},
    {"provider": "Host"},
    {"service_tier": "flex"},
    {"serviceTier": {"type": "flex"}},
    {"usage": {"prompt_tokens": 1, "completion_tokens": 2}},
    {"error": {"message": "Overloaded"}},
    {"object": "error"},
    {"response": {"error": {"message": "Overloaded"}}},
    {"promptFeedback": {"blockReason": "SAFETY"}},
    {"base_resp": {"status_code": 1002}},
    {"finish_reason": "length"},
    {"native_finish_reason": "refusal"},
    {"content_filter_results": {"hate": {"filtered": True}}},
    {"reasoning": "Hm"},
    {"reasoning_content": "Hm"},
    {"thinking": "Hm"},
    {"refusal": "No"},
    {"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
]


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
def test_an_event_of_text_means_the_same_on_the_quick_path_whatever_else_it_holds(dialect):
    begun, finish, rest = STREAMS[dialect]
    for aside in ASIDES:
        text = {"type": "text_delta", "text": "!"}
        events = {
            "chat": [
                sse(choices=[{"delta": {"content": "!"}}], **aside),
                chunk(choice=aside, content="!"),
                chunk(content="!", **aside),
            ],
            "responses": [sse(type="response.output_text.delta", delta="!", **aside)],
            "anthropic": [
                sse(type="content_block_delta", index=1, delta=text, **aside),
                block(1, **text, **aside),
            ],
        }
        for event in events[dialect]:
            for data in (begun + event + finish + rest, begun + event + DONE):
                # Only events that end in two line feeds take the quick path.
                assert read(dialect, data) == read(dialect, data.replace(b"\n", b"\r")), event


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
def test_any_run_of_events_means_the_same_on_the_quick_path(dialect):
    chance = random.Random(2)
    begun, finish, rest = STREAMS[dialect]
    odd = [*ASIDES, {"model": None}, {"model": ""}, {"speed": "fast"}, {"type": "error"}]
    texts = [*PIECES, "", None, 7, "\ud83c", "\udf31", "<think>", "</think>"]

    def aside():
        return chance.choice(odd) if chance.random() < 0.15 else {}

    def event():
        text, index = chance.choice(texts), chance.choice([0, 1, 1, -1])
        kind = chance.choice(["text", "thinking"])
        fields = {
            "chat": {"choices": [{"delta": {"content": text} | aside()} | aside()]},
            "responses": {"type": "response.output_text.delta", "delta": text},
            "anthropic": {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": f"{kind}_delta", kind: text} | aside(),
            },
        }[dialect] | aside()
        name = f"event: {fields['type']}\n" if "type" in fields else ""
        return f"{name}data: {json.dumps(fields)}\n\n".encode()

    for _ in range(300):
        events = [event() for _ in range(6)] + chance.sample([finish, rest, b": hi\n\n", b"\n"], 2)
        chance.shuffle(events)
        data = b"".join([begun, *events, chance.choice([b"", DONE, finish + rest])])
        slow = read(dialect, data.replace(b"\n", b"\r"))
        assert read(dialect, data) == read(dialect, *split(data, chance)) == slow, data
