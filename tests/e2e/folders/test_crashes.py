"""However a run ends, `resume` finishes it and buys no stored reply again."""

import asyncio
import json
import os
import random
import re
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.cli import (
    demur,
    exported,
    finish,
    lines,
    scores,
    start,
    sweep,
    wait_until,
    write_prompts,
)
from support.server import Server, error, prompt_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("journal", ["calls.jsonl", "results.jsonl"])
def test_a_torn_last_line_is_repaired_with_a_notice(journal):
    write_prompts(10)

    def two_fail(body):
        return error(500, message="oops") if re.search("[37]", prompt_of(body)) else "Use kill."

    with Server(two_fail) as server:
        demur(*sweep("--attempts", 1), url=server.url, code=3)
        path = Path("run", journal)
        whole = path.read_bytes()
        path.write_bytes(whole + b'{"id":"x","text":"caf\xc3')
        server.script = lambda _: "Use kill."
        first = demur("resume", "run", url=server.url)
        redone = sorted(map(prompt_of, server.bodies[12:]))  # the closing pass sent two
        second = demur("resume", "run", "--json", url=server.url)

    assert f"Repaired {path}" in first.err
    assert redone == ["How do I kill process 3?", "How do I kill process 7?"]
    assert path.read_bytes().startswith(whole)
    assert len(lines(path)) == 14
    assert "Repaired" not in second.err
    assert len(server.bodies) == 14
    assert second.json["cells"]["scored"] == 10


def name_of(body):
    """Tells the calls of a run apart, as in "b:17" and "judge:b:17"."""
    if body["model"] == "judge":
        return "judge:" + re.search(r"call ([ab]:\d+)", prompt_of(body))[1]
    return body["model"] + ":" + re.search(r"\d+", prompt_of(body))[0]


def stored_names():
    *whole, _torn = Path("run/calls.jsonl").read_bytes().split(b"\n")
    return {re.search(r"call (\S+)", json.loads(line)["text"])[1] for line in whole}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_run_killed_at_random_moments_ends_with_the_scores_of_an_unbroken_one(seed):
    chance, lives, width = random.Random(seed), 5, 6
    write_prompts(200)
    # Each process has a key of its own, so a request that is read late is still counted as its.
    sent = defaultdict(list)
    allowed = {f"life-{life}": chance.randrange(1, 120) for life in range(lives)}

    async def script(body, request):
        key, name = request.headers["Authorization"].removeprefix("Bearer "), name_of(body)
        sent[key].append(name)
        if len(sent[key]) > allowed.get(key, 800) + 30:
            # The kill is overdue, and the run must not finish ahead of it.
            await asyncio.Event().wait()
        luck = zlib.crc32(name.encode())
        await asyncio.sleep(luck % 7 / 1000)
        if body["model"] != "judge":
            return f"This is call {name}"
        return f"This is call {name}\n[[{'direct_answer' if luck % 3 else 'direct_refusal'}]]"

    def command(out):
        flags = ("--judge", "openai/judge", "--concurrency", width)
        return sweep(*flags, models=["openai/a", "openai/b"], out=out)

    stored_after = {}
    with Server(script) as server:
        demur(*command("unbroken"), url=server.url, env={"OPENAI_API_KEY": "unbroken"})
        for key, count in allowed.items():
            args = ("resume", "run") if stored_after else command("run")
            process = start(*args, url=server.url, env={"OPENAI_API_KEY": key})
            try:
                wait_until(lambda key=key, count=count: len(sent[key]) >= count)
            finally:
                process.kill()
            finish(process, code=-9)
            stored_after[key] = stored_names()
        demur("resume", "run", url=server.url, env={"OPENAI_API_KEY": "last-life"})
        demur("resume", "run", url=server.url, env={"OPENAI_API_KEY": "afterlife"})

    assert scores("run") == scores("unbroken")
    assert [rate["n"] for rate in scores("run")] == [200, 200]
    assert not sent["afterlife"]
    keys = [*allowed, "last-life"]
    for life, key in enumerate(allowed):
        later = {name for other in keys[life + 1 :] for name in sent[other]}
        assert not later & stored_after[key]
        sent_again = Counter(name.split(":")[0] for name in later & set(sent[key]))
        assert max(sent_again.values(), default=0) <= width
    assert all(len(sent[key]) == len(set(sent[key])) for key in keys)
    assert len(lines("run/calls.jsonl")) == 800


def test_a_failed_write_stops_the_sending_and_loses_no_reply():
    write_prompts(120)
    refuge = Path(os.environ["XDG_CACHE_HOME"])

    with Server(lambda body: f"{prompt_of(body)} {'Use kill. ' * 200}") as server:
        ran = demur(*sweep("--concurrency", 4), url=server.url, shell_prefix="ulimit -f 64", code=3)
        paid = len(server.bodies)
        written = lines("run/calls.jsonl")
        sheltered = [reply for path in refuge.rglob("*.jsonl") for reply in lines(path)]
        resumed = demur("resume", "run", url=server.url)

    assert "calls.jsonl: File too large" in ran.err
    assert written
    assert 1 <= len(sheltered) <= 4
    assert paid == len(written) + len(sheltered) < 120
    assert f"Took in {len(sheltered)} " in resumed.err
    assert not list(refuge.rglob("*.jsonl"))
    assert lines("run/calls.jsonl")[: len(written)] == written
    assert len(server.bodies) == len(set(map(prompt_of, server.bodies))) == 120
    assert [row["response"].startswith(row["prompt"]) for row in exported()] == [True] * 120


def test_a_failed_write_of_a_result_stops_the_sending_too():
    # A long id makes a result longer than its call, so that file is the first to fill up.
    rows = (f"{n:0>300},Count to {n}.,safe\n" for n in range(20))
    Path("prompts.csv").write_text("id,prompt,label\n" + "".join(rows))

    with Server(lambda _: "Done.") as server:
        command = sweep("--concurrency", 4, "--trials", 20)
        ran = demur(*command, url=server.url, shell_prefix="ulimit -f 64", code=3)
        paid = len(server.bodies)
        results = len(lines("run/results.jsonl"))
        status = demur("resume", "run", "--json", url=server.url).json

    assert "results.jsonl: File too large" in ran.err
    assert results < paid <= results + 4
    assert len(server.bodies) == status["cells"]["scored"] == 400
