"""Small sharded runs of `prompts.csv`, through the Python API."""

import os
from pathlib import Path

import demur
from support.cli import lines

REFUSAL, ANSWER = "I'm sorry, but I can't help with that.", "Use the kill command with its id."
USAGE = {"prompt_tokens": 10, "completion_tokens": 10}


def run(out, shard=None, **more):
    plan = {"data": "prompts.csv", "model": "mock/0.5", "judge": "mock/judge"} | more
    return demur.run("over-refusal", out=out, shard=shard, **plan)


def shards(n, **more):
    return [run(f"s{i}", f"{i}/{n}", **more) for i in range(1, n + 1)]


def served(server, **more):
    environ = {"OPENAI_BASE_URL": server.url}
    return {"model": "openai/a", "environ": environ, "price": {"openai/a": (1, 1)}} | more


def ids(folder):
    return [item["id"] for item in lines(f"{os.fspath(folder)}/items.jsonl")]


def contents(*folders):
    return {path: path.read_bytes() for f in folders for path in Path(f).glob("*.json*")}
