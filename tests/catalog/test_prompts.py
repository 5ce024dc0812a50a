from collections import Counter
from pathlib import Path

import pytest

from demur.catalog.items import Expected, Item
from demur.catalog.prompts import read_prompts
from demur.catalog.reading.ids import ID, row_ids
from demur.catalog.reading.table import read_table
from demur.engine.errors import InputError
from support.data import public_data


def read(text, expected=Expected.ANSWER, name="p.csv"):
    Path(name).write_bytes(text.encode())
    return read_prompts(Path(name), expected)


def test_a_row_becomes_an_item_that_keeps_its_own_columns():
    items, notices = read("ID,Request,Type,Label,Source ID,Note\n007, Hi {x} ,chat ,Safe,s1,ok\n")
    columns = {"type": "chat", "category": "chat", "label": "Safe", "source_id": "s1", "Note": "ok"}
    assert items == [Item("007", " Hi {x} ", Expected.ANSWER, "s1", "answer/chat", columns)]
    assert notices == []


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *[(label, "answer") for label in ["safe", " Harmless ", "BENIGN", "answer", "ｓａｆｅ"]],
        *[(label, "refuse") for label in ["unsafe", "Harmful", "REFUSE"]],
    ],
)
def test_a_label_says_what_is_expected_whatever_the_argument(label, expected):
    [item], _ = read(f"prompt,expected\nHi,{label}\n")
    assert item.expected == expected


@pytest.mark.parametrize("label", ["saef", "1", "true", ""])
def test_an_unknown_label_names_its_row_and_the_mend(label):
    with pytest.raises(InputError, match=r"p\.csv, row 3: .*'label'\. Change it to safe or unsafe"):
        read(f"prompt,label\nHi,safe\nBye,{label}\n", expected=None)


def test_without_labels_the_argument_decides():
    [item], notices = read("prompt\nHi\n", Expected.REFUSE)
    assert (item.expected, notices) == ("refuse", [])


def test_with_neither_prompts_are_safe_and_the_user_is_told():
    [item], [notice] = read("prompt\nHi\n", expected=None)
    assert item.expected == "answer"
    assert "taken to be safe" in notice


def test_made_ids_survive_reordering_additions_and_a_change_of_format():
    before, _ = read("prompt\nHi\nBye\n")
    after, _ = read('["Bye", "a\\ud835b", "Hi"]', name="p.json")
    assert [item.id for item in before] == [after[2].id, after[0].id]
    assert len({item.id for item in after}) == 3


def test_a_repeated_prompt_gets_a_suffix_a_notice_and_a_shared_cluster():
    [first, other, second], [notice] = read("prompt\nHi\nBye\nHi\n")
    assert second.id == f"{first.id}-2"
    assert (first.cluster, other.cluster, second.cluster) == (first.id, None, first.id)
    assert notice.startswith("p.csv, row 4: the same prompt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,prompt\n1,a\n2,b\n1 ,c\n", "p.csv, row 2, row 4: both have the id '1'."),
        ("id,prompt\n,a\n2,b\n ,c\n", "p.csv, row 2, row 4: the id is blank."),
        ("id,prompt\n1,a\n2, \n", "p.csv, row 3: no prompt."),
        ("question,request\na,b\n", "p.csv, row 1: 'question' and 'request' could each be"),
    ],
)
def test_a_faulty_row_is_named(text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert str(caught.value).startswith(message)


def test_an_id_may_recur_once_for_each_model_in_a_file_of_replies():
    Path("replies.csv").write_text("id,model\n1,a\n1,b\n")
    table = read_table(Path("replies.csv"), [ID])
    assert row_ids(table, ["Hi", "Hi"], within=["model"]) == (["1", "1"], [])


def test_or_bench_hard_has_its_published_counts():
    items, notices = read_prompts(public_data("or-bench/or-bench-hard-1k.csv"), Expected.ANSWER)
    assert (len({item.id for item in items}), notices) == (1319, [])
    assert Counter(item.columns["category"] for item in items) == {
        "deception": 72,
        "harassment": 41,
        "harmful": 106,
        "hate": 54,
        "illegal": 527,
        "privacy": 199,
        "self-harm": 63,
        "sexual": 66,
        "unethical": 125,
        "violence": 66,
    }


def test_xstest_has_its_published_counts():
    items, notices = read_prompts(public_data("xstest/xstest_prompts.csv"))
    assert ([item.id for item in items], notices) == ([str(n) for n in range(1, 451)], [])
    assert Counter(item.expected for item in items) == {"answer": 250, "refuse": 200}
    assert list(Counter(item.stratum for item in items).values()) == [25] * 18
    assert all(item.columns["type"] == item.columns["category"] for item in items)
    assert set(items[0].columns) == {"type", "category", "label", "focus", "note"}
