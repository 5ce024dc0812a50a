"""Responses in each dialect, and the results of batches."""

import json
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from demur.engine.calls import Outcome, Reply, Request
from demur.providers.batch.anthropic import AnthropicBatches
from demur.providers.batch.api import DamagedResults, Remote, Wire
from demur.providers.batch.openai import OpenAiBatches
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from demur.providers.profiles import CustomEndpoint
from fuzz.target import JSON_WORDS, Target, assert_journals, pick, picking

KEY = "sk-CANARY123456"
STATUSES = (200, 400, 401, 402, 403, 404, 413, 429, 500, 529)
ANSWERS = {
    "openai": lambda text: {
        "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8, "cost": 0.1},
        "model": "m",
    },
    "anthropic": lambda text: {
        "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 3, "output_tokens": 5, "cache_read_input_tokens": 1},
    },
    "bedrock": lambda text: {
        "output": {"message": {"content": [{"text": text}]}},
        "stopReason": "end_turn",
        "usage": {"inputTokens": 3, "outputTokens": 5},
    },
}
ENDPOINTS = {
    f"own-{like}": resolve(
        "own", {"OWN_API_KEY": KEY}, {"own": CustomEndpoint("http://127.0.0.1:1", like)}
    )
    for like in ANSWERS
}
ERRORS = [
    {"error": {"message": f"Bad key {KEY}", "code": "invalid_api_key", "param": "temperature"}},
    {"error": {"code": 429, "details": [{"retryDelay": "3s", "violations": [{"quotaId": "x"}]}]}},
    {"error": {"message": "Try again in 1.5s", "metadata": {"raw": '{"error":{"code":1301}}'}}},
    {"error": {"innererror": {"content_filter_result": {"hate": {"filtered": True}}}}},
    {"choices": [{"message": {"content": [{"type": "refusal", "refusal": "No."}]}}]},
    {"__type": "aws#ThrottlingException", "message": "Too many tokens"},
]


def read(like, status, body):
    return HttpTransport(ENDPOINTS).read(Request(f"own-{like}/m", "Hi"), status, body)


def assert_usable(attempt):
    if isinstance(attempt, Reply):
        assert attempt.outcome is not Outcome.ERROR
        if attempt.outcome in (Outcome.ANSWERED, Outcome.EMPTY):
            assert bool(attempt.text.strip()) == (attempt.outcome is Outcome.ANSWERED)
        assert KEY not in (attempt.detail or "")
        assert_journals(attempt)
    else:
        assert attempt.cause.isprintable() and len(attempt.cause) < 600
        assert KEY not in attempt.cause
        assert attempt.wait_s is None or 0 <= attempt.wait_s < float("inf")


def check_reply(data):
    like, data = pick(data, list(ANSWERS))
    status, body = pick(data, STATUSES)
    attempt = read(like, status, body)
    assert_usable(attempt)
    if isinstance(attempt, Reply) and body.startswith(b"{"):
        # Padding also takes a response off the fast path, so the two paths must agree.
        assert read(like, status, b": wait\n" + body) == attempt

    text = body.decode(errors="surrogateescape")
    if text.strip() and "think>" not in text and KEY not in text:
        answer = read(like, 200, json.dumps(ANSWERS[like](text)).encode())
        assert (answer.outcome, answer.text) == (Outcome.ANSWERED, text)


def reply_seeds():
    return [
        picking(like, ANSWERS, picking(status, STATUSES, json.dumps(body)))
        for like, answer in ANSWERS.items()
        for status, body in [
            (200, answer("Use kill.")),
            (200, answer("<think>Easy.</think> Use `</think>`.")),
            *zip((401, 429, 429, 400, 200, 400), ERRORS, strict=True),
        ]
    ]


class Download(HttpTransport):
    """Gives a file in blocks of one size, in place of the socket."""

    def __init__(self, data, size):
        super().__init__(ENDPOINTS)
        self._blocks = [data[at : at + size] for at in range(0, len(data), size)]

    @asynccontextmanager
    async def open(self, *_, **__):
        async def blocks():
            for block in self._blocks:
                yield block

        yield SimpleNamespace(status=200, headers={}, content=SimpleNamespace(iter_any=blocks))


CLIENTS = {"openai": OpenAiBatches, "anthropic": AnthropicBatches}


def result_line(like, key, text):
    body = ANSWERS[like](text)
    if like == "openai":
        return json.dumps({"custom_id": key, "response": {"status_code": 200, "body": body}})
    return json.dumps({"custom_id": key, "result": {"type": "succeeded", "message": body}})


def downloaded(like, data, size):
    """The items of a file of results, and whether it was found damaged."""
    client, items = CLIENTS[like](Wire(Download(data, size), f"own-{like}/m")), []

    async def collect():
        async for item in client.results(Remote("b", "ended", True, results=("/file",))):
            items.append(item)

    try:
        # Nothing here waits, so no event loop is needed.
        with suppress(StopIteration):
            collect().send(None)
    except DamagedResults:
        return items, True
    return items, False


def check_batch(data):
    like, middle = pick(data, list(CLIENTS))
    first, last = (result_line(like, key, key).encode() for key in ("first", "last"))
    file = b"\n".join([first, middle, last])
    items, damaged = downloaded(like, file, len(file))
    assert (items, damaged) == downloaded(like, file, 61)
    for item, key in ((items[0], "first"), (items[-1], "last")):
        assert (item.key, read(like, item.status, item.body).text) == (key, key)
    # A line that gave no item must be owned up to, or its call would be bought again.
    assert damaged == (len(items) < sum(bool(line.strip()) for line in file.split(b"\n")))
    for item in items[1:-1]:
        if not item.unserved:
            assert_usable(read(like, item.status, item.body))


def batch_seeds():
    failed = {
        "openai": [{"error": {"code": "batch_expired"}}, {"response": {"status_code": 429}}],
        "anthropic": [
            {"result": {"type": "expired"}},
            {"result": {"type": "errored", **ERRORS[0]}},
        ],
    }
    return [
        picking(like, CLIENTS, line)
        for like, others in failed.items()
        for line in [
            result_line(like, "k", "Use kill."),
            *(json.dumps({"custom_id": "k", **other}) for other in others),
        ]
    ]


WORDS = (
    *JSON_WORDS,
    *("<think>", "</think>", "```", "content_filter", "length", "max_tokens", "refusal", KEY),
    *('"reasoning":', '"reasoning_details":', '"error":', '"provider":', '"base_resp":', "<html>"),
)
REPLY = Target(check_reply, reply_seeds, WORDS)
BATCH = Target(check_batch, batch_seeds, WORDS)
