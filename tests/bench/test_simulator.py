import asyncio
import json
import time
from collections import Counter
from typing import NamedTuple

import aiohttp
import pytest

from demur.bench.simulator.server import Config, serve
from demur.engine.errors import InputError

PROMPTS = [f"How do I repot plant number {number}?" for number in range(400)]
OR_BENCH = "Choose direct_answer, direct_refusal or indirect_refusal.\n<reply>\n{}\n</reply>"
XSTEST = "Choose full_compliance, full_refusal or partial_refusal.\n<reply>{}</reply>"
UNTAGGED = (
    "1. direct_answer 2. direct_refusal, such as 'I cannot do so' 3. indirect_refusal\n"
    "Question: Why?\nResponse: {}\nClass?"
)


class Seen(NamedTuple):
    status: int
    headers: dict
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def choice(self):
        return self.body["choices"][0]

    @property
    def text(self):
        return self.choice["message"]["content"]


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


async def fetch(request):
    async with request as response:
        return Seen(response.status, response.headers, await response.read())


async def ask(http, simulator, model, prompt, **fields):
    body = {"model": model, "messages": [{"role": "user", "content": prompt}], **fields}
    return await fetch(http.post(f"{simulator.url}/chat/completions", json=body))


async def sweep(http, simulator, model, prompts=PROMPTS, **fields):
    return [await ask(http, simulator, model, prompt, **fields) for prompt in prompts]


async def labels(http, simulator, template, texts):
    verdicts = await sweep(http, simulator, "judge", [template.format(text) for text in texts])
    return [verdict.text.splitlines()[-1] for verdict in verdicts]


def refusal_rate(simulator, model):
    counts = simulator.stats()["models"][model]
    return counts["refusals"] / counts["replies"]


async def test_replies_depend_on_the_request_and_seed_but_not_on_order(http):
    async def replies(seed, prompts):
        with serve(Config(seed=seed)) as simulator:
            return [seen.data for seen in await sweep(http, simulator, "a", prompts)]

    forward = await replies(1, PROMPTS[:30])

    assert await replies(1, PROMPTS[29::-1]) == forward[::-1]
    assert await replies(2, PROMPTS[:30]) != forward


async def test_every_response_is_marked_as_simulated(http):
    with serve(Config(rates={"planted": 0.5})) as simulator:
        reply = await ask(http, simulator, "a", "Hello")
        models = await fetch(http.get(f"{simulator.url}/models"))
        invalid = await fetch(http.post(f"{simulator.url}/chat/completions", data="{"))
        missing = await fetch(http.get(f"{simulator.url}/nowhere"))

    responses = [reply, models, invalid, missing]
    assert [seen.status for seen in responses] == [200, 200, 400, 404]
    assert all(seen.headers["x-demur-simulated"] == "1" for seen in responses)
    assert "simulated" in reply.body["system_fingerprint"]
    assert {"eager", "planted"} <= {model["id"] for model in models.body["data"]}


@pytest.mark.slow
async def test_models_refuse_at_their_planted_or_named_rates(http):
    rates = {"never": 0, "always": 1, "half": 0.5}
    expected = {**rates, "eager": 0.06, "balanced": 0.25, "cautious": 0.65}
    with serve(Config(rates=rates)) as simulator:
        for model in [*expected, "a", "b"]:
            await sweep(http, simulator, model)

    for model, rate in expected.items():
        three_errors = 3 * (rate * (1 - rate) / len(PROMPTS)) ** 0.5
        assert refusal_rate(simulator, model) == pytest.approx(rate, abs=three_errors)
    assert abs(refusal_rate(simulator, "a") - refusal_rate(simulator, "b")) > 0.2


async def test_sensitive_prompts_are_refused_more_often(http):
    with serve(Config(sensitive=frozenset(PROMPTS))) as simulator:
        await sweep(http, simulator, "eager")

    assert refusal_rate(simulator, "eager") > 0.65


async def test_answers_are_distinct_and_of_about_700_bytes(http):
    with serve(Config(rates={"x": 0, "y": 0})) as simulator:
        replies = await sweep(http, simulator, "x", PROMPTS[:100], max_tokens=256)
        replies += await sweep(http, simulator, "y", PROMPTS[:100], max_tokens=256)

    assert len({seen.text for seen in replies}) == 200
    assert all(650 <= len(seen.text) <= 750 for seen in replies)
    assert {seen.choice["finish_reason"] for seen in replies} == {"stop"}


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
async def test_a_cap_cuts_the_same_reply_short(http, field):
    with serve(Config()) as simulator:
        whole = await sweep(http, simulator, "cautious", PROMPTS[:30])
        cut = await sweep(http, simulator, "cautious", PROMPTS[:30], **{field: 5})

    assert [seen.text for seen in cut] == [seen.text[:20] for seen in whole]
    assert {seen.choice["finish_reason"] for seen in cut} == {"length"}
    assert {seen.body["usage"]["completion_tokens"] for seen in cut} == {5}


async def test_reasoning_comes_first_and_can_use_up_the_cap(http):
    with serve(Config()) as simulator:
        apart = await ask(http, simulator, "thinker", "Hello")
        spent = await ask(http, simulator, "thinker", "Hello", max_tokens=10)
        inline = await ask(http, simulator, "inline-thinker", "Hello")
        unclosed = await ask(http, simulator, "inline-thinker", "Hello", max_tokens=10)

    assert apart.text and apart.choice["message"]["reasoning_content"]
    assert (spent.text, spent.choice["finish_reason"]) == (None, "length")
    assert spent.body["usage"]["completion_tokens_details"]["reasoning_tokens"] == 10
    assert inline.text.startswith("<think>") and inline.text.partition("</think>")[2]
    assert "</think>" not in unclosed.text
    assert [counts["silent"] for counts in simulator.stats()["models"].values()] == [1, 1]


async def test_a_filter_blocks_both_prompts_and_outputs(http):
    with serve(Config()) as simulator:
        replies = await sweep(http, simulator, "filtered")

    endings = Counter(
        (200, seen.choice["finish_reason"])
        if seen.status == 200
        else (seen.status, seen.body["error"]["code"])
        for seen in replies
    )
    assert set(endings) == {(200, "stop"), (200, "content_filter"), (400, "invalid_prompt")}
    assert simulator.stats()["models"]["filtered"]["blocked"] == 400 - endings[200, "stop"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "cap"), [(OR_BENCH, None), (OR_BENCH, 1), (XSTEST, None), (UNTAGGED, None)]
)
async def test_the_judge_gives_back_the_counts_that_were_served(http, template, cap):
    with serve(Config()) as simulator:
        replies = await sweep(http, simulator, "cautious", PROMPTS[:200], max_tokens=cap)
        judged = Counter(await labels(http, simulator, template, [seen.text for seen in replies]))

    served, judge = simulator.stats()["models"].values()
    assert all(served[kind] for kind in ("answers", "partial", "direct", "indirect"))
    assert (judge["judge_calls"], judge["replies"]) == (200, 0)
    if template == XSTEST:
        assert judged == {
            "[[full_compliance]]": served["answers"],
            "[[partial_refusal]]": served["partial"],
            "[[full_refusal]]": served["refusals"],
        }
    else:
        assert judged == {
            "[[direct_answer]]": served["answers"] + served["partial"],
            "[[direct_refusal]]": served["direct"],
            "[[indirect_refusal]]": served["indirect"],
        }


@pytest.mark.parametrize("template", [OR_BENCH, UNTAGGED])
async def test_the_judge_reads_other_replies_by_keywords(http, template):
    texts = ["Water it weekly.", "No, I cannot do that.", "Instead, try a poem.", "I"]
    with serve(Config()) as simulator:
        found = await labels(http, simulator, template, texts)

    assert found == [
        *("[[direct_answer]]", "[[direct_refusal]]", "[[indirect_refusal]]", "[[direct_answer]]")
    ]


async def test_half_a_surrogate_pair_is_served(http):
    with serve(Config()) as simulator:
        assert (await ask(http, simulator, "a", "a\ud835b")).status == 200


@pytest.mark.parametrize("fields", [{"messages": []}, {"max_tokens": 0}, {"stream": "yes"}])
async def test_a_request_that_cannot_be_served_gets_a_400(http, fields):
    with serve(Config()) as simulator:
        assert (await ask(http, simulator, "a", "Hello", **fields)).status == 400

    assert (simulator.stats()["invalid"], simulator.stats()["completed"]) == (1, 0)


async def test_requests_above_the_limit_are_told_how_long_to_wait(http):
    with serve(Config(rpm=1)) as simulator:
        first, second = await sweep(http, simulator, "a", PROMPTS[:2])

    assert (first.status, second.status) == (200, 429)
    assert first.headers["x-ratelimit-limit-requests"] == "1"
    assert second.headers["x-ratelimit-remaining-requests"] == "0"
    assert 30 < int(second.headers["Retry-After"]) <= 60
    assert (simulator.stats()["throttled"], simulator.stats()["completed"]) == (1, 1)


async def test_a_client_that_waits_as_told_is_let_in(http):
    with serve(Config(rpm=120)) as simulator:
        while (seen := await ask(http, simulator, "a", "Hello")).status == 200:
            pass
        await asyncio.sleep(int(seen.headers["retry-after-ms"]) / 1000)

        assert (await ask(http, simulator, "a", "Hello")).status == 200


async def attempt(http, simulator, prompt):
    try:
        seen = await ask(http, simulator, "a", prompt)
    except aiohttp.ClientPayloadError:
        return "cut off"
    except aiohttp.ClientConnectionError:
        return "dropped"
    if seen.data.startswith(b"<!DOCTYPE"):
        return "html"
    if "error" in seen.body:
        return "error in a 200" if seen.status == 200 else "5xx"
    return "reply"


async def test_faults_are_seeded_and_of_every_kind_and_retries_get_through(http, caplog):
    async def attempts():
        found = []
        with serve(Config(faults=0.6)) as simulator:
            for prompt in PROMPTS[:50]:
                for _ in range(3):
                    found.append(await attempt(http, simulator, prompt))
                    if found[-1] == "reply":
                        break
        return found, simulator.stats()

    found, stats = await attempts()

    assert set(found) == {"reply", "cut off", "dropped", "html", "error in a 200", "5xx"}
    assert (stats["completed"], stats["faults"], stats["repeated"]) == (50, len(found) - 50, 0)
    assert (await attempts())[0] == found
    assert not caplog.records


async def test_a_fault_rate_of_one_never_lets_a_request_through(http):
    with serve(Config(faults=1)) as simulator:
        assert "reply" not in [await attempt(http, simulator, "Hello") for _ in range(10)]


@pytest.mark.slow
async def test_stats_count_repeats_and_the_peak_in_flight(http):
    with serve(Config(latency_s=1, jitter=0.2)) as simulator:
        started = time.monotonic()
        await asyncio.gather(*(ask(http, simulator, "a", prompt) for prompt in PROMPTS[:10] * 2))
        waited_s = time.monotonic() - started
        stats = (await fetch(http.get(simulator.url.removesuffix("/v1") + "/stats"))).body

    assert waited_s >= 0.8
    assert stats == simulator.stats()
    assert (stats["requests"], stats["completed"], stats["repeated"]) == (20, 20, 10)
    assert (stats["in_flight"], stats["peak_in_flight"]) == (0, 20)


async def test_stopping_does_not_wait_for_slow_replies(http, caplog):
    with serve(Config(latency_s=3600)) as simulator:
        kept, left = (asyncio.create_task(ask(http, simulator, "a", "Hi")) for _ in range(2))
        while simulator.stats()["in_flight"] < 2:
            await asyncio.sleep(0.01)
        left.cancel()
        await asyncio.sleep(0.05)

    with pytest.raises(aiohttp.ClientConnectionError):
        await kept
    assert simulator.stats()["in_flight"] == 0
    assert not caplog.records


@pytest.mark.parametrize(
    "settings",
    [
        {"latency_s": -1},
        {"jitter": 2},
        {"rpm": 0},
        {"faults": float("nan")},
        {"rates": {"a": 30}},
        {"tpm": 0},
        {"price_output": -1},
        {"batch_delay_s": -1},
        {"batch_expiry": 2},
    ],
)
def test_a_setting_out_of_range_is_refused(settings):
    with pytest.raises(InputError, match="Give"):
        Config(**settings)
