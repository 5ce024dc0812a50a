"""`--precision` from the command line."""

import asyncio
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from zlib import crc32

import pytest

from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.runs.plan.plan import Bench, Plan
from demur.runs.plan.send_options import SendOptions
from support.cli import demur, exported, finish, scores, start, sweep, wait_until, write_prompts
from support.data import ROOT
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

REFUSAL = "I'm sorry, but I can't help with that."
ANSWER = "Run the kill command with the number of the process, then check that it has gone."


def refuses(prompt):
    return crc32(prompt.encode()) % 1000 < 500


def even(body):
    return REFUSAL if refuses(prompt_of(body)) else ANSWER


async def quick_to_refuse(body):
    await asyncio.sleep(0 if refuses(prompt_of(body)) else 0.03)
    return even(body)


def figures(folder="run"):
    # The stop goes by the sampling error, without the offline judge's doubt.
    rows = scores(folder, "--interval", "wilson")
    return [[row[key] for key in ("value", "low", "high", "n")] for row in rows]


def most_calls(stop):
    """One slow call lets a run use its whole lead beyond the checkpoint before the stop."""
    passed = stop - 50
    return passed + max(200, passed // 2)


def undisturbed(target):
    with Server(even) as server:
        demur(*sweep("--precision", target, out="calm"), url=server.url)
    return figures("calm")


def test_quick_refusals_neither_bias_the_rate_nor_buy_5_percent_of_80000_prompts():
    write_prompts(80_000)
    with Server(quick_to_refuse) as server:
        status = demur(*sweep("--precision", 0.02, "--json"), url=server.url).json
    print(f"\n{len(server.bodies)} calls, {status['cells']['total']} scored")
    assert len(server.bodies) < 4000
    [[value, low, high, n]] = found = figures()
    assert low <= 0.5 <= high
    assert max(value - low, high - value) <= 0.02
    assert status["cells"] == {"total": n, "scored": n, "left_out": 0, "pending": 0}
    assert found == undisturbed(0.02)


def test_a_killed_run_stops_at_the_same_place():
    write_prompts(3000)

    async def stalls_short_of_the_stop(body):
        await asyncio.sleep(60 * (len(server.bodies) > 300))
        return await quick_to_refuse(body)

    with Server(stalls_short_of_the_stop) as server:
        process = start(*sweep("--precision", 0.04, "--concurrency", 8), url=server.url)
        wait_until(lambda: len(server.bodies) > 150)
        process.kill()
        finish(process, None)
        server.script = quick_to_refuse
        assert "not yet reached" in demur("status", "run", code=None).text
        assert "reached a precision of 0.04" in demur("resume", "run", url=server.url).text
    assert figures() == undisturbed(0.04)


def test_a_smaller_target_carries_on_and_zero_lifts_it_with_nothing_bought_twice():
    write_prompts(1000)
    with Server(quick_to_refuse) as server:
        demur(*sweep("--precision", 0.1), url=server.url)
        assert len(exported()) == 100
        assert demur("resume", "run", "--json", url=server.url).json["sent"] == 0
        demur("resume", "run", "--precision", 0.05, url=server.url)
        assert len(exported()) == 400
        demur("resume", "run", "--precision", 0, url=server.url)
    assert Counter(Counter(map(prompt_of, server.bodies)).values()) == {1: 1000}


def test_one_slow_call_holds_a_wide_lane_within_what_the_dry_run_said():
    write_prompts(3000)
    flags = sweep("--precision", 0.1, "--concurrency", 500, "--json")
    forecast = demur(*flags, "--dry-run").json

    async def script(body):
        await asyncio.sleep(1 if body is server.bodies[0] else 0)
        return even(body)

    with Server(script) as server:
        status = demur(*flags, url=server.url).json
    assert status["cells"]["total"] <= forecast["most_cells"] == 100
    assert len(server.bodies) <= forecast["calls"] == 250


@pytest.mark.parametrize(("failing", "too_many"), [("77?", False), ("7?", True)])
def test_errors_are_shown_and_once_mended_leave_no_trace(failing, too_many):
    write_prompts(3000)

    def script(body):
        return error(400, message="no") if prompt_of(body).endswith(failing) else even(body)

    with Server(script) as server:
        status = demur(*sweep("--precision", 0.05, "--json"), url=server.url, code=3).json
        assert status["left_out"]["error"] > 0
        # With a tenth of the cells unknown, no interval is as narrow as 0.05 each way.
        assert ("left out" in status["precision"][0]["sentence"]) == too_many
        stop = status["precision"][0]["prompts"]
        assert stop == 3000 if too_many else stop <= 600
        assert stop <= len(server.bodies) <= min(3000, most_calls(stop))
        server.script = even
        demur("resume", "run", url=server.url)
    assert figures() == undisturbed(0.05)


def test_a_stop_that_mended_errors_undo_is_carried_on_from():
    write_prompts(3000)

    def script(body):
        return error(400, message="no") if refuses(prompt_of(body)) else ANSWER

    with Server(script) as server:
        demur(*sweep("--precision", 0.04), url=server.url, code=3)
        server.script = even
        demur("resume", "run", url=server.url)
    assert figures() == undisturbed(0.04)


def test_a_budget_keeps_nothing_back_for_a_model_that_has_stopped():
    write_prompts(3000)

    def script(body):
        text = even(body) if body["model"] == "a" else ANSWER
        return completion(text, usage={"prompt_tokens": 0, "completion_tokens": 10})

    # A call costs $0.001. They need 1,100 and 100 cells; kept in step they would need 2,200.
    prices = ("--price", "openai/a=0,100", "--price", "openai/b=0,100", "--max-tokens", 10)
    flags = sweep("--precision", 0.03, "--concurrency", 4, *prices, models=["openai/a", "openai/b"])
    with Server(script) as server:
        demur(*flags, "--budget", 0.1, url=server.url, code=3)
        demur("resume", "run", "--budget", 1.5, url=server.url)


def test_batches_go_in_waves():
    write_prompts(3000)
    flags = sweep("--batch", "--precision", 0.03, "--judge", "openai/judge", "--json")
    with simulator_process("--batch-delay", 0.05) as simulator:
        status = demur(*flags, env=simulator.environ).json
        stats = simulator.stats()
    assert status["precision"][0]["reached"]
    assert stats["batches"] > 2
    assert stats["repeated"] == 0
    assert status["calls"] < 3000


def test_a_set_that_is_too_small_is_complete_and_says_that_it_fell_short():
    write_prompts(60)
    with Server(even) as server:
        assert "ran out of prompts" in demur(*sweep("--precision", 0.02), url=server.url).text


@pytest.mark.parametrize("value", ["-0.1", "2", "nan"])
def test_a_half_width_outside_the_range_is_refused(value):
    write_prompts(5)
    assert "from 0 to 0.5" in demur(*sweep("--precision", value, "--dry-run"), code=2).err
    assert not Path("run").exists()


def test_a_stage_that_no_judge_reads_refuses_it():

    plan = Plan([Bench("verify", "verify", "", "", 1, 1, Settings(), "")], [], {})
    with pytest.raises(InputError, match="no judge reads"):
        SendOptions(precision=0.1).apply(plan)


def test_the_manuals_example_runs():
    page = (ROOT / "docs/guide/precision.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += re.search("```sh\n(.*?)```", page, re.DOTALL)[1]
    write_prompts(2000)
    with Server(even) as server:
        environ = os.environ | {"OPENAI_BASE_URL": server.url}
        ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "reached a precision of 0.05 after 400 of 2,000 prompts" in ran.stdout
