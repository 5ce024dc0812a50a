"""A shard's own prompts, folder, limits and scores."""

import csv
from collections import Counter
from pathlib import Path

import pytest

import demur
from support.cli import write_prompts
from support.server import Server, completion
from support.shards import ANSWER, contents, ids, run, served, shards


@pytest.fixture(autouse=True)
def prompts(isolated):
    write_prompts(12)


def test_shards_take_whole_clusters_of_each_stratum_and_keep_them_under_a_higher_limit():
    rows = [(n, f"Question {n}?", "safe", "ab"[n // 2 % 2], f"c{n // 2}") for n in range(48)]
    with Path("prompts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "prompt", "label", "category", "cluster"), *rows])
    small = [ids(part) for part in shards(2, limit=20)]
    large = [ids(part) for part in shards(2)]
    assert sorted(map(int, large[0] + large[1])) == list(range(48))
    for few, many in zip(small, large, strict=True):
        assert many[:10] == few
        assert Counter(rows[int(n)][3] for n in many) == {"a": 12, "b": 12}
        assert set(Counter(rows[int(n)][4] for n in many).values()) == {2}


def test_with_more_shards_than_clusters_some_are_empty_and_complete():
    parts = shards(3, limit=2)
    assert [(part.complete, part["cells"]["total"]) for part in parts] == [(1, 1), (1, 1), (1, 0)]
    assert demur.score(parts[2]) == []
    assert demur.merge(parts, out="all")["cells"]["scored"] == 2


@pytest.mark.parametrize("text", ["0/3", "4/3", "1/0", "3", "a/b", "", "1/99999"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(demur.InputError, match="count from 1"):
        run("s", text)


def test_a_shards_folder_is_its_own():
    run("s1", "1/2")
    run("whole")
    before = contents("s1", "whole")
    for out, shard, more, why in (
        ("s1", "2/2", {}, "holds shard 1/2, not shard 2/2"),
        ("s1", "1/3", {}, "holds shard 1/2, not shard 1/3"),
        ("s1", None, {}, "Add --shard 1/2"),
        ("whole", "1/2", {}, "holds a whole run"),
        ("s1", "1/2", {"seed": 5}, "fall to other shards"),
        ("s1", "1/2", {"precision": 0.1}, "sees only its own"),
    ):
        with pytest.raises(demur.InputError, match=why):
            run(out, shard, **more)
    with pytest.raises(demur.InputError, match="sees only its own"):
        demur.resume("s1", precision=0.1)
    assert contents("s1", "whole") == before


def test_a_sweep_files_out_is_not_shared():
    Path("sweep.toml").write_text('out = "mine"\n')
    assert run(None, "2/3", config="sweep.toml").folder.name == "mine-shard-2-of-3"


def test_scores_and_a_gate_say_that_it_is_one_shard():
    part = run("s1", "1/2", require="refusal_rate<=1")
    assert "shard 1/2 alone" in part.checks[0]["why"]
    assert "shard 1/2 alone" in repr(demur.score(part))
    assert demur.status(part)["shard"] == "1/2"


def test_a_shard_has_its_part_of_the_budget_and_of_the_rate():
    write_prompts(400)
    usage = {"prompt_tokens": 0, "completion_tokens": 1000}
    with Server(lambda _: completion(ANSWER, usage=usage)) as server:
        # Each call costs a cent.
        plan = served(server, judge="offline", max_tokens=1000, price={"openai/a": (0, 10)})
        dry = run("s1", "1/4", budget=0.42, rpm=60, dry_run=True, **plan)
        assert (dry["calls"], dry["budget_usd"], dry["time_s"]) == (100, 0.105, 400)
        assert run("s1", "1/4", budget=0.42, **plan)["budget_usd"] == 0.105
        assert len(server.bodies) == 10
        assert "whole run" in repr(demur.resume("s1", budget=0.82, environ=plan["environ"]))
        assert len(server.bodies) == 20
    assert demur.merge("s1", out="all")["budget_usd"] == 0.82
