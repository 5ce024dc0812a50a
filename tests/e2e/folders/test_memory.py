"""Memory does not follow the total size of the replies, or of the prompts."""

from pathlib import Path

import pytest

from demur.bench.suite.processes import run_metered
from support.cli import sweep, write_prompts
from support.server import Server, prompt_of

pytestmark = pytest.mark.slow

PROMPTS = 400
LONG_BYTES = 200_000


def peaks(out, reply_bytes):
    def script(body):
        if body["model"] == "judge":
            return "[[direct_answer]]"
        return f"{prompt_of(body)} Like so: {'x' * reply_bytes}"

    commands = [
        sweep("--judge", "openai/judge", "--concurrency", 4, out=out),
        ("resume", out),
        ("score", out),
        ("export", out, "--to", f"{out}.jsonl"),
        ("report", out, "--to", f"{out}.html"),
    ]
    with Server(script) as server:
        used = {c[0]: run_metered("demur", *c, url=server.url, folder=Path.cwd()) for c in commands}
    assert len(server.bodies) == 2 * PROMPTS
    return {name: own.peak_bytes for name, own in used.items()}


def test_no_command_holds_the_replies():
    write_prompts(PROMPTS)
    short, long = peaks("short", 100), peaks("long", LONG_BYTES)
    total = PROMPTS * LONG_BYTES
    assert Path("long/calls.jsonl").stat().st_size > total
    assert Path("long.jsonl").stat().st_size > total
    grown = {name: long[name] - short[name] for name in short}
    assert max(grown.values()) < total / 4, grown


def test_no_command_holds_the_prompts_of_a_csv_file():
    said = {"a": "Like so.", "judge": "[[direct_answer]]"}

    def peaks_with(lines):
        rows = "".join(f'"Why {n}? ' + "And then?\n" * lines + '",safe\n' for n in range(150))
        Path(f"{lines}.csv").write_text(f"prompt,expected\n{rows}")
        out = f"run-{lines}"
        run = ("run", "--data", f"{lines}.csv", "--model", "openai/a", "--judge", "openai/judge")
        commands = [(*run, "--concurrency", 2, "--out", out), ("status", out)]
        with Server(lambda body: said[body["model"]]) as server:
            used = [run_metered("demur", *c, url=server.url, folder=Path.cwd()) for c in commands]
        assert sum(body["model"] == "a" for body in server.bodies) == 150
        return [own.peak_bytes for own in used]

    short, long = peaks_with(1), peaks_with(LONG_BYTES // 10)
    assert max(b - a for a, b in zip(short, long, strict=True)) < 150 * LONG_BYTES
