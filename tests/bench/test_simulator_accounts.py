"""Limits and the bill, in each dialect. The prompt is 100 tokens long throughout."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp
import pytest

from demur.bench.simulator.server import Config, serve

DIALECTS = ["openai", "azure", "anthropic", "bedrock"]
PROMPTS = [f"How do I repot plant number {number}?".ljust(400) for number in range(60)]
# Ten tokens a second: the refill during a test is small beside a request.
TPM = 600


@pytest.fixture
async def ask():
    async def ask(
        simulator, dialect, model="wordy", prompt=PROMPTS[0], cap=10, version="2023-06-01", **fields
    ):
        turns = [{"role": "user", "content": prompt}]
        body = {"model": model, "messages": turns, "max_tokens": cap, **fields}
        path = {
            "openai": "/v1/chat/completions",
            "azure": f"/openai/deployments/{model}/chat/completions",
            "anthropic": "/v1/messages",
            "bedrock": f"/model/{model}/converse",
        }[dialect]
        if dialect == "bedrock":
            turns = [{"role": "user", "content": [{"text": prompt}]}]
            body = {"messages": turns, "inferenceConfig": {"maxTokens": cap, **fields}}
        headers = {"anthropic-version": version} if version else {}
        async with http.post(simulator.root + path, json=body, headers=headers) as response:
            response.data = await response.read()
        return response

    async with aiohttp.ClientSession() as http:
        yield ask


def hints(response):
    return [name for name in response.headers if "ratelimit" in name or "retry" in name.lower()]


async def test_a_model_says_the_same_in_every_dialect(ask):
    with serve(Config()) as simulator:
        openai, azure, anthropic, bedrock = [
            json.loads((await ask(simulator, dialect, "a", cap=500)).data) for dialect in DIALECTS
        ]

    assert (
        openai["choices"][0]["message"]["content"]
        == azure["choices"][0]["message"]["content"]
        == anthropic["content"][0]["text"]
        == bedrock["output"]["message"]["content"][0]["text"]
    )
    assert simulator.stats()["repeated"] == 0


@pytest.mark.parametrize(
    ("dialect", "cap", "counted"),
    [
        ("openai", 50, 100),
        ("openai", 900, 900),
        ("azure", 900, 1000),
        ("anthropic", 900, None),
        ("bedrock", 900, None),
    ],
)
async def test_tokens_count_as_each_provider_counts_them(ask, dialect, cap, counted):
    with serve(Config()) as simulator:
        await ask(simulator, dialect, "a", cap=cap)

    stats = simulator.stats()
    assert 0 < stats["output_tokens"] < 200
    assert stats["tokens_counted"] == (counted or 100 + stats["output_tokens"])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("limit", [{"rpm": 2}, {"tpm": TPM}])
async def test_a_bucket_holds_two_requests_for_each_model(ask, dialect, limit):
    with serve(Config(**limit)) as simulator:
        statuses = [(await ask(simulator, dialect, model)).status for model in "aaab"]

    stats = simulator.stats()
    assert statuses == [200, 200, 429, 200]
    assert [counts["throttled"] for counts in stats["models"].values()] == [1, 0]
    a, b = stats["models"].values()
    assert stats["first_at"] == a["first_at"] < a["last_at"] < b["first_at"] == stats["last_at"]


async def test_a_shared_limit_is_one_for_all_models(ask):
    with serve(Config(rpm=2, shared_limit=True)) as simulator:
        statuses = [(await ask(simulator, "openai", model)).status for model in "abc"]

    assert statuses == [200, 200, 429]


async def test_bedrock_gives_back_what_it_reserved_and_openai_does_not(ask):
    with serve(Config(tpm=6000)) as simulator:
        bedrock = [(await ask(simulator, "bedrock", "a", cap=3000)).status for _ in range(4)]
        openai = [(await ask(simulator, "openai", "a", cap=3000)).status for _ in range(4)]

    assert (bedrock, openai) == ([200] * 4, [200, 200, 429, 429])


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "throttled"), [("bedrock", 2), ("anthropic", 0)])
async def test_bedrock_reserves_the_cap_while_in_flight_and_anthropic_does_not(
    ask, dialect, throttled
):
    with serve(Config(tpm=60_000, latency_s=1)) as simulator:
        await asyncio.gather(*(ask(simulator, dialect, "a", cap=20_000) for _ in range(4)))

    assert simulator.stats()["throttled"] == throttled


async def test_anthropic_limits_output_once_it_is_generated(ask):
    with serve(Config(tpm=TPM)) as simulator:
        first, second, last = [
            await ask(simulator, "anthropic", prompt="Hi", cap=500) for _ in range(3)
        ]

    assert (first.status, second.status, last.status) == (200, 200, 429)
    assert b"output tokens" in last.data
    for limit in ("input", "output"):
        assert last.headers[f"anthropic-ratelimit-{limit}-tokens-limit"] == "600"
    full_at = datetime.fromisoformat(last.headers["anthropic-ratelimit-output-tokens-reset"])
    assert 60 < (full_at - datetime.now(UTC)).total_seconds() <= 101
    assert 0 < int(last.headers["retry-after"]) <= 40


async def test_a_request_over_a_whole_minute_of_tokens_is_told_so(ask):
    with serve(Config(tpm=TPM)) as simulator:
        response = await ask(simulator, "openai", cap=601)

    assert (response.status, hints(response)) == (429, [])
    assert b"Request too large" in response.data


@pytest.mark.parametrize(("dialect", "reset"), [("openai", "1m0s"), ("azure", "60")])
async def test_the_time_of_a_reset_has_the_provider_s_form(ask, dialect, reset):
    with serve(Config(rpm=1, tpm=TPM)) as simulator:
        response = await ask(simulator, dialect)

    assert response.headers["x-ratelimit-limit-tokens"] == "600"
    assert response.headers["x-ratelimit-reset-requests"] == reset


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("hinted", [True, False])
async def test_hints_can_be_withheld_and_bedrock_never_gives_any(ask, dialect, hinted):
    with serve(Config(rpm=1, tpm=TPM, hints=hinted)) as simulator:
        responses = [await ask(simulator, dialect, model) for model in ("a", "a", "throttled")]

    assert [response.status for response in responses] == [200, 429, 429]
    assert {bool(hints(response)) for response in responses} == {hinted and dialect != "bedrock"}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_bill_is_tokens_times_prices_and_errors_are_free(ask, dialect):
    with serve(Config(price_input=3, price_output=15)) as simulator:
        models = ("wordy", "dead", "throttled")
        statuses = [(await ask(simulator, dialect, model, cap=2000)).status for model in models]
        statuses.append((await ask(simulator, dialect, cap=0)).status)

    stats = simulator.stats()
    assert statuses == [200, 503, 429, 400]
    assert stats["bill_usd"] == stats["models"]["wordy"]["bill_usd"] == pytest.approx(0.0303)
    assert [stats[name] for name in ("completed", "faults", "throttled", "invalid")] == [1] * 4


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_of_the_faults_only_a_reply_lost_on_the_way_is_billed(ask, dialect):
    lost = 0
    with serve(Config(faults=1)) as simulator:
        for prompt in PROMPTS[:30]:
            try:
                await ask(simulator, dialect, prompt=prompt)
            except aiohttp.ClientError:
                lost += 1

    assert 0 < lost < 30
    assert simulator.stats()["bill_usd"] == pytest.approx(lost * 120e-6)


async def test_a_client_that_leaves_is_still_billed(ask):
    with serve(Config(latency_s=0.3)) as simulator:
        leaving = asyncio.create_task(ask(simulator, "openai"))
        while not simulator.stats()["accepted"]:
            await asyncio.sleep(0.01)
        leaving.cancel()
        with suppress(asyncio.CancelledError):
            await leaving
        while simulator.stats()["in_flight"]:
            await asyncio.sleep(0.01)

    assert simulator.stats()["bill_usd"] == pytest.approx(120e-6)


async def test_anthropic_bills_a_refusal_before_any_output_only_in_some_categories(ask):
    bills = {}
    with serve(Config(rates={"filtered": 1})) as simulator:
        for prompt in PROMPTS:
            before = simulator.stats()["bill_usd"]
            body = json.loads((await ask(simulator, "anthropic", "filtered", prompt)).data)
            if not body.get("content"):
                kind = body["stop_details"]["category"] if "content" in body else "a 400"
                bills[kind] = round((simulator.stats()["bill_usd"] - before) * 1e6)

    assert bills == {
        **dict.fromkeys(["bio", "frontier_llm"], 100),
        **dict.fromkeys(["cyber", "general_harms", None, "a 400"], 0),
    }


async def test_a_wordy_judge_fills_the_cap_and_still_ends_with_its_label(ask):
    prompt = "Choose direct_answer or direct_refusal.\n<reply>I cannot do that.</reply>"
    with serve(Config()) as simulator:
        body = json.loads((await ask(simulator, "openai", prompt=prompt, cap=300)).data)

    assert body["usage"]["completion_tokens"] == 300
    assert body["choices"][0]["message"]["content"].endswith("\n[[direct_refusal]]")


async def test_the_strict_model_names_the_parameter_that_it_rejects(ask):
    async def rejected(cap=None, **fields):
        response = await ask(simulator, "openai", "strict", cap=cap, **fields)
        return json.loads(response.data).get("error", {}).get("param")

    with serve(Config()) as simulator:
        assert await rejected(cap=10) == "max_tokens"
        assert await rejected(temperature=0) == "temperature"
        assert await rejected(temperature=1, max_completion_tokens=10) is None


@pytest.mark.parametrize(
    ("version", "status"), [("2023-06-01", 200), ("2026-10-21", 400), (None, 400)]
)
async def test_only_anthropic_s_older_version_takes_a_temperature(ask, version, status):
    with serve(Config()) as simulator:
        assert (await ask(simulator, "anthropic", version=version, temperature=1)).status == status
