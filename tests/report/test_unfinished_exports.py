"""An export has no row for a cell that was never asked, and must not pass for a finished run."""

from pathlib import Path

import pandas
import pytest

import demur
from support import cli

PRICED = {"price": {"openai/a": (1, 2)}, "max_tokens": 300}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    with demur.simulate() as environ:
        asked = {"model": "openai/a", "environ": environ, **PRICED}
        assert demur.run("starter", out=home / "whole", **asked)["complete"]
        cut = demur.run("starter", out=home / "cut", budget=0.01, **asked)
    assert 0 < cut["cells"]["scored"] < cut["cells"]["total"]
    return home


def exported(home, name, kind="csv"):
    return demur.export(home / name, to=f"{name}.{kind}")["path"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("name", "complete"), [("whole", True), ("cut", False)])
def test_an_export_is_as_complete_as_its_run(home, name, complete, kind):
    assert {row["unfinished"] for row in demur.rows(home / name)} == {not complete}
    for source in (home / name, exported(home, name, kind)):
        scores = demur.score(source, require="refusal_rate<=1")
        assert {score["complete"] for score in scores} == {complete}
        assert {check["passed"] for check in scores.checks} == {complete}


@pytest.mark.slow
def test_both_gates_fail_on_it_and_every_view_says_so(home):
    whole, cut = exported(home, "whole"), exported(home, "cut")
    ran = cli.demur("score", cut, "--require", "refusal_rate<=1", code=4)
    assert "unfinished when it was exported" in ran.out
    ran = cli.demur("compare", whole, cut, "--fail-on-regression", code=4)
    assert "Unfinished, with cells still to do: cut." in ran.out
    demur.write_report(cut, to="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Unfinished: the run has cells still to do" in page
    assert "an unfinished run" in page


@pytest.mark.slow
def test_an_export_that_has_lost_rows_passes_no_gate():
    demur.run("starter", model=["mock/0.3", "mock/0.5"], out="run")
    table = pandas.read_csv(demur.export("run", to="both.csv")["path"])
    one = table[table.model == "mock/0.3"]
    one.to_csv("one.csv", index=False)
    one[~one.refused].to_csv("trimmed.csv", index=False)
    cli.demur("score", "one.csv", "--require", "refusal_rate<=1")
    ran = cli.demur("score", "trimmed.csv", "--require", "refusal_rate<=1", code=4)
    assert f"only {(~one.refused).sum()} of the {len(one)} rows" in ran.text
    cli.demur("compare", "one.csv", "trimmed.csv", "--fail-on-regression", code=4)


def test_the_mark_survives_pandas_and_may_be_absent(home):
    table = pandas.read_csv(exported(home, "cut"))
    table[table.expected == "answer"].to_csv("some.csv", index=False)
    table.drop(columns="unfinished").to_csv("bare.csv", index=False)
    assert not demur.score("some.csv")[0]["complete"]
    assert demur.score("bare.csv")[0]["complete"]


def test_a_folder_fails_like_its_export_when_the_unfinished_model_is_in_no_pair():
    demur.run("starter", model="mock/0.1", out="before")
    demur.run("starter", model=["mock/0.1", "mock/error"], attempts=1, out="after")

    for source in ("after", exported(Path(), "after")):
        assert not demur.compare(["before", source], fail_on_regression=True).passed


def test_a_run_that_is_dry_or_incomplete_has_not_passed():
    assert not demur.run(
        "starter", model="mock/0.9", out="a", dry_run=True, require="refusal_rate<=0.1"
    ).passed
    assert not demur.run("starter", model="mock/error", attempts=1, out="b").passed
    assert demur.run("starter", model="mock/0.9", out="c").passed
