"""`demur bench`, from Python."""

import asyncio
import json
import pickle

import pytest

import demur
from demur.bench.simulator.server import Config, serve
from support import cli

PRICED = {"price": {"openai/a": (1, 10)}, "budget": 5, "out": "run"}


async def test_the_race_gives_the_commands_json_inside_a_running_loop():
    found = demur.benchmark(calls=40, in_flight=4, repeats=1)
    printed = cli.demur("bench", "--calls", 40, "--in-flight", 4, "--repeats", 1, "--json").json

    assert json.loads(json.dumps(found)) == found
    assert (found.keys(), found["load"]) == (printed.keys(), printed["load"])
    assert found["ratio"] == found["demur"]["calls_per_s"] / found["bare_loop"]["calls_per_s"]
    assert "of the bare loop's calls a second" in repr(pickle.loads(pickle.dumps(found)))


async def test_a_benchmark_of_the_suite_can_be_awaited():
    found = await demur.aio.benchmark_suite("bootstrap", repeats=1, scale=0.001)

    [(name, own)] = found["benchmarks"].items()
    assert (name, own["error"]) == ("bootstrap", None)
    assert own["figures"][0]["measure"] in repr(found)


def test_an_endpoint_is_timed_step_by_step_in_one_folder():
    with serve(Config(latency_s=0.02)) as simulator:
        environ = simulator.environ
        run = demur.benchmark_endpoint("openai/a", max_concurrency=2, environ=environ, **PRICED)
        requests = simulator.stats()["requests"]

    assert run.complete
    assert run.to_pandas("steps")["concurrency"].tolist() == [1, 2]
    assert demur.status(run)["calls"] == requests == 24
    assert f"Best setting: --concurrency {run['best_concurrency']}" in repr(run)


async def test_cancelling_keeps_the_calls_in_flight_and_starts_no_further_step():
    with serve(Config(latency_s=0.3)) as simulator:
        timing = demur.aio.benchmark_endpoint("openai/a", environ=simulator.environ, **PRICED)
        task = asyncio.create_task(timing)
        while not simulator.stats()["requests"]:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        status = demur.status("run")
        assert 0 < status["calls"] == simulator.stats()["requests"] < 12
        assert not status["running"]


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (lambda: demur.benchmark(calls=3), "even number"),
        (lambda: demur.benchmark_suite("rival"), "rivals"),
        (lambda: demur.benchmark_limits(seconds=0), "more than 0"),
        (lambda: demur.benchmark_endpoint("mock/a"), "--budget"),
        (
            lambda: demur.benchmark_endpoint("mock/a", budget=1, max_concurrency=0),
            "max_concurrency",
        ),
    ],
)
def test_a_wrong_argument_is_named(wrong, told):
    with pytest.raises(demur.InputError, match=told):
        wrong()
