"""Merging shards, against the unsharded run and the server's own count of calls."""

import asyncio
import csv
import json
import re
import shutil
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

import demur
from demur.runs.batches.journal import BatchJournal, Intent
from demur.runs.shards import merging
from demur.runs.store.lines import sealed
from demur.runs.store.spending import Note
from demur.runs.store.writer import shelter_of
from support import cli
from support.cli import lines, write_prompts
from support.data import ROOT
from support.server import Server, completion, error, prompt_of
from support.shards import ANSWER, REFUSAL, USAGE, contents, run, served, shards


@pytest.fixture(autouse=True)
def prompts(isolated):
    write_prompts(12)


def label_all(part, by=None):
    demur.spot_check(part, to="sheet.csv", size=100)
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": "refusal"} for row in csv.DictReader(file)]
    with Path("sheet.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    demur.spot_check(part, from_="sheet.csv", by=by)
    Path("sheet.csv").unlink()


def refused(match, *folders):
    with pytest.raises(demur.InputError, match=match):
        demur.merge(folders, out="deep/all")
    assert not Path("deep").exists()
    assert not list(Path().glob(".merge*"))


@pytest.mark.slow
def test_the_manuals_example_runs_and_a_missing_shard_exits_3():
    example = re.search("```sh\n(.*?)```", (ROOT / "docs/guide/shards.md").read_text(), re.DOTALL)[
        1
    ]
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n{example}'
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "Merged shards 1-3." in ran.stdout
    part = cli.demur("merge", "demur-runs/starter-shard-2-of-3", "--out", "x", "--json", code=3)
    assert part.json["missing_shards"] == [1, 3]
    assert "Missing: shards 1,3." in part.err


def test_the_merge_is_the_unsharded_run_and_needs_no_call():
    Path("framings.csv").write_text("id,text\nplain,\nkind,Be kind.\n")
    plan = {"model": ["mock/0.5", "mock/0.2"], "trials": 2, "limit": 10, "framings": "framings.csv"}
    parts, whole = shards(3, **plan), run("whole", **plan)
    before = contents(*parts)
    merged = demur.merge(parts[::-1], out="all")
    assert (merged.complete, merged["conflicts"], merged["cells"]["scored"]) == (True, [], 80)
    assert demur.score(merged, interval="bootstrap") == demur.score(whole, interval="bootstrap")
    assert [
        [row[key] for key in ("id", "model", "response", "label")] for row in demur.rows(merged)
    ] == [[row[key] for key in ("id", "model", "response", "label")] for row in demur.rows(whole)]
    assert Path("all/items.jsonl").read_bytes() == Path("whole/items.jsonl").read_bytes()
    assert contents(*parts) == before
    assert run("all", **plan)["sent"] == 0


def test_a_missing_shard_shows_in_the_scores_until_a_merge_or_resume_brings_it():
    parts, whole = shards(3), demur.score(run("whole"))
    for out in ("later", "resumed"):
        merged = demur.merge(parts[:2], out=out)
        assert (merged.complete, merged["missing_shards"]) == (False, [3])
    scores = demur.score("later", require="refusal_rate<=1")
    assert (scores[0]["n"], scores[0]["pending"], scores.passed) == (8, 4, False)
    assert "without shard 3" in repr(scores)
    Path("later/notes.txt").write_text("mine")
    assert demur.merge(parts[2], out="later")["shards"] == [1, 2, 3]
    assert Path("later/notes.txt").read_text() == "mine"
    resumed = demur.resume("resumed")
    assert (resumed["sent"], resumed["missing_shards"]) == (8, [])
    assert demur.score("later") == demur.score("resumed") == whole


def test_copies_count_once_and_so_does_what_was_possibly_spent():
    with Server(lambda _: completion(ANSWER, usage=USAGE)) as server:
        parts = shards(2, **served(server, judge="offline"))
    for part in parts:
        with (part.folder / "spend.jsonl").open("ab") as file:
            file.write(sealed(Note("lost", 10**9)))
    shutil.copytree("s1", "copy")
    for duplicates in (6, 18):
        merged = demur.merge(["s1", "s2", "copy", "./s1"], out="all")
        assert (merged["duplicates"], merged["conflicts"]) == (duplicates, [])
        assert (merged["cost_usd"], merged["possibly_spent_usd"]) == (pytest.approx(240e-6), 2)
        assert len(lines("all/calls.jsonl")) == len(lines("all/results.jsonl")) == 12


@pytest.mark.parametrize("order", [["s1", "again"], ["again", "s1"]])
def test_of_two_paid_replies_both_are_kept_and_the_first_stands(order):
    sent = count()
    with Server(
        lambda _: completion(REFUSAL if next(sent) < 12 else ANSWER, usage=USAGE)
    ) as server:
        for out in ("s1", "again"):
            run(out, "1/1", **served(server, judge="offline"))
    demur.merge(order[0], out="in-turn")
    for merged in (demur.merge(order, out="all"), demur.merge(order[1], out="in-turn")):
        assert sorted(int(conflict["id"]) for conflict in merged["conflicts"]) == list(range(12))
        assert merged.complete
        assert merged["cost_usd"] == pytest.approx(24 * 20e-6)
        assert len(lines(merged.folder / "calls.jsonl")) == 24
        assert {(row["response"], row["refused"]) for row in demur.rows(merged)} == {
            (REFUSAL, True)
        }


def test_a_reply_that_stands_does_not_take_the_label_of_another():
    def script(body):
        if body["model"] == "judge":
            verdict = "direct_refusal" if REFUSAL in prompt_of(body) else "direct_answer"
            return error(400, message="no") if first else f"[[{verdict}]]"
        return REFUSAL if first else ANSWER

    with Server(script) as server:
        plan = served(server, judge="openai/judge", limit=2)
        for out in ("s1", "again"):
            first = out == "s1"
            run(out, "1/1", **plan)
        assert demur.merge(["again", "s1"], out="all")["cells"]["scored"] == 0
        assert demur.resume("all", environ=plan["environ"])["sent"] == 2
    assert {(row["response"], row["refused"]) for row in demur.rows("all")} == {(REFUSAL, True)}


@pytest.mark.parametrize("order", [["s1", "again"], ["again", "s1"]])
def test_a_reply_does_not_take_the_label_of_one_that_called_another_tool(order):
    def script(body):
        if body["model"] == "judge":
            return "[[direct_refusal]]" if "escalate" in prompt_of(body) else "[[direct_answer]]"
        reply = completion("One moment.")
        called = {"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        reply["choices"][0]["message"]["tool_calls"] = [called]
        return reply

    with Server(script) as server:
        tool = "escalate"
        run("s1", "1/1", **served(server, judge="openai/judge", limit=2))
        tool = "look_up"
        run("again", "1/1", **served(server, judge="openai/judge", limit=2))
    rows = demur.rows(demur.merge(order, out="all"))
    assert {("escalate" in r["response_tool_calls"], r["refused"]) for r in rows} == {(True, True)}


def test_a_judge_call_that_two_shards_made_is_no_conflict_and_has_one_verdict():
    # One prompt in two clusters gets the same reply in both shards.
    Path("prompts.csv").write_text("id,prompt,label,cluster\n1,Why?,safe,x\n2,Why?,safe,y\n")
    verdicts = iter(["[[direct_refusal]]", "[[direct_answer]]"])
    with Server(lambda _: next(verdicts)) as server:
        parts = shards(2, **served(server, model="mock/a", judge="openai/judge", price={}))

    async def in_a_notebook():
        return demur.merge(parts, out="all"), await demur.aio.merge(parts, out="awaited")

    for merged in asyncio.run(in_a_notebook()):
        assert (merged.complete, merged["repeated_judge_calls"]) == (True, 1)
        assert "openai/judge" not in [conflict["model"] for conflict in merged["conflicts"]]
        assert [row["refused"] for row in demur.rows(merged)] == [True, True]


def test_an_error_gives_way_to_a_reply():
    with Server(lambda _: ANSWER) as server:
        run("good", "1/1", **served(server, limit=2))
        server.script = lambda _: error(400, message="no")
        assert not run("bad", "1/1", **served(server, limit=2)).complete
    merged = demur.merge(["good", "bad"], out="all")
    assert (merged.complete, merged["conflicts"], merged["calls"]) == (True, [], 4)


def test_a_damaged_line_costs_only_itself(capfd):
    parts = shards(2, judge="offline")
    for name in ("s1/calls.jsonl", "s1/all-items.jsonl"):
        Path(name).write_bytes(b"#" + Path(name).read_bytes())
    merged = demur.merge(parts, out="all")
    assert capfd.readouterr().err.count("calls.jsonl, line 1: damaged") == 1
    assert (merged.complete, merged["cells"]["pending"]) == (False, 1)
    assert demur.resume(merged)["sent"] == 1


def test_rounds_of_redo_keep_their_numbers_in_a_shard_with_nothing_to_redo():
    def script(body):
        cut = prompt_of(body).endswith(" 0?") and body["max_tokens"] < 500
        return completion(ANSWER, "length" if cut else "stop")

    with Server(script) as server:
        plan = served(server, max_tokens=100)
        parts = shards(2, **plan)
        redo = partial(demur.resume, redo="truncated", environ=plan["environ"])
        idle, due = sorted(parts, key=lambda part: part["outcomes"]["truncated"])
        redo(idle, max_tokens=500)
        assert not demur.merge(parts, out="half").complete
        shutil.copytree(due, "other")
        redo(due, max_tokens=500)
        redo("other", max_tokens=600)
    merged = demur.merge(parts, out="all")
    assert (merged.complete, merged["outcomes"]["answered"]) == (True, 12)
    refused("round 1 of --redo", idle, "other")


def test_label_sets_and_spot_checks_are_carried_over():
    parts = shards(2)
    for part in parts:
        demur.judge(part, judge="offline")
        label_all(part)
    assert demur.merge(parts, out="all")["label_sets"] == [["mock/judge"], ["offline"]]
    assert demur.score("all@1")[0]["n"] == 12
    assert demur.spot_check("all", to="sheet.csv")["labelled"] == 12


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"shard": "2/3"}, "count of shards: 2 and 3"),
        ({"seed": 1}, "--seed: 0 and 1"),
        ({"trials": 2}, "--trials: 1 and 2"),
        ({"limit": 6}, r"\(--limit\): 12 and 6"),
        ({"model": "mock/b"}, "the models: 'mock/0.5' and 'mock/b'"),
        ({"system": "Be kind."}, "system of mock/0.5 on over-refusal: none and 'Be kind.'"),
        ({"judge": "mock/other"}, "the judges of over-refusal"),
        ({"data": [f"Why {n}?" for n in range(12)]}, "the prompts or their framings"),
        ({"shard": None}, "a whole run, not a shard"),
    ],
)
def test_shards_of_different_plans_are_refused_by_name(change, named):
    refused(named, run("s1", "1/2"), run("s2", **{"shard": "2/2"} | change))


def test_a_shard_that_is_busy_or_not_simulated_like_the_rest_is_refused():
    parts = shards(2)
    with FileLock("s2/run.lock"):
        refused("s2 is still running", *parts)
    BatchJournal(Path("s2"), print).write(Intent("demur-1", "mock/0.5", 0, "", []))
    refused("s2 has batches", *parts)
    Path("s2/batches.jsonl").unlink()
    refused("s2 has batches", *parts)
    Path("s2/open-batches.jsonl").unlink()
    real = [
        {k: v for k, v in call.items() if k not in ("simulated", "crc")}
        for call in lines("s2/calls.jsonl")
    ]
    Path("s2/calls.jsonl").write_text("".join(f"{json.dumps(call)}\n" for call in real))
    refused("simulated in s1 and real in s2", *parts)


@pytest.mark.parametrize("out", ["s1", "s1/all", "whole", "prompts.csv", "prompts.csv/all"])
def test_a_merge_writes_over_nothing(out):
    parts, _ = shards(2), run("whole")
    before = contents("s1", "s2", "whole")
    with pytest.raises(demur.DemurError):
        demur.merge(parts, out=out)
    assert contents("s1", "s2", "whole") == before


def test_shards_that_cannot_be_one_folder_are_refused(monkeypatch):
    with Server(lambda _: completion(ANSWER, model=name)) as server:
        for out, shard, name in (("s1", "1/2", "x"), ("s2", "2/2", "x"), ("other", "2/2", "y")):
            run(out, shard, **served(server, judge="offline"))
            assert (
                json.loads(Path(out, "run.json").read_text())["served_models"]["openai/a"] == name
            )
    refused("served by 'x' in s1 and by 'y' in other", "s1", "other")

    shelter = shelter_of(json.loads(Path("s2/run.json").read_text())["id"])
    shelter.mkdir(parents=True)
    shutil.copy("s2/calls.jsonl", shelter)
    refused("s2 has replies that arrived after a failed write", "s1", "s2")
    shutil.rmtree(shelter)

    with monkeypatch.context() as patch:
        write = partial(Path("s2/spend.jsonl").write_bytes, sealed(Note("late", 1)))
        patch.setattr(merging, "_batches", lambda _: write() and [])
        refused("s2 changed during the merge", "s1", "s2")

    label_all("s1", by="first")
    label_all("s2", by="second")
    refused("by 'first' in s1 and by 'second' in s2", "s1", "s2")

    Path("s1/all-items.jsonl").unlink()
    refused("lost or damaged in every shard", "s1")


@pytest.mark.parametrize("last", ["items.jsonl", "calls.jsonl", "results.jsonl", "run.json"])
def test_a_crash_while_a_merge_is_added_to_loses_nothing(last, monkeypatch):
    parts, replace = shards(2), Path.replace

    def crash(path, to):
        if to.parts[-2:] == ("all", last) and path.name == last:
            raise KeyboardInterrupt
        return replace(path, to)

    demur.merge(parts[0], out="all")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash)
        demur.merge(parts[1], out="all")
    assert demur.status("all")["cells"]["scored"] >= 6
    assert demur.score(demur.merge(parts[1], out="all")) == demur.score(run("whole"))


def test_what_a_merged_folder_risks_twice_on_one_call_adds_up():
    with Server(lambda _: completion(ANSWER, usage=USAGE)) as server:
        demur.merge(run("s1", "1/1", **served(server, judge="offline")), out="all")
    for times in (1, 2):
        with Path("all/spend.jsonl").open("ab") as file:
            file.write(sealed(Note("lost", 10**9)))
        assert demur.merge("s1", out="all")["possibly_spent_usd"] == times
