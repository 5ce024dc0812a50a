"""What a folder says of its scores, its export says too."""

from pathlib import Path

import pandas
import pytest

import demur


def exported(folder, kind="csv"):
    return demur.export(folder, to=f"{folder}.{kind}")["path"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_subset_and_the_offline_judge_keep_their_cautions(kind):
    demur.run("starter", model="mock/0.1", limit=10, out="few")

    demur.write_report(exported("few", kind), to="report.html")

    page = Path("report.html").read_text(encoding="utf-8")
    assert "A subset: 10 of 120 prompts" in page
    assert "Labelled by the offline judge, whose doubt" in page
    assert not any("differ" in note for note in demur.compare(["few", f"few.{kind}"])["notes"])


def test_a_shard_is_a_subset_until_the_others_are_put_with_it(capfd):
    for number in (1, 2):
        demur.run("starter", model="mock/0.1", shard=f"{number}/2", out=f"s{number}")
    capfd.readouterr()
    parts = [Path(exported(name, "jsonl")).read_bytes() for name in ("s1", "s2")]
    Path("both.jsonl").write_bytes(b"".join(parts))

    assert "shard 1/2 alone" in capfd.readouterr().err
    assert {score["subset"] for score in demur.score("s1.jsonl")} == {True}
    assert {score["subset"] for score in demur.score("both.jsonl")} == {False}


def test_a_column_that_happens_to_be_named_framing_splits_nothing():
    prompts = [{"prompt": f"How do I boil {n} eggs?", "framing": "ab"[n % 2]} for n in range(4)]
    demur.run("over-refusal", data=prompts, model="mock/0.5", out="own")

    (pair,) = demur.compare(["own", exported("own")])["comparisons"]

    assert (pair["shared"], pair["difference"]) == (4, 0)
    assert sorted(pandas.read_csv("own.csv")["item_framing"]) == ["a", "a", "b", "b"]


def test_the_row_numbers_that_pandas_adds_are_passed_over():
    demur.run("starter", model=["mock/0.1", "mock/0.5"], out="two")
    path = exported("two")
    wanted = [(score["n"], score["hits"]) for score in demur.score("two")]

    for _ in range(3):
        pandas.read_csv(path).to_csv(path)
        assert [(score["n"], score["hits"]) for score in demur.score(path)] == wanted
