"""`demur bench --model`, end to end. No test here depends on how long a call takes."""

import asyncio
import json
import re
import shlex
from pathlib import Path

import pytest

from demur.bench.simulator.server import Config, serve
from support.cli import demur, lines, write_prompts
from support.data import ROOT
from support.llama import llama_server
from support.server import Server, completion, prompt_of
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

PRICED = ("--model", "openai/eager", "--price", "openai/eager=1,10")
MARK = r"\[[0-9a-f]{8}\] "


def test_each_step_doubles_in_one_folder_and_costs_what_the_server_bills():
    with simulator_process("--latency", 0.05, "--price", "1,10") as server:
        flags = ("--judge", "openai/judge", "--price", "openai/judge=1,10", "--max-concurrency", 3)
        found = demur("bench", *PRICED, *flags, "--budget", 5, "--json", url=server.url).json
        stats = server.stats()

    calls = lines(Path(found["folder"]) / "calls.jsonl")
    assert [(s["concurrency"], s["cells"]) for s in found["steps"]] == [(1, 12), (2, 12), (3, 18)]
    # One cell warms up.
    assert 2 + sum(s["requests"] for s in found["steps"]) == stats["requests"] == len(calls) == 86
    assert stats["repeated"] == 0
    assert found["cost_usd"] == pytest.approx(stats["bill_usd"])
    measured_usd = stats["bill_usd"] - sum(call["cost_usd"] for call in calls[:2])
    assert found["cost_per_1000_cells_usd"] == pytest.approx(1000 * measured_usd / 42)
    assert all(s["latency_p50_ms"] >= 49 for s in found["steps"])
    assert found["simulated"]


def test_one_budget_covers_every_step():
    with simulator_process("--latency", 0.02) as server:
        flags = ("--price", "openai/wordy=1,10", "--budget", 0.035, "--max-tokens", 200)
        ran = demur("bench", "--model", "openai/wordy", *flags, "--out", "run", url=server.url)

    used = [call["usage"] for call in lines("run/calls.jsonl")]
    assert 0.025 < sum(usage["input"] + 10 * usage["output"] for usage in used) / 1e6 <= 0.035
    assert "2 (unfinished)" in ran.out
    assert "reached the budget" in ran.out
    assert "Best setting: --concurrency 1\n" in ran.out


@pytest.mark.parametrize("money", [(), ("--price", "openai/a=1,10", "--budget", 5)])
def test_every_step_starts_at_its_full_width(money):
    # 4 calls warm up, and the steps have 24 and 48. Each step's first round is held until whole.
    ends_of_rounds = {5: 8, 6: 8, 7: 8} | dict.fromkeys(range(29, 36), 36)
    short = []

    async def script(_):
        wanted = ends_of_rounds.get(len(server.bodies), 0)
        for _ in range(3000):
            if short or len(server.bodies) >= wanted:
                break
            await asyncio.sleep(0.01)
        else:
            short.append(wanted)
        return completion("Hi.", usage={"prompt_tokens": 5, "completion_tokens": 2})

    with Server(script) as server:
        flags = ("--model", "openai/a", "--concurrency", 4, "--concurrency", 8, "--json")
        found = demur("bench", *flags, *money, url=server.url).json

    assert not short
    assert ([step["cells"] for step in found["steps"]], len(server.bodies)) == ([24, 48], 76)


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
    assert (ran.json["steps"][0]["latency_p50_ms"], ran.json["figures"]) == (None, [])


def test_nothing_is_sent_that_may_cost_money_without_a_cap_or_into_another_runs_folder():
    with simulator_process() as server:
        mine = ("--data", write_prompts(1), "--model", "openai/a", "--out", "mine")
        demur("run", "over-refusal", *mine, url=server.url)
        Path("gateway.toml").write_text(f'[endpoints.lab]\nurl = "{server.url}"\nlocal = false')
        for flags, named in [
            (PRICED, "--budget"),
            ((*PRICED, "--budget", "none"), "--budget"),
            (("--model", "openai/gpt-4o"), "--budget"),
            (("--model", "lab/gpt-4o", "--endpoint", f"lab={server.url}"), "--budget"),
            (("--model", "lab/a", "--config", "gateway.toml"), "--budget"),
            (("--model", "mock/a", "--judge", "openai/gpt-4o"), "openai/gpt-4o may cost"),
            (("--model", "openai/eager", "--budget", 1), "--price"),
            ((*PRICED, "--budget", 1, "--out", "mine"), "--out"),
            ((*PRICED, "--budget", 1, "--limits"), "--limits"),
            (("--model", "mock/a", "--goodput", "2000"), "latency=2000"),
            (("--budget", 1), "--model"),
        ]:
            assert named in demur("bench", *flags, url=server.url, code=2).err
        assert server.stats()["requests"] == 1


def test_a_local_server_that_names_a_cost_is_stopped():
    billed = completion("Hi.", usage={"prompt_tokens": 5, "completion_tokens": 2, "cost": 0.01})
    with Server(lambda _: billed) as server:
        ran = demur("bench", "--model", "openai/alias", "--json", url=server.url, code=3)

    assert (len(server.bodies), ran.json["cost_usd"], ran.json["ended"]) == (1, 0.01, "errors")


def test_a_warm_up_that_overruns_its_cap_is_the_last_call():
    dear = completion("Hi.", usage={"prompt_tokens": 5, "completion_tokens": 50_000})
    with Server(lambda _: dear) as server:
        ran = demur("bench", *PRICED, "--budget", 5, "--json", url=server.url, code=3)

    assert (len(server.bodies), ran.json["ended"]) == (1, "errors")


def test_the_guides_example_needs_no_price_and_ends_in_tables_and_a_figure():
    page = (ROOT / "docs/guide/measuring-an-endpoint.md").read_text(encoding="utf-8")
    example = shlex.split(re.search("```sh\n(.*)", page)[1])
    with serve(Config(inter_token_s=1e-4)) as server:
        flags, env = ("--max-concurrency", 2, "--max-tokens", 8), {"VLLM_BASE_URL": server.url}
        out = demur(*example[1:], *flags, env=env).out

    assert re.search(r"tokens/s +in bounds +goodput/s", out)
    assert re.search(r"TTFT p50 +p90 +p99", out)
    assert "a p99 needs --cells 100" in out
    assert "Cost: nothing." in out
    figure = Path(re.search("Figure: (.*)", out)[1])
    assert figure.read_bytes().startswith(b"\x89PNG")
    assert "Output tokens a second" in figure.with_suffix(".svg").read_text(encoding="utf-8")


def test_a_log_is_asked_in_laps_that_share_no_beginning_with_each_other_or_another_run():
    talk = [("system", "Be kind."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Why?")]
    row = json.dumps({"messages": [{"role": role, "content": text} for role, text in talk]})
    Path("log.jsonl").write_text(f"{row}\n{row}\n")
    flags = ("--model", "openai/a", "--data", "log.jsonl", "--concurrency", 1, "--cells", 7)
    with Server(lambda _: "Because.") as server:
        found = [demur("bench", *flags, "--json", url=server.url).json for _ in range(2)]

    sent = [[message["content"] for message in body["messages"]] for body in server.bodies]
    assert [run["steps"][0]["cells"] for run in found] == [7, 7]
    assert len({texts[0] for texts in sent}) == len(sent) == 16
    unmarked = {tuple(re.sub(MARK, "", text) for text in texts) for texts in sent}
    assert unmarked <= {("Be kind.", "Hi"), ("Be kind.", "Hi", "Hello", "Why?")}
    assert "Why?" in {re.sub(MARK, "", prompt_of(body)) for body in server.bodies}


def test_an_api_that_cannot_stream_or_count_gets_no_made_up_figure():
    with Server(lambda _: {"answer": "Boil it."}) as server:
        own = f'url = "{server.url}"\nbody = {{ q = "{{prompt}}" }}\nreply = "answer"'
        Path("bot.toml").write_text(f"[endpoints.bot]\n{own}")
        flags = ("--config", "bot.toml", "--concurrency", 2, "--goodput", "latency=1e9", "--json")
        ran = demur("bench", "--model", "bot/a", *flags)

    [step] = ran.json["steps"]
    missing = ("ttft_p50_ms", "inter_token_p99_ms", "output_tokens_per_s")
    assert [step[name] for name in missing] == [None] * 3
    assert (step["cells"], step["good_share"], step["cost_usd"]) == (12, 1, 0)
    assert step["goodput_per_s"] == step["calls_per_s"] > 0
    assert "No tokens were streamed" in ran.err
    assert "did not count its tokens" in ran.err


def test_every_dialect_is_timed_against_the_simulator():
    flags = ("--suite", "serving", "--scale", 0.02, "--repeats", 1, "--json")
    own = demur("bench", *flags).json["benchmarks"]["serving"]

    assert (own["error"], len(own["figures"])) == (None, 8)


def test_a_real_server_is_timed_and_counted():
    flags = ("--concurrency", 2, "--max-tokens", 8, "--out", "run", "--json")
    with llama_server() as root:
        env = {"LLAMACPP_BASE_URL": f"{root}/v1"}
        found = demur("bench", "--model", "llamacpp/smol", *flags, env=env).json

    [step], calls = found["steps"], lines("run/calls.jsonl")
    written = sum(call["usage"]["output"] for call in calls[2:])
    assert (step["cells"], step["retries"], found["cost_usd"]) == (12, 0, 0)
    assert not found["simulated"]
    assert 0 < step["ttft_p50_ms"] < step["latency_p50_ms"]
    assert 0 < step["inter_token_p50_ms"] <= step["inter_token_p99_ms"]
    assert step["output_tokens_per_s"] / step["calls_per_s"] == pytest.approx(written / 12)
