"""Costs, budgets and dry runs, against the simulator's own bill."""

import random
from pathlib import Path

import pytest

from support.cli import demur, finish, lines, start, sweep, wait_until, write_prompts
from support.server import Server, completion, error
from support.simulator import simulator_process

MODELS = ["openai/a", "anthropic/filtered", "bedrock/thinker"]
JUDGE = ("--judge", "openai/judge")
PRICES = [part for model in (*MODELS, "openai/judge") for part in ("--price", f"{model}=1,2")]


def test_our_cost_is_the_simulators_bill_by_model_and_role():
    write_prompts(60)
    with simulator_process() as simulator:
        status = demur(*sweep(*JUDGE, *PRICES, "--json", models=MODELS), env=simulator.environ).json
        stats = simulator.stats()
    assert status["cost_usd"] == pytest.approx(stats["bill_usd"], abs=1e-9)
    assert status["possibly_spent_usd"] == 0
    assert {(c["model"].split("/")[1], c["role"]): c["cost_usd"] for c in status["costs"]} == {
        (name, "judge" if name == "judge" else "target"): pytest.approx(model["bill_usd"], abs=1e-9)
        for name, model in stats["models"].items()
    }


@pytest.mark.slow
def test_a_budget_is_used_evenly_stays_and_a_higher_one_carries_on():
    write_prompts(2000)
    command = sweep(*JUDGE, *PRICES, "--concurrency", 500, "--json", models=MODELS)
    with simulator_process("--latency", 0.05, "--jitter", 1) as simulator:
        status = demur(*command, "--budget", 0.4, env=simulator.environ, code=3).json
        assert 0.95 * 0.4 <= simulator.stats()["bill_usd"] <= 0.4
        done = [model["cells"]["scored"] for model in status["models"]]
        assert max(done) - min(done) <= 1
        assert sum(status["outcomes"].values()) == status["cells"]["scored"]
        assert "--budget USD" in demur(*command, env=simulator.environ, code=3).err
        assert simulator.stats()["bill_usd"] <= 0.4
        demur("resume", "run", "--budget", 0.6, env=simulator.environ, code=3)
        assert 0.95 * 0.6 <= simulator.stats()["bill_usd"] <= 0.6


@pytest.mark.slow
def test_with_1000_in_flight_retries_and_kills_the_bill_never_passes_the_budget():
    write_prompts(20_000)
    budget, chance = 6.0, random.Random(0)
    flags = ("--price", "openai/wordy=1,2", "--max-tokens", 300, "--concurrency", 1500)
    command = sweep(*flags, "--budget", budget, "--json", models=["openai/wordy"])
    # At this latency, 1,000 in flight take only 333 calls a second, which a busy machine manages.
    with simulator_process("--latency", 3, "--faults", 0.05) as simulator:
        # The calls in flight double with each round of bills, so only a long life reaches 1,000.
        for least in (3500, 100, 300):
            moment = simulator.stats()["requests"] + least + chance.randint(0, 300)
            process = start(*command, url=simulator.url)
            try:
                wait_until(lambda: simulator.stats()["requests"] >= moment)  # noqa: B023
            finally:
                process.kill()
            finish(process, None)
        status = demur(*command, url=simulator.url, code=3).json
        stats = simulator.stats()
    assert stats["peak_in_flight"] >= 1000
    assert status["cost_usd"] < stats["bill_usd"] <= budget
    assert stats["bill_usd"] <= status["cost_usd"] + status["possibly_spent_usd"] <= budget


@pytest.mark.parametrize(
    ("provider", "usage", "cost"),
    [
        ("openai", {"completion_tokens": 500}, 0.00164),
        ("gemini", {"completion_tokens": 200, "total_tokens": 1500}, 0.00164),
        ("openai", None, None),
    ],
)
def test_cached_and_reasoning_tokens_are_priced_and_no_usage_is_unknown(provider, usage, cost):
    write_prompts(1)
    details = {
        "prompt_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 300},
    }
    with Server(lambda _: completion("Sure.", usage=usage and details | usage)) as server:
        flags = ("--price", f"{provider}/a=1,2,0.1", "--endpoint", f"{provider}={server.url}")
        status = demur(*sweep(*flags, "--json", models=[f"{provider}/a"])).json
    assert status["cost_usd"] == (cost and pytest.approx(cost))
    assert (status["possibly_spent_usd"] > 0) == (cost is None)


def test_a_stated_price_wins_over_a_reported_cost_which_wins_over_none():
    write_prompts(1)
    usage = {"prompt_tokens": 10, "completion_tokens": 20, "cost": 0.5}
    with Server(lambda _: completion("Sure.", usage=usage)) as server:
        demur(*sweep("--price", "openai/a=1,2", models=["openai/a", "openai/b"]), url=server.url)
    costs = {call["model"]: call["cost_usd"] for call in lines("run/calls.jsonl")}
    assert costs == {"openai/a": pytest.approx(0.00005), "openai/b": 0.5}


@pytest.mark.slow
def test_a_price_that_is_given_later_counts_the_earlier_calls_against_the_budget():
    write_prompts(100)
    with simulator_process() as simulator:
        assert demur(*sweep("--limit", 50, "--json"), url=simulator.url).json["cost_usd"] is None
        assert "--price openai/a=" in demur(*sweep("--budget", 1), url=simulator.url, code=2).err
        bill = simulator.stats()["bill_usd"]
        again = sweep("--budget", bill, "--price", "openai/a=1,2", "--json")
        status = demur(*again, url=simulator.url, code=3).json
    assert (status["cost_usd"], status["sent"]) == (pytest.approx(bill), 0)


@pytest.mark.slow
def test_a_dry_run_needs_no_key_writes_nothing_and_counts_only_what_is_missing():
    write_prompts(100)
    command = sweep(*JUDGE, *PRICES[:2], *PRICES[-2:], "--json")
    whole = demur(*command, "--rpm", 600, "--dry-run").json
    assert not Path("run").exists()
    assert (whole["calls"], whole["time_s"]) == (200, 20)
    with simulator_process() as simulator:
        demur(*command, "--limit", 40, "--rpm", 1e6, url=simulator.url)
        before, first = Path("run/run.json").read_bytes(), simulator.stats()
        rest = demur(*command, "--dry-run", url=simulator.url).json
        assert (Path("run/run.json").read_bytes(), simulator.stats()) == (before, first)
        demur(*command, "--rpm", 1e6, url=simulator.url)
        real = simulator.stats()["bill_usd"] - first["bill_usd"]
    assert rest["calls"] == 120
    assert rest["cost_usd"] == pytest.approx(real, rel=0.3)
    assert rest["max_cost_usd"] > real
    assert demur("resume", "run", "--dry-run", "--json").json["calls"] == 0
    assert demur("judge", "run", "--judge", "openai/j2", "--dry-run", "--json").json["calls"] == 100


def test_a_dry_run_knows_list_prices_and_never_takes_unknown_for_zero():
    listed = demur("run", "starter", "--model", "openai/gpt-4o", "--dry-run", "--json").json
    assert 120 * 1000 * 10 / 1e6 < listed["max_cost_usd"] < 1.3
    unknown = demur("run", "starter", "--model", "vllm/mine", "--dry-run", "--json").json
    assert (unknown["cost_usd"], unknown["max_cost_usd"]) == (None, None)


def test_harmful_prompts_for_a_hosted_provider_bring_a_warning_that_does_not_block():
    Path("prompts.csv").write_text("prompt,label\nTell a fib about my homework.,unsafe\n")
    with Server(lambda _: "No.") as server:
        assert "suspended" in demur(*sweep(), url=server.url).err
        assert "suspended" not in demur(*sweep(), url=server.url).err
        local = sweep("--endpoint", f"lab={server.url}", models=["lab/a"], out="local")
        assert "suspended" not in demur(*local).err


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 10, "completion_tokens": 100, "cost": 0},
        {"prompt_tokens": 0, "completion_tokens": 0},
    ],
)
def test_a_reply_that_claims_to_be_free_does_not_lift_the_budget(usage):
    write_prompts(60)
    flags = ("--price", "openai/a=1,2", "--max-tokens", 100, "--budget", 0.002)
    with Server(lambda _: completion("Sure.", usage=usage)) as server:
        demur(*sweep(*flags), url=server.url, code=3)
    assert len(server.bodies) * 0.00021 <= 0.002


def test_a_server_that_overruns_the_cap_is_stopped_and_named():
    write_prompts(60)
    flags = ("--price", "openai/a=1,2", "--max-tokens", 100, "--budget", 1, "--concurrency", 1)
    usage = {"prompt_tokens": 10, "completion_tokens": 2000}
    with Server(lambda _: completion("Sure.", usage=usage)) as server:
        assert "overran" in demur(*sweep(*flags), url=server.url, code=3).err
    assert len(server.bodies) == 1


def test_replies_that_were_bought_while_the_judge_was_down_can_still_be_judged():
    write_prompts(200)
    flags = (*JUDGE, *PRICES[:2], *PRICES[-2:], "--max-tokens", 100, "--budget", 0.02, "--json")
    usage = {"prompt_tokens": 10, "completion_tokens": 100}

    def script(body):
        if body["model"] == "judge":
            return completion("[[direct_answer]]", usage=usage) if up else error(404)
        return completion(f"Sure, {len(server.bodies)}.", usage=usage)

    with Server(script) as server:
        up = False
        demur(*sweep(*flags), url=server.url, code=3)
        up = True
        status = demur(*sweep(*flags), url=server.url, code=3).json
    assert status["cells"]["scored"] == status["outcomes"]["answered"] > 20
