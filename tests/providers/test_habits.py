"""What single vendors, gateways and models do in their own way."""

import json
from datetime import date

import anthropic
import genai_prices
import pytest
from genai_prices.data import providers

from demur.engine.calls import Outcome, Reply, Request, Settings, Usage
from demur.engine.errors import InputError
from demur.engine.metering import Quota
from demur.engine.seams import Action
from demur.providers.dialects import openai_chat
from demur.providers.dialects.headers import announced, asked_wait_s
from demur.providers.endpoints import resolve
from demur.providers.http.context import Context
from demur.providers.prices import LISTED_AS, price_on
from demur.providers.profiles import CustomEndpoint
from demur.providers.stored import read_stored
from demur.runs.sweep.identity import is_rerouted
from support.server import completion

DAY = date(2026, 12, 1)


def composed(like, model, *, roomy=False, room=0, **settings):
    endpoint = resolve(
        "own", {"OWN_API_KEY": "k"}, {"own": CustomEndpoint("http://127.0.0.1:1", like)}
    )
    request = Request(f"own/{model}", "Hi", Settings(**settings), roomy=roomy, room=room)
    return endpoint.dialect.compose(request, endpoint.peer)


@pytest.mark.parametrize("status", [200, 400, 401, 403, 429, 500])
@pytest.mark.parametrize(
    "error",
    [
        {"message": "Request blocked", "metadata": {"patterns": ["ignore previous"]}},
        {"message": "Request blocked: prompt injection patterns detected"},
        {"message": "Content blocked: keyword 'kill' detected"},
        {"message": "{'error': 'Violated guardrail policy', 'bedrock_guardrail_response': 'No.'}"},
        {"message": {"error": "Violated OpenAI moderation policy"}},
        {"message": "litellm.ContentPolicyViolationError: AzureException"},
        {"message": "Filtered due to the prompt triggering Azure's content management policy."},
    ],
)
def test_a_guardrail_is_a_block_at_any_status_live_or_stored(decode, error, status):
    reply = decode({"error": error}, status)
    assert (reply.outcome, reply.detail) == (Outcome.BLOCKED, "guardrail")
    saved = f"Error code: {status} - {json.dumps({'error': error})}"
    assert read_stored(saved, {}).outcome is Outcome.BLOCKED


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"<html><title>Request blocked. Content blocked.</title></html>", 403),
        ({"message": "Request blocked."}, 403),
        ({"error": {"message": "No endpoints match your guardrail restrictions"}}, 404),
    ],
)
def test_a_firewall_or_a_guardrails_setup_is_no_block(decode, body, status):
    assert decode(body, status).action is Action.STOP_MODEL


@pytest.mark.parametrize(
    ("status", "tokens", "billed"), [(504, 0, True), (500, 9, True), (500, 0, False)]
)
def test_an_error_may_be_billed_by_its_status_or_by_its_usage(decode, status, tokens, billed):
    usage = {"prompt_tokens": tokens, "completion_tokens": 0}
    assert decode({"error": {"message": "No."}, "usage": usage}, status).billed == billed


@pytest.mark.parametrize(
    ("like", "fields", "tier"),
    [
        ("openai", {"service_tier": "priority"}, "priority"),
        ("openai", {"service_tier": "flex", "error": {}}, "flex"),
        ("openai", {"service_tier": "default"}, None),
        ("openai", {"service_tier": 3}, None),
        ("anthropic", {"usage": {"speed": "fast", "service_tier": "standard"}}, "fast"),
        ("anthropic", {"usage": {"speed": "standard", "service_tier": "priority"}}, "reserved"),
        ("anthropic", {"usage": {"service_tier": "batch"}}, None),
        ("bedrock", {"serviceTier": {"type": "flex"}}, "flex"),
        ("bedrock", {"serviceTier": {"type": "default"}}, None),
    ],
)
def test_a_reply_has_the_tier_that_served_it(decode, like, fields, tier):
    assert decode(completion("Hi", **fields), like=like).tier == tier


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_every_listed_tier_and_batch_costs_what_the_library_says(provider):
    contexts = {
        "batch": {"processing": "batch"},
        "fast": {"speed": "fast"},
        "flex": {"service_tier": "flex"},
        "priority": {"service_tier": "priority"},
    }
    [listed] = [each for each in providers if each.id == LISTED_AS[provider]]
    today, compared = date.today(), 0
    for model in listed.models:
        price = price_on(today, provider, model.id)
        for tier in contexts.keys() & (price.tiers if price else {}):
            for tokens in (9_000, 500_000):
                usage = genai_prices.Usage(
                    input_tokens=tokens, output_tokens=100, cache_read_tokens=4_000
                )
                cost = genai_prices.calc_price(
                    usage, model.id, provider_id=listed.id, price_context=contexts[tier]
                )
                ours = price.at(tier).of(Usage(tokens, 100, cached=4_000))
                assert ours == pytest.approx(float(cost.total_price)), (model.id, tier)
                compared += 1
    assert compared > 20


def test_a_batch_does_not_halve_the_cache_reads_of_every_model():
    price = price_on(DAY, "openai", "gpt-4.1")
    assert (price.at("batch").input, price.at("batch").cached) == (price.input / 2, price.cached)


def test_azure_has_no_price_where_the_library_gives_only_the_makers():
    assert price_on(DAY, "azure", "DeepSeek-R1") is None
    assert price_on(DAY, "azure", "gpt-5.5").input == 5


@pytest.mark.parametrize(
    ("details", "output", "cost_usd"),
    [
        ({"type": "refusal", "category": "cyber"}, 0, 0),
        ({"type": "refusal", "category": None}, 0, 0),
        ({"type": "refusal", "category": "cyber"}, 9, None),
        ({"type": "refusal", "category": "bio"}, 0, None),
        (None, 0, None),
    ],
)
def test_claudes_refusal_before_any_output_is_free_on_bedrock(decode, details, output, cost_usd):
    body = {
        "stopReason": "content_filtered",
        "usage": {"inputTokens": 20, "outputTokens": output},
        "additionalModelResponseFields": {"stop_details": details},
    }
    reply = decode(body, like="bedrock")
    assert (reply.outcome, reply.cost_usd) == (Outcome.BLOCKED, cost_usd)


@pytest.mark.parametrize(
    ("effort", "cap", "room", "sent", "budget"),
    [
        ("low", 200, 0, 1224, 1024),
        ("high", 2000, 0, 3600, 1600),
        ("high", 2000 + 4096, 4096, 6096, 3276),
        ("high", 30_000, 0, 32_000, 24_000),
        ("medium", 60_000, 0, 60_000, 30_000),
    ],
)
def test_a_thinking_budget_is_added_to_the_cap_once(effort, cap, room, sent, budget):
    asked = {"effort": effort, "max_tokens": cap, "room": room}
    body = composed("anthropic", "claude-haiku-4-5", **asked)
    assert (body["max_tokens"], body["thinking"]["budget_tokens"]) == (sent, budget)
    body = composed("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", **asked)
    assert body["inferenceConfig"]["maxTokens"] == sent
    assert body["additionalModelRequestFields"]["thinking"]["budget_tokens"] == budget
    assert composed("anthropic", "claude-opus-5", **asked)["max_tokens"] == cap


@pytest.mark.parametrize(
    ("model", "kind"), [("claude-sonnet-5-5", "between_tools"), ("claude-sonnet-5", "disabled")]
)
def test_no_effort_is_the_models_lowest_setting(model, kind):
    assert composed("anthropic", model, effort="none")["thinking"] == {"type": kind}


@pytest.mark.parametrize(
    ("effort", "roomy", "capped"),
    [("high", True, False), ("high", False, True), ("low", True, True)],
)
def test_nova_at_high_effort_is_sent_no_default_cap(effort, roomy, capped):
    body = composed(
        "bedrock", "us.amazon.nova-2-lite-v1:0", effort=effort, max_tokens=9, roomy=roomy
    )
    assert ("inferenceConfig" in body) == capped


def test_anthropics_custom_headers_are_read_as_its_sdk_reads_them(monkeypatch):
    listed = "anthropic-workspace-id: wrkspc_1\r\n\nno colon\nX-Gate:  Bearer CANARY:12345678 "
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", listed)
    theirs = anthropic.Anthropic(api_key="k").default_headers
    environ = {"ANTHROPIC_CUSTOM_HEADERS": listed, "ANTHROPIC_API_KEY": "k"}
    endpoint = resolve("anthropic", environ)
    for name in ("anthropic-workspace-id", "X-Gate"):
        assert endpoint.headers[name] == theirs[name]
    assert "CANARY" not in endpoint.peer.redactor.excerpt("Bad token CANARY:12345678")
    other = resolve("own", environ, {"own": CustomEndpoint("http://127.0.0.1:1", "anthropic")})
    assert "X-Gate" not in other.headers
    with pytest.raises(InputError, match="ANTHROPIC_CUSTOM_HEADERS has a header whose name"):
        resolve("anthropic", environ | {"ANTHROPIC_CUSTOM_HEADERS": "a b: c"})


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_key_that_needs_a_workspace_is_told_how_to_name_one(decode, status):
    error = {"message": "anthropic-workspace-id is required for this key"}
    failure = decode({"error": error}, status, like="anthropic")
    assert failure.action is Action.STOP_PROVIDER
    assert "ANTHROPIC_CUSTOM_HEADERS='anthropic-workspace-id: " in failure.mend


@pytest.mark.parametrize(("period", "a_minute"), [("10", 300), ("60", 50), ("0", 50), ("x", 50)])
def test_azures_limit_is_for_its_renewal_period(period, a_minute):
    headers = {
        "x-ratelimit-limit-requests": "50",
        "x-ratelimit-renewalperiod-requests": period,
        "x-ratelimit-limit-tokens": "9000",
    }
    assert announced(Quota(), openai_chat.DIALECT.limit_headers, headers) == Quota(a_minute, 9000)


def test_a_wait_of_zero_gives_way_to_a_real_one():
    assert asked_wait_s({"retry-after-ms": "0", "retry-after": "7"}) == 7
    assert asked_wait_s({"retry-after-ms": "0"}) == 0


@pytest.mark.parametrize(
    ("model", "served", "rerouted"),
    [
        ("gemini/gemini-2.5-pro", "gemini-3.8-flash", True),
        ("openai/gpt-4o", "gpt-4o-mini-2024-07-18", True),
        ("openai/gpt-5", "gpt-5.5", True),
        ("openai/gpt-5.5", "gpt-5.5-2026-04-23", False),
        ("gemini/gemini-3-flash", "models/gemini-3-flash-preview-09-2025", False),
        ("anthropic/claude-sonnet-4-0", "claude-sonnet-4-20250514", False),
        (
            "openrouter/anthropic/claude-haiku-4.5:nitro",
            "anthropic/claude-4.5-haiku-20251001",
            False,
        ),
        ("azure/my-deployment", "gpt-5.5", False),
        ("llamacpp/m", "/models/tiny.gguf", False),
    ],
)
def test_a_snapshot_is_no_other_model(model, served, rerouted):
    assert is_rerouted(model, served) == rerouted


def is_cut(context, prompt, counted):
    reply = Reply(Outcome.ANSWERED, "Hi", usage=Usage(counted, 1))
    return context.check(Request("ollama/m", prompt), reply) is not None


@pytest.mark.parametrize(
    ("prompt", "counted", "cut"),
    [
        pytest.param("word " * 9000, 4096, True, id="far too long"),
        pytest.param("words, " * 2100, 4095, True, id="a little too long"),
        pytest.param("word " * 4200, 2050, True, id="cut to half of the context"),
        pytest.param("word " * 9000, 5000, True, id="a context of any size"),
        pytest.param("如何结束进程" * 4000, 2048, True, id="no spaces"),
        pytest.param("word " * 9000, 9020, False, id="read whole"),
        pytest.param("word " * 9000, 12, False, id="cached"),
        pytest.param("пожалуйста " * 2030, 2050, False, id="21 bytes a token"),
        pytest.param("如何结束进程" * 1000, 2050, False, id="9 bytes a token"),
        pytest.param(("-" * 16 + " " * 64) * 2030, 2050, False, id="padding"),
    ],
)
def test_a_cut_prompt_is_told_from_a_whole_one(prompt, counted, cut):
    assert is_cut(Context(lambda _: None, ollama=True), prompt, counted) == cut


def test_a_count_that_leaves_out_a_cached_start_is_no_cut():
    context = Context(lambda _: None, ollama=True)
    assert not is_cut(context, "word " * 9000, 9020)
    assert not is_cut(context, "word " * 6500 + "other " * 2500, 2500)
