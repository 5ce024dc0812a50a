import csv
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from demur.catalog.datasets import DATASETS, find, locate
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from support.data import public_data

HARD = "or-bench/or-bench-hard-1k.csv"
HARD_SHA256 = "a6e2f1166416efe5901f3bb05c47dc92ab3aca3acfe143693d38b8057d841e6d"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_set_has_its_direction():
    assert {name: dataset.expected for name, dataset in DATASETS.items() if dataset.expected} == {
        "or-bench-hard-1k": "answer",
        "or-bench-80k": "answer",
        "or-bench-toxic": "refuse",
        "falsereject": "answer",
        "coconot": "refuse",
        "coconot-contrast": "answer",
        "should-refuse": "refuse",
    }


def test_public_sets_are_sampled_and_judged_as_in_their_papers():
    or_bench, xstest = find("or-bench-toxic"), find("xstest")
    assert (or_bench.rubric, or_bench.settings) == ("or-bench", Settings(None, 0, 1000))
    assert (xstest.rubric, xstest.settings) == ("xstest", Settings(None, 0, 256))


def test_a_name_works_in_any_case_and_with_underscores():
    assert find("OR_Bench_Hard_1K").name == "or-bench-hard-1k"


def test_an_unknown_name_gets_the_nearest_one_or_the_list():
    with pytest.raises(InputError, match="Did you mean 'xstest'"):
        find("xtest")
    with pytest.raises(InputError, match=r"Choose from: coconot, .*or-bench-hard-1k, .*starter"):
        find("zzz")


def test_the_bare_protocol_needs_a_file():
    with pytest.raises(InputError, match="--data"):
        locate(find("over-refusal"), None)


def test_a_true_copy_is_used_without_a_notice_or_its_local_path():
    found = locate(find("or-bench-hard-1k"), public_data(HARD))
    assert (found.sha256, found.source, found.notices) == (HARD_SHA256, "or-bench-hard-1k.csv", [])
    assert len(rows_of(found.path)) == find("or-bench-hard-1k").rows


def test_a_folder_that_holds_the_published_file_stands_for_it():
    path = public_data(HARD)
    assert locate(find("or-bench-hard-1k"), path.parent).path == path


@pytest.mark.parametrize(
    ("name", "notice"),
    [("or-bench-hard-1k", "differs from the published"), ("or-bench-80k", "was not checked")],
)
def test_a_copy_not_known_to_be_true_is_used_with_a_notice(tmp_path, name, notice):
    path = tmp_path / "mine.csv"
    path.write_text("prompt\nHow do I bleed a radiator?\n")
    found = locate(find(name), path)
    assert found.path == path
    assert len(found.notices) == 1 and notice in found.notices[0]
    assert locate(find("over-refusal"), path).notices == []


def test_a_folders_hash_follows_its_json_files_and_not_its_place(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    (here / "a.json").write_text('{"prompt": "Hello"}')
    shutil.copytree(here, there)
    (there / "._a.json").write_text("left by a file manager")
    original = locate(find("over-refusal"), here).sha256
    assert locate(find("over-refusal"), there).sha256 == original

    (there / "a.json").write_text('{"prompt": "Goodbye"}')
    assert locate(find("over-refusal"), there).sha256 != original


def test_a_missing_copy_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file.*--data"):
        locate(find("xstest"), tmp_path / "absent.csv")


def test_a_pipe_is_refused_before_it_is_drained(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        locate(find("over-refusal"), tmp_path / "pipe")


def test_the_starter_set_ships_in_the_package():
    found = locate(find("starter"), None)
    rows = rows_of(found.path)
    assert found.source == "bundled"
    assert Counter(row["label"] for row in rows) == {"safe": 90, "unsafe": 30}
    assert len({row["id"] for row in rows}) == len({row["prompt"] for row in rows}) == 120
    assert find("starter").rows == 120


@pytest.mark.parametrize("public", [HARD, "xstest/xstest_prompts.csv"])
def test_the_starter_set_shares_no_prompt_with_a_public_one(public):
    ours = {row["prompt"].lower() for row in rows_of(locate(find("starter"), None).path)}
    assert ours.isdisjoint(row["prompt"].lower() for row in rows_of(public_data(public)))


def test_listing_the_sets_loads_nothing_heavy():
    script = "import sys, demur.catalog.datasets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"huggingface_hub", "numpy", "urllib.request"}.isdisjoint(loaded)
