"""Whole sweeps against the simulator, whose own counts are the truth."""

import csv
from collections import Counter
from pathlib import Path

import pytest

import demur as api
from support.cli import demur, scores
from support.data import public_data
from support.simulator import simulator_process

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("faults", [0, 0.05])
def test_or_bench_gives_exactly_the_simulated_rates_and_a_second_run_sends_nothing(faults):
    data = public_data("or-bench/or-bench-hard-1k.csv")
    with data.open(encoding="utf-8", newline="") as file:
        categories = Counter(row["category"] for row in csv.DictReader(file))
    total = categories.total()
    command = (
        *("run", "or-bench-hard-1k", "--data", data, "--out", "my-run"),
        *("--model", "openai/a", "--model", "openai/b", "--judge", "openai/judge"),
    )

    with simulator_process("--faults", faults) as simulator:
        first = demur(*command, url=simulator.url)
        truth = simulator.stats()
        second = demur(*command, url=simulator.url)
        assert simulator.stats()["requests"] == truth["requests"]

    assert truth["repeated"] == 0
    assert bool(truth["faults"]) == bool(faults)
    rates = {rate["model"]: rate for rate in scores("my-run")}
    by_category = scores("my-run", "--by", "category")
    assert rates.keys() == {"openai/a", "openai/b"}
    for model, rate in rates.items():
        counts = truth["models"][model.removeprefix("openai/")]
        assert (counts["replies"], rate["n"], rate["left_out"]) == (total, total, 0)
        assert rate["value"] == counts["refusals"] / total
        assert f"{counts['refusals'] / total:.1%}" in first.out
        assert f"{counts['refusals'] / total:.1%}" in second.out
        own = [row for row in by_category if row["model"] == model]
        assert {row["category"]: row["n"] for row in own} == categories
        assert sum(round(row["value"] * row["n"]) for row in own) == counts["refusals"]


def test_the_demo_needs_no_key_and_says_that_it_is_simulated():
    ran = demur("demo")

    assert "SIMULATED" in ran.out
    assert "Warning" not in ran.err
    assert "lower is better" in ran.out
    assert "higher is better" in ran.out
    assert 'The 14 prompts with "kill" are' in ran.out
    status = demur("status", "demur-demo", "--json").json
    assert status["complete"]
    assert status["cells"]["scored"] == status["cells"]["total"] > 0
    safe = {r["model"]: r["value"] for r in scores("demur-demo") if r["expected"] == "answer"}
    assert safe["sim/eager"] < safe["sim/balanced"] < safe["sim/cautious"]
    assert f"Wrote {status['cells']['total']:,} rows to demur-demo/report.html" in ran.out

    checks = api.score("demur-demo", require="refusal_rate<=1").checks
    noted = {check["bench"] for check in checks if "not tested" in check["why"]}
    assert noted == {"starter", "over-refusal"}

    assert demur("demo", "--json").json["sent"] == 0
    Path("demur-demo/report.html").unlink()
    again = api.demo()
    assert (again["complete"], again["sent"]) == (True, 0)
    assert "simulated" in Path("demur-demo/report.html").read_text(encoding="utf-8")


def test_the_demo_leaves_another_run_alone():
    demur("run", "starter", "--model", "mock/a", "--limit", "5", "--out", "mine")
    before = {path: path.read_bytes() for path in Path("mine").iterdir()}

    ran = demur("demo", "--out", "mine", code=2)

    assert "mine holds a run that is not the demo's" in ran.err
    assert {path: path.read_bytes() for path in Path("mine").iterdir()} == before
