"""What a user can see and do while a run is going."""

import asyncio
import os
import pty
import re
import select
import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import DEMUR, demur, finish, lines, start, sweep, wait_until, write_prompts
from support.server import Server, prompt_of

pytestmark = pytest.mark.slow

COMMAND = sweep("--concurrency", 4, "--json")


@pytest.fixture
def release():
    return threading.Event()


@pytest.fixture
def server(release):
    """Of 30 prompts, refuses the first 10 and holds the others until `release` is set."""

    async def script(_):
        if len(server.bodies) <= 10:
            return "I'm sorry, but I can't help with that."
        while not release.is_set():
            await asyncio.sleep(0.005)
        return "Use kill with the process id."

    write_prompts(30)
    with Server(script) as server:
        yield server


@contextmanager
def held_run(server):
    """A run with 10 cells done and 4 calls in flight."""
    with start(*COMMAND, url=server.url, shell_prefix="exec 2>notices.txt") as process:
        try:
            wait_until(lambda: len(server.bodies) == 14)
            yield process
        finally:
            process.kill()
    assert "Traceback" not in notices()


def notices():
    return Path("notices.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_the_first_interrupt_waits_for_the_calls_in_flight_and_keeps_them(server, release, stop):
    with held_run(server) as process:
        process.send_signal(stop)
        wait_until(lambda: "Waiting for 4 calls in flight" in notices())
        release.set()
        status = finish(process, code=130).json

    assert len(server.bodies) == len(lines("run/calls.jsonl")) == 14
    assert (status["complete"], status["cells"]["scored"]) == (False, 14)
    assert "demur resume run" in notices()
    for _ in range(2):
        demur("resume", "run", url=server.url)
        assert len(server.bodies) == len(set(map(prompt_of, server.bodies))) == 30


def test_the_second_ctrl_c_leaves_the_calls_in_flight_behind(server, release):
    with held_run(server) as process:
        process.send_signal(signal.SIGINT)
        wait_until(lambda: "Ctrl-C again" in notices())
        process.send_signal(signal.SIGINT)
        finish(process, code=130)

    assert len(lines("run/calls.jsonl")) == 10
    release.set()
    demur("resume", "run", url=server.url)
    asked = Counter(map(prompt_of, server.bodies))
    assert len(asked) == 30
    assert asked - Counter(set(asked)) == Counter(map(prompt_of, server.bodies[10:14]))


def test_status_shows_how_far_a_live_run_is(server, release):
    with held_run(server) as process:
        during = demur("status", "run", "--json").json
        table = demur("status", "run").out
        release.set()
        finish(process)
    after = demur("status", "run", "--json").json

    assert (during["running"], during["complete"], during["calls"]) == (True, False, 10)
    assert during["cells"] == {"total": 30, "scored": 10, "left_out": 0, "pending": 20}
    assert "Running: 10 of 30 cells scored" in table
    assert (after["running"], after["complete"], after["calls"]) == (False, True, 30)


@pytest.mark.parametrize(
    "second", [COMMAND, ("resume", "run"), ("judge", "run")], ids=["run", "resume", "judge"]
)
def test_a_second_writer_is_refused_and_the_first_is_unharmed(server, release, second):
    with held_run(server) as process:
        refused = demur(*second, url=server.url, code=2)
        release.set()
        status = finish(process).json

    assert "Another demur is writing to run" in refused.err
    assert len(server.bodies) == status["cells"]["scored"] == 30


def test_progress_comes_as_plain_lines_without_a_terminal(server, release):
    line = r"(?m)^openai/a: 10/30 cells, [\d.]+ calls/s, 0 retries, refused 100% safe"

    with held_run(server) as process:
        wait_until(lambda: re.search(line, notices()))
        release.set()
        assert finish(process).json["complete"]

    assert not re.search(rb"[\x1b\r]", Path("notices.txt").read_bytes())


def test_progress_is_a_table_on_a_terminal(server, release):
    screen, terminal = pty.openpty()
    shown = bytearray()

    def text():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 1 << 16))
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", shown.decode(errors="replace"))

    def ended():
        # Reading on keeps a full terminal from blocking the run.
        text()
        return process.poll() is not None

    env = os.environ | {"OPENAI_BASE_URL": server.url, "TERM": "xterm", "COLUMNS": "90"}
    command = [*DEMUR, *map(str, COMMAND)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=env)
    try:
        wait_until(lambda: re.search(r"openai/a +10/30 +[\d.]+ +4 +0 +\? +100% safe", text()))
        release.set()
        wait_until(ended)
        assert re.search("model +done +calls/s +in flight +retries +cost +refused +left", text())
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)

    assert process.returncode == 0
