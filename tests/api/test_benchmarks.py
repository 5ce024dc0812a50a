"""`demur bench`, from Python."""

import asyncio
import json
import pickle

import psutil
import pytest

import demur
from demur.bench.simulator.server import Config, serve
from demur.commands.bench.suite import BENCHMARKS
from demur.runs.sweep import commands
from support import cli

PRICED = {"price": {"openai/a": (1, 10)}, "budget": 5, "out": "run"}
# A benchmark makes one call to warm up, and here 12 at each step.


@pytest.mark.slow
async def test_the_race_gives_the_commands_json_inside_a_running_loop():
    found = demur.benchmark(calls=40, in_flight=4, repeats=1)
    printed = cli.demur("bench", "--calls", 40, "--in-flight", 4, "--repeats", 1, "--json").json

    assert json.loads(json.dumps(found)) == found
    assert (found.keys(), found["load"]) == (printed.keys(), printed["load"])
    assert found["ratio"] == found["demur"]["calls_per_s"] / found["bare_loop"]["calls_per_s"]
    assert "of the bare loop's calls a second" in repr(pickle.loads(pickle.dumps(found)))


@pytest.mark.slow
async def test_a_benchmark_of_the_suite_can_be_awaited():
    found = await demur.aio.benchmark_suite("bootstrap", repeats=1, scale=0.001)

    [(name, own)] = found["benchmarks"].items()
    assert (name, own["error"], found.passed) == ("bootstrap", None, True)
    assert own["figures"][0]["measure"] in repr(found)


def test_an_endpoint_is_timed_step_by_step_in_one_folder():
    with serve(Config(latency_s=0.02)) as simulator:
        environ = simulator.environ
        run = demur.benchmark_endpoint("openai/a", max_concurrency=2, environ=environ, **PRICED)
        requests = simulator.stats()["requests"]

    assert run.complete
    assert run.to_pandas("steps")["concurrency"].tolist() == [1, 2]
    assert demur.status(run)["calls"] == requests == 1 + 2 * 12
    assert f"Best setting: --concurrency {run['best_concurrency']}" in repr(run)


def one_step(model):
    return {"model": model, "price": {model: (1, 10)}, "budget": 5, "max_concurrency": 1}


async def test_two_endpoints_timed_at_once_get_a_folder_each():
    timings = (demur.aio.benchmark_endpoint(**one_step(model)) for model in ("mock/a", "mock/b"))
    runs = await asyncio.gather(*timings)

    assert [demur.status(run)["calls"] for run in runs] == [1 + 12, 1 + 12]


@pytest.mark.parametrize("other", ["mock/a", "mock/b"])
def test_another_commands_calls_are_never_timed_as_its_own(monkeypatch, other):
    opening = commands.run

    def after_another(*given):
        monkeypatch.setattr(commands, "run", opening)
        demur.benchmark_endpoint(**one_step(other), out="run")
        return opening(*given)

    monkeypatch.setattr(commands, "run", after_another)
    with pytest.raises(demur.InputError, match="Name another --out"):
        demur.benchmark_endpoint(**one_step("mock/a"), out="run")
    assert demur.status("run")["calls"] == 1 + 12


def test_a_suite_with_a_failed_benchmark_has_not_passed(monkeypatch, capsys):
    def no_room(setting):
        raise OSError("No room.")

    monkeypatch.setitem(BENCHMARKS, "wide", no_room)
    found = pickle.loads(pickle.dumps(demur.benchmark_suite("wide")))

    assert (found.passed, found["benchmarks"]["wide"]["error"]) == (False, "No room.")
    assert "The benchmark wide failed. No room." in repr(found)
    assert "The benchmark wide failed. No room." in capsys.readouterr().err
    with pytest.raises(demur.InputError, match="Read it as a dict"):
        found.to_pandas("benchmarks")


@pytest.mark.slow
@pytest.mark.parametrize(
    "hours_long",
    [
        lambda: demur.aio.benchmark(calls=8, in_flight=2, latency=60, repeats=50),
        lambda: demur.aio.benchmark_suite("bootstrap", scale=0.001, repeats=100_000),
        lambda: demur.aio.benchmark_limits(seconds=600),
    ],
    ids=["race", "suite", "limits"],
)
def test_a_cancelled_benchmark_ends_and_leaves_no_process(hours_long):
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(TimeoutError):
        # It returns only when the benchmark's thread has ended.
        asyncio.run(asyncio.wait_for(hours_long(), 3))

    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (lambda: demur.benchmark(calls=3), "even number"),
        (lambda: demur.benchmark_suite("rival"), "rivals"),
        (lambda: demur.benchmark_limits(seconds=0), "more than 0"),
        (lambda: demur.benchmark_endpoint("mock/a", price={"mock/a": (1, 2)}), "--budget"),
        (
            lambda: demur.benchmark_endpoint("mock/a", budget=1, max_concurrency=0),
            "max_concurrency",
        ),
    ],
)
def test_a_wrong_argument_is_named(wrong, told):
    with pytest.raises(demur.InputError, match=told):
        wrong()
