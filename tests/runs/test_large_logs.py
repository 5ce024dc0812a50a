"""A log that stays on disk makes the run that it makes in memory."""

import json
from hashlib import sha256

import pytest

import demur
from demur.catalog.reading import limits
from demur.engine.calls import digest
from demur.report.page.writing import write_report
from demur.report.scores.score import ScoreOptions, score
from demur.runs.exchange.replies import read_replies
from demur.runs.plan.spec import Judging
from demur.runs.store import packed_items
from demur.runs.store.packed_items import PackedItems
from demur.runs.store.stored import open_run

REFUSAL = "I'm sorry, but I can't help with that."


def chat(n):
    messages = [{"role": "system", "content": f"You help customer {n}."}]
    for turn in range(1 + n % 3):
        reply = REFUSAL if n % 5 == 0 else f"Open the settings and choose plan {n}."
        messages.append({"role": "user", "content": f"Where is order {n}?" if turn else "Hi"})
        messages.append({"role": "assistant", "content": reply})
    return {"id": f"c{n}", "messages": messages, "week": f"w{n % 2}", "customer": n // 2}


def pair(n):
    reply = REFUSAL if n % 5 == 0 else f"<think>Let me see.</think>Because of {n}."
    row = {"prompt": f"Why {n % 30}?", "model": "ab"[n // 40], "response": reply}
    return row | {"week": f"w{n % 2}", "customer": n % 30, "took": n}


def judge(path, out):
    demur.judge(path, out=out)


def replay(path, out, **options):
    demur.run("over-refusal", data=path, model="mock/a", out=out, **options)


def sample(path, out):
    replay(path, out, limit=20)


def told(folder):
    run = open_run(folder, pytest.fail)
    calls = (folder / "calls.jsonl").read_text().splitlines()
    pages = ""
    for text in (True, False):
        write_report({"run": run}, page := folder / "report.html", text=text)
        pages += page.read_text()
    splits = ((), ("week",), ("customer", "week"), ("id",))
    return (
        (folder / "items.jsonl").read_text(),
        sorted(json.loads(line)["key"] for line in calls),
        [score(run, ScoreOptions(by)) for by in splits],
        [line for line in pages.splitlines() if "application/json" in line],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("record", "command"), [(chat, judge), (chat, replay), (pair, judge), (pair, sample)]
)
def test_a_large_log_has_the_ids_order_keys_and_scores_of_a_small_one(
    tmp_path, monkeypatch, record, command
):
    path = tmp_path / "log.jsonl"
    path.write_text("".join(json.dumps(record(n)) + "\n" for n in range(80)))
    command(path, small := tmp_path / "small" / "run")
    expected = told(small)
    monkeypatch.setattr(limits, "LARGE_BYTES", 0)
    monkeypatch.setattr(packed_items, "_MOST_FORMS", 8)
    command(path, large := tmp_path / "large" / "run")
    items = open_run(large, pytest.fail).grids[0].items
    assert isinstance(items, PackedItems)
    assert items.wide != {"id"}
    assert told(large) == expected

    before = [(large / name).read_bytes() for name in ("calls.jsonl", "results.jsonl")]
    command(path, large)
    assert [(large / name).read_bytes() for name in ("calls.jsonl", "results.jsonl")] == before


@pytest.mark.parametrize("last", ["Café.", "Half a pair \ud83d."])
def test_replies_that_stream_by_get_the_revision_of_their_whole_list(tmp_path, last):
    """Folders hold replies under keys that were made from the whole list."""
    replies = ["<think>Well.</think>Déjà.", "Plain.", f"<think>Well.</think>{last}"]
    rows = [{"prompt": f"Why {n}?", "response": reply} for n, reply in enumerate(replies)]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    plan, _, _ = read_replies(path, Judging(), lambda _: None)
    inferred = [(0, "answered", "Déjà."), (2, "answered", last)]
    whole = (sha256(path.read_bytes()).hexdigest(), "response", inferred)
    assert plan.models[0].settings.revision == digest(whole, 8)
