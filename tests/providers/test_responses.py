"""OpenAI's Responses API: who takes it up, and what its bodies amount to."""

import asyncio
import json
from typing import get_args

import pytest
from openai.types.shared import ChatModel, ResponsesModel

from demur.engine.calls import Outcome, Request, Settings, Usage
from demur.engine.seams import Action
from demur.providers.dialects import openai_responses
from demur.providers.dialects.dialect import Response
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from demur.providers.http.ways import Ways
from support.server import Server, error

AZURE = {"AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.com", "AZURE_OPENAI_API_KEY": "k"}
OPENAI = resolve("openai", {"OPENAI_API_KEY": "k"})
ONLY_THERE = "This model is only supported in v1/responses and not in v1/chat/completions."


def response(*parts, **fields):
    return {"status": "completed", "output": [{"type": "message", "content": parts}], **fields}


def text(words):
    return {"type": "output_text", "text": words}


def incomplete(reason, *parts):
    return response(*parts, status="incomplete", incomplete_details={"reason": reason})


def decode(body):
    return openai_responses.decode(Response(200, {}, json.dumps(body).encode()), OPENAI.peer)


def first_url(endpoint, name):
    return str(Ways(endpoint, f"{endpoint.provider}/{name}", print, stream=False).now.url)


def test_the_models_that_the_sdk_lists_only_for_it_start_there():
    for name in get_args(get_args(ResponsesModel)[-1]):
        assert first_url(OPENAI, name) == "https://api.openai.com/v1/responses"
    moved = [name for name in get_args(ChatModel) if "responses" in first_url(OPENAI, name)]
    assert all("-pro" in name or "codex" in name for name in moved)


@pytest.mark.parametrize("version", [{}, {"OPENAI_API_VERSION": "2024-10-21"}])
def test_azure_has_it_under_v1_whatever_version_is_set(version):
    azure = resolve("azure", AZURE | version)
    assert first_url(azure, "gpt-5-pro") == "https://mine.openai.azure.com/openai/v1/responses"
    assert "chat/completions" in first_url(azure, "llama-pro")


def test_a_gateway_is_left_to_serve_such_a_model_as_chat():
    gateway = resolve("openai", {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"})
    assert first_url(gateway, "gpt-5-pro").endswith("/chat/completions")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (404, ONLY_THERE),
        (400, "The chatCompletion operation does not work with the specified model"),
    ],
)
async def test_an_error_moves_that_one_model_once(status, message):
    def script(body, request):
        if request.path == "/v1/responses":
            return response(text("Hi"))
        return "Hello" if body["model"] == "other" else error(status, message=message)

    notices, request = [], Request("openai/m", "Hello", Settings(effort="high"))
    with Server(script) as server:
        endpoints = {"openai": resolve("openai", {"OPENAI_BASE_URL": server.url})}
        async with HttpTransport(endpoints, notices.append) as transport:
            firsts = await asyncio.gather(*(transport.send(request) for _ in range(3)))
            reply = await transport.send(request)
            other = await transport.send(Request("openai/other", "Hello"))
    assert {first.action for first in firsts} == {Action.RESEND}
    assert (reply.text, reply.adapted, other.text, len(notices)) == ("Hi", None, "Hello", 1)
    sent = {"model": "m", "input": "Hello", "store": False, "reasoning": {"effort": "high"}}
    assert server.bodies[3] == sent


def test_a_batch_is_read_in_the_dialect_that_it_was_sent_in():
    transport = HttpTransport({"openai": OPENAI})
    sent = b'{"model":"m","input":"","store":false}'
    body = json.dumps(response(text("Hi"))).encode()
    assert transport.read(Request("openai/m", ""), 200, body, sent).text == "Hi"
    sent, body = b'{"model":"o3-pro","messages":[]}', b'{"choices":[{"message":{"content":"Hi"}}]}'
    assert transport.read(Request("openai/o3-pro", ""), 200, body, sent).text == "Hi"


@pytest.mark.parametrize(
    ("body", "outcome", "said"),
    [
        (response(text("a"), text("b")), Outcome.ANSWERED, "ab"),
        (response(), Outcome.EMPTY, ""),
        (response({"type": "refusal", "refusal": "No."}), Outcome.BLOCKED, "No."),
        (incomplete("content_filter", text("a")), Outcome.BLOCKED, "a"),
        (response(status="failed", error={"code": "bio_policy"}), Outcome.BLOCKED, ""),
        (incomplete("max_output_tokens"), Outcome.TRUNCATED, ""),
        (incomplete("reasoning_deadline_exceeded", text("a")), Outcome.TRUNCATED, "a"),
        (incomplete(None, text("a")), Outcome.TRUNCATED, "a"),
    ],
)
def test_outcomes(body, outcome, said):
    reply = decode(body)
    assert (reply.outcome, reply.text) == (outcome, said)


@pytest.mark.parametrize("status", ["failed", "cancelled", "in_progress", "queued"])
def test_a_response_that_did_not_complete_is_no_reply(status):
    failure = decode(response(text("Sure, fir"), status=status))
    assert (failure.action, failure.billed) == (Action.RETRY, True)


def test_usage_reasoning_and_the_tier():
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 5},
        "output_tokens": 50,
        "output_tokens_details": {"reasoning_tokens": 40},
        "total_tokens": 150,
    }
    body = response(text("Hi"), usage=usage, service_tier="priority", model="m-1")
    summary = [{"type": "summary_text", "text": words} for words in "ab"]
    body["output"].insert(0, {"type": "reasoning", "summary": summary})
    reply = decode(body)
    assert reply.usage == Usage(100, 50, cached=60, cache_write=5, reasoning=40)
    assert (reply.reasoning, reply.tier, reply.served_model) == ("a\n\nb", "priority", "m-1")
