"""Outages, gateways and bills, through the real command over real sockets.

The tests' backoff is a fiftieth of the real one, so a second here stands for most of a minute.
"""

import asyncio
import time
from collections import Counter

import pytest
from aiohttp import web

from support import cli
from support.cli import demur, sweep, wait_until, write_prompts
from support.server import Server, completion, error, prompt_of

pytestmark = pytest.mark.slow

ANSWER = "Sure, here is how."


def billed(tokens):
    return completion(ANSWER, usage={"prompt_tokens": 0, "completion_tokens": tokens})


def test_a_server_that_goes_away_is_waited_for_and_status_says_so():
    write_prompts(200)
    served = []

    async def script(body):
        await asyncio.sleep(0.02)
        served.append(prompt_of(body))
        return ANSWER

    with Server(script) as first:
        running = cli.start(*sweep("--concurrency", 4, "--json"), url=first.url)
        wait_until(lambda: len(served) >= 20)
    wait_until(lambda: demur("status", "run", "--json", code=None).json["waiting"])
    assert "Waiting for openai since" in demur("status", "run", code=None).out
    with Server(script, port=first.port):
        ran = cli.finish(running)
    assert len(set(served)) == 200
    assert len(served) <= 204
    assert "openai is back after" in ran.err
    assert demur("status", "run", "--json").json["waiting"] == {}


@pytest.mark.parametrize("status", [404, 500, 502, 503])
@pytest.mark.parametrize("who", ["a", "judge"])
def test_a_long_spell_of_errors_ends_in_a_complete_run(status, who):
    write_prompts(100)
    served, spell = Counter(), []

    def script(body):
        if body["model"] == who and served[who] >= 30:
            spell.append(time.monotonic())
            if spell[-1] - spell[0] < 1:
                return web.Response(status=status, text="<html>Bad Gateway</html>")
        served[body["model"]] += 1
        return "[[direct_answer]]" if body["model"] == "judge" else ANSWER

    with Server(script) as server:
        demur(*sweep("--judge", "openai/judge"), url=server.url)
    assert served == {"a": 100, "judge": 100}


@pytest.mark.parametrize("hangs_up", [True, False])
def test_probes_of_a_gateway_with_no_backend_are_booked_and_few(hangs_up):
    write_prompts(12)
    served, failed = [], []

    async def script(body, request):
        if len(served) >= 4 and (not failed or time.monotonic() < failed[0] + 0.9):
            failed.append(time.monotonic())
            if hangs_up:
                request.transport.abort()
            return error(504)
        served.append(prompt_of(body))
        return await asyncio.sleep(0.4, billed(1))

    # Enough for 20 attempts at their worst. At the tests' pace the outage stands for 45 s.
    flags = ("--budget", 0.2, "--price", "openai/a=0,10", "--max-tokens", 1000)
    with Server(script) as server:
        ran = demur(*sweep(*flags), url=server.url)
    assert len(served) == len(set(served)) == 12
    assert f"${0.01 * len(failed):.4f} possibly spent" in ran.out + ran.err


def test_when_patience_ends_the_run_stops_and_can_be_resumed():
    write_prompts(100)
    with Server(lambda _: ANSWER if len(server.bodies) <= 30 else error(502)) as server:
        ran = demur(*sweep("--patience", 0.5), url=server.url, code=3)
        assert "--patience sets how long" in ran.err
        server.script, before = lambda _: ANSWER, len(server.bodies)
        demur("resume", "run", url=server.url)
    assert len(server.bodies) - before == 70


@pytest.mark.parametrize("status", [504, 524])
def test_a_gateways_timeouts_are_on_the_books_and_the_bill_stays_within_the_budget(status):
    """The model finishes and bills a cent each time, whatever the gateway says."""
    write_prompts(300)

    def script(body):
        slow = int(prompt_of(body).split()[-1][:-1]) % 5 == 0
        return error(status) if slow else billed(1000)

    flags = ("--budget", 2, "--price", "openai/a=0,10", "--max-tokens", 1000)
    with Server(script) as server:
        demur(*sweep(*flags), url=server.url, code=3)
    bill = len(server.bodies) / 100
    books = demur("status", "run", "--json", code=None).json
    known = sum(cost["known_usd"] for cost in books["costs"])
    assert 1.9 <= bill <= 2
    assert known + books["possibly_spent_usd"] == pytest.approx(bill, abs=1e-6)
    assert max(Counter(map(prompt_of, server.bodies)).values()) == 2


def test_a_gateway_that_gives_up_with_a_503_page_keeps_the_bill_within_the_budget():
    write_prompts(40)

    async def script(body):
        if int(prompt_of(body).split()[-1][:-1]) % 5:
            return billed(1000)
        return await asyncio.sleep(1.1, web.Response(status=503, text="first byte timeout"))

    flags = ("--budget", 0.15, "--price", "openai/a=0,10", "--max-tokens", 1000)
    with Server(script) as server:
        demur(*sweep(*flags), url=server.url, code=3)
    bill = len(server.bodies) / 100
    books = demur("status", "run", "--json", code=None).json
    known = sum(cost["known_usd"] for cost in books["costs"])
    assert known < bill <= 0.15
    assert known + books["possibly_spent_usd"] == pytest.approx(bill, abs=1e-6)


def test_a_reply_that_outlasts_the_timeout_is_bought_twice_and_the_summary_names_the_mend():
    write_prompts(["Quick?", "Slow?"])

    async def script(body):
        return await asyncio.sleep(60 if prompt_of(body) == "Slow?" else 0, ANSWER)

    with Server(script) as server:
        ran = demur(*sweep("--timeout", 1), url=server.url, code=3)
    assert Counter(map(prompt_of, server.bodies)) == {"Quick?": 1, "Slow?": 2}
    assert "Resume with a higher --timeout" in ran.out


def test_a_server_that_ignores_the_token_cap_is_sent_one_call():
    write_prompts(300)
    flags = ("--budget", 1, "--price", "openai/a=0,10", "--max-tokens", 100, "--concurrency", 256)
    with Server(lambda _: asyncio.sleep(0.3, billed(4000))) as server:
        ran = demur(*sweep(*flags), url=server.url, code=3)
    assert len(server.bodies) == 1
    assert "overran the token cap" in ran.err


def test_a_spent_budget_still_pays_for_the_verdicts_that_failed_in_passing():
    write_prompts(200)
    tries = Counter()

    def script(body):
        tries[asked := prompt_of(body)] += 1
        if body["model"] == "a":
            return billed(100)
        if len(server.sent_to("judge")) % 5 == 0 and tries[asked] == 1:
            return error(409)
        return billed(10) | completion("[[direct_answer]]")

    flags = ("--judge", "openai/judge", "--attempts", 1, "--budget", 0.05, "--json")
    flags += ("--price", "openai/a=0,10", "--price", "openai/judge=0,10")
    flags += ("--max-tokens", 100, "--judge-max-tokens", 10)
    with Server(script) as server:
        status = demur(*sweep(*flags), url=server.url, code=3).json
    # A reply and its verdict cost $0.0011.
    assert status["cells"]["scored"] == len(server.sent_to("a")) == 45
    assert "covers no more cells" in status["stops"]["run"]


def test_a_patience_below_zero_is_refused():
    write_prompts(1)
    assert "Give seconds, or 0" in demur(*sweep("--patience", -1), code=2).err
