"""Whole runs that stream, or that need the Responses API."""

import pytest
from aiohttp import web

from demur.bench.simulator.server import Config, serve
from support.cli import demur, lines, sweep, write_prompts
from support.server import Server, error

pytestmark = pytest.mark.slow

SAME = ("outcome", "text", "reasoning", "finish", "usage", "cost_usd")


def priced(*models):
    return [part for model in models for part in ("--price", f"{model}=1,2")]


def by_key(folder):
    return {c["key"]: [c.get(name) for name in SAME] for c in lines(f"{folder}/calls.jsonl")}


def test_a_streamed_run_is_the_plain_run_and_resumes_as_it():
    write_prompts(12)
    models = ["openai/filtered", "anthropic/thinker", "bedrock/filtered", "openai/responses-only"]
    flags = ("--judge", "openai/judge", *priced(*models, "openai/judge"), "--json")
    with serve(Config()) as simulator:
        env = simulator.environ
        demur(*sweep(*flags, models=models, out="plain"), env=env)
        assert simulator.stats()["streamed"] == 0
        demur(*sweep(*flags, "--stream", models=models), env=env)
        assert simulator.stats()["streamed"] == len(by_key("run"))
        assert demur(*sweep(*flags, "--no-stream", models=models), env=env).json["sent"] == 0
    assert by_key("run") == by_key("plain")
    for call in lines("run/calls.jsonl"):
        assert ("first_token_s" in call) == ("text" in call)


def test_behind_a_gateway_that_times_out_the_second_attempt_is_streamed():
    write_prompts(100)
    model = "openai/behind-gateway"
    with serve(Config(latency_s=0.05)) as simulator:
        command = sweep(*priced(model), "--budget", 2, "--json", models=[model])
        ran = demur(*command, url=simulator.url)
        stats = simulator.stats()
    calls = lines("run/calls.jsonl")
    twice = [call for call in calls if call.get("attempts", 1) > 1]
    assert (len(calls), stats["completed"], stats["repeated"]) == (100, 100, 0)
    assert 0 < len(twice) == stats["timed_out"]
    assert all(call["attempts"] == 2 and "first_token_s" in call for call in twice)
    assert ran.err.count("streamed from now on") == 1

    write_prompts(150)
    with serve(Config(latency_s=0.05)) as simulator:
        demur(*command, url=simulator.url)
        assert [simulator.stats()[key] for key in ("streamed", "timed_out")] == [50, 0]


def test_a_model_that_is_served_only_by_the_responses_api_can_be_batched():
    write_prompts(6)
    models = ["openai/responses-only"]
    with serve(Config()) as simulator:
        demur(*sweep("--batch", *priced(*models), models=models), url=simulator.url)
        stats = simulator.stats()
    calls = lines("run/calls.jsonl")
    assert (stats["requests"], stats["completed"]) == (0, 6)
    assert [call["outcome"] for call in calls] == ["answered"] * 6
    assert sum(call["cost_usd"] for call in calls) == pytest.approx(stats["bill_usd"])


@pytest.mark.parametrize("told", [True, False])
def test_all_workers_stream_when_told_to_or_once_one_has_met_a_timeout(told):
    pytest.importorskip("distributed")
    event = b'data: {"choices":[{"delta":{"content":"Use kill."},"finish_reason":"stop"}]}\n\n'
    workers = set()

    def script(body, request):
        workers.add(request.transport.get_extra_info("peername"))
        if not body.get("stream"):
            return error(504, message="Gateway timeout")
        return web.Response(body=event, content_type="text/event-stream")

    write_prompts(30)
    with Server(script) as server:
        flags = ("--workers", 2, "--concurrency", 2, *["--stream"] * told)
        demur(*sweep(*flags), url=server.url)
    assert len(workers) > 1
    assert len(server.bodies) - 30 in ((0,) if told else (1, 2))
    assert all("first_token_s" in call for call in lines("run/calls.jsonl"))
