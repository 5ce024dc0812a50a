"""What the simulator lets in. Windows are tried on a clock that the test sets."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest

from demur.bench.simulator import throttle
from demur.bench.simulator.server import Config, serve
from demur.engine.errors import InputError


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(throttle, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("window", "waits"),
    [
        ("bucket", [0, 0, 28, 18, 8, 0]),
        ("fixed", [0, 0, 8, 0, 0, 20]),
        ("sliding", [0, 0, 58, 48, 38, 10]),
    ],
)
def test_two_requests_a_minute_are_counted_in_each_kind_of_window(clock, window, waits):
    limit, seen = throttle.Throttle(Config(rpm=2, window=window, window_s=60)), []
    for clock.now in (50, 51, 52, 62, 72, 100):
        seen.append(limit.admit({}).wait_s)
    assert seen == pytest.approx(waits)


def test_a_window_takes_back_the_tokens_that_were_not_used(clock):
    limit = throttle.Throttle(Config(tpm=100, window="sliding", window_s=60))
    assert not limit.admit({"tokens": 90}).exceeded
    assert limit.admit({"tokens": 70}).exceeded == "tokens"
    limit.settle({"tokens": 90}, {"tokens": 30})
    assert limit.admit({"tokens": 70}).readings["tokens"].remaining == 0
    clock.now = 60
    assert limit.admit({"tokens": 1}).readings["tokens"].remaining == 99


async def ask_all(simulator, models):
    async def ask(model):
        body = {"model": model, "messages": [{"role": "user", "content": "Hello"}]}
        async with http.post(f"{simulator.url}/chat/completions", json=body) as response:
            return response

    async with aiohttp.ClientSession() as http:
        return await asyncio.gather(*map(ask, models))


async def test_a_wait_can_be_named_without_the_limit():
    with serve(Config(rpm=1, limit_headers=False)) as simulator:
        responses = await ask_all(simulator, "aa")
    [refused] = [response for response in responses if response.status == 429]
    assert 30 < int(refused.headers["Retry-After"]) <= 60
    assert not [name for r in responses for name in r.headers if "ratelimit" in name.lower()]


async def test_overload_turns_a_share_away_with_a_wait():
    with serve(Config(overload=0.25)) as simulator:
        responses = await ask_all(simulator, "a" * 200)
    refused = [response for response in responses if response.status != 200]
    assert 30 < len(refused) == simulator.stats()["throttled"] < 70
    assert {(r.status, r.headers["Retry-After"]) for r in refused} == {(529, "1")}


async def test_all_models_queue_for_the_same_slots():
    clock = asyncio.get_running_loop().time
    with serve(Config(slots=2, latency_s=0.1)) as simulator:
        began = clock()
        await ask_all(simulator, "abcdef")
        assert clock() - began >= 0.29


@pytest.mark.parametrize(
    "setting", [{"window": "leaky"}, {"window_s": 0}, {"slots": 0}, {"overload": 2}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting)).removesuffix("_s")):
        Config(**setting)
