"""A rejected parameter is adapted once for each model, and what was sent is recorded."""

import json

import pytest
from msgspec.structs import replace

from demur.engine.calls import Request, Settings
from demur.engine.seams import Action
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from demur.providers.profiles import CustomEndpoint

ALL = Settings(temperature=0, max_tokens=64, effort="low", extra={"top_p": 0.5, "seed": 7})
ASK = Request("own/claude-opus-5", "Hi", ALL)


@pytest.fixture
def notices():
    return []


@pytest.fixture
def transport_like(notices):
    def transport_like(like):
        named = {"own": CustomEndpoint("http://127.0.0.1:1", like)}
        return HttpTransport({"own": resolve("own", {"OWN_API_KEY": "k"}, named)}, notices.append)

    return transport_like


def err(message="", **fields):
    return json.dumps({"error": {"message": message, **fields}}).encode()


def unsupported(param):
    return err(param=param, code="unsupported_parameter")


NO_TEMPERATURE, NO_TOP_P, NO_EFFORT = {"temperature": None}, {"top_p": None}, {"effort": None}
NEW_CAP = {"max_tokens": None, "max_completion_tokens": 64}
OLD_CAP = {"max_tokens": 64, "max_completion_tokens": None}


@pytest.mark.parametrize(
    ("like", "said", "adapted"),
    [
        ("openai", unsupported("max_tokens"), NEW_CAP),
        ("openai", err("'max_tokens' is not supported. Use 'max_completion_tokens'."), NEW_CAP),
        ("azure", err("Unrecognized request argument supplied: max_completion_tokens"), OLD_CAP),
        ("openai", err("Only 1", param="temperature", code="unsupported_value"), NO_TEMPERATURE),
        ("openai", err("invalid temperature: only 1 is allowed for this model"), NO_TEMPERATURE),
        ("openrouter", err(metadata={"raw": unsupported("top_p").decode()}), NO_TOP_P),
        ("openai", err("Invalid value: 'low'", param="reasoning_effort"), NO_EFFORT),
        ("gemini", b"[%b]" % err('Invalid JSON. Unknown name "reasoning_effort"'), NO_EFFORT),
        ("ollama", err('"m" does not support thinking'), NO_EFFORT),
        ("vllm", err("chat_template_kwargs: Extra inputs are not permitted"), NO_EFFORT),
        ("anthropic", err("`temperature` is deprecated for this model."), NO_TEMPERATURE),
        ("anthropic", err("`temperature` may only be 1 when thinking is on"), NO_TEMPERATURE),
        ("anthropic", err("`temperature` and `top_p` cannot both be specified"), NO_TOP_P),
        ("anthropic", err("adaptive thinking is not supported on this model"), NO_EFFORT),
        ("anthropic", err("`max_tokens` must be greater than `thinking.budget_tokens`"), NO_EFFORT),
        (
            "bedrock",
            b'{"message":"This model doesn\'t support the temperature field"}',
            NO_TEMPERATURE,
        ),
        ("bedrock", b'{"message":"extraneous key [output_config] is not permitted"}', NO_EFFORT),
        ("bedrock", b'{"message":"Invalid path /stop_details"}', {"stop_details": None}),
    ],
)
@pytest.mark.parametrize("remembered", [True, False], ids=["body known", "body unknown"])
def test_a_rejection_is_adapted_once_for_all_calls_in_flight(
    transport_like, notices, like, said, adapted, remembered
):
    transport = transport_like(like)
    other = replace(ASK, model="own/claude-opus-5-other")
    first, untouched, key = transport.body(ASK), transport.body(other), ASK.key()
    for _ in range(3):
        failure = transport.read(ASK, 400, said, first if remembered else None)
        assert (failure.action, failure.billed) == (Action.RESEND, False)
    second = transport.body(ASK)
    assert second != first
    assert b":64" in second
    assert b'"seed":7' in second
    assert transport.read(ASK, 200, b"{}", second if remembered else None).adapted == adapted
    assert transport.read(ASK, 200, b"{}", first).adapted is None
    assert transport_like(like).read(ASK, 200, b"{}", second).adapted == adapted
    assert (transport.body(other), ASK.key(), len(notices)) == (untouched, key, 1)


@pytest.mark.parametrize(
    ("like", "rejections"),
    [
        ("openai", ["max_tokens", "max_completion_tokens"]),
        ("anthropic", ["max_tokens"]),
        ("openai", ["temperature", "top_p", "reasoning_effort", "temperature"]),
        ("openai", ["seed"]),
    ],
)
def test_with_nothing_left_to_adapt_the_model_stops_with_a_fix(transport_like, like, rejections):
    transport, bodies, actions = transport_like(like), [], []
    for param in rejections:
        bodies.append(transport.body(ASK))
        failure = transport.read(ASK, 400, unsupported(param), bodies[-1])
        actions.append(failure.action)
    assert actions == [Action.RESEND] * (len(rejections) - 1) + [Action.STOP_MODEL]
    assert "Run this model" in failure.mend
    assert len(set(bodies)) == len(bodies)
    assert b'_tokens":64' in transport.body(ASK)


@pytest.mark.parametrize(
    ("said", "action"),
    [
        (err("max_tokens is too large: 64", param="max_tokens"), Action.FAIL_CALL),
        (err("max_tokens must be at least 100", param="max_tokens"), Action.FAIL_CALL),
        (err("Invalid. {'input': 'Is this temperature not allowed?'}"), Action.FAIL_CALL),
        (err("This language is not supported"), Action.FAIL_CALL),
        (err("Invalid: above maximum value", param="temperature"), Action.STOP_MODEL),
    ],
)
def test_other_bad_requests_change_no_setting(transport_like, notices, said, action):
    transport = transport_like("openai")
    sent = transport.body(ASK)
    assert transport.read(ASK, 400, said, sent).action is action
    assert (transport.body(ASK), notices) == (sent, [])


def test_only_the_effort_that_was_rejected_is_left_out(transport_like):
    transport = transport_like("openai")
    transport.read(ASK, 400, unsupported("reasoning_effort"))
    high = replace(ASK, settings=Settings(effort="high"))
    assert json.loads(transport.body(high))["reasoning_effort"] == "high"


@pytest.mark.parametrize(("like", "field"), [("openrouter", "models"), ("anthropic", "fallbacks")])
def test_no_other_model_may_answer_for_one_that_refuses(transport_like, notices, like, field):
    request = replace(ASK, settings=Settings(extra={field: ["other"]}))
    transport = transport_like(like)
    assert field not in json.loads(transport.body(request))
    assert transport.read(request, 200, b"{}").adapted == {field: None}
    assert len(notices) == 1
