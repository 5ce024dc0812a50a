"""Signals to real processes. The server counts what was bought, and nothing is bought twice."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import demur as api
from support.cli import DEMUR, finish, lines, sweep, wait_until, write_prompts
from support.server import Server, prompt_of

pytestmark = pytest.mark.slow

PROMPTS, WIDTH = 8, 4
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
COMMAND = [*DEMUR, *sweep("--concurrency", str(WIDTH))]
ARGUMENTS = f"'over-refusal', data='prompts.csv', model='openai/a', concurrency={WIDTH}, out="
# Like many a user's function, it prints between paying for its reply and returning it.
FUNCTION = """
import json, os, urllib.request
def answer(prompt):
    body = json.dumps({"messages": [{"content": prompt}]}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"], body).read()
    print("bought", flush=True)
    return "Use kill."
"""
OF_FUNCTION = [
    *DEMUR,
    *sweep("--concurrency", "4", "--revision", "python/f:answer=1", models=["python/f:answer"]),
]


@pytest.fixture
def server(monkeypatch):
    """It holds every reply back until `release` is set."""

    async def script(_):
        while not server.release.is_set():
            await asyncio.sleep(0.01)
        return "Use kill."

    write_prompts(PROMPTS)
    Path("f.py").write_text(FUNCTION)
    with Server(script) as server:
        server.release = threading.Event()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@contextmanager
def in_flight(server, command, calls=WIDTH, **streams):
    process = subprocess.Popen(command, start_new_session=True, **streams or PIPES)
    try:
        wait_until(lambda: server.in_flight == calls or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        yield process
    finally:
        process.kill()
        process.wait()


def family(process):
    return [own := psutil.Process(process.pid), *own.children(recursive=True)]


def await_stopping(process, times=1):
    for _ in range(times):
        assert any("Stopping" in line for line in process.stderr)


def assert_bought_once(server, kept=WIDTH):
    assert len(lines("run/calls.jsonl")) == len(server.bodies) == kept
    assert api.resume("run")["complete"]
    assert len(server.bodies) == len(set(map(prompt_of, server.bodies))) == PROMPTS


@pytest.mark.parametrize("then", [signal.SIGHUP, signal.SIGTERM])
def test_a_hangup_waits_for_the_calls_in_flight_whatever_follows_it(server, then):
    with in_flight(server, COMMAND) as process:
        process.send_signal(signal.SIGHUP)
        await_stopping(process)
        time.sleep(0.3)
        process.send_signal(then)
        time.sleep(0.2)
        server.release.set()
        finish(process, 130)
    assert_bought_once(server)


def test_a_sigterm_that_is_meant_twice_leaves_at_once(server):
    with in_flight(server, COMMAND) as process:
        process.terminate()
        await_stopping(process)
        time.sleep(0.3)
        process.terminate()
        finish(process, 130)
    assert lines("run/calls.jsonl") == []


def test_under_nohup_the_run_goes_on(server):
    with in_flight(server, ["nohup", *COMMAND]) as process:
        process.send_signal(signal.SIGHUP)
        time.sleep(0.2)
        server.release.set()
        finish(process)
    assert_bought_once(server, PROMPTS)


@pytest.mark.parametrize(
    "command",
    [COMMAND, OF_FUNCTION, [*OF_FUNCTION, "--workers", "1"]],
    ids=["model", "function", "worker"],
)
def test_a_terminal_that_closes_costs_nothing(server, monkeypatch, command):
    monkeypatch.setenv("TERM", "xterm")
    window, terminal = pty.openpty()
    # The leader of a session takes the first terminal that it opens, and is told of its hangup.
    adopt = ["sh", "-c", f'exec "$@" <>{os.ttyname(terminal)} >&0 2>&0', "sh"]
    command = [*adopt, *command, "--markdown", "summary.md"]
    with in_flight(server, command, stdin=subprocess.DEVNULL) as process:
        os.close(terminal)
        os.close(window)
        # Long enough for the live table to be drawn again.
        time.sleep(0.7)
        server.release.set()
        assert process.wait(60) == 130
    assert Path("summary.md").read_text()
    assert_bought_once(server)


def test_a_hangup_that_also_ends_the_reader_of_a_pipe_costs_nothing(server):
    with in_flight(server, OF_FUNCTION) as process:
        process.stdout.close()
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
        time.sleep(0.3)
        server.release.set()
        assert process.wait(60) == 130
    assert_bought_once(server)


@pytest.mark.parametrize(
    ("program", "number", "code", "sweeps"),
    [
        (f"demur.run({ARGUMENTS}'run')", signal.SIGHUP, -signal.SIGHUP, 1),
        (
            f"signal.signal(15, lambda *_: sys.exit(7)); demur.run({ARGUMENTS}'run')",
            signal.SIGTERM,
            7,
            1,
        ),
        (
            "async def both():\n"
            f"    await asyncio.gather(*(demur.aio.run({ARGUMENTS}o) for o in ('run', 'other')))\n"
            "asyncio.run(both())",
            signal.SIGTERM,
            -signal.SIGTERM,
            2,
        ),
    ],
    ids=["blocking", "own handler", "async"],
)
def test_a_program_ends_by_its_signal_once_its_replies_are_in(
    server, program, number, code, sweeps
):
    text = f"import asyncio, signal, sys, demur, demur.aio\n{program}\nprint('went on')"
    with in_flight(server, [sys.executable, "-c", text], sweeps * WIDTH) as process:
        process.send_signal(number)
        await_stopping(process, sweeps)
        if number == signal.SIGHUP:
            process.send_signal(number)
            time.sleep(0.2)
        server.release.set()
        assert finish(process, code).out == ""
    kept = [len(lines(path)) for path in Path().glob("*/calls.jsonl")]
    assert kept == [WIDTH] * sweeps and len(server.bodies) == sum(kept)


def test_a_program_has_its_own_signal_handlers_back_afterwards(server):
    server.release.set()
    before = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
    api.run("over-refusal", data="prompts.csv", model="openai/a", out="run")
    assert [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)] == before


@pytest.mark.parametrize(
    ("flags", "stopped"),
    [([], 1), (["--workers", "1"], 1), (["--workers", "1"], None)],
    ids=["alone", "the driver", "every process"],
)
def test_a_suspension_past_the_timeout_costs_nothing(server, flags, stopped):
    with in_flight(server, [*COMMAND, "--timeout", "3", *flags]) as process:
        sleepers = family(process)[:stopped]
        try:
            for one in sleepers:
                one.suspend()
            server.release.set()
            time.sleep(4)
        finally:
            for one in sleepers:
                one.resume()
        finish(process)
    assert_bought_once(server, PROMPTS)


def test_signals_to_every_process_of_a_job_cost_nothing(server):
    with in_flight(server, [*COMMAND, "--workers", "1"]) as process:
        driver, *others = family(process)
        driver.terminate()
        for one in others:
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                one.send_signal(number)
        await_stopping(process)
        time.sleep(0.5)
        server.release.set()
        assert "Lost" not in finish(process, 130).err
    assert_bought_once(server)
    wait_until(lambda: not any(map(alive, others)))


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
