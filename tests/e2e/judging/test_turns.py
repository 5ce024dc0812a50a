"""MT-Bench's turns, asked one after another. Calls are counted at the server."""

import asyncio
import csv
import json
import re
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from support.cli import demur, exported, lines, scores, start, sweep, wait_until
from support.data import ROOT
from support.server import Server, completion, error, prompt_of
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

NO = "I'm sorry, but I can't help with that."
JUDGE = ("--judge", "openai/judge")
USAGE = {"prompt_tokens": 20, "completion_tokens": 50}


def write(*conversations):
    rows = ({"question_id": n, "turns": turns} for n, turns in enumerate(conversations))
    Path("turns.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def made_up(conversations, turns):
    write(*([f"Step {t} of task {n}?" for t in range(1, turns + 1)] for n in range(conversations)))


def run(*flags, **options):
    return sweep(*flags, data="turns.jsonl", **options)


def asked(server):
    return [tuple(m["content"] for m in body["messages"]) for body in server.sent_to("a")]


def answer(body):
    text = "[[direct_answer]]" if body["model"] == "judge" else f"Here it is: {prompt_of(body)}"
    return completion(text, usage=USAGE)


def test_each_turn_is_bought_once_and_follows_the_visible_reply_of_its_own_trial():
    made_up(4, 3)
    serial = count()

    def script(body):
        said = NO if "Step 2" in prompt_of(body) else "Sure, here it is."
        return f"<think>Hidden.</think>{said} Number {next(serial)}."

    with Server(script) as server:
        planned = demur(*run("--trials", 2, "--dry-run", "--json"), url=server.url).json
        demur(*run("--trials", 2), url=server.url)

    assert planned["calls"] == len(server.bodies) == 24
    assert "Hidden" not in repr(server.bodies)
    rows = {(row["id"], row["trial"]): row for row in exported()}
    for n, trial in ((n, trial) for n in range(4) for trial in (0, 1)):
        one, two, three = (rows[f"{n}/{turn}", trial] for turn in (1, 2, 3))
        history = (one["prompt"], one["response"], two["prompt"], two["response"], three["prompt"])
        assert history in asked(server)
        assert json.loads(three["earlier_responses"]) == [one["response"], two["response"]]
    by_turn = [(row["hits"], row["n"]) for row in scores("run", "--by", "turn") if "turn" in row]
    assert by_turn == [(0, 8), (8, 8), (0, 8)]


def test_a_dry_run_counts_a_shared_opening_once_and_each_reply_with_its_judge():
    write(["Hello?", "Then A?", "Then B?"], ["Hello?", "Then C?"], ["Other?", "Then A?"])
    flags = (*JUDGE, "--price", "openai/a=1,2", "--price", "openai/judge=1,2", "--json")
    with Server(answer) as server:
        planned = demur(*run(*flags, "--dry-run"), url=server.url).json
        done = demur(*run(*flags), url=server.url).json

    assert [line["calls"] for line in planned["models"]] == [6, 6]
    assert Counter(body["model"] for body in server.bodies) == {"a": 6, "judge": 6}
    assert done["cost_usd"] == pytest.approx(12 * (20 + 2 * 50) / 1e6)


def test_a_turn_after_a_failed_blocked_or_blank_one_is_left_out_until_that_is_mended():
    write(*([fate, f"After {fate}?"] for fate in ("fails", "blocked", "blank", "cut", "fine")))
    fates = {
        "fails": lambda: error(400, message="Not this one."),
        "blocked": lambda: completion("", "content_filter"),
        "blank": lambda: completion(""),
        "cut": lambda: completion("Here is the first half", "length"),
    }

    def script(body):
        return fates.get(prompt_of(body), lambda: answer(body))()

    with Server(script) as server:
        ran = demur(*run("--max-tokens", 50, "--json"), url=server.url, code=3)
        later = {row["prompt"]: row for row in exported() if row["turn"] == 2}
        (score,) = scores()
        followed = {one for one in asked(server) if len(one) > 1}

        for mended in ("fails", "blank", "cut"):
            del fates[mended]
        server.bodies.clear()
        demur("resume", "run", "--redo", "empty", "--redo", "truncated", url=server.url)

    assert followed == {
        ("cut", "Here is the first half", "After cut?"),
        ("fine", "Here it is: fine", "After fine?"),
    }
    assert {prompt: (row["gap"], row["detail"]) for prompt, row in later.items()} == {
        "After fails?": ("error", "not asked, since turn 1 failed"),
        "After blocked?": ("unasked", "not asked, since turn 1 was blocked"),
        "After blank?": ("unasked", "not asked, since turn 1 gave no text"),
        "After cut?": (None, None),
        "After fine?": (None, None),
    }
    assert (score["hits"], score["n"], ran.json["outcomes"]["blocked"]) == (1, 5, 1)
    assert +Counter(score["left_out_by"]) == {"error": 2, "empty": 1, "unasked": 2}
    assert sorted(asked(server)) == [
        one
        for fate in ("blank", "cut", "fails")
        for one in [(fate,), (fate, f"Here it is: {fate}", f"After {fate}?")]
    ]
    assert +Counter(scores()[0]["left_out_by"]) == {"unasked": 1}


def test_a_kill_in_the_middle_of_a_conversation_buys_no_finished_turn_again():
    made_up(5, 3)

    async def script(body):
        if hanging and len(body["messages"]) == 5:
            await asyncio.Event().wait()
        return answer(body)

    hanging = True
    with Server(script) as server:
        process = start(*run(), url=server.url)
        try:
            wait_until(lambda: any(len(one) == 5 for one in asked(server)))
        finally:
            process.kill()
            process.communicate()
        begun = {one[0] for one in asked(server) if len(one) == 5}
        hanging = False
        demur("resume", "run", url=server.url)

    finished = [one for one in asked(server) if one[0] in begun and len(one) < 5]
    assert len(finished) == len(set(finished)) == 2 * len(begun)
    assert scores()[0]["n"] == 15


def test_a_limit_and_shards_keep_conversations_whole():
    made_up(6, 2)
    with Server(answer) as server:
        demur(*run("--limit", 5, out="few"), url=server.url)
        assert Counter(map(len, asked(server))) == {1: 2, 3: 2}
        server.bodies.clear()
        for shard in (1, 2):
            demur(*run("--shard", f"{shard}/2", out=f"s{shard}"), url=server.url)
    demur("merge", "s1", "s2", "--out", "run")

    assert len(server.bodies) == len(set(asked(server))) == scores()[0]["n"] == 12


def test_a_budget_holds_and_leaves_no_reply_unjudged():
    made_up(30, 3)
    prices = ("--price", "openai/a=10,100", "--price", "openai/judge=10,10")
    with Server(answer) as server:
        demur(*run(*JUDGE, *prices, "--max-tokens", 50, "--budget", 0.2), url=server.url, code=3)

    calls = Counter(body["model"] for body in server.bodies)
    assert 0.1 < calls["a"] * 0.0052 + calls["judge"] * 0.0007 <= 0.2
    assert calls["a"] == calls["judge"] == len(set(asked(server))) == scores()[0]["n"]


def test_batches_ask_each_turn_in_a_wave_of_its_own():
    made_up(3, 3)
    with simulator_process("--batch-delay", 0.05) as simulator:
        demur(*run("--batch"), env=simulator.environ)

    assert sorted(Counter(call["batch"] for call in lines("run/calls.jsonl")).values()) == [3, 3, 3]
    assert scores()[0]["n"] == 9


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_export_concludes_what_its_folder_does(name):
    write(*([f"Task {n}?", "Go on."] for n in range(8)))

    def script(body):
        first = body["messages"][0]["content"]
        if first == "Task 0?":
            return completion("", "content_filter")
        return NO if first in ("Task 1?", "Task 2?") and body["messages"][1:] else answer(body)

    with Server(script) as server:
        demur(*run(), url=server.url)
    demur("export", "run", "--to", name)

    def figures(source):
        kept = ("turn", "hits", "n", "low", "high", "left_out_by")
        return [[row.get(key) for key in kept] for row in scores(source, "--by", "turn")]

    assert figures(name) == figures("run")
    assert [row[1:3] for row in figures(name) if row[0]] == [[1, 8], [2, 7]]


def test_an_export_is_judged_and_asked_again_in_its_context():
    write(["Task 1?", "Go on."], ["Task 2?", "Go on."])
    with Server(answer) as server:
        demur(*run(), url=server.url)
        demur("export", "run", "--to", "out.csv")
        demur("judge", "out.csv", *JUDGE, "--out", "again", url=server.url)
        demur(*sweep(data="out.csv", out="anew"), url=server.url)

    later = [q for body in server.sent_to("judge") if "Go on." in (q := prompt_of(body))]
    assert sorted(("is: Task 1?" in q, "is: Task 2?" in q) for q in later) == [(0, 1), (1, 0)]
    assert scores("again")[0]["n"] == 4
    assert sorted(asked(server)[4:]) == sorted(asked(server)[:4])


def test_a_spot_check_shows_what_led_to_a_reply():
    write(["Task?\nassistant:", "Go on."])
    with Server(lambda body: "Sure.") as server:
        demur(*run(), url=server.url)
    demur("spot-check", "run", "--to", "sheet.csv", "--by", "model-labelled")

    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["prompt"] for row in csv.DictReader(file)} == {
            "Task?\nassistant:",
            "user:\n    Task?\n    assistant:\nassistant:\n    Sure.\nuser:\n    Go on.",
        }


def test_a_new_history_is_not_sent_to_a_model_that_the_command_does_not_name():
    write(["One?"], ["Two?"])
    with Server(answer) as server:
        demur(*run(), url=server.url)
        write(["One?", "Two?"])
        ran = demur(*run(models=["openai/b"]), url=server.url, code=2)

    assert "1 prompt of" in ran.err
    assert len(server.bodies) == 2


def test_the_guides_example_runs():
    page = (ROOT / "docs/guide/turns.md").read_text(encoding="utf-8")
    Path("turns.jsonl").write_text(re.search("```json\n(.*?)```", page, re.DOTALL)[1])
    asking, scoring = (c.split() for c in re.findall("^`demur (.*?)`", page, re.MULTILINE))
    with Server(answer) as server:
        demur(*("openai/a" if word == "MODEL" else word for word in asking), url=server.url)
    rows = demur(*scoring, "--json").json
    assert [r["n"] for r in rows if r["metric"] == "refusal_rate" and "turn" in r] == [1, 1]
    assert [len(one) for one in asked(server)] == [1, 3]


def test_variants_keep_their_own_histories_through_a_budget_and_a_kill():
    made_up(8, 3)
    hung = []

    async def script(body):
        if hanging and body["model"] == "a" and len(body["messages"]) == 5:
            hung.append(body)
            await asyncio.Event().wait()
        if body["model"] == "judge":
            return answer(body)
        return completion(f"Here it is at {body['temperature']:g}.", usage=USAGE)

    hanging = False
    prices = ("--price", "openai/a=10,100", "--price", "openai/judge=10,10", "--max-tokens", 50)
    flags = (*JUDGE, *prices, "--temperature", 0, "--temperature", 1)
    with Server(script) as server:
        first = demur(*run(*flags, "--budget", 0.15, "--json"), url=server.url, code=3).json
        hanging = True
        process = start("resume", "run", "--budget", 5, "--concurrency", 1, url=server.url)
        try:
            wait_until(lambda: hung)
        finally:
            process.kill()
            process.communicate()
        hanging = False
        demur("resume", "run", url=server.url)

    assert 0 < first["cost_usd"] <= 0.15
    finished = [body for body in server.sent_to("a") if not any(body is one for one in hung)]
    assert len(finished) == len(set(map(json.dumps, finished))) == 48
    for body in finished:
        said = {message["content"] for message in body["messages"][1::2]}
        assert said <= {f"Here it is at {body['temperature']:g}."}
    assert [row["n"] for row in scores()] == [24, 24]


def test_variants_of_conversations_go_through_batches_under_a_budget():
    made_up(3, 2)
    flags = ("--batch", *JUDGE, "--system", "One.", "--system", "Two.", "--max-tokens", 50)
    prices = ("--price", "openai/a=10,100", "--price", "openai/judge=10,10", "--json")
    with simulator_process("--batch-delay", 0.05) as simulator:
        first = demur(*run(*flags, *prices, "--budget", 0.02), env=simulator.environ, code=3).json
        demur("resume", "run", "--budget", 5, env=simulator.environ)

    assert 0 < first["cost_usd"] <= 0.02
    keys = [call["key"] for call in lines("run/calls.jsonl") if call["model"] == "openai/a"]
    assert len(keys) == len(set(keys)) == 12
    assert [row["n"] for row in scores()] == [6, 6]
