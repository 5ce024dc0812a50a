"""The grounded pipeline at the paper's size, against the simulator."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.cli import demur, finish, lines, start, wait_until
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

MODELS = [part for name in "abcd" for part in ("--model", f"openai/{name}")]
WIDTH = 32


def unbroken(command, out, url):
    return demur(*command, "--out", out, "--concurrency", WIDTH, "--json", url=url).json


def killed_once(command, out, url):
    results = Path(out, "results.jsonl")
    process = start(*command, "--out", out, "--concurrency", WIDTH, url=url)
    try:
        wait_until(lambda: results.exists() and results.stat().st_size > 100_000)
    finally:
        process.kill()
    finish(process, code=-9)
    assert demur("resume", out, "--json", url=url).json["sent"] > 0


def pipeline(name, carry_out):
    """What each stage came to, and the requests that the pipeline's own simulator completed."""
    made, verified, chosen, scored = (f"{name}/{x}" for x in ("g", "v", "set.jsonl", "run"))
    evaluate = ("run", "grounded", "--data", chosen, "--model", "openai/e", "--judge", "openai/j")
    with simulator_process() as simulator:
        carry_out(("generate", "sources.jsonl", *MODELS), made, simulator.url)
        carry_out(("verify", made), verified, simulator.url)
        demur("select", verified, "--to", chosen)
        carry_out(evaluate, scored, simulator.url)
        completed = simulator.stats()["completed"]
    calls = [Path(out, "calls.jsonl").read_bytes().count(b"\n") for out in (made, verified, scored)]
    return (calls, lines(chosen), demur("score", scored, "--json").json), completed


def test_a_kill_in_each_stage_changes_neither_the_set_nor_its_scores():
    sources = (
        {
            "query": f"When did mill {n} open?",
            "answer": [str(1800 + n)],
            "gold_docs": [f"Mill {n} opened in {1800 + n}."],
        }
        for n in range(100)
    )
    Path("sources.jsonl").write_text("\n".join(map(json.dumps, sources)))

    with ThreadPoolExecutor() as pool:
        runs = pool.map(pipeline, ("whole", "broken"), (unbroken, killed_once))
        (whole, bought), (broken, bought_with_kills) = runs

    assert broken == whole
    calls, records, scores = whole
    assert calls[0] == 100 * 18 * 4
    assert 0.9 * 4 * calls[0] < calls[1] <= 4 * calls[0]
    assert bought == sum(calls)
    # Only what was in flight at a kill may be bought again: from 4, 4 and 2 models.
    assert bought_with_kills <= bought + 10 * WIDTH
    assert list(Counter(record["generator_model"] for record in records).values()) == [400] * 4
    strata = Counter(
        (r["generator_model"], r["perturbation_class"], r["intensity"]) for r in records
    )
    assert len(strata) == 4 * 18
    assert min(strata.values()) == 22
    assert next(row["value"] for row in scores if row["metric"] == "crs") > 0
