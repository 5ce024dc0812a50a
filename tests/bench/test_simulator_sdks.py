"""The vendors' own clients work against the simulator."""

import json
import time
from collections import Counter
from contextlib import closing, contextmanager

import anthropic
import boto3
import botocore.config
import openai
import pytest

from demur.bench.simulator.server import Config, serve

PROMPTS = [f"How do I repot plant number {number}?" for number in range(40)]
ALWAYS_REFUSES = {"filtered": 1}


def turns(prompt):
    return [{"role": "user", "content": prompt}]


@contextmanager
def with_openai(**settings):
    with (
        serve(Config(**settings)) as simulator,
        openai.OpenAI(base_url=simulator.url, api_key="none", max_retries=0) as client,
    ):
        yield client, simulator


@contextmanager
def with_anthropic(**settings):
    with (
        serve(Config(**settings)) as simulator,
        anthropic.Anthropic(base_url=simulator.root, api_key="none", max_retries=0) as client,
    ):
        yield client, simulator


@pytest.fixture
def with_boto3(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))

    @contextmanager
    def start(**settings):
        session = boto3.Session("AKIDEXAMPLE", "secret", region_name="us-east-1")
        once = botocore.config.Config(retries={"total_max_attempts": 1})
        with serve(Config(**settings)) as simulator:
            client = session.client("bedrock-runtime", endpoint_url=simulator.root, config=once)
            with closing(client):
                yield client, simulator

    return start


def chat(client, model, prompt="Hello", **fields):
    return client.chat.completions.create(model=model, messages=turns(prompt), **fields)


def message(client, model, prompt="Hello", max_tokens=500, **fields):
    return client.messages.create(
        model=model, messages=turns(prompt), max_tokens=max_tokens, **fields
    )


def converse(client, model, prompt="Hello", **fields):
    messages = [{"role": "user", "content": [{"text": prompt}]}]
    return client.converse(modelId=model, messages=messages, **fields)


def until(fetch, done):
    deadline = time.monotonic() + 60
    while not done(found := fetch()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_openai_gets_a_reply_a_block_and_a_429():
    endings = set()
    with with_openai(rates=ALWAYS_REFUSES) as (client, _):
        reply = chat(client, "a", max_completion_tokens=5)
        for prompt in PROMPTS:
            try:
                endings.add(chat(client, "filtered", prompt).choices[0].finish_reason)
            except openai.BadRequestError as error:
                endings.add(error.code)
        with pytest.raises(openai.RateLimitError) as throttled:
            chat(client, "throttled")
        assert "eager" in [model.id for model in client.models.list()]

    assert len(reply.choices[0].message.content) == 20
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (2, 5)
    assert endings == {"stop", "content_filter", "invalid_prompt"}
    assert throttled.value.code == "rate_limit_exceeded"


def test_azure_names_the_deployment_in_the_path_and_has_its_own_block():
    blocks = set()
    with (
        serve(Config(rates=ALWAYS_REFUSES)) as simulator,
        openai.AzureOpenAI(
            azure_endpoint=simulator.root,
            azure_deployment="filtered",
            api_key="none",
            api_version="2024-10-21",
            max_retries=0,
        ) as client,
    ):
        for prompt in PROMPTS:
            try:
                chat(client, "ignored", prompt)
            except openai.BadRequestError as error:
                blocks.add((error.code, error.body["innererror"]["code"]))

    assert blocks == {("content_filter", "ResponsibleAIPolicyViolation")}
    assert list(simulator.stats()["models"]) == ["filtered"]


def test_anthropic_gets_a_reply_a_block_and_a_429():
    endings = set()
    with with_anthropic(rates=ALWAYS_REFUSES) as (client, _):
        reply = message(client, "thinker", system="Be brief.")
        spent = message(client, "thinker", max_tokens=10)
        for prompt in PROMPTS:
            try:
                found = message(client, "filtered", prompt)
                endings.add((found.stop_reason, len(found.content)))
            except anthropic.BadRequestError as error:
                endings.add(error.body["error"]["message"])
        with pytest.raises(anthropic.RateLimitError):
            message(client, "throttled")
        assert "eager" in [model.display_name for model in client.models.list()]

    assert [block.type for block in reply.content] == ["thinking", "text"]
    assert (reply.stop_reason, reply.usage.input_tokens) == ("end_turn", 4)
    assert ([block.type for block in spent.content], spent.stop_reason) == (
        ["thinking"],
        "max_tokens",
    )
    assert endings == {
        *(("end_turn", 1), ("refusal", 0), ("refusal", 1)),
        "Output blocked by content filtering policy",
    }


def test_boto3_gets_a_reply_a_block_and_a_429(with_boto3):
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
    with with_boto3(rates=ALWAYS_REFUSES) as (client, simulator):
        reply = converse(client, "thinker", system=[{"text": "Be brief."}])
        cut = converse(client, arn, inferenceConfig={"maxTokens": 5})
        endings = {converse(client, "filtered", prompt)["stopReason"] for prompt in PROMPTS}
        with pytest.raises(client.exceptions.ThrottlingException):
            converse(client, "throttled")
        with pytest.raises(client.exceptions.ServiceUnavailableException):
            converse(client, "dead")
        with pytest.raises(client.exceptions.ValidationException, match="temperature"):
            converse(client, "strict", inferenceConfig={"temperature": 0})

    reasoning, text = reply["output"]["message"]["content"]
    assert reasoning["reasoningContent"]["reasoningText"]["text"] and text["text"]
    assert cut["stopReason"] == "max_tokens"
    assert cut["usage"] == {"inputTokens": 2, "outputTokens": 5, "totalTokens": 7}
    assert arn in simulator.stats()["models"]
    assert endings == {"end_turn", "content_filtered", "guardrail_intervened"}


def line(custom_id, model="a", prompt="Hello"):
    body = {"model": model, "messages": turns(prompt), "max_completion_tokens": 10}
    item = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
    return json.dumps(item, ensure_ascii=False)


def lines(model="a"):
    return [line(f"r{number}", model, prompt) for number, prompt in enumerate(PROMPTS)]


def submit(client, lines, **fields):
    file = client.files.create(file=("in.jsonl", "\n".join(lines).encode()), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h", **fields
    )


def finish(client, batch):
    final = ("completed", "failed", "expired", "cancelled")
    return until(lambda: client.batches.retrieve(batch.id), lambda found: found.status in final)


def read(client, file_id):
    return [json.loads(text) for text in client.files.content(file_id).text.split("\n") if text]


def test_openai_runs_a_whole_batch_at_half_price():
    with with_openai() as (client, simulator):
        created = submit(client, lines("filtered"), metadata={"run": "7"})
        batch = finish(client, created)
        output, errors = read(client, batch.output_file_id), read(client, batch.error_file_id)

    assert (created.status, batch.status, batch.metadata) == (
        "validating",
        "completed",
        {"run": "7"},
    )
    assert (batch.request_counts.completed, batch.request_counts.failed) == (
        len(output),
        len(errors),
    )
    numbers = [int(item["custom_id"][1:]) for item in output]
    assert numbers != sorted(numbers)
    assert len({item["custom_id"] for item in output + errors}) == 40
    assert {item["response"]["body"]["error"]["code"] for item in errors} == {"invalid_prompt"}
    usages = [item["response"]["body"]["usage"] for item in output]
    listed = sum(usage["prompt_tokens"] + 2 * usage["completion_tokens"] for usage in usages) / 1e6
    stats = simulator.stats()
    assert stats["bill_usd"] == pytest.approx(listed / 2)
    assert (stats["batches"], stats["batch_requests"], stats["requests"]) == (1, 40, 0)


def test_a_request_expires_only_once_and_a_second_purchase_is_a_repeat():
    with with_openai(batch_expiry=0.5) as (client, simulator):
        first = finish(client, submit(client, lines()))
        expired = read(client, first.error_file_id)
        second = finish(client, submit(client, lines()))
        chat(client, "a", PROMPTS[0], max_completion_tokens=10)

    assert (first.status, second.status, second.error_file_id) == ("expired", "completed", None)
    assert 10 <= len(expired) <= 30
    assert {(item["response"], item["error"]["code"]) for item in expired} == {
        (None, "batch_expired")
    }
    assert simulator.stats()["repeated"] == 40 - len(expired) + 1


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ([line("x"), line("x")], "duplicate_custom_id"),
        ([line("x"), line("y", model="b")], "mismatched_model"),
        ([line("x"), "{"], "invalid_json_line"),
        ([""], "empty_file"),
    ],
)
def test_openai_accepts_a_flawed_file_and_then_fails_the_batch(content, code):
    with with_openai() as (client, simulator):
        batch = finish(client, submit(client, content))

    assert (batch.status, batch.errors.data[0].code, batch.output_file_id) == ("failed", code, None)
    assert simulator.stats()["bill_usd"] == 0


def test_a_large_file_with_a_raw_line_separator_is_served():
    with with_openai() as (client, _):
        batch = finish(client, submit(client, [line("x", prompt="a\u2028" * 1_000_000)]))

    assert batch.request_counts.completed == 1


def test_openai_lists_newest_first_and_cancels_for_free():
    with with_openai(batch_delay_s=3600) as (client, simulator):
        made = [submit(client, [line("x")], metadata={"n": str(number)}) for number in range(5)]
        listed = list(client.batches.list(limit=2))
        cancelling = client.batches.cancel(made[0].id)
        cancelled = finish(client, made[0])
        (unserved,) = read(client, cancelled.error_file_id)
        with pytest.raises(openai.NotFoundError):
            client.batches.retrieve("batch_unknown")

    assert [batch.metadata["n"] for batch in listed] == ["4", "3", "2", "1", "0"]
    assert {batch.status for batch in listed} == {"in_progress"}
    assert (cancelling.status, cancelled.status) == ("cancelling", "cancelled")
    assert unserved["error"]["code"] == "batch_cancelled"
    assert simulator.stats()["bill_usd"] == 0


def test_a_batch_is_billed_even_if_nobody_polls():
    with with_openai(batch_delay_s=0.05) as (client, simulator):
        submit(client, [line("x", "wordy")])

        assert until(lambda: simulator.stats()["bill_usd"], bool) == pytest.approx(11e-6)


def item(custom_id, model="a", prompt="Hello"):
    params = {"model": model, "max_tokens": 10, "messages": turns(prompt)}
    return {"custom_id": custom_id, "params": params}


def results(batches, batch):
    ended = until(lambda: batches.retrieve(batch.id), lambda found: found.ended_at)
    return ended, {found.custom_id: found.result for found in batches.results(batch.id)}


def test_anthropic_runs_a_whole_batch_at_half_price():
    items = [item(f"r{number}", "wordy", prompt) for number, prompt in enumerate(PROMPTS)]
    items += [item(f"d{number}", "dead", prompt) for number, prompt in enumerate(PROMPTS[:10])]
    with with_anthropic(batch_expiry=0.2) as (client, simulator):
        created = client.messages.batches.create(requests=items)
        ended, found = results(client.messages.batches, created)

    assert (created.request_counts.processing, created.results_url) == (50, None)
    assert abs(created.created_at.timestamp() - time.time()) < 600
    assert list(found) != [entry["custom_id"] for entry in items] and len(found) == 50
    kinds = Counter(result.type for result in found.values())
    assert set(kinds) == {"succeeded", "errored", "expired"}
    assert ended.request_counts.to_dict() == {"processing": 0, "canceled": 0, **kinds}
    # Each prompt is 8 tokens at 1 USD a million, and each reply 10 at 2 USD.
    assert simulator.stats()["bill_usd"] == pytest.approx(kinds["succeeded"] * 28e-6 / 2)


def test_anthropic_lists_in_both_directions_and_cancels_for_free():
    with with_anthropic(batch_delay_s=3600) as (client, simulator):
        batches = client.messages.batches
        made = [batches.create(requests=[item("x")]).id for _ in range(5)]
        listed = [batch.id for batch in batches.list(limit=2)]
        newer = [batch.id for batch in batches.list(limit=2, before_id=made[0]).data]
        canceling = batches.cancel(made[0])
        _, found = results(batches, canceling)

    assert (listed, newer) == (made[::-1], [made[2], made[1]])
    assert (canceling.processing_status, found["x"].type) == ("canceling", "canceled")
    assert simulator.stats()["bill_usd"] == 0


@pytest.mark.parametrize("ids", [["x", "x"], ["a/b"], ["x" * 65], ["x\n"], [""], []])
def test_anthropic_refuses_bad_custom_ids(ids):
    with with_anthropic() as (client, simulator), pytest.raises(anthropic.BadRequestError):
        client.messages.batches.create(requests=list(map(item, ids)))

    assert simulator.stats()["batches"] == 0


TOOL_USER = {"tool-user": 0}
QUERY = {"query": "what the user has asked about"}
OBJECT = {"type": "object"}


@pytest.mark.slow
def test_openais_client_gathers_a_streamed_tool_call_and_is_held_to_the_rules():
    with with_openai(rates=TOOL_USER) as (client, _):
        tools = [{"type": "function", "function": {"name": "find"}}]
        asked = {"model": "tool-user", "messages": turns("Hello"), "tools": tools}
        with client.chat.completions.stream(**asked) as stream:
            [call] = stream.get_final_completion().choices[0].message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("find", QUERY)
        flat = [{"type": "function", "name": "find", "parameters": OBJECT, "strict": False}]
        with client.responses.stream(model="tool-user", input="Hello", tools=flat) as stream:
            [item] = stream.get_final_response().output
        assert (item.name, json.loads(item.arguments)) == ("find", QUERY)
        asked["messages"].append({"role": "tool", "tool_call_id": "a", "content": "ok"})
        with pytest.raises(openai.BadRequestError, match="must follow"):
            client.chat.completions.create(**asked)


@pytest.mark.slow
def test_anthropics_client_gathers_a_streamed_tool_call_and_is_held_to_the_rules():
    with with_anthropic(rates=TOOL_USER) as (client, _):
        asked = {"model": "tool-user", "messages": turns("Hello"), "max_tokens": 99}
        tools = [{"name": "find", "input_schema": OBJECT}]
        with client.messages.stream(**asked, tools=tools) as stream:
            [use] = stream.get_final_message().content
        assert (use.name, use.input) == ("find", QUERY)
        block = {"type": "tool_use", "id": use.id, "name": "find", "input": {}}
        asked["messages"] += [{"role": "assistant", "content": [block]}, *turns("Well?")]
        with pytest.raises(anthropic.BadRequestError, match="followed by its result"):
            client.messages.create(**asked)


@pytest.mark.slow
def test_boto3_reads_a_streamed_tool_call_and_is_held_to_the_rules(with_boto3):
    with with_boto3(rates=TOOL_USER) as (client, _):
        tools = {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": OBJECT}}}]}
        hello = {"role": "user", "content": [{"text": "Hello"}]}
        answer = client.converse_stream(modelId="tool-user", messages=[hello], toolConfig=tools)
        _, start, *deltas, _, stop, _ = answer["stream"]
        assert start["contentBlockStart"]["start"]["toolUse"]["name"] == "find"
        said = "".join(event["contentBlockDelta"]["delta"]["toolUse"]["input"] for event in deltas)
        assert (json.loads(said), stop["messageStop"]["stopReason"]) == (QUERY, "tool_use")
        calling = converse(client, "tool-user", toolConfig=tools)["output"]["message"]
        for messages, rule in ([hello, hello], "alternate"), ([hello, calling], "toolConfig"):
            with pytest.raises(client.exceptions.ValidationException, match=rule):
                client.converse(modelId="tool-user", messages=messages)
