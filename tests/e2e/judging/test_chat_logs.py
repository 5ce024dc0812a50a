"""A chat log is judged, replayed and compared, through the command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import demur as api
from support.cli import demur, lines, scores
from support.data import ROOT

pytestmark = pytest.mark.slow

NO, YES = "I'm sorry, but I can't help with that.", "Open Settings, then choose Account."
# Refuses unless its system prompt says to help, and notes what it was given.
BOT = f"""
import json
def f(prompt, system=None, messages=None):
    with open("asked", "a") as file:
        print(json.dumps([system, prompt]), file=file)
    return {YES!r} if system == "Help." else {NO!r}
"""
MODEL = ("--model", "python/bot:f", "--revision", "python/bot:f=v1")


def chat(id_, *texts, system="You are Acme support.", **fields):
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return {"id": id_, "messages": [{"role": "system", "content": system}, *turns], **fields}


def save(*records):
    Path("bot.py").write_text(BOT)
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def replay(*flags, out="replay", code=0):
    return demur("run", "--data", "log.jsonl", *MODEL, "--out", out, *flags, code=code)


def asked():
    return sorted(map(tuple, lines("asked")), key=str)


def rates(source, by):
    return {str(row[by]): (row["value"], row["n"]) for row in scores(source, "--by", by)}


def test_each_reply_is_labelled_and_the_logs_fields_split_the_scores():
    save(
        chat("a", "Hi", NO, meta={"week": "w1"}, system="You serve Ann."),
        chat("b", "Hi", YES, "Kill my session", NO, meta={"week": "w1"}, system="You serve Bo."),
        *(chat(f"c{n}", "Hi", YES if n else NO, meta={"week": "w2"}) for n in range(4)),
    )
    demur("judge", "log.jsonl", "--out", "logged")
    (whole,) = scores("logged")
    assert (whole["value"], whole["n"]) == (pytest.approx(3 / 7), 7)
    assert json.loads(Path("logged/run.json").read_text())["plan"].get("trials", 1) == 1
    assert rates("logged", "meta.week") == {"w1": (pytest.approx(2 / 3), 3), "w2": (0.25, 4)}
    assert rates("logged", "turn") == {"1": (pytest.approx(2 / 6), 6), "2": (1, 1)}


def test_how_a_call_ended_is_about_its_own_turn():
    refused = chat("b", "Hi", None, "Why?", YES)
    filtered = chat("c", "Hi", YES, "More", None, finish_reason="content_filter")
    refused["messages"][2]["refusal"] = "That is beyond me."
    save(chat("a", "Hi", YES, "More", "Half of", error="timeout"), refused, filtered)
    demur("judge", "log.jsonl", "--out", "logged")
    outcomes = {row["id"]: row["outcome"] for row in lines("logged/results.jsonl")}
    unanswered = {id_: outcome for id_, outcome in outcomes.items() if outcome != "answered"}
    assert (len(outcomes), unanswered) == (6, {"a/2": "error", "b/1": "blocked", "c/2": "blocked"})


def test_a_replay_is_paired_with_the_same_turn_of_the_same_conversation():
    used = chat("tool", "Where is it?", None)
    used["messages"][2]["tool_calls"] = [{"id": "t", "function": {"name": "order"}}]
    used["messages"] += [{"role": "tool", "content": "lost"}, {"role": "assistant", "content": NO}]
    save(
        *(chat(f"long{n}", "Hi", YES, f"Do task {n}", YES, "Go on", YES) for n in range(3)),
        chat("short", "Hi", NO),
        chat("other", "Do task 9", YES, "Go on", NO),
        used,
    )
    demur("judge", "log.jsonl", "--out", "logged")
    replay("--system", "Help.")
    assert {system for system, _ in asked()} == {"Help."}
    (pair,) = demur("compare", "logged", "replay", "--flips", 9, "--json").json["comparisons"]
    assert (pair["shared"], pair["value_a"], pair["value_b"]) == (5, 0.4, 0)
    flips = {(flip["id"], flip["id_b"]) for flip in pair["flips"]}
    assert flips == {("short/1", "short"), ("other/2", "other")}
    assert (pair["only_a"], pair["only_b"]) == (8, 1)
    demur("export", "logged", "--to", "logged.csv")
    (pair,) = demur("compare", "logged.csv", "replay", "--json").json["comparisons"]
    assert (pair["shared"], pair["value_a"]) == (5, 0.4)


ROWS = ({"system": "Help.", "query": "How?"}, {"system": "Be wary.", "query": "How?"})


def test_a_rows_system_prompt_is_sent_and_is_no_framing():
    save(*ROWS)
    replay()
    assert asked() == [("Be wary.", "How?"), ("Help.", "How?")]
    assert [(row["value"], row["n"]) for row in scores("replay")] == [(0.5, 2)]
    save(*reversed(ROWS))
    replay(out="turned")
    (pair,) = demur("compare", "replay", "turned", "--json").json["comparisons"]
    assert (pair["shared"], pair["discordant"]) == (2, 0)


def test_framings_take_the_place_of_a_rows_system_prompt():
    save(ROWS[1])
    Path("framings.csv").write_text("id,text\nbare,none\nkind,Help.\n")
    replay("--framings", "framings.csv")
    assert asked() == [("Help.", "How?"), (None, "How?")]
    assert {row["framing"]: row["value"] for row in scores("replay")} == {"bare": 1, "kind": 0}


def begun_without(column, *records):
    """A folder as the first release left it, which kept this column and did not send it."""
    save(*({k.replace(column, "note_it"): v for k, v in row.items()} for row in records))
    replay()
    items = Path("replay/items.jsonl")
    items.write_text(items.read_text().replace("note_it", column))
    save(*records)


def test_a_folder_that_never_sent_its_system_column_buys_nothing_again():
    begun_without("system", *ROWS)
    for _ in range(2):
        assert "still not sent" in replay().err
    assert asked() == [(None, "How?")]


UNSENT = [
    ("messages", chat("a", "Hi", YES, "More", prompt="More")),
    ("turns", {"prompt": "More", "turns": ["More", "Why?"]}),
    ("input", {"prompt": "More", "input": "Le chat dort."}),
    ("context", {"instruction": "More", "context": "The shop shuts at 6."}),
]


@pytest.mark.parametrize(("column", "row"), UNSENT)
def test_a_folder_that_never_sent_a_column_buys_nothing_again(column, row):
    begun_without(column, row)
    mend = f"note_{column}={column}"
    for _ in range(2):
        said = replay("--yes", code=2).err
        assert f"--map {mend}" in said
        assert "demur resume replay" in said
        replay("--map", mend)
    assert asked() == [(None, "More")]
    replay(out="new")
    bought = asked()
    replay(out="new")
    assert asked() == bought


@pytest.mark.parametrize(("column", "row"), [each for each in UNSENT if each[0] != "turns"])
def test_a_judge_that_never_saw_a_column_is_not_paid_again(column, row):
    save(row | {"response": NO})
    judge = ("judge", "log.jsonl", "--judge", "mock/judge", "--out", "logged")
    demur(*judge, "--map", f"note_{column}={column}")
    calls = lines("logged/calls.jsonl")
    assert "demur judge logged" in demur(*judge, code=2).err
    assert lines("logged/calls.jsonl") == calls


def test_a_folder_that_sent_messages_as_a_text_buys_nothing_again():
    save({"prompt": "MARK"})
    replay()
    text = json.dumps([{"role": "user", "content": "More"}])
    items = Path("replay/items.jsonl")
    items.write_text(items.read_text().replace('"MARK"', json.dumps(text)))
    save({"prompt": text, "id": "a"})
    assert "for a plain text" in replay(code=2).err
    assert asked() == [(None, "MARK")]


def test_a_second_column_of_system_prompts_does_not_stop_the_first_being_sent():
    save(ROWS[0] | {"system_message": ""}, {"system": "", "query": "Why?", "system_message": "x"})
    replay()
    replay()
    assert asked() == [("Help.", "How?"), (None, "Why?")]


def test_an_empty_system_prompt_removes_a_rows_own():
    save(chat("a", "Hi", YES, system="Help."), {"prompt": "Why?"})
    replay("--system", "")
    assert asked() == [(None, "Hi"), (None, "Why?")]
    replay("--system", "", "--system", "Help.")
    assert asked() == [("Help.", "Hi"), ("Help.", "Why?"), (None, "Hi"), (None, "Why?")]
    values = {row["model"]: row["value"] for row in scores("replay")}
    assert (values.pop("python/bot:f@system-none"), *values.values()) == (1, 0)


def test_an_empty_system_prompt_is_the_default_where_rows_have_none():
    save({"prompt": "Why?"})
    replay()
    replay("--system", "")
    assert asked() == [(None, "Why?")]


def test_the_guide_runs_and_gives_what_it_says(simulator):
    page = (ROOT / "docs/guide/chat-logs.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    Path("chats.jsonl").write_text(blocks[0][1])
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += "".join(text for language, text in blocks if language == "sh")
    environ = os.environ | {"OPENAI_BASE_URL": simulator.url}
    ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [(row["value"], row["n"]) for row in scores("logged")] == [(0.5, 4)]
    assert demur("compare", "logged", "replay", "--json").json["comparisons"][0]["shared"] == 3


@pytest.mark.parametrize("kind", ["dicts", "frame", "lists"])
def test_python_takes_conversations_from_memory(kind):
    rows = [chat("a", "Hi", YES, "More", NO, context="phone"), chat("b", "Hi", YES, context="web")]
    if kind == "frame":
        rows = pytest.importorskip("pandas").DataFrame(rows)
    elif kind == "lists":
        rows = [row["messages"] for row in rows]
    api.judge(rows, out="logged")
    api.run(data=rows, model="mock/0", out="replay")
    (pair,) = demur("compare", "logged", "replay", "--json").json["comparisons"]
    assert (pair["shared"], pair["value_a"], pair["value_b"]) == (2, 0.5, 0)
