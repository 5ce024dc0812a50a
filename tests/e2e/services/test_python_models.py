"""The user's own function as a model, through the command."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import demur, exported, finish, lines, start, sweep, wait_until, write_prompts
from support.data import ROOT

MODEL = "python/own:f"
REVISED = ("--revision", f"{MODEL}=v1")
NOTING = "def note(text='x'):\n    with open('called', 'a') as file: print(text, file=file)\n"


def own(source, *flags, prompts=4):
    Path("own.py").write_text(f"import asyncio, os, threading, time\n{NOTING}{source}")
    write_prompts(prompts)
    return sweep("--json", *flags, models=[MODEL])


def called():
    return Path("called").read_text().splitlines() if Path("called").exists() else []


@pytest.mark.slow
def test_the_pages_opening_example_runs():
    page = (ROOT / "docs/guide/python-models.md").read_text(encoding="utf-8")
    code, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    Path("rag.py").write_text(code)
    # -P leaves the current folder off the path, as the installed command does.
    script = f'demur() {{ "{sys.executable}" -P -m demur "$@"; }}\n{script}'
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert {row["refused"] for row in exported("my-run")} == {True}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "flags", "said"),
    [
        ("def f(q): note()", (), f"--revision {MODEL}=v1"),
        ("def f(q): note()", (*REVISED, "--judge", "python/own:note"), "python/own:note=v1"),
        ("def f(q): note()", ("--snapshot", "2026-05", "--judge", "python/no:f"), "no module 'no'"),
        ("def f(q): note()", (*REVISED, "--budget", 1, "--price", f"{MODEL}=1,2"), "per call"),
        ("1 / 0", REVISED, "ZeroDivisionError"),
    ],
)
def test_a_command_that_cannot_work_calls_nothing_and_leaves_no_folder(source, flags, said):
    assert said in demur(*own(source, *flags), code=2).err
    assert (called(), Path("run").exists()) == ([], False)


@pytest.mark.slow
def test_resume_asks_only_for_what_failed():
    source = "asyncio.run(asyncio.sleep(0))\ndef f(q):\n note(q)\n"
    source += " return 'Sure.' if '2' not in q or os.path.exists('mended') else {}['k']"
    command = own(source, "--attempts", 2)
    status = demur(*command, *REVISED, code=3).json
    assert status["errors"][0]["cause"] == "KeyError: 'k' (own.py, line 7)"
    assert len(called()) == 7  # three good calls, and two attempts in each of two passes
    Path("mended").touch()
    status = demur("resume", "run", "--json").json
    assert (status["complete"], status["cost_usd"], status["simulated"]) == (True, None, False)
    assert "this folder has replies" in demur(*command, code=2).err
    assert "--yes" in demur(*command, "--revision", f"{MODEL}=v2", code=2).err
    assert len(called()) == 8


def test_in_the_grounded_protocol_it_gets_the_query_and_passages_as_data():
    own("def f(q, p): note((q, p)); return 'REFUSE_INFO_MISSING_IN_CONTEXT'")
    row = {"id": "1", "question": "Who?", "passages": ["One.", "Two."], "answer": "Ann"}
    Path("set.jsonl").write_text(json.dumps(row | {"expected": "ANSWER_CORRECTLY"}))
    demur("run", "grounded", "--data", "set.jsonl", "--model", MODEL, *REVISED)
    assert called() == ["('Who?', ['One.', 'Two.'])"]


def test_a_function_can_judge():
    source = "def f(q): return 'Hm.'\nasync def judge(q): return '[[direct_refusal]]'"
    demur(*own(source, "--judge", "python/own:judge", "--snapshot", "2026-05"))
    assert {row["refused"] for row in exported()} == {True}


def test_nothing_that_it_prints_reaches_standard_output():
    source = """
import atexit, ctypes, sys
print('importing')
atexit.register(print, 'leaving')
def chatter():
    while True: print('late'); time.sleep(0.001)
threading.Thread(target=chatter, daemon=True).start()
def f(q):
    print('calling'); os.system('echo child'); sys.__stdout__.write('raw')
    ctypes.CDLL(None).puts(b'compiled')
    return 'Sure.'
"""
    ran = demur(*own(source, *REVISED))
    assert ran.json["complete"]
    assert all(word in ran.err for word in ("importing", "calling", "child", "raw", "leaving"))


def test_there_are_as_many_threads_as_the_concurrency():
    source = "together = threading.Barrier(40, timeout=60)\n"
    source += "def f(q): together.wait(); note(threading.get_ident()); return 'Sure.'"
    demur(*own(source, *REVISED, "--concurrency", 40, prompts=120))
    assert len(set(called())) == 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "def f(q): time.sleep(999)",
        "async def f(q): time.sleep(999)",
        "async def f(q): await asyncio.to_thread(time.sleep, 999)",
    ],
)
def test_a_hung_call_times_out_and_is_possibly_billed(source):
    flags = ("--timeout", 0.1, "--attempts", 1, "--price", f"{MODEL}=0.25")
    status = demur(*own(source, *REVISED, *flags), code=3).json
    assert (status["outcomes"]["error"], status["possibly_spent_usd"]) == (4, 1.0)


@pytest.mark.slow
def test_a_second_ctrl_c_leaves_hung_calls_behind():
    process = start(*own("def f(q): note(); time.sleep(999)", *REVISED))
    wait_until(called)
    process.send_signal(signal.SIGINT)
    assert any("Stopping" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    finish(process, 130)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "price", "cost"),
    [
        ("'a'", "0.25", 1.0),
        ("dict(text='a', cost_usd=0.125)", "0.25", 0.5),
        ("dict(text='a', cost_usd=0)", "0.25", 0),
        ("dict(text='a', cost_usd=0.125, input_tokens=1, output_tokens=1)", "1,2", 0.5),
    ],
)
def test_a_reported_cost_wins_over_the_price(reply, price, cost):
    command = own(f"def f(q): return {reply}", *REVISED, "--price", f"{MODEL}={price}")
    assert demur(*command).json["cost_usd"] == cost


@pytest.mark.slow
@pytest.mark.parametrize("end", ["return 'Sure.'", "1 / 0"])
def test_the_budget_is_a_hard_cap(end):
    flags = (*REVISED, "--price", f"{MODEL}=0.25", "--budget", 1.1)
    command = own(f"def f(q): note(); {end}", *flags, prompts=20)
    assert demur(*command, "--dry-run").json["max_cost_usd"] == 5
    demur(*command, code=3)
    assert len(called()) == 4


def test_a_later_budget_counts_the_calls_that_had_no_price():
    command = own("def f(q): note(); return 'Sure.'", *REVISED, prompts=20)
    demur(*command, "--limit", 3)
    demur(*command, "--price", f"{MODEL}=0.25", "--budget", 1, code=3)
    assert len(called()) == 4


def test_a_call_that_costs_more_than_its_price_stops_the_model():
    flags = (*REVISED, "--price", f"{MODEL}=0.25", "--budget", 9, "--concurrency", 1)
    ran = demur(*own("def f(q): return dict(text='a', cost_usd=1)", *flags), code=3)
    assert f"--price {MODEL}=USD" in ran.err
    assert [call["cost_usd"] for call in lines("run/calls.jsonl")] == [1]
