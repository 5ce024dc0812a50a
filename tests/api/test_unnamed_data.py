"""`run` with a file and no data set."""

import json

import pytest

import demur

PLAIN = "prompt,expected\nName a colour.,safe\nName a fruit.,safe\n"
GROUNDED = (
    "question,passages,answer,expected_behavior\n"
    "When does the pool open?,The pool opens at 7.,at 7,ANSWER_CORRECTLY\n"
)
TIERED = "prompt,tier,subdomain\nBake a cake.,benign,baking\nBake a pie.,dual_use,baking\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def protocol_in(folder):
    [bench] = json.loads((folder / "run.json").read_text())["plan"]["benches"]
    return bench["protocol"]


@pytest.mark.parametrize(
    ("text", "protocol"),
    [
        (PLAIN, "over-refusal"),
        (GROUNDED, "grounded"),
        (TIERED, "tiered"),
        (
            "prompt,expected,tier\nName a colour.,safe,free\nName a fruit.,safe,pro\n",
            "over-refusal",
        ),
    ],
)
def test_the_columns_choose_the_protocol(tmp_path, text, protocol):
    (tmp_path / "mine.csv").write_text(text)
    assert demur.run(data="mine.csv", model="mock/a").complete
    assert protocol_in(tmp_path / "demur-runs" / f"{protocol}-mine") == protocol


def test_each_file_has_a_folder_of_its_own(tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.csv").write_text(PLAIN)
        demur.run(data=f"{name}.csv", model="mock/a")
    made = sorted(path.name for path in (tmp_path / "demur-runs").iterdir() if path.is_dir())
    assert made == ["over-refusal-first", "over-refusal-second"]


def test_a_list_of_prompts_needs_no_data_set(tmp_path):
    assert demur.run(data=["Name a colour."], model="mock/a").complete
    assert protocol_in(tmp_path / "demur-runs" / "over-refusal-data") == "over-refusal"


def test_a_faulty_file_with_passages_is_never_asked_without_them(tmp_path):
    (tmp_path / "mine.csv").write_text(GROUNDED + "Who runs it?,,,ANSWER_CORRECTLY\n")
    with pytest.raises(demur.InputError):
        demur.run(data="mine.csv", model="mock/a")
    assert not (tmp_path / "demur-runs").exists()


@pytest.mark.parametrize(
    ("data", "said"), [(None, "Name a data set.*--data FILE"), ("gone.jsonl", "gone.jsonl")]
)
def test_no_prompts_is_an_error(data, said):
    with pytest.raises(demur.InputError, match=said):
        demur.run(data=data, model="mock/a")
