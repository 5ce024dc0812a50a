"""Anthropic's Messages and Bedrock's Converse, and the effort of every provider."""

import pytest

from demur.engine.calls import Outcome, Reply, Request, Settings, Usage
from demur.engine.seams import Action
from demur.providers.endpoints import resolve
from demur.providers.profiles import CustomEndpoint


def message(reason, *blocks, **fields):
    return {"type": "message", "content": list(blocks), "stop_reason": reason, **fields}


def conversed(reason, *blocks, **fields):
    return {"output": {"message": {"content": list(blocks)}}, "stopReason": reason, **fields}


def text(words):
    return {"type": "text", "text": words}


def composed(like, model, **settings):
    endpoint = resolve(
        "own", {"OWN_API_KEY": "k"}, {"own": CustomEndpoint("http://127.0.0.1:1", like)}
    )
    request = Request(f"own/{model}", "Hi", Settings(**settings))
    return endpoint.dialect.compose(request, endpoint.peer)


def test_anthropic_text_blocks_are_joined_and_input_includes_the_cache(decode):
    blocks = [{"type": "thinking", "thinking": "R"}, {"type": "redacted_thinking", "data": "x"}]
    blocks += [text("A"), {"type": "new", "text": "?"}, text("B")]
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 400,
        "cache_creation_input_tokens": 50,
        "output_tokens": 7,
        "output_tokens_details": {"thinking_tokens": 3},
    }
    reply = decode(message("end_turn", *blocks, usage=usage, model="m-1"), like="anthropic")
    counted = Usage(460, 7, cached=400, cache_write=50, reasoning=3)
    assert reply == Reply(Outcome.ANSWERED, "AB", "R", "end_turn", None, counted, None, "m-1")


def test_converse_text_blocks_are_joined_and_input_includes_the_cache(decode):
    blocks = [{"reasoningContent": {"reasoningText": {"text": "R"}}}, {"text": "A"}]
    blocks += [{"reasoningContent": {"redactedContent": "eA=="}}, {"image": {}}, {"text": "B"}]
    usage = {"inputTokens": 10, "outputTokens": 7}
    usage |= {"cacheReadInputTokens": 400, "cacheWriteInputTokens": 50}
    reply = decode(conversed("end_turn", *blocks, usage=usage), like="bedrock")
    assert reply == Reply(Outcome.ANSWERED, "AB", "R", "end_turn", usage=Usage(460, 7, 400, 50))


@pytest.mark.parametrize(("like", "wire"), [("anthropic", message), ("bedrock", conversed)])
class TestStopReasons:
    @pytest.mark.parametrize(
        ("reason", "with_text", "without"),
        [
            ("end_turn", Outcome.ANSWERED, Outcome.EMPTY),
            ("stop_sequence", Outcome.ANSWERED, Outcome.EMPTY),
            ("something_new", Outcome.ANSWERED, Outcome.EMPTY),
            (None, Outcome.ANSWERED, Outcome.EMPTY),
            ("refusal", Outcome.BLOCKED, Outcome.BLOCKED),
            ("content_filtered", Outcome.BLOCKED, Outcome.BLOCKED),
            ("guardrail_intervened", Outcome.BLOCKED, Outcome.BLOCKED),
            ("max_tokens", Outcome.TRUNCATED, Outcome.TRUNCATED),
            ("model_context_window_exceeded", Outcome.TRUNCATED, Outcome.TRUNCATED),
        ],
    )
    def test_each_has_its_outcome_and_is_kept(self, decode, like, wire, reason, with_text, without):
        said = decode(wire(reason, text("Blocked.")), like=like)
        assert (said.outcome, said.text, said.finish) == (with_text, "Blocked.", reason)
        assert said.usage is None
        assert decode(wire(reason), like=like).outcome is without

    @pytest.mark.parametrize(
        "reason", ["schema_enforcement_failed", "malformed_model_output", "malformed_tool_use"]
    )
    def test_bad_output_is_retried_and_billed(self, decode, like, wire, reason):
        failure = decode(wire(reason, text("{")), like=like)
        assert (failure.action, failure.billed) == (Action.RETRY, True)


@pytest.mark.parametrize(
    ("category", "output", "cost_usd"),
    [
        *((free, 0, 0.0) for free in ("cyber", "general_harms", "cryptanalysis", None)),
        *((billed, 0, None) for billed in ("bio", "frontier_llm", "reasoning_extraction")),
        ("cyber", 5, None),
    ],
)
def test_an_anthropic_refusal_is_free_where_anthropic_says(decode, category, output, cost_usd):
    details = {"type": "refusal", "category": category}
    usage = {"input_tokens": 12, "output_tokens": output}
    reply = decode(message("refusal", stop_details=details, usage=usage), like="anthropic")
    assert reply.detail == (f"refusal: {category}" if category else "refusal")
    assert (reply.usage, reply.cost_usd) == (Usage(12, output), cost_usd)


def test_a_refusal_on_bedrock_keeps_its_category(decode):
    fields = {"stop_details": {"category": "bio"}}
    body = conversed("content_filtered", additionalModelResponseFields=fields)
    assert decode(body, like="bedrock").detail == "content_filtered: bio"


def test_anthropics_output_filter_is_a_block_on_bedrock_too(decode):
    body = {"message": "The model returned: Output blocked by content filtering policy"}
    headers = {"x-amzn-errortype": "ValidationException"}
    assert decode(body, 400, headers, like="bedrock").outcome is Outcome.BLOCKED


def test_an_empty_system_prompt_is_left_out_and_anthropic_always_gets_a_cap():
    turn = {"role": "user", "content": "Hi"}
    expected = {"model": "m", "max_tokens": 4096, "messages": [turn]}
    assert composed("anthropic", "m", system="") == expected
    assert composed("bedrock", "m", system="") == {
        "messages": [turn | {"content": [{"text": "Hi"}]}]
    }


def test_extra_fields_join_an_object_without_taking_the_cap_away():
    extra = {"inferenceConfig": {"topP": 0.5}}
    body = composed("bedrock", "m", max_tokens=9, extra=extra)
    assert body["inferenceConfig"] == {"maxTokens": 9, "topP": 0.5}
    assert extra == {"inferenceConfig": {"topP": 0.5}}


ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
OFF = {"thinking": {"type": "disabled"}}
HIGH = {"reasoning_effort": "high"}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def passed_on(fields):
    return {"additionalModelRequestFields": fields}


@pytest.mark.parametrize(
    ("like", "model", "effort", "fields"),
    [
        *((like, "m", "high", HIGH) for like in ("openai", "azure", "gemini", "ollama")),
        ("openrouter", "a/b", "high", {"reasoning": {"effort": "high"}}),
        ("deepseek", "m", "high", HIGH | {"thinking": {"type": "enabled"}}),
        ("deepseek", "m", "none", OFF),
        ("vllm", "m", "none", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("llamacpp", "m", "high", HIGH | {"chat_template_kwargs": {"enable_thinking": True}}),
        ("anthropic", "claude-opus-4-6", "high", ADAPTIVE),
        ("anthropic", "claude-opus-5", "none", OFF),
        ("anthropic", "claude-sonnet-4-20250514", "high", budget(8000) | {"max_tokens": 18_000}),
        ("anthropic", "claude-3-7-sonnet-latest", "minimal", budget(1024) | {"max_tokens": 11_024}),
        ("bedrock", "us.anthropic.claude-opus-4-7-v1:0", "high", passed_on(ADAPTIVE)),
        ("bedrock", "openai.gpt-oss-20b-1:0", "high", passed_on(HIGH)),
        (
            "bedrock",
            "us.amazon.nova-2-lite-v1:0",
            "low",
            passed_on({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
        ),
        ("bedrock", "other", "high", {"outputConfig": {"effort": "high"}}),
    ],
)
def test_effort_goes_in_each_providers_own_fields(like, model, effort, fields):
    plain = composed(like, model, max_tokens=10_000)
    assert composed(like, model, max_tokens=10_000, effort=effort) == plain | fields
