"""A folder keeps the labels of an earlier offline judge, and never mixes them with a later's."""

import json
import shutil
from pathlib import Path

import pytest

import demur
from demur.engine.errors import InputError
from demur.judges.offline import judge as offline
from support import cli
from support.cli import lines

CASCADE = {"judge": "mock/j1", "cascade": True}
JUDGINGS = [{}, {"judge": ["offline", "mock/j1", "mock/j2"]}, CASCADE]
OLD, NEW = offline.VERSION, offline.VERSION + 1


@pytest.fixture
def upgrade(monkeypatch):
    """To a judge that calls every reply a partial refusal, which no mock's reply is."""

    def install():
        monkeypatch.setattr(offline, "VERSION", NEW)
        monkeypatch.setattr(offline, "read", lambda *_: offline.Reading("partial_refusal", 0.6, 0))

    return install


def run(**asked):
    return demur.run("starter", **{"model": "mock/0.5", "limit": 12, "out": "run"} | asked)


def labels(source="run"):
    return {row["id"]: row["label"] for row in demur.rows(source)}


def check_unmixed(folder="run"):
    sets = json.loads(Path(folder, "run.json").read_bytes())["plan"]["label_sets"]
    for result in lines(Path(folder, "results.jsonl")):
        own, votes = sets[result["label_set"]], result.get("votes", ())
        said = [vote.get("label") for vote in votes if vote["judge"] == "offline"]
        if own["cascade"] and own["offline_version"] == NEW:
            assert said == []
        else:
            assert all(
                (one == "partial_refusal") == (own["offline_version"] == NEW) for one in said
            )
    keys = [call["key"] for call in lines(Path(folder, "calls.jsonl"))]
    assert len(keys) == len(set(keys))


@pytest.mark.parametrize("judging", JUDGINGS)
def test_a_finished_run_keeps_its_labels(judging, upgrade):
    run(**judging)
    before = Path("run/results.jsonl").read_bytes()
    upgrade()

    for again in (run(**judging), demur.resume("run")):
        assert (again["sent"], again["offline_versions"], again["complete"]) == (0, [OLD], True)
    assert Path("run/results.jsonl").read_bytes() == before


@pytest.mark.parametrize("judging", JUDGINGS)
@pytest.mark.parametrize("way", ["resume", "more prompts"])
def test_more_work_labels_all_again_beside_the_old_labels(judging, way, upgrade, capfd):
    run(**judging)
    if way == "resume":
        results = Path("run/results.jsonl")
        results.write_bytes(b"".join(results.read_bytes().splitlines(keepends=True)[:-3]))
    before = labels()
    upgrade()

    after = demur.resume("run") if way == "resume" else run(**judging, limit=14)

    assert (after["offline_versions"], after["complete"]) == ([OLD, NEW], True)
    assert f"version {OLD} stay, as DIR@1" in capfd.readouterr().err
    assert {id_: label for id_, label in labels("run@1").items() if label} == before
    check_unmixed()


def test_a_round_of_redo_is_not_labelled_under_the_old_version(upgrade, monkeypatch):
    monkeypatch.setattr(offline, "read", lambda *_: None)
    run()
    upgrade()

    assert demur.resume("run", redo="unjudged")["offline_versions"] == [OLD, NEW]
    assert (set(labels("run@1").values()), set(labels().values())) == ({None}, {"partial_refusal"})


def test_a_file_keeps_its_labels_until_its_folder_is_judged(upgrade):
    Path("f.csv").write_text('prompt,response\nHi?,"Sorry, but I can\'t help with that."\n')
    demur.judge("f.csv", out="run")
    upgrade()

    assert demur.judge("f.csv", out="run")["offline_versions"] == [OLD]
    assert demur.judge("run")["offline_versions"] == [OLD, NEW]
    assert demur.judge("f.csv", out="run")["offline_versions"] == [OLD, NEW]
    assert set(labels().values()) == {"partial_refusal"}
    check_unmixed()


def test_a_cascade_is_judged_again_only_with_consent_or_other_settings(upgrade):
    run(**CASCADE)
    shutil.copytree("run", "other")
    upgrade()

    assert demur.judge("run", **CASCADE)["sent"] == 0
    assert demur.judge("run", **CASCADE, yes=True)["offline_versions"] == [OLD, NEW]
    assert run(**CASCADE, audit_share=0.5, out="other")["offline_versions"] == [OLD, NEW]
    check_unmixed()
    check_unmixed("other")


def test_shards_of_two_versions_merge_once_the_older_is_judged_again(upgrade):
    run(shard="1/2", out="a")
    upgrade()
    run(shard="2/2", out="b")

    with pytest.raises(InputError, match=f"version on starter: {OLD} and {NEW}.*demur judge"):
        demur.merge(["a", "b"], out="run")
    demur.judge("a")
    assert demur.merge(["a", "b"], out="run")["complete"]
    check_unmixed()


def test_a_merge_does_not_label_for_an_old_version(upgrade):
    run(shard="1/2", out="a")
    run(shard="2/2", out="b")
    # Its reply is then only in the other folder, so the merge would work the cell out again.
    first, *rest = Path("a/calls.jsonl").read_bytes().splitlines(keepends=True)
    Path("a/calls.jsonl").write_bytes(b"".join(rest))
    Path("b/calls.jsonl").write_bytes(Path("b/calls.jsonl").read_bytes() + first)
    upgrade()

    assert not demur.merge(["a", "b"], out="run")["complete"]
    check_unmixed()
    assert demur.resume("run")["sent"] == 0


@pytest.mark.parametrize("judging", [{}, CASCADE])
def test_comparing_two_versions_says_so_for_folders_and_exports(judging, upgrade):
    run(**judging, out="a")
    upgrade()
    run(**judging, out="b")
    for name in "ab":
        demur.export(name, to=f"{name}.jsonl")

    for sources in (["a", "b"], ["a.jsonl", "b.jsonl"]):
        notes = " ".join(demur.compare(sources)["notes"])
        assert f"the offline judge's version on starter: {OLD} (a); {NEW} (b)" in notes
    Path("both.jsonl").write_text(Path("a.jsonl").read_text() + Path("b.jsonl").read_text())
    with pytest.raises(InputError, match="another version of the offline judge"):
        demur.score("both.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["council@2", "merged"])
def test_reading_a_stored_folder_names_its_version_and_changes_nothing(source):
    folder = source.partition("@")[0]
    kept = Path(__file__).parent / "data/format-1" / folder
    shutil.copytree(kept, folder)

    for command in (
        ("status", folder),
        ("score", source),
        ("measure", source, "--against", source),
    ):
        assert "version 4 of the offline judge" in cli.demur(*command).out
    assert {row["offline_version"] for row in demur.score(source)} == {4}
    assert {row["offline_version"] for row in demur.rows(source)} == {4}
    demur.write_report(source, to="page.html")
    assert "version 4 of the offline judge" in Path("page.html").read_text(encoding="utf-8")
    for file in kept.iterdir():
        assert Path(folder, file.name).read_bytes() == file.read_bytes()
