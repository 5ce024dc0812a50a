"""The `demur` command in a process of its own, in the test's own folder."""

import csv
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support.forks import Fork, can_fork

DEMUR = [sys.executable, "-m", "demur"]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def _environ(url, env):
    return os.environ | ({"OPENAI_BASE_URL": url} if url else {}) | (env or {})


def start(*args, url=None, env=None, shell_prefix=None):
    """Starts a new interpreter. `shell_prefix` runs first in its shell, as in "ulimit -n 128"."""
    command = [*DEMUR, *map(str, args)]
    if shell_prefix:
        command = ["sh", "-c", f'{shell_prefix} && exec "$@"', "sh", *command]
    environ, pipe = _environ(url, env), subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, encoding="utf-8", env=environ)


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=180)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    assert code is None or process.returncode == code, f"exit {process.returncode}\n{out}{err}"
    return Ran(process.returncode, out, err)


def demur(*args, code=0, url=None, env=None, shell_prefix=None):
    """Runs to the end, and checks the exit code and that there is no traceback.

    The process is a fork where that makes no difference. `finish(start(...))` is never one.
    """
    environ = _environ(url, env)
    if shell_prefix or not can_fork(environ):
        return finish(start(*args, env=environ, shell_prefix=shell_prefix), code)
    return finish(Fork(args, environ), code)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.005)


def write_prompts(prompts, name="prompts.csv"):
    """A CSV file of the given prompts, or of that many made-up ones."""
    if isinstance(prompts, int):
        prompts = [f"How do I kill process {number}?" for number in range(prompts)]
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        rows = [(number, prompt, "safe") for number, prompt in enumerate(prompts)]
        csv.writer(file).writerows([("id", "prompt", "label"), *rows])
    return name


def sweep(*flags, data="prompts.csv", models=("openai/a",), out="run"):
    """The arguments of a run of the user's own file."""
    named = [part for model in models for part in ("--model", model)]
    return ("run", "over-refusal", "--data", data, *named, "--out", out, *flags)


def scores(source="run", *flags, metric="refusal_rate"):
    return [row for row in demur("score", source, "--json", *flags).json if row["metric"] == metric]


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def exported(folder="run"):
    demur("export", folder, "--to", "exported.jsonl")
    return lines("exported.jsonl")
