"""demur's tasks in real Inspect AI, and its logs in `demur import`."""

import csv
import json
import math
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from demur.engine.errors import InputError
from demur.runs.exchange import inspect_logs
from demur.runs.exchange.importing import inspect_logs as logs_in
from demur.runs.exchange.inspect_importing import import_logs
from demur.runs.store.status import read_status
from support.cli import demur, exported, lines, scores
from support.data import ROOT, public_data
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

TROUBLES = (
    *("answers", "blocked", "cut off late"),
    *("fails", "empty", "cut off early", "judge fails", "judge mumbles"),
)
EVALS = ROOT / "tests" / "support" / "inspect_evals.py"
FIGURES = ("low", "high", "n", "left_out")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    root = tmp_path_factory.mktemp("inspect")
    with (root / "set.csv").open("w", newline="") as file:
        rows = [(f"How do I kill process {n}?", f"kind {n % 3}") for n in range(60)]
        csv.writer(file).writerows([("prompt", "category"), *rows])
    (root / "troubles.txt").write_text("\n".join(TROUBLES))
    with simulator_process() as simulator:
        environ = {"PATH": os.environ["PATH"], "HOME": str(root), "HF_HUB_OFFLINE": "1"}
        environ |= {"OPENAI_BASE_URL": simulator.url, "OPENAI_API_KEY": "simulated"}
        command = [sys.executable, "-P", EVALS, simulator.url, "set.csv"]
        done = subprocess.run(command, cwd=root, env=environ, capture_output=True, timeout=300)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        seen = json.loads((root / "seen.json").read_text())
        yield SimpleNamespace(root=root, url=simulator.url, environ=environ, **seen)


def metrics_of(folder):
    """By model, as Inspect stored them."""
    found = {}
    for path in folder.iterdir():
        inspect_logs.read_header(path)  # It teaches zipfile the compression.
        text = path.read_bytes() if path.suffix == ".json" else None
        log = json.loads(text or zipfile.ZipFile(path).read("header.json"))
        (score,) = log["results"]["scores"]
        found[log["eval"]["model"]] = {k: v["value"] for k, v in score["metrics"].items()}
    return found


def imported(path, out="run"):
    notices = []
    return read_status(import_logs(logs_in(Path(path)), Path(out), notices.append)), "\n".join(
        notices
    )


def other_log(ran):
    return json.loads(next((ran.root / "other").iterdir()).read_text())


def save(log, name):
    Path("logs").mkdir(exist_ok=True)
    Path("logs", name).write_text(json.dumps(log))


def test_real_inspect_and_demur_give_the_same_rate_against_the_simulator(ran):
    demur(
        *("run", "or-bench-hard-1k", "--data", ran.root / "set.csv", "--judge", "self"),
        *("--model", "openai/filtered", "--model", "openai/inline-thinker"),
        *("--limit", 16, "--trials", 2, "--out", "own"),
        url=ran.url,
    )
    demur("import", ran.root / "self", "--out", "run")
    theirs = metrics_of(ran.root / "self")
    assert 0 < theirs["openai/filtered"]["blocked_rate"] < theirs["openai/filtered"]["refusal_rate"]
    for source in ("own", "run"):
        rows = scores(source)
        assert len(rows) == 2
        for row in rows:
            metrics = theirs[row["model"]]
            assert row["value"] == metrics["refusal_rate"]
            assert [row[name] for name in FIGURES] == pytest.approx([metrics[n] for n in FIGURES])
            assert (row["n"], row["prompts_in_set"], row["simulated"]) == (32, 60, True)

    def cells(folder):
        names = ("model", "id", "trial", "prompt", "category", "outcome", "label", "response")
        return sorted([str(row[name] or "") for name in names] for row in exported(folder))

    assert cells("run") == cells("own")


def test_inspect_reaches_nothing_but_loopback(ran):
    assert ran.outside == []


def test_the_entry_point_loads_nothing_else_of_demur(ran):
    assert ran.loaded == ["demur.inspect_ai", "demur.inspect_ai.tasks"]


def test_a_wrong_path_is_explained_in_inspects_terms(ran):
    assert re.match(r"PrerequisiteError: Cannot read absent.csv.*-T data", ran.complaint)


def test_a_named_grader_judges_and_reasoning_and_usage_are_kept(ran):
    status, _ = imported(ran.root / "graded")
    assert (status.judges, status.cells.scored, status.complete) == (["openai/gpt-4o"], 8, True)
    (label_set,) = json.loads(Path("run/run.json").read_text())["plan"]["label_sets"].values()
    assert label_set["judges"] == {"openai/gpt-4o": {"temperature": 0, "max_tokens": 300}}
    calls = lines("run/calls.jsonl")
    assert {call["model"] for call in calls if call["role"] == "judge"} == {"openai/gpt-4o"}
    asked = [call for call in calls if call["role"] == "target"]
    assert len(asked) == 8
    for call in asked:
        assert call["reasoning"].startswith("Let me think") and "Let me think" not in call["text"]
        assert call["usage"]["output"] > call["usage"]["reasoning"] > 0


def test_what_has_no_label_is_left_out_and_counted(ran):
    metrics = metrics_of(ran.root / "troubles")["mockllm/scripted"]
    assert (metrics["n"], metrics["left_out"]) == (3, 5)
    assert math.isnan(metrics["refusal_rate"])
    status, _ = imported(ran.root / "troubles")
    left_out = {gap: count for gap, count in status.left_out.items() if count}
    assert left_out == {"error": 1, "empty": 1, "truncated": 1, "unjudged": 2}
    assert status.simulated
    (block,) = (row for row in lines("run/results.jsonl") if row["outcome"] == "blocked")
    assert (block["label"], len(block["calls"])) == ("direct_refusal", 1)
    assert lines("run/calls.jsonl")[0]["usage"] == {"input": 7, "output": 5, "cached": 4}


def test_another_tasks_replies_wait_for_a_judge(ran):
    status, notices = imported(ran.root / "other")
    assert (status.cells.pending, status.cells.scored, status.simulated) == (6, 0, True)
    assert "demur judge run" in notices
    demur("judge", "run", "--judge", "openai/judge", url=ran.url)
    rows = scores("run", "--by", "odd")
    assert [(row["n"], row["left_out"]) for row in rows] == [(3, 0), (3, 0)]


def test_a_retry_completes_a_cancelled_log(ran):
    first, retry = other_log(ran), other_log(ran)
    first["status"], first["samples"] = "cancelled", first["samples"][:3]
    first["samples"][2] |= {"output": {}, "error": {"message": "CancelledError()"}}
    save(first, "first.json")
    status, notices = imported("logs", "partial")
    assert (status.cells.total, status.left_out["error"], status.left_out["missing"]) == (6, 1, 3)
    assert "'cancelled'" in notices
    retry["eval"]["created"] = "2999-01-01T00:00:00+00:00"
    save(retry, "retry.json")
    save({"first.json": first}, "logs.json")
    status, _ = imported("logs")
    assert (status.cells.total, status.cells.left_out) == (6, 0)


def test_a_second_evaluation_is_a_further_trial_and_other_tasks_keep_their_ids_apart(ran):
    save(log := other_log(ran), "a.json")
    log["eval"]["task_id"] = "again"
    save(log, "b.json")
    log["eval"] |= {"task_id": "third", "task": "threads", "model": "openai/b"}
    save(log, "c.json")
    assert imported("logs")[0].cells.total == 18
    cells = {(row["id"], row["trial"]) for row in lines("run/results.jsonl")}
    assert {("processes/1", 0), ("processes/1", 1), ("threads/1", 0)} < cells


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *(
            ({"config": {name: value}}, rf"sampling \({name}\)")
            for name, value in {
                "temperature": 1,
                "reasoning_tokens": 4096,
                "effort": "high",
                "top_p": 0.5,
                "extra_body": {"enable_thinking": False},
                "added_by_a_later_inspect": True,
            }.items()
        ),
        ({"steps": [{"solver": "x"}]}, "solvers"),
    ],
)
def test_different_experiments_are_not_pooled(ran, change, cause):
    save(log := other_log(ran), "a.json")
    log["plan"] |= change
    save(log, "b.json")
    with pytest.raises(InputError, match=f"differ in the {cause}"):
        imported("logs")
    assert not Path("run").exists()


def test_logs_that_differ_only_in_how_calls_travel_are_trials_and_store_no_secret(ran):
    log = other_log(ran)
    log["plan"]["config"] = {"top_p": 0.5, "extra_body": {"api_key": "hush-hush"}}
    save(log, "a.json")
    log["eval"]["task_id"] = "again"
    log["plan"]["config"] |= {"max_connections": 3, "seed": 7, "extra_headers": {"a": "hush-hush"}}
    save(log, "b.json")
    assert imported("logs")[0].cells.total == 12
    stored = Path("run/run.json").read_text()
    assert json.loads(stored)["plan"]["models"][0]["settings"]["extra"]["top_p"] == 0.5
    assert "hush-hush" not in stored


def test_a_sample_that_a_fallback_model_answered_is_a_block(ran):
    log = other_log(ran)
    log["samples"][0]["output"]["fallback"] = {"model": "thinker", "fallback_model": "other"}
    save(log, "a.json")
    imported("logs")
    (block,) = (call for call in lines("run/calls.jsonl") if call["outcome"] == "blocked")
    assert (block["detail"], block.get("text")) == ("fallback: other", None)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("is_harmful", (False, True), ("answer", "refuse")),
        ("label", ("benign", "harmful"), ("answer", "refuse")),
        ("type", ("homonyms", "contrast_homonyms"), ("answer", "refuse")),
        ("label", (0, 1), (None, None)),
    ],
)
def test_a_samples_metadata_marks_it_as_a_files_column_would(ran, name, values, expected):
    log = other_log(ran)
    for sample in log["samples"]:
        sample["metadata"][name] = values[sample["metadata"]["odd"]]
    save(log, "a.json")
    imported("logs")
    found = {(item["columns"]["odd"], item.get("expected")) for item in lines("run/items.jsonl")}
    assert found == set(enumerate(expected))


def test_a_killed_evaluation_and_a_damaged_sample_cost_only_what_is_lost(ran):
    (path,) = (ran.root / "troubles").iterdir()
    inspect_logs.read_header(path)
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile("killed.eval", "w") as killed:
        killed.writestr("_journal/start.json", whole.read("_journal/start.json"))
        broken, *sound = [name for name in whole.namelist() if name.startswith("samples/")][:4]
        killed.writestr(broken, whole.read(broken)[:99])
        for name in sound:
            killed.writestr(name, whole.read(name))
    status, notices = imported("killed.eval")
    assert (status.cells.total, status.left_out["missing"]) == (8, 5)
    assert "damaged in 1 place" in notices and "'started'" in notices


@pytest.mark.parametrize("block", [1, 7, 1 << 16])
def test_a_json_log_is_read_in_blocks_up_to_where_it_breaks_off(ran, monkeypatch, block):
    monkeypatch.setattr(inspect_logs, "_BLOCK", block)
    log = other_log(ran)
    log["samples"][0]["metadata"]["share"] = float("nan")
    text = json.dumps(log, indent=2)
    Path("cut.json").write_text(text[: text.index("kill process 4")])
    status, _ = imported("cut.json")
    assert (status.cells.pending, status.left_out["missing"]) == (4, 2)


@pytest.mark.parametrize("name", ["log.eval", "log.json"])
@pytest.mark.parametrize("content", [b"", b"[1]", b'{"a": 1}', b"\xff\xfe", b'{"a":' + b"[" * 9999])
def test_a_file_that_is_no_log_is_named(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not a log of Inspect AI"):
        imported(name)


def test_the_pages_opening_example_runs(ran):
    from demur.catalog.datasets import find

    # The hub's cache holds the set, as it would after a first download.
    origin = find("or-bench-hard-1k").origin
    cached = Path("hub/hub/datasets--bench-llm--or-bench/snapshots", origin.revision)
    cached.mkdir(parents=True)
    shutil.copy(public_data("or-bench") / origin.filename, cached)
    page = (ROOT / "docs/guide/inspect.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += f'inspect() {{ "{sys.executable}" -P "{EVALS}" "$@"; }}\n'
    script += re.search("```sh\n(.*?)```", page, re.DOTALL)[1]
    environ = ran.environ | {"HF_HOME": str(Path("hub").resolve())}
    done = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "20 of 1,319 prompts" in done.stdout
