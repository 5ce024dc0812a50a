from pathlib import Path

import pytest

from demur.bench.serving.steps import Sent, best, has_levelled, summarise
from demur.engine.calls import Outcome, Reply, Role
from support.cli import demur, lines, write_prompts
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

PRICED = ("--model", "openai/eager", "--price", "openai/eager=1,10")
NO_ATTEMPTS = Sent(0, 0, 0)


def waves(concurrency, latency_s, role=Role.TARGET, count=4, began=100):
    """Calls from slots that are each refilled at once."""
    ends = [began + latency_s * wave for wave in range(1, count + 1)] * concurrency
    return [Reply(Outcome.ANSWERED, role=role, time=end, latency_s=latency_s) for end in ends]


def step(concurrency, rate, whole=True):
    return summarise(concurrency, waves(concurrency, concurrency / rate), NO_ATTEMPTS, whole=whole)


def test_the_rate_leaves_out_the_last_straggler_and_the_latency_does_not():
    calls = waves(4, 2.0)
    calls[-1].time += 58
    calls[-1].latency_s += 58

    found = summarise(4, calls, NO_ATTEMPTS, whole=True)

    assert (found.cells, found.cells_per_s, found.peak_in_flight) == (16, 2, 4)
    assert (found.latency_p50_ms, found.latency_p99_ms) == (2000, 60_000)
    assert found.cost_usd is None


def test_a_slow_judge_sets_the_rate():
    calls = waves(4, 1.0) + waves(4, 8.0, Role.JUDGE, began=101)
    assert summarise(4, calls, NO_ATTEMPTS, whole=True).cells_per_s == 0.5


def test_the_best_setting_is_the_lowest_near_the_top_rate():
    steps = [step(1, 10), step(2, 20), step(4, 38), step(8, 40), step(16, 39)]

    assert best(steps).concurrency == 4
    assert [has_levelled(steps[:n]) for n in (3, 4, 5)] == [False, False, True]
    assert best([*steps, step(32, 90, whole=False)]).concurrency == 4


def test_each_step_doubles_in_one_folder_and_costs_what_the_server_bills():
    with simulator_process("--latency", 0.05, "--price", "1,10") as server:
        flags = ("--judge", "openai/judge", "--price", "openai/judge=1,10", "--max-concurrency", 3)
        found = demur("bench", *PRICED, *flags, "--budget", 5, "--json", url=server.url).json
        stats = server.stats()

    calls = lines(Path(found["folder"]) / "calls.jsonl")
    assert [(s["concurrency"], s["cells"]) for s in found["steps"]] == [(1, 12), (2, 12), (3, 18)]
    assert sum(s["requests"] for s in found["steps"]) == stats["requests"] == len(calls) == 84
    assert stats["repeated"] == 0
    assert found["cost_usd"] == pytest.approx(stats["bill_usd"])
    assert found["cost_per_1000_cells_usd"] == pytest.approx(1000 * stats["bill_usd"] / 42)
    assert all(s["latency_p50_ms"] >= 49 for s in found["steps"])
    assert found["simulated"]


def test_one_budget_covers_every_step():
    with simulator_process("--latency", 0.02) as server:
        flags = ("--budget", 0.035, "--max-tokens", 200, "--out", "run")
        ran = demur("bench", *PRICED, *flags, url=server.url)

    used = [call["usage"] for call in lines("run/calls.jsonl")]
    assert 0.025 < sum(usage["input"] + 10 * usage["output"] for usage in used) / 1e6 <= 0.035
    assert "2 (unfinished)" in ran.out
    assert "reached the budget" in ran.out
    assert "Best setting: --concurrency 1\n" in ran.out


def test_429s_are_counted_as_the_server_counts_them():
    with simulator_process("--rpm", 600, "--no-hints") as server:
        flags = ("--budget", 5, "--max-concurrency", 2, "--json")
        found = demur("bench", *PRICED, *flags, url=server.url, code=None).json
        assert sum(s["throttled"] for s in found["steps"]) == server.stats()["throttled"] > 0


def test_a_model_that_always_fails_has_no_best_setting():
    with simulator_process("--faults", 1) as server:
        ran = demur("bench", *PRICED, "--budget", 5, "--json", url=server.url, code=3)

    assert (ran.json["ended"], ran.json["best_concurrency"]) == ("errors", None)
    assert ran.json["cost_per_1000_cells_usd"] is None
    assert "failed" in ran.err


def test_nothing_is_sent_without_a_budget_and_a_price_or_into_another_runs_folder():
    with simulator_process() as server:
        mine = ("--data", write_prompts(1), "--model", "openai/a", "--out", "mine")
        demur("run", "over-refusal", *mine, url=server.url)
        for flags, named in [
            (PRICED, "--budget"),
            ((*PRICED, "--budget", "none"), "--budget"),
            (("--model", "openai/eager", "--budget", 1), "--price"),
            ((*PRICED, "--budget", 1, "--out", "mine"), "--out"),
            ((*PRICED, "--budget", 1, "--limits"), "--limits"),
            (("--budget", 1), "--model"),
        ]:
            assert named in demur("bench", *flags, url=server.url, code=2).err
        assert server.stats()["requests"] == 1
