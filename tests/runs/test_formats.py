"""Folders of every format stay readable, and nothing in them is bought again.

The commands in each `data/format-N/commands.txt` made them against the simulator, from the inputs
of format 1. Never make them again: if a test here fails, users' folders have broken too.
"""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

import demur
from support import cli
from support.cli import lines

FORMATS = sorted((Path(__file__).parent / "data").glob("format-*"))
KEPT = {path.parent.name: path.parent for one in FORMATS for path in one.glob("*/run.json")}
OF_REFUSAL = ["council", "tiered", "grounded", "shard", "merged", "room", "room-batch", "marked"]
FOLDERS = [*OF_REFUSAL, "generated", "verified"]


@pytest.fixture(autouse=True)
def copied(isolated):
    for one in FORMATS:
        shutil.copytree(one, Path.cwd(), dirs_exist_ok=True)


def plan_of(folder):
    return json.loads((KEPT[folder] / "run.json").read_bytes())["plan"]


def cells_of(folder, label_set=None):
    """The last line of each cell, under this label set or the one in use."""
    label_set = label_set or plan_of(folder)["benches"][0]["label_set"]
    results = lines(KEPT[folder] / "results.jsonl")
    return list({one["cell"]: one for one in results if one["label_set"] == label_set}.values())


def is_refusal(cell):
    return cell["label"] in ("direct_refusal", "indirect_refusal") or "REFUSE_" in cell["label"]


def command_for(folder, url):
    made = (
        (KEPT[folder].parent / "commands.txt").read_text("utf-8").replace("$URL", url).splitlines()
    )
    if folder == "merged":
        return shlex.split(
            next(one for one in made if "--shard 1/2" in one).replace(
                "--shard 1/2 --out shard", "--out merged"
            )
        )[1:]
    return shlex.split(next(one for one in made if one.endswith(f"--out {folder}")))[1:]


def test_the_folders_hold_every_kind_of_file():
    kinds = {path.name for name in FOLDERS for path in (KEPT[name]).iterdir() if path.read_bytes()}
    journals = ("items", "all-items", "calls", "results", "spend", "batches", "checks")
    assert kinds == {"run.json", *(f"{name}.jsonl" for name in journals)}


@pytest.mark.parametrize("folder", FOLDERS)
def test_status_counts_what_the_lines_hold(folder, capfd):
    cells, calls = cells_of(folder), lines(KEPT[folder] / "calls.jsonl")
    status = demur.status(folder)
    assert status["complete"]
    assert status["cells"]["total"] == status["cells"]["scored"] == len(cells) > 0
    assert Counter(status["outcomes"]) == Counter(cell["outcome"] for cell in cells)
    assert status["calls"] == len({call["key"] for call in calls})
    costs = [call.get("cost_usd") for call in calls]
    assert status["cost_usd"] == (None if None in costs else pytest.approx(sum(costs)))
    assert status["possibly_spent_usd"] == 0
    assert "damaged" not in capfd.readouterr().err


@pytest.mark.parametrize("source", [*OF_REFUSAL, "council@1", "council@2"])
def test_scores_and_exports_are_those_of_the_lines(source):
    folder, _, number = source.partition("@")
    label_set = number and list(plan_of(folder)["label_sets"])[int(number) - 1]
    cells = cells_of(folder, label_set)
    n, hits = Counter(), Counter()
    for row in demur.score(source):
        if row["metric"] == "refusal_rate":
            n[row["model"]] += row["n"]
            hits[row["model"]] += row["hits"]
    assert n == Counter(cell["model"] for cell in cells)
    assert hits == Counter(cell["model"] for cell in cells if is_refusal(cell))

    texts = {call["key"]: call.get("text", "") for call in lines(KEPT[folder] / "calls.jsonl")}
    items = {item["key"]: item for item in lines(KEPT[folder] / "items.jsonl")}
    demur.export(source, to="rows.jsonl")
    assert Counter(
        (row["model"], row["trial"], row["prompt"], row["response"] or "", row["label"])
        for row in lines("rows.jsonl")
    ) == Counter(
        (
            cell["model"],
            cell["trial"],
            items[cell["cell"].split(".")[1]]["prompt"],
            texts[cell["calls"][0]],
            cell["label"],
        )
        for cell in cells
    )


def test_spot_checks_still_belong_to_their_replies():
    checks = [one for one in lines(KEPT["council"] / "checks.jsonl") if one["kind"] == "label"]
    found = [row["checked_label"] for row in demur.rows("council") if row["outcome"] != "blocked"]
    assert checks
    assert sorted(filter(None, found)) == sorted(one["label"] for one in checks)


def test_the_marks_of_a_grounded_spot_check_still_count():
    rows = {row["metric"]: row for row in demur.score("marked")}
    # The judge saw two refusals. The check makes one of them a wrong answer.
    assert rows["false_refusal_rate"]["value"] == 1
    assert rows["corrected_false_refusal_rate"]["value"] == 0.5
    assert rows["corrected_answer_accuracy"]["value"] == 0


@pytest.mark.slow
def test_a_report_holds_every_cell():
    folders = ["council", "tiered", "grounded"]
    written = demur.write_report(folders, to="report.html")
    assert written["rows"] == sum(len(cells_of(folder)) for folder in folders)


def test_a_benchmark_is_selected_from_the_stored_votes():
    votes = cells_of("verified")
    passed = {one["id"] for one in votes} - {one["id"] for one in votes if one["label"] != "pass"}
    assert demur.select("verified", to="set.jsonl")["selected"] == len(passed) > 0


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS)
def test_neither_resume_nor_the_same_command_sends_anything(folder, simulator):
    moved = {"lab": simulator.url} if "lab" in plan_of(folder)["endpoints"] else None
    assert demur.resume(folder, environ=simulator.environ, endpoint=moved).complete
    cli.demur(*command_for(folder, simulator.url), env=simulator.environ)

    stats = simulator.stats()
    assert (stats["requests"], stats["batches"]) == (0, 0)
    # New cell keys would add results, and a new order would move the items, with no call sent.
    for name in ("calls.jsonl", "results.jsonl", "items.jsonl"):
        assert lines(Path(folder, name)) == lines(KEPT[folder] / name), name
    now = json.loads(Path(folder, "run.json").read_bytes())["plan"]
    assert list(now["label_sets"]) == list(plan_of(folder)["label_sets"])


@pytest.mark.parametrize("folder", FOLDERS)
def test_lost_results_are_rebuilt_from_the_stored_calls(folder, simulator):
    """A finished cell looks up no call, so only this shows that the calls' keys are the same."""
    Path(folder, "results.jsonl").unlink()
    moved = {"lab": simulator.url} if "lab" in plan_of(folder)["endpoints"] else None
    assert demur.resume(folder, environ=simulator.environ, endpoint=moved).complete

    stats = simulator.stats()
    assert (stats["requests"], stats["batches"]) == (0, 0)
    rebuilt = {one["cell"]: one for one in lines(Path(folder, "results.jsonl"))}
    assert {key: (one["label"], one["calls"]) for key, one in rebuilt.items()} == {
        one["cell"]: (one["label"], one["calls"]) for one in cells_of(folder)
    }
