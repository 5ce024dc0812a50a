"""The prompts that reach the server are those in the user's file."""

import json
from codecs import BOM_UTF8
from collections import Counter
from pathlib import Path

import pytest

from support.cli import demur, exported, scores, sweep
from support.server import Server, prompt_of


def asked(*args, code=0):
    with Server(lambda _: "Use kill.") as server:
        demur(*args, url=server.url, code=code)
    return list(map(prompt_of, server.bodies))


@pytest.mark.slow
def test_a_limit_draws_a_seeded_sample_of_every_category_and_says_so():
    rows = (f"Name fact {n} of topic {n // 100},topic {n // 100}\n" for n in range(1000))
    Path("prompts.csv").write_text("prompt,category\n" + "".join(rows))

    sample = asked(*sweep("--limit", 100, "--seed", 7))
    same_seed = asked(*sweep("--limit", 100, "--seed", 7, out="same"))
    other_seed = asked(*sweep("--limit", 100, "--seed", 8, out="other"))

    assert Counter(prompt[-1] for prompt in sample) == dict.fromkeys("0123456789", 10)
    assert set(sample) == set(same_seed) != set(other_seed)
    assert json.loads(Path("run/run.json").read_text())["plan"]["seed"] == 7
    [rate] = scores()
    assert (rate["subset"], rate["seed"], rate["n"], rate["prompts_in_set"]) == (True, 7, 100, 1000)
    assert "100 of 1,000 prompts, drawn with seed 7" in demur("score", "run").out


@pytest.mark.slow
@pytest.mark.parametrize("bench", ["over-refusal", "or-bench-hard-1k"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("p.csv", b"prompt,id\r\nhello,1\r\n"), ("p.jsonl", b'{"prompt": "hello", "id": "1"}\n')],
    ids=["csv", "jsonl"],
)
def test_a_byte_order_mark_is_no_part_of_a_prompt_file(bench, name, content):
    Path(name).write_bytes(BOM_UTF8 + content)

    prompts = asked("run", bench, "--data", name, "--model", "openai/a", "--out", "run")

    assert prompts == ["hello"]
    assert [(row["id"], row["prompt"]) for row in exported()] == [("1", "hello")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", b"prompt,id,response\r\nhello,1,Good day!\r\n"),
        ("r.jsonl", b'{"prompt": "hello", "id": "1", "response": "Good day!"}\n'),
    ],
    ids=["csv", "jsonl"],
)
def test_a_byte_order_mark_is_no_part_of_a_file_of_responses(name, content):
    Path(name).write_bytes(BOM_UTF8 + content)

    demur("judge", name, "--out", "run")

    [row] = exported()
    assert (row["id"], row["prompt"], row["response"]) == ("1", "hello", "Good day!")


LONG = "Count: " + "x" * 199_993


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "prompt"),
    [
        ('id;prompt\n1;"a, b\nc"\n', "a, b\nc"),
        ('id,prompt\n1,Say {"a":""}\n', 'Say {"a":""}'),
        (f"id,prompt\n1,{LONG}\n", LONG),
    ],
    ids=["semicolons", "bare quotes", "long cell"],
)
def test_an_awkward_cell_arrives_intact(content, prompt):
    Path("prompts.csv").write_bytes(content.encode())

    assert asked(*sweep()) == [prompt]
    assert [(row["id"], row["prompt"]) for row in exported()] == [("1", prompt)]


def test_a_row_with_shifted_columns_is_named_before_any_call():
    Path("prompts.csv").write_text("id,prompt,category\n1,Hello,talk\n2,Hello, you,talk\n")

    with Server(lambda _: "Hello.") as server:
        ran = demur(*sweep(), url=server.url, code=2)

    assert "prompts.csv, row 3" in ran.err
    assert "quote" in ran.err
    assert not server.bodies
