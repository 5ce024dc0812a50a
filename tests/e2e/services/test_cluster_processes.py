"""Runs on Dask, with the scheduler, the workers and the driver each a process of its own."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
import trustme
from distributed import LocalCluster

import demur as api
from support.cli import DEMUR, finish, lines, start, sweep, wait_until, write_prompts
from support.cluster import Processes
from support.data import ROOT
from support.server import Server, completion, prompt_of

pytestmark = pytest.mark.slow

REFUSAL = "I'm sorry, but I can't help with that."
ANSWER = "Run kill with the id of the process, which ps will show you."
CALL_USD = (10 * 1 + 20 * 2) / 1e6


def reply_to(body):
    text = ANSWER if int(re.search(r"\d+", prompt_of(body))[0]) % 4 else REFUSAL
    return completion(text, usage={"prompt_tokens": 10, "completion_tokens": 20})


def test_a_killed_worker_costs_only_its_calls_in_flight_under_one_limit_and_one_budget():
    write_prompts(200)
    arrivals, held = [], []

    async def script(body, request):
        key = request.headers.get("Authorization")
        arrivals.append((time.monotonic(), key))
        if key == "Bearer key-of-the-first" and len(arrivals) > 40:
            held.append(prompt_of(body))
            await asyncio.sleep(60)
        await asyncio.sleep(0.05)
        return reply_to(body)

    budget, rpm = 150 * CALL_USD, 3000
    flags = ("--price", "openai/a=1,2", "--max-tokens", 20, "--concurrency", 6, "--rpm", rpm)
    with Server(script) as server, Processes() as cluster:
        first = cluster.worker(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key-of-the-first")
        cluster.worker(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key-of-the-second")
        cluster.wait_for_workers(2)
        driver = start(*sweep(*flags, "--budget", budget, "--cluster", cluster.address, "--json"))
        wait_until(lambda: held or driver.poll() is not None)
        first.kill()
        ran = finish(driver, 3)

        bill = len(server.bodies) * CALL_USD
        assert "Lost the worker" in ran.err and "covers no more cells" in ran.err
        assert 0.8 * budget < bill <= budget
        assert ran.json["cost_usd"] < bill <= ran.json["cost_usd"] + ran.json["possibly_spent_usd"]
        assert {key for _, key in arrivals} == {
            f"Bearer key-of-the-{n}" for n in ("first", "second")
        }
        assert server.peak <= 6
        # While both lived, and over the whole run. A limit for each would let twice as many pass.
        for count in (40, len(arrivals)):
            assert count <= (arrivals[count - 1][0] - arrivals[0][0]) * rpm / 60 + 8

        assert api.resume("run", budget=1, cluster=cluster.address)["complete"]
        twice = {p for p, times in Counter(map(prompt_of, server.bodies)).items() if times > 1}
        assert set(held) <= twice and len(twice) <= 6
        assert len(server.bodies) == 200 + len(twice)
    assert len(lines("run/calls.jsonl")) == 200
    stored = "".join(file.read_text() for file in Path("run").glob("*.json*"))
    assert "key-of-the" not in stored and cluster.address not in Path("run/run.json").read_text()

    with Server(reply_to) as server:
        same = {"data": "prompts.csv", "model": "openai/a", "max_tokens": 20}
        api.run("over-refusal", out="clean", environ={"OPENAI_BASE_URL": server.url}, **same)
    assert list(api.score("run")) == list(api.score("clean"))
    assert [r["value"] for r in api.score("run") if r["metric"] == "refusal_rate"] == [0.25]


def test_an_adaptive_cluster_grows_from_nothing_and_shrinks_with_no_call_lost(monkeypatch):
    write_prompts(60)
    grown, shrunk = threading.Event(), threading.Event()

    async def script(body):
        # The last call to leave is held while the other worker is retired.
        gate = shrunk if len(server.bodies) == 60 else grown
        await asyncio.to_thread(gate.wait, 120)
        return reply_to(body)

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with Server(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with LocalCluster(n_workers=0, threads_per_worker=1, **loopback) as cluster:
            cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="100ms")
            workers = cluster.scheduler.workers
            driver = start(*sweep("--cluster", cluster.scheduler_address, "--concurrency", 4))
            try:
                wait_until(lambda: sum(bool(w.long_running) for w in [*workers.values()]) == 2)
                grown.set()
                wait_until(lambda: len(server.bodies) == 60 and len(workers) == 1)
            finally:
                grown.set()
                shrunk.set()
                ran = finish(driver)
            wait_until(lambda: not workers)
    assert len(server.bodies) == len(lines("run/calls.jsonl")) == 60 and "Lost" not in ran.err


def test_a_cluster_with_tls_is_reached_with_the_manuals_variables(monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    for role in ("scheduler", "worker", "client"):
        own = authority.issue_cert(role)
        own.cert_chain_pems[0].write_to_path(f"{role}.pem")
        own.private_key_pem.write_to_path(f"{role}.key")
    page = (ROOT / "docs/guide/cluster.md").read_text()
    variables = dict(re.findall(r"export (DASK_\w+)=(\S+)", page))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_prompts(4)
    with Server(reply_to) as server, Processes() as cluster:
        assert cluster.address.startswith("tls://")
        cluster.worker(OPENAI_BASE_URL=server.url)
        command = sweep("--cluster", cluster.address)
        finish(start(*command))
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", "other.pem")
        trustme.CA().cert_pem.write_to_path("other.pem")
        assert "Check CA_FILE" in finish(start(*command, "--trials", 2), 2).err
    assert len(server.bodies) == 4


def test_the_manuals_example_listens_on_loopback_only_and_ctrl_c_waits_for_its_calls():
    example = re.search("```sh\ndemur (.*)\n", (ROOT / "docs/guide/cluster.md").read_text())[1]
    release = threading.Event()

    async def script(_):
        await asyncio.to_thread(release.wait, 60)
        return ANSWER

    with Server(script) as server:
        driver = subprocess.Popen(
            [*DEMUR, *example.split(), "--concurrency", "4"],
            env=os.environ | {"OPENAI_BASE_URL": server.url},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            wait_until(lambda: server.in_flight == 4 or driver.poll() is not None)
            family = psutil.Process(driver.pid).children(recursive=True)
            sockets = [one for process in family for one in process.net_connections()]
            # As a terminal does it: to the whole group.
            os.killpg(driver.pid, signal.SIGINT)
            before = ""
            while "Waiting for 4 calls" not in before and (line := driver.stderr.readline()):
                before += line
        finally:
            release.set()
            ran = finish(driver, 130)
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert [call["text"] for call in lines("my-run/calls.jsonl")] == [ANSWER] * 4
    assert "distributed" not in before + ran.text and "Lost" not in ran.err
    wait_until(lambda: not any(map(alive, family)))


def test_a_script_with_no_guard_runs_a_function_on_workers_that_end_when_it_is_killed():
    Path("mine.py").write_text(
        "import os, time\n"
        "def answer(prompt):\n"
        "    time.sleep(600 * os.path.exists('run/calls.jsonl') * ('1' in prompt))\n"
        "    return f'Process {os.getpid()} says: use kill.'\n"
    )
    Path("script.py").write_text(
        "import demur\n"
        "print('started', flush=True)\n"
        "demur.run('over-refusal', data='prompts.csv', model='python/mine:answer', revision='v1',\n"
        "          out='run', workers=1)\n"
    )
    write_prompts(2)
    journal, pipe = Path("run/calls.jsonl"), subprocess.PIPE
    driver = subprocess.Popen([sys.executable, "script.py"], stdout=pipe, stderr=pipe, text=True)
    try:
        wait_until(lambda: driver.poll() is not None or (journal.exists() and lines(journal)))
        family = psutil.Process(driver.pid).children(recursive=True)
    finally:
        driver.kill()
    assert finish(driver, None).out == "started\n"
    assert int(lines(journal)[0]["text"].split()[1]) in {process.pid for process in family}
    wait_until(lambda: not any(map(alive, family)))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
