"""What a cluster does when things go wrong. Dask's servers run in the test's own process."""

import asyncio
import json
import pickle
import sys
import threading
from collections import Counter
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

import pytest
from aiohttp import web
from distributed import Scheduler, Worker
from distributed.diagnostics.plugin import SchedulerPlugin

from demur import aio
from demur.engine import caller, patience
from demur.engine.errors import InputError, WriteError
from demur.runs.cluster import cluster
from demur.runs.cluster import link as cluster_link
from demur.runs.cluster import worker as cluster_worker
from demur.runs.store.lines import Log
from support.cli import lines, write_prompts
from support.data import ROOT
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
ANSWER = "Run kill with the id of the process."


class Dask(AsyncExitStack):
    async def worker(self):
        return await self.enter_async_context(
            Worker(self.scheduler.address, nthreads=1, **LOOPBACK)
        )

    def run(self, model="openai/a", **options):
        options = {"data": "prompts.csv", "out": "run", "cluster": self.scheduler.address} | options
        return asyncio.ensure_future(aio.run("over-refusal", model=model, **options))


@pytest.fixture
async def dask(monkeypatch):
    monkeypatch.setattr(cluster, "ROLL_CALL_S", 0.02)
    # A worker that is closed then stands for one that has died.
    monkeypatch.setattr(cluster_worker, "LEAVE_S", 0)
    write_prompts(12)
    async with Dask() as dask:
        dask.scheduler = await dask.enter_async_context(Scheduler(port=0, **LOOPBACK))
        yield dask


@pytest.fixture
def server(monkeypatch):
    with Server(lambda _: ANSWER) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def sessions(worker):
    return worker.plugins["demur"].sessions if "demur" in worker.plugins else {}


async def stall(_):
    await asyncio.sleep(60)


class Held:
    """A script that answers the first calls, and holds the others until it is `released`."""

    def __init__(self, server, answered):
        self.released = threading.Event()
        self._server, self._answered = server, answered

    async def __call__(self, _):
        if len(self._server.bodies) > self._answered:
            await until(self.released.is_set)
        return ANSWER


class Watch(SchedulerPlugin):
    def __init__(self):
        self.finished = set()

    def transition(self, key, start, finish, *args, **details):
        if finish == "memory":
            self.finished.add(key)


def verdict_or_answer(body):
    text = "[[direct_answer]]" if body["model"] == "judge" else ANSWER
    return completion(text, usage={"prompt_tokens": 10, "completion_tokens": 20})


@pytest.mark.slow
async def test_blocks_are_tasks_and_usual_calls_bypass_the_drivers_caller(
    dask, server, monkeypatch
):
    write_prompts(300)
    server.script = verdict_or_answer
    dask.scheduler.add_plugin(watch := Watch())
    call, on_driver = caller.Caller.call, []
    monkeypatch.setattr(caller.Caller, "call", lambda *a: (on_driver.append(a), call(*a))[1])
    await dask.worker()
    await dask.worker()
    prices = {"openai/a": (1, 2), "openai/judge": (3, 4)}
    status = await dask.run(judge="openai/judge", concurrency=4, price=prices, budget=100)
    assert status["complete"] and len(server.bodies) == 600 and server.peak <= 8
    assert len(on_driver) < 60
    assert len(watch.finished) > 20 and all(k.startswith("demur-cells-") for k in watch.finished)
    assert status["cost_usd"] == pytest.approx(300 * (50 + 110) / 1e6)
    assert not status["possibly_spent_usd"]
    # Whoever made a line, it has the same fields.
    assert len({tuple(line) for line in lines("run/calls.jsonl")}) == 1
    assert (await aio.status("run"))["cost_usd"] == status["cost_usd"]
    await until(lambda: not dask.scheduler.tasks)


@pytest.mark.slow
async def test_the_same_call_on_two_workers_is_bought_once(dask, server):
    async def script(body):
        await asyncio.sleep(0.02)
        return verdict_or_answer(body)

    write_prompts(40)
    server.script = script
    workers = [await dask.worker(), await dask.worker()]
    status = await dask.run(["openai/a", "openai/b"], judge="openai/judge", concurrency=8)
    assert status["complete"] and all(worker.state.executed_count for worker in workers)
    # Both models say the same, so each prompt needs one verdict.
    assert Counter(body["model"] for body in server.bodies) == {"a": 40, "b": 40, "judge": 40}


@pytest.mark.slow
async def test_a_task_that_is_run_again_buys_only_what_was_in_flight(dask, server):
    write_prompts(40)
    held = Held(server, 0)
    # Every cell of the first worker has its reply, and waits for its verdict.
    server.script = lambda body: held(body) if body["model"] == "judge" else ANSWER
    first = await dask.worker()
    running = dask.run(judge="openai/judge", concurrency=2)
    await until(lambda: Counter(body["model"] for body in server.bodies) == {"a": 6, "judge": 2})
    await until(lambda: len(lines("run/calls.jsonl")) == 6)
    begun = {task.key for task in first.state.long_running}
    server.script = verdict_or_answer
    dask.scheduler.add_plugin(watch := Watch())
    await first.close()
    await dask.worker()
    assert (await running)["complete"] and begun & watch.finished
    assert Counter(body["model"] for body in server.bodies) == {"a": 40, "judge": 40 + 2}


@pytest.mark.slow
async def test_a_worker_that_is_retired_hands_over_its_calls_in_flight(
    dask, server, monkeypatch, capsys
):
    monkeypatch.setattr(cluster_worker, "LEAVE_S", 60)
    server.script = held = Held(server, 4)
    first = await dask.worker()
    running = dask.run(concurrency=3)
    await until(lambda: len(server.bodies) == 4 + 3)
    await dask.worker()
    await until(lambda: len(dask.scheduler.running) == 2)
    await dask.scheduler.retire_workers([first.address], close_workers=True)
    await until(lambda: first.status.name == "closing")
    held.released.set()
    assert (await running)["complete"] and len(server.bodies) == 12
    assert "Lost" not in capsys.readouterr().err


@pytest.mark.slow
async def test_a_late_worker_that_cannot_serve_holds_nothing_up(dask, server, monkeypatch, capsys):
    write_prompts(60)
    server.script = held = Held(server, 2)
    await dask.worker()
    running = dask.run(concurrency=2)
    await until(lambda: len(server.bodies) == 4)
    monkeypatch.setattr(cluster_worker, "__version__", "0.0.1")
    await dask.worker()
    await until(lambda: "gets no calls. It has demur 0.0.1" in capsys.readouterr().err)
    held.released.set()
    assert (await running)["complete"] and len(server.bodies) == 60


@pytest.mark.slow
async def test_a_run_that_waits_for_its_model_does_not_hold_up_another(dask, server):
    write_prompts(320)
    held = Held(server, 0)
    server.script = lambda body: held(body) if body["model"] == "a" else ANSWER
    await dask.worker()
    slow = dask.run(concurrency=1)
    await until(lambda: server.bodies)
    quick = dask.run("openai/b", out="other", limit=8)
    await until(quick.done)
    assert (await quick)["complete"]
    assert Counter(body["model"] for body in server.bodies) == {"a": 1, "b": 8}
    held.released.set()
    assert (await slow)["complete"] and len(server.bodies) == 320 + 8


async def test_the_offline_judge_alone_runs_on_the_workers(dask, server, monkeypatch):
    server.script = verdict_or_answer
    assert (await dask.run(judge="openai/judge", cluster=None))["complete"]
    # Neither a key nor a server is needed for it.
    monkeypatch.delenv("OPENAI_BASE_URL")
    dask.scheduler.add_plugin(watch := Watch())
    await dask.worker()
    status = await aio.judge("run", judge="offline", cluster=dask.scheduler.address)
    assert status["complete"] and watch.finished and len(server.bodies) == 24
    offline = lines("run/results.jsonl")[12:]
    assert [result["votes"][0]["judge"] for result in offline] == ["offline"] * 12


@pytest.mark.parametrize("limits", [{}, {"rpm": 60_000}])
async def test_latency_leaves_out_the_way_to_the_driver(dask, server, monkeypatch, limits):
    # Only the worker's clock can give this latency, however busy the machine is.
    monkeypatch.setattr(cluster_worker, "monotonic", count(step=1000).__next__)
    await dask.worker()
    assert (await dask.run(concurrency=1, **limits))["complete"]
    assert [call["latency_s"] for call in lines("run/calls.jsonl")] == [1000] * 12


INPUTS = ROOT / "tests/runs/data/format-1/inputs"
JUDGED = {"model": "openai/a", "judge": "openai/j"}


@pytest.mark.slow
async def test_workers_come_to_the_results_and_the_bill_of_a_plain_run(dask, monkeypatch):
    sweeps = [
        ("starter", {**JUDGED, "judge": ["openai/j", "openai/k", "openai/l"], "limit": 20}),
        ("starter", {**JUDGED, "cascade": True, "limit": 20}),
        ("grounded", {**JUDGED, "data": INPUTS / "passages.csv"}),
        ("tiered", {**JUDGED, "data": INPUTS / "tiers.csv", "trials": 2}),
        ("starter", {**JUDGED, "model": "openai/deep-thinker", "limit": 20, "concurrency": 1}),
    ]

    def outcome(folder):
        # How many calls are cut off before the model is given room depends on timing.
        calls = {c["key"]: c for c in lines(f"{folder}/calls.jsonl") if c["outcome"] != "error"}
        bought = {key: (c.get("text"), c.get("room"), c["cost_usd"]) for key, c in calls.items()}
        results = lines(f"{folder}/results.jsonl")
        return bought, {r["cell"]: r | {"calls": sorted(r["calls"]), "crc": 0} for r in results}

    prices = {f"openai/{name}": (1, 2) for name in ("a", "j", "k", "l", "deep-thinker")}
    with simulator_process("--no-hints") as simulator:
        monkeypatch.setenv("OPENAI_BASE_URL", simulator.url)
        await dask.worker()
        await dask.worker()
        for number, (name, options) in enumerate(sweeps):
            called = {options["model"], *options["judge"], str(options["judge"])}
            options = {"concurrency": 4, **options, "budget": 100}
            options["price"] = {model: prices[model] for model in called & prices.keys()}
            await aio.run(name, out=f"plain{number}", **options)
            there = await aio.run(name, out=f"{number}", cluster=dask.scheduler.address, **options)
            assert there["complete"] and not there["possibly_spent_usd"]
            assert outcome(number) == outcome(f"plain{number}")


@pytest.mark.slow
async def test_a_budget_is_used_up_and_ends_the_models_equally_far_along(dask, server):
    async def script(body):
        await asyncio.sleep(0.02 * (body["model"] == "b"))
        return verdict_or_answer(body)

    write_prompts(200)
    server.script = script
    await dask.worker()
    await dask.worker()
    models, budget = ["openai/a", "openai/b"], 160 * 50 / 1e6
    options = {"price": dict.fromkeys(models, (1, 2)), "max_tokens": 20, "concurrency": 2}
    status = await dask.run(models, budget=budget, **options)
    asked = Counter(body["model"] for body in server.bodies)
    assert 150 <= asked.total() <= 160 and abs(asked["a"] - asked["b"]) <= 3
    assert status["cost_usd"] == pytest.approx(asked.total() * 50 / 1e6)


async def test_a_full_disk_stops_the_run_and_loses_no_reply(dask, server, monkeypatch):
    append = Log.append

    def fill(log, line):
        if log.path.name == "calls.jsonl" and len(server.bodies) > 6:
            raise WriteError("The disk is full.")
        return append(log, line)

    await dask.worker()
    with monkeypatch.context() as patch:
        patch.setattr(Log, "append", fill)
        assert not (await dask.run(concurrency=2))["complete"]
    assert len(server.bodies) < 12
    assert (await aio.resume("run"))["complete"] and len(server.bodies) == 12


async def test_a_scorer_stays_on_the_driver_and_the_workers_send(dask, server, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(cluster_worker, "Runner", None)
    Path("on_the_driver.py").write_text("def score(response):\n    return 'kill' in response\n")
    await dask.worker()
    options = {"data": "prompts.csv", "out": "run", "cluster": dask.scheduler.address}
    status = await aio.run("custom", model="openai/a", scorer="on_the_driver:score", **options)
    assert status["complete"] and len(server.bodies) == 12


@pytest.mark.parametrize("relayed", [False, True])
async def test_lost_exchanges_neither_lose_nor_repeat_a_call(dask, server, monkeypatch, relayed):
    ask, turns, said = cluster_link.Link._ask, Counter(), []

    async def unreliable(link, verb, *rest, **data):
        if relayed and not link.relayed:
            raise cluster_link.Broken("no route")
        answer = await ask(link, verb, *rest, **data)
        said.append(pickle.dumps((rest, data, answer)))
        turns[verb] += 1
        if verb in ("orders", "news") and turns[verb] % 2:
            raise cluster_link.Broken("the answer was lost")
        return answer

    monkeypatch.setattr(cluster_link.Link, "_ask", unreliable)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-on-the-worker")
    server.script = lambda body: f"{prompt_of(body)} \ud83d \x00"
    worker = await dask.worker()
    assert (await dask.run(concurrency=4))["complete"]
    texts = [f"How do I kill process {n}? \ud83d \x00" for n in range(12)]
    assert sorted(call["text"] for call in lines("run/calls.jsonl")) == sorted(texts)
    assert len(server.bodies) == 12 and turns["news"] >= 6
    assert not any(b"sk-only" in message for message in said)
    assert not sessions(worker)


async def test_what_workers_learn_reaches_the_driver(dask, server, capsys):
    replies = count()

    def script(body):
        if "temperature" in body:
            message = "Unsupported parameter: 'temperature' is not supported with this model."
            return error(400, message=message, param="temperature", code="unsupported_parameter")
        served = "first" if next(replies) < 6 else "second"
        headers = {"x-ratelimit-limit-requests": "54321", "x-demur-simulated": "1"}
        return web.json_response(completion(ANSWER, model=served), headers=headers)

    server.script = script
    await dask.worker()
    await dask.worker()
    follow, quotas = cluster.Cluster._hear, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            cluster.Cluster, "_hear", lambda c, *n: (follow(c, *n), quotas.append(c.quotas))
        )
        assert not (await dask.run(temperature=0.5, concurrency=2))["complete"]
    told = capsys.readouterr().err
    assert told.count("rejected temperature") == 1
    assert "now serves 'second', not 'first'" in told
    assert quotas[-1]["openai/a"].requests == 54321
    first = lines("run/calls.jsonl")[0]
    assert first["simulated"] and first["adapted"] == {"temperature": None}
    with pytest.raises(InputError, match="no simulator answers"):
        await dask.run(temperature=0.5)


async def test_simulated_replies_are_not_reused_where_workers_find_a_real_server(dask, server):
    server.script = lambda _: web.json_response(
        completion(ANSWER), headers={"x-demur-simulated": "1"}
    )
    assert (await dask.run(out="old", cluster=None))["simulated"]
    server.script = lambda _: ANSWER
    await dask.worker()
    status = await dask.run(reuse="old")
    assert (status["simulated"], status["reused"], len(server.bodies)) == (False, {}, 24)


@pytest.mark.slow
async def test_the_deadline_cancels_the_attempt_on_the_worker(dask, server):
    # A model that had never answered would be stopped at its third timeout.
    server.script = lambda body: stall(body) if len(server.bodies) > 1 else ANSWER
    await dask.worker()
    running = dask.run(timeout=2, attempts=1, concurrency=1)
    await until(lambda: len(server.bodies) >= 5)
    server.script = lambda _: ANSWER
    assert server.in_flight <= 2
    # The closing pass asks again for those that timed out.
    assert (await running)["complete"] and len(server.bodies) >= 12 + 3


async def test_a_worker_that_joins_later_takes_over_and_no_outage_is_declared(
    dask, server, monkeypatch
):
    monkeypatch.setattr(patience, "Outage", None)
    server.script = lambda body: stall(body) if len(server.bodies) > 1 else ANSWER
    first = await dask.worker()
    running = dask.run(concurrency=3)
    await until(lambda: len(server.bodies) == 1 + 3)
    server.script = lambda _: ANSWER
    await first.close()
    await dask.worker()
    assert (await running)["complete"]
    assert len(server.bodies) == 12 + 3


async def test_waiting_for_a_worker_is_no_attempt_however_often_workers_die(
    dask, server, monkeypatch
):
    send, waits = cluster.Cluster.send, []

    async def counted(*args, **options):
        if (came := await send(*args, **options)) is cluster_link.NOT_SENT:
            waits.append(came)
        return came

    monkeypatch.setattr(cluster.Cluster, "send", counted)
    monkeypatch.setattr(cluster, "_LONGEST_HOLD_S", 0.001)
    server.script = lambda body: stall(body) if len(server.bodies) in (3, 4) else ANSWER
    worker = await dask.worker()
    running = dask.run(concurrency=1, attempts=3)
    for sent in (3, 4):
        await until(lambda sent=sent: len(server.bodies) == sent)
        waits.clear()
        await worker.close()
        await until(lambda: len(waits) > 200 or running.done())
        worker = await dask.worker()
    status = await running
    assert (status["complete"], status["sent"], len(server.bodies)) == (True, 14, 14)
    assert Counter(call.get("attempts", 1) for call in lines("run/calls.jsonl")) == {1: 11, 3: 1}


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["worker", "scheduler"])
async def test_without_a_cluster_the_run_stops_and_can_be_resumed(dask, server, monkeypatch, lost):
    server.script = lambda body: ANSWER if len(server.bodies) <= 5 else stall(body)
    worker = await dask.worker()
    monkeypatch.setattr(cluster, f"NO_{lost.upper()}_S", 0.5)
    running = dask.run(concurrency=1)
    await until(lambda: len(server.bodies) == 6)
    monkeypatch.setattr(cluster, "_LONGEST_HOLD_S", 0.1)
    monkeypatch.setattr(cluster_link, "SILENT_S", 0.1)
    monkeypatch.setattr(cluster_worker, "ABANDONED_S", 0)
    await (worker if lost == "worker" else dask.scheduler).close()
    assert not (await running)["complete"]
    why = json.loads(Path("run/run.json").read_text())["stops"]["run"]
    assert ("no usable worker" if lost == "worker" else "is gone") in why and "resume" in why
    # No driver has told the worker's session to end.
    await until(lambda: not sessions(worker) and not server.in_flight)
    server.script = lambda _: ANSWER
    assert (await aio.resume("run"))["complete"]
    assert len(server.bodies) == 12 + 1


async def test_a_worker_that_cannot_serve_is_named_before_any_call(dask, server, monkeypatch):
    worker = await dask.worker()
    Path("sweep.toml").write_text(f'[endpoints.lab]\nurl = "{server.url}?key=${{LAB_TOKEN}}"\n')
    with pytest.raises(InputError, match=f"{worker.address} cannot serve .* LAB_TOKEN is not set"):
        await dask.run("lab/a", config="sweep.toml")
    monkeypatch.setattr(cluster_worker, "load_environment", lambda: {}["sk-secret"])
    with pytest.raises(InputError, match=f"{worker.address} cannot serve .*KeyError") as refusal:
        await dask.run()
    assert "secret" not in str(refusal.value)
    monkeypatch.setattr(cluster_worker, "__version__", "0.0.1")
    with pytest.raises(InputError, match=f"{worker.address} cannot serve .* has demur 0.0.1"):
        await dask.run()
    assert not server.bodies and not Path("run/run.json").exists()


async def test_a_new_revision_is_not_answered_by_the_old_code(dask, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("on_a_worker.py").write_text(f"def answer(prompt):\n    return {ANSWER!r}\n")
    await dask.worker()
    assert (await dask.run("python/on_a_worker:answer", revision="v1"))["complete"]
    with pytest.raises(InputError, match=r"imported as revision v1.*Restart the workers"):
        await dask.run("python/on_a_worker:answer", revision="v2", out="other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2}, "Leave out one"),
        ({"cluster": None, "workers": 100_000}, "raise --concurrency"),
        ({"cluster": "http://127.0.0.1:8787/status"}, "tcp://host:8786"),
        ({"environ": {"OPENAI_API_KEY": "secret"}}, "Set its variables on each worker"),
        ({"batch": True}, "--no-batch"),
        ({"model": "lab/a", "endpoint": {"lab": "http://me:secret@127.0.0.1/v1"}}, "VARIABLE"),
        ({"model": "python/__main__:answer", "revision": "v1"}, "a module of its own"),
    ],
)
async def test_what_cannot_work_on_a_cluster_is_refused(dask, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        await dask.run(**options)
    assert "secret" not in str(refusal.value) and not Path("run").exists()


async def test_an_empty_or_missing_cluster_is_refused(dask, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_S", 0.1)
    with pytest.raises(InputError, match="Start one with `dask worker"):
        await dask.run()
    monkeypatch.setattr(cluster, "CONNECT_S", 0.1)
    address = dask.scheduler.address
    await dask.scheduler.close()
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        await dask.run(cluster=address)
