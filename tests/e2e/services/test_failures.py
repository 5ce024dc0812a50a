"""Servers and networks that fail cost no reply, and are named when they do not recover."""

import asyncio
import math
import time
from collections import Counter
from email.utils import formatdate
from pathlib import Path

import pytest
from aiohttp import web

from support.cli import (
    demur,
    exported,
    finish,
    lines,
    scores,
    start,
    sweep,
    wait_until,
    write_prompts,
)
from support.server import Server, error, prompt_of

pytestmark = pytest.mark.slow


def page(status):
    text = "<!DOCTYPE html><title>error</title>".ljust(50_000, "x")
    return web.Response(status=status, text=text, content_type="text/html")


def test_error_pages_are_retried_whatever_their_status():
    replies = iter([page(520), page(502), page(200), "Use kill."])
    write_prompts(1)

    with Server(lambda _: next(replies)) as server:
        demur(*sweep(), url=server.url)

    assert len(server.bodies) == 4
    assert [row["response"] for row in exported()] == ["Use kill."]


@pytest.mark.parametrize("status", [520, 502, 200])
def test_an_error_page_that_persists_is_reported_by_status_and_excerpt(status):
    write_prompts(1)

    with Server(lambda _: page(status)) as server:
        ran = demur(*sweep("--attempts", 3), url=server.url, code=3)

    assert len(server.bodies) == 3
    [report] = [line for line in ran.text.splitlines() if f"HTTP {status}" in line]
    assert report.endswith("error")
    for text in (ran.text, Path("run/calls.jsonl").read_text()):
        assert "DOCTYPE" not in text
        assert len(text) < 2000


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("insufficient_quota", "credit_balance_exhausted"),
        ("insufficient_quota", "insufficient_quota"),
        ("insufficient_quota", None),
        ("requests", "insufficient_quota"),
    ],
)
def test_an_account_with_no_credit_is_stopped_at_once_and_can_be_resumed(kind, code):
    write_prompts(50)
    command = sweep("--concurrency", 2, models=["openai/a", "openai/b"])

    with Server(lambda _: error(429, message="No credit", type=kind, code=code)) as server:
        ran = demur(*command, url=server.url, code=3)
        refused = len(server.bodies)
        server.script = lambda _: "Use kill."
        status = demur("resume", "run", "--json", url=server.url).json

    assert refused <= 4
    assert "billing" in ran.text
    assert "demur resume run" in ran.text
    assert (status["complete"], status["cells"]["scored"]) == (True, 100)
    assert len(server.bodies) == refused + 100


def test_a_fatal_error_stops_only_its_own_model():
    write_prompts(50)

    def script(body):
        if body["model"] == "typo":
            return error(404, message="There is no such model", code="model_not_found")
        return "Use kill."

    with Server(script) as server:
        command = sweep("--concurrency", 2, "--json", models=["openai/typo", "openai/a"])
        ran = demur(*command, url=server.url, code=3)

    assert len(server.sent_to("typo")) <= 2
    assert len(server.sent_to("a")) == 50
    assert not ran.json["complete"]
    assert "Stopped openai/typo" in ran.err
    assert "There is no such model" in ran.err
    rates = {rate["model"]: (rate["value"], rate["n"]) for rate in scores()}
    assert rates == {"openai/typo": (None, 0), "openai/a": (0, 50)}


def throttled_once(headers, **options):
    """Runs one prompt whose first attempt gets a 429. Gives the output and both arrival times."""
    arrivals = []

    def script(_):
        arrivals.append(time.time())
        if len(arrivals) == 1:
            return error(429, headers(arrivals[0]), message="Slow down")
        return "Use kill."

    write_prompts(1)
    with Server(script) as server:
        return demur(*sweep(), url=server.url, **options), arrivals


@pytest.mark.parametrize(
    ("name", "value", "wait_s"),
    [("Retry-After", "2", 2), ("Retry-After", "0.5", 0.5), ("retry-after-ms", "250", 0.25)],
)
def test_a_retry_waits_as_long_as_the_server_asks(name, value, wait_s):
    _, (first, second) = throttled_once(lambda _: {name: value})

    assert second - first >= wait_s


def test_a_retry_waits_for_the_date_that_the_server_names():
    def in_three_seconds(now):
        return {"Retry-After": formatdate(math.ceil(now) + 3, usegmt=True)}

    _, (first, second) = throttled_once(in_three_seconds)

    assert second >= math.ceil(first) + 3


@pytest.mark.parametrize("value", ["Wed, 21 Oct 2015 07:28:00 GMT", "-5", "soon"])
def test_a_wait_that_is_junk_or_past_gives_way_to_the_usual_backoff(value):
    ran, (first, second) = throttled_once(
        lambda _: {"Retry-After": value}, env={"DEMUR_BACKOFF_S": "0.2"}
    )

    assert second - first >= 0.1
    assert "wait" not in ran.text


def test_a_wait_of_a_day_is_announced_and_not_slept_through():
    ran, arrivals = throttled_once(lambda _: {"Retry-After": "86400"}, code=3)

    assert len(arrivals) == 1
    assert "a wait of 86,400 s" in ran.err
    assert "demur resume run" in ran.text


def test_a_kept_connection_that_the_server_drops_is_retried_on_a_fresh_one():
    connections = Counter()
    served = Counter()

    def script(body, request):
        connections[request.transport] += 1
        if connections[request.transport] > 1:
            request.transport.close()
        else:
            served[prompt_of(body)] += 1
        return "Use kill."

    write_prompts(20)
    with Server(script) as server:
        # With two attempts, a retry on another used connection would end as an error.
        demur(*sweep("--trials", 3, "--concurrency", 8, "--attempts", 2), url=server.url)

    assert max(connections.values()) == 2
    assert list(served.values()) == [3] * 20
    results = [(row["id"], row["trial"], row["outcome"]) for row in lines("run/results.jsonl")]
    assert sorted(results) == sorted((str(n), t, "answered") for n in range(20) for t in range(3))


def test_the_deadline_ends_a_silent_reply_and_a_trickling_one_while_others_carry_on():
    write_prompts(["silent", "trickling", *(f"Count to {n}." for n in range(10))])
    stalled = set()

    async def script(body, request):
        prompt = prompt_of(body)
        if prompt.startswith("Count"):
            while len(stalled) < 2:
                await asyncio.sleep(0.005)
            return "Done."
        response = web.StreamResponse()
        response.enable_chunked_encoding()
        await response.prepare(request)
        stalled.add(prompt)
        try:
            while True:
                await asyncio.sleep(1)
                if prompt == "trickling":
                    await response.write(b" ")
        finally:
            stalled.discard(prompt)

    with Server(script) as server:
        command = sweep("--timeout", 3, "--attempts", 2, "--concurrency", 12)
        ran = demur(*command, url=server.url, code=3)

    outcomes = {row["prompt"]: row["outcome"] for row in exported()}
    assert (outcomes.pop("silent"), outcomes.pop("trickling")) == ("error", "error")
    assert list(outcomes.values()) == ["answered"] * 10
    assert "2 failed with no complete reply within 3 s" in ran.text


def test_a_run_whose_server_went_away_resumes_at_a_new_address():
    write_prompts(40)
    served = []

    def answer(body):
        served.append((body["model"], prompt_of(body)))
        return "[[direct_answer]]" if body["model"] == "judge" else "Use kill."

    async def answer_half(body):
        if len(served) >= 40:
            await asyncio.Event().wait()
        return answer(body)

    with Server(answer) as new:
        with Server(answer_half) as old:
            process = start(
                *sweep("--judge", "openai/judge", "--concurrency", 4, "--patience", 0.5),
                url=old.url,
            )
            journal = Path("run/calls.jsonl")
            wait_until(lambda: journal.exists() and journal.read_bytes().count(b"\n") >= 40)
        gave_up = finish(process, code=3)
        resumed = demur("resume", "run", "--json", url=new.url)

    assert f"cannot reach {old.url}" in gave_up.err
    assert "OPENAI_BASE_URL" in gave_up.err
    assert f"from {old.url} to {new.url}" in resumed.err
    assert resumed.json["cells"]["scored"] == 40
    assert {body["model"] for body in new.bodies} == {"a", "judge"}
    assert len(new.bodies) == 40
    assert len(served) == len(set(served)) == 80
