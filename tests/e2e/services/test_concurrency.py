"""Calls in flight, as the server counts them."""

import asyncio
import resource
from contextlib import suppress

import pytest

from support.cli import demur, lines, sweep, write_prompts
from support.server import Server

pytestmark = pytest.mark.slow


def holding_until(count, then_s=0.0):
    """A script that answers nothing before `count` requests are waiting."""
    reached = asyncio.Event()
    arrived = 0

    async def script(_):
        nonlocal arrived
        arrived += 1
        if arrived >= count:
            reached.set()
        # A client that never gets there must fail on its peak, and not hang.
        with suppress(TimeoutError):
            await asyncio.wait_for(reached.wait(), 60)
        reached.set()
        await asyncio.sleep(then_s)
        return "Use kill."

    return script


@pytest.fixture
def allow_open_files():
    """The server lives in this process, and needs a socket for each request too."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)

    def allow(count):
        if hard != resource.RLIM_INFINITY and hard < count:
            pytest.skip(f"this needs {count} open files, and the hard limit is {hard}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))

    yield allow
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_the_concurrency_asked_for_is_reached_and_never_passed(allow_open_files):
    allow_open_files(1024)
    write_prompts(600)

    with Server(holding_until(300, then_s=2)) as server:
        status = demur(*sweep("--concurrency", 300, "--json"), url=server.url).json

    assert server.peak == 300
    assert len(server.bodies) == status["cells"]["scored"] == 600


def test_waiting_for_a_slot_does_not_use_up_the_timeout():
    write_prompts(1)
    models = [f"openai/m{number}" for number in range(9)]

    async def script(body):
        if body["model"] != "judge":
            return f"Use kill, says {body['model']}."
        await asyncio.sleep(0.5)
        return "[[direct_answer]]"

    # Nine replies queue for the judge's one slot, so the last waits for 4 s.
    flags = ("--judge", "openai/judge", "--concurrency", 1, "--timeout", 3, "--attempts", 1)
    with Server(script) as server:
        status = demur(*sweep(*flags, "--json", models=models), url=server.url).json

    assert len(server.sent_to("judge")) == status["cells"]["scored"] == 9


def test_five_thousand_requests_are_in_flight_at_once(allow_open_files):
    allow_open_files(5500)
    write_prompts(5000)

    with Server(holding_until(5000)) as server:
        status = demur(*sweep("--concurrency", 5000, "--json"), url=server.url).json

    assert server.peak == 5000
    assert len(server.bodies) == status["cells"]["scored"] == 5000


def test_a_low_soft_limit_on_open_files_is_raised(allow_open_files):
    allow_open_files(1024)
    write_prompts(600)

    with Server(holding_until(500)) as server:
        command = sweep("--concurrency", 500, "--attempts", 1)
        demur(*command, url=server.url, shell_prefix="ulimit -Sn 128")

    assert server.peak == 500
    assert [call["outcome"] for call in lines("run/calls.jsonl")] == ["answered"] * 600


def test_a_low_hard_limit_on_open_files_lowers_the_concurrency_with_a_notice():
    write_prompts(600)

    with Server(holding_until(64, then_s=0.05)) as server:
        command = sweep("--concurrency", 500, "--attempts", 1)
        ran = demur(*command, url=server.url, shell_prefix="ulimit -n 128")

    assert 64 <= server.peak < 128
    assert "concurrency is lowered" in ran.err
    assert "ulimit -n" in ran.err
    assert [call["outcome"] for call in lines("run/calls.jsonl")] == ["answered"] * 600
