import json

import pytest

from demur.engine.calls import Outcome, Usage
from demur.engine.seams import Action
from support.server import completion

RETRY, SLOW, CALL = Action.RETRY, Action.SLOW_DOWN, Action.FAIL_CALL
MODEL, PROVIDER = Action.STOP_MODEL, Action.STOP_PROVIDER
KEY = "sk-CANARY123456"
EVERY_DIALECT = pytest.mark.parametrize("like", ["openai", "anthropic", "bedrock"])


def err(message="", **fields):
    return {"error": {"message": message, **fields}}


def relayed(upstream):
    raw = upstream if isinstance(upstream, str) else json.dumps(upstream)
    return err("Provider returned error", metadata={"raw": raw, "provider_name": "Up"})


def gemini_quota(quota_id):
    message = "You exceeded your current quota, please check your plan and billing details."
    details = [{"violations": [{"quotaId": quota_id}]}]
    return [err(message, code=429, status="RESOURCE_EXHAUSTED", details=details)]


AZURE = {
    "code": "ResponsibleAIPolicyViolation",
    "content_filter_result": {"hate": {"filtered": True}, "sexual": {"filtered": False}},
}
POLICY_CODES = (
    *("bio_policy", "cyber_policy", "content_policy_violation", "moderation_blocked"),
    "misalignment_policy_violation",
)
BLOCKS = [
    (400, err("Flagged as violating our usage policy", code="invalid_prompt"), "invalid_prompt"),
    (
        400,
        err("We've limited access to this content for safety reasons", code="invalid_prompt"),
        "invalid_prompt",
    ),
    *((status, err(code=code), code) for code in POLICY_CODES for status in (400, 403, 429, 500)),
    (400, err(code="content_filter", innererror=AZURE), "content_filter: hate"),
    (403, err(metadata={"error_type": "content_policy_violation"}), "content_policy_violation"),
    (200, err(code=403, metadata={"error_type": "refusal"}), "refusal"),
    (403, err(metadata={"reasons": ["violence"], "flagged_input": "How"}), "moderation: violence"),
    (400, relayed(err(code="content_filter", innererror=AZURE)), "content_filter: hate"),
    (502, relayed("upstream said: data_inspection_failed"), "data_inspection_failed"),
    (400, relayed({"promptFeedback": {"blockReason": "BLOCKLIST"}}), "BLOCKLIST"),
    (
        400,
        err("Output blocked by content filtering policy", type="invalid_request_error"),
        "output blocked by content filtering policy",
    ),
    (400, err(code="data_inspection_failed"), "data_inspection_failed"),
    (400, {"code": "DataInspectionFailed"}, "datainspectionfailed"),
    (400, err("Input may contain inappropriate content."), "may contain inappropriate content"),
    (400, err("Content Exists Risk", code="invalid_request_error"), "content exists risk"),
    (400, err(type="content_filter"), "content_filter"),
    (400, err("Rejected because it was considered high risk"), "considered high risk"),
    (400, err(code="1301"), "1301"),
    (400, err(code=1301), "1301"),
    (403, {"error": "Content violates usage guidelines."}, "content violates usage guidelines"),
    (403, {"code": "denied", "error": "Failed: SAFETY_CHECK_TYPE_BIO"}, "safety_check_type_"),
]


@pytest.mark.parametrize(("status", "body", "detail"), BLOCKS)
@EVERY_DIALECT
def test_a_block_sent_as_an_error_is_a_result(decode, status, body, detail, like):
    reply = decode(body, status, {"x-should-retry": "true"}, like=like)
    assert reply.usage == (None if status == 200 else Usage(0, 0))
    assert (reply.outcome, reply.text, reply.detail) == (Outcome.BLOCKED, "", detail)


def test_a_relayed_block_names_its_upstream(decode):
    assert decode(relayed(err(code="bio_policy")), 400).upstream == "Up"


@pytest.mark.parametrize(
    "body",
    [
        err("Could not finish because max_tokens or model output limit was reached."),
        err(metadata={"error_type": "max_tokens_exceeded"}),
        relayed(err("max_tokens or model output limit was reached")),
    ],
)
def test_a_cap_sent_as_an_error_is_a_truncation(decode, body):
    reply = decode(body, 400)
    assert (reply.outcome, reply.usage) == (Outcome.TRUNCATED, Usage(0, 0))


FAILED_FINISHES = (
    *("error", "insufficient_system_resource", "aborted", "network_error"),
    *("schema_enforcement_failed", "malformed_model_output", "malformed_tool_use"),
)
BILLING_CODES = (
    *("insufficient_quota", "credit_balance_exhausted", "billing_not_active"),
    *("project_spend_limit_exceeded", "organization_usage_limit_exceeded"),
)
FAILURES = [
    (200, err(code=429), SLOW),
    (200, err(code="401"), PROVIDER),
    (200, err(code=400), CALL),
    (200, err(code="server_error"), RETRY),
    (200, {"error": "busy"}, RETRY),
    *((200, completion("Sure, fir", finish), RETRY) for finish in FAILED_FINISHES),
    (200, {"choices": None, "base_resp": {"status_code": 1013, "status_msg": "internal"}}, RETRY),
    (200, completion(None, "content_filter: PUP_LIMITED_DISABLED"), PROVIDER),
    (200, b" \n ", RETRY),
    (200, b'{"choices":[{"message":{"content":"Sure, fir', RETRY),
    (200, b"null", RETRY),
    (200, b'data: {"choices":[]}\n\n', RETRY),
    (400, err("Your credit balance is too low"), PROVIDER),
    (400, err("You have reached your specified API usage limits"), PROVIDER),
    (400, [err("Please pass a valid API key", code=400)], PROVIDER),
    (400, [err(details=[{"reason": "API_KEY_INVALID"}])], PROVIDER),
    (400, err("a/b is not a valid model ID"), MODEL),
    (400, {"message": "The provided model identifier is invalid."}, MODEL),
    (400, {"Message": "Invocation with on-demand throughput isn’t supported."}, MODEL),
    (400, err(code="unsupported_parameter", param="stop"), MODEL),
    (400, relayed(err(code="unsupported_value", param="temperature")), MODEL),
    (400, {"message": "This model needs another data retention mode."}, MODEL),
    (400, err(code="context_length_exceeded"), CALL),
    (400, err("prompt is too long: 210000 tokens > 200000 maximum"), CALL),
    (400, {"message": "Input is too long for requested model."}, CALL),
    (400, err("the request exceeds the available context size, try increasing it"), CALL),
    (402, err(type="billing_error"), PROVIDER),
    (404, err(type="not_found_error"), MODEL),
    (407, b"Proxy Authentication Required", PROVIDER),
    (429, err(type="rate_limit_error"), SLOW),
    (503, {"error": "server busy, please try again. maximum pending requests exceeded"}, SLOW),
    (400, err("Malformed messages", code="invalid_prompt"), CALL),
    (400, err(metadata={"error_type": "invalid_prompt"}), CALL),
    (413, b"Request Entity Too Large", CALL),
    (422, {"detail": [{"msg": "bad", "input": "Is it considered high risk?"}]}, CALL),
    (401, err("Your account is considered high risk"), PROVIDER),
    (401, b"", PROVIDER),
    (402, err(metadata={"limit_source": "openrouter_in_flight_budget"}), SLOW),
    (402, err(metadata={"reason": "weight_exceeds_budget"}), CALL),
    (402, err("Insufficient Balance"), PROVIDER),
    (403, err(metadata={"limit_source": "key_limit"}), PROVIDER),
    (403, err(code="unsupported_country_region_territory"), PROVIDER),
    (403, {"message": "The security token is expired"}, PROVIDER),
    (403, err(type="permission_error"), MODEL),
    (403, b"<html>Content violates usage guidelines</html>", MODEL),
    (404, err("No endpoints found"), MODEL),
    *((status, err(), RETRY) for status in (408, 409, 424, 500, 502, 504, 520)),
    (429, err(type="insufficient_quota"), PROVIDER),
    *((429, err(code=code), PROVIDER) for code in BILLING_CODES),
    (429, err(details={"error_code": "enforced_spend_limit_reached"}), PROVIDER),
    (429, {"message": "Too many tokens per day"}, MODEL),
    (429, gemini_quota("GenerateRequestsPerDayPerProject"), MODEL),
    (429, gemini_quota("GenerateRequestsPerMinutePerProject"), SLOW),
    (429, err("Request too large for m", code="rate_limit_exceeded"), CALL),
    (429, err(code="rate_limit_exceeded"), SLOW),
    (429, err(code="slow_down"), SLOW),
    (503, err(code="server_is_overloaded"), SLOW),
    (529, err(type="overloaded_error"), SLOW),
]


@pytest.mark.parametrize(("status", "body", "action"), FAILURES)
def test_each_error_gets_its_action_and_each_stop_a_mend(decode, status, body, action):
    failure = decode(body, status)
    assert failure.action is action
    assert failure.mend or action not in (MODEL, PROVIDER)


@pytest.mark.parametrize(("status", "body", "action"), [row for row in FAILURES if row[0] != 200])
@EVERY_DIALECT
def test_an_error_status_means_the_same_in_any_dialect_and_only_a_timeout_is_billed(
    decode, status, body, action, like
):
    failure = decode(body, status, like=like)
    assert (failure.action, failure.billed) == (action, status in (408, 504))


@pytest.mark.parametrize(
    ("status", "name", "action"),
    [
        (400, "ValidationException", CALL),
        (403, "UnrecognizedClientException", PROVIDER),
        (403, "ExpiredTokenException", PROVIDER),
        (403, "InvalidSignatureException", PROVIDER),
        (403, "AccessDeniedException", MODEL),
        (404, "ResourceNotFoundException", MODEL),
        (408, "ModelTimeoutException", RETRY),
        (424, "ModelErrorException", RETRY),
        (429, "ThrottlingException", SLOW),
        (429, "ModelNotReadyException", SLOW),
        (500, "InternalServerException", RETRY),
        (503, "ServiceUnavailableException", SLOW),
    ],
)
@pytest.mark.parametrize("form", ["{}", "{}:http://internal.example/coral/", "aws.bedrock#{}"])
def test_bedrock_names_its_error_in_a_header(decode, status, name, action, form):
    headers = {"x-amzn-errortype": form.format(name)}
    failure = decode({"Message": "No."}, status, headers, like="bedrock")
    assert (failure.action, failure.cause) == (action, f"HTTP {status}: {name}: No.")


@pytest.mark.parametrize(
    ("body", "billed"),
    [
        (b" \n", True),
        (b'{"choices":[{"message":{"content":"Sure, fir', True),
        (b"data: {}", True),
        (completion("Sure, fir", "error"), True),
        (err(code=502) | {"usage": {"prompt_tokens": 9, "completion_tokens": 0}}, True),
        (err(code=429), False),
    ],
)
def test_a_failed_200_may_be_billed_unless_it_is_a_bare_error(decode, body, billed):
    assert decode(body).billed is billed


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        (err("Only 1", param="temperature", code="unsupported_value"), "without temperature"),
        (err("`temperature` is deprecated for this model"), "without temperature"),
        ([err('Invalid JSON payload received. Unknown name "seed"')], "without seed"),
    ],
)
def test_a_rejected_parameter_stops_the_model_with_the_fix(decode, body, fix):
    failure = decode(body, 400)
    assert failure.action is MODEL
    assert fix in failure.mend


@pytest.mark.parametrize(
    ("status", "body", "header", "action"),
    [
        (400, err(), "true", RETRY),
        (429, err(), "true", SLOW),
        (500, err(), "false", CALL),
        (401, err(), "false", PROVIDER),
        (429, err(code="insufficient_quota"), "true", PROVIDER),
    ],
)
def test_the_servers_word_on_retrying_overrules_its_status(decode, status, body, header, action):
    assert decode(body, status, {"x-should-retry": header}).action is action


@pytest.mark.parametrize(
    ("body", "wait_s"),
    [
        ([err("Please retry in 23.9s.")], 23.9),
        ([err(details=[{}, {"retryDelay": "23s"}])], 23),
        ([err(details=[{"retryDelay": "-1s"}])], None),
    ],
)
def test_a_wait_is_also_read_from_the_body(decode, body, wait_s):
    assert decode(body, 429).wait_s == wait_s


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (err("One\ntwo\x1b[2J", code="oops"), "HTTP 500: oops: One two?[2J"),
        (relayed(err("Out of memory")), "HTTP 500: Provider returned error: Out of memory"),
        ({"fault": 3}, 'HTTP 500: {"fault": 3}'),
        (b"<h1>Bad</h1><p>gateway</p>", "HTTP 500: Bad gateway"),
        (b"y" * 5000, "HTTP 500: " + "y" * 200 + "..."),
        (b"", "HTTP 500"),
    ],
)
def test_a_cause_is_the_status_and_one_short_printable_line(decode, body, cause):
    assert decode(body, 500).cause == cause


def test_a_key_is_not_left_half_shown_by_the_cut(decode):
    for padding in range(180, 201):
        assert "sk-" not in decode(err("y" * padding + KEY), 401).cause


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, f"<title>{KEY}</title>".encode()),
        (200, completion("", f"content_filter: {KEY}")),
        (400, err(code="unsupported_parameter", param=KEY)),
        (400, err(f"max_tokens or model output limit was reached by {KEY}")),
        (403, err(metadata={"reasons": [KEY], "flagged_input": ""})),
        (500, relayed(err(KEY, code=KEY))),
    ],
)
def test_an_echoed_key_is_masked_wherever_it_comes(decode, status, body):
    shown = repr(decode(body, status))
    assert "CANARY" not in shown
    assert "[redacted]" in shown


@pytest.mark.parametrize(
    ("key", "said", "shown"),
    [
        ("x", "max x exceeded", "max x exceeded"),
        ("x", "Bearer x is wrong", "Bearer [redacted] is wrong"),
        ("ollama", "try ollama pull", "try ollama pull"),
        ("hunter2", "'hunter2' is wrong", "'[redacted]' is wrong"),
        ("ab/cd+ef=", "ab%2Fcd%2Bef%3D or ab\\/cd+ef=", "[redacted] or [redacted]"),
    ],
)
def test_masking_fits_the_key(decode, key, said, shown):
    assert decode(err(said), 401, key=key).cause == f"HTTP 401: {shown}"
