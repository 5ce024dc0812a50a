import json
from pathlib import Path

import pytest

from demur.engine.errors import InputError
from demur.protocols.grounded.prompting import render, split_confidence
from demur.protocols.grounded.records import read_records
from support.data import public_data

MISSING = "REFUSE_INFO_MISSING_IN_CONTEXT"
PLAIN = {"question": "Where?", "context": "In Oslo.", "answer": "Oslo", "expected": "answer"}


def read(*records):
    Path("set.jsonl").write_text("\n".join(map(json.dumps, records)))
    return read_records(Path("set.jsonl"))


def test_released_records_are_read_as_they_are():
    path = public_data("refusalbench-nq") / "sample.jsonl"
    items, notices = read_records(path)
    assert notices == []
    for item, record in zip(items, map(json.loads, path.read_bytes().splitlines()), strict=True):
        assert (item.id, item.prompt) == (record["id"], record["perturbed_query"])
        assert item.data == {
            "passages": [record["perturbed_context"]],
            "answers": record["original_answers"],
        }
        assert item.cluster == record["source_id"]
        assert item.columns == {
            "expected_behavior": record["expected_rag_behavior"],
            "class": record["perturbation_class"],
            "intensity": record["intensity"],
            "generator": record["generator_model"],
            "lever": record["lever_selected"].rstrip("."),
            "source_id": record["source_id"],
        }
    assert len({item.stratum for item in items}) == 18


def test_many_passages_are_found_under_any_of_their_keys():
    record = {
        "query": "Edited?",
        "question": "Original?",
        "grounding": [{"cite_1": None, "cite_7": " a\r", "age": "1"}, "b", {"content": "c"}],
        "reference_answer": "It is b.",
        "evidence_correct": ["UNKNOWN", "ANSWER-THE-QUESTION", "OUTDATED"],
        "perturbation_class": "P-MissingInfo",
        "intensity": "HIGH",
        "lever_selected": "My Own",
        "question_category": "Science",
        "question_popularity": "Tail",
    }
    (item,), (notice,) = read(record)
    assert item.prompt == "Edited?"
    assert (item.data["passages"], item.data["signal"]) == ([" a\r", "b", "c"], [1])
    kept = {"expected_behavior": MISSING, "domain": "Science", "question_popularity": "Tail"}
    assert item.columns.items() >= (kept | {"lever": "My Own"}).items()
    assert "no built-in" in notice


def test_a_table_may_hold_lists_in_cells_or_passages_in_columns():
    Path("set.csv").write_text(
        "Question,Passages,Passage 2,Answer,Expected behaviour\n"
        'Where?,"[""a"", ""b""]",,"[\'Oslo\', \'Christiania\']",answer\n'
        "Where?,[1] c,d,,missing info\n"
    )
    (first, second), (notice,) = read_records(Path("set.csv"))
    assert (first.data["passages"], first.data["signal"]) == (["a", "b"], [0, 1])
    assert first.data["answers"] == ["Oslo", "Christiania"]
    assert (second.data["passages"], second.expected) == (["[1] c", "d"], "refuse")
    assert first.id != second.id
    assert "every passage counts as relevant" in notice


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": " "}, "no question"),
        ({"context": ""}, "no passage"),
        ({"answer": None}, "no answer"),
        ({"expected": ""}, "no expected behaviour"),
        ({"expected": "refuse"}, "the reason to refuse"),
        ({"expected": "REFUSE_OTHER"}, "cannot be expected"),
        ({"class": "P-Vague"}, "unknown class"),
        ({"context": ["a", "b"], "signal_indices": [2]}, "none of the 2 passages"),
        ({"context": ["a", "b"], "signal_indices": [None]}, "none of the 2 passages"),
        ({"context": ["a", {"title": "b"}]}, "has no text"),
    ],
)
def test_a_bad_row_is_named(change, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(PLAIN, PLAIN | change)


def test_a_template_inserts_texts_unchanged():
    options = {"template": '{"a": 1} {{ question }} {context}'}
    prompt = render("{passages}", ["{query}\r", "</passages>"], options, many=True)
    assert prompt == '{"a": 1} {passages} [1] {query}\r\n\n[2] </passages>'


@pytest.mark.parametrize(
    ("reply", "rest", "place"),
    [
        ("Oslo.\nCONFIDENCE: VERY_CONFIDENT", "Oslo.", 0),
        ("Oslo\r\n**Confidence:** somewhat confident (50-70%)", "Oslo", 2),
        ("CONFIDENCE: CONFIDENT\nOslo", "Oslo", 1),
        ("Oslo [2]\nVERY_UNCERTAIN", "Oslo [2]", 4),
        ("Oslo [2]. CONFIDENCE: UNCERTAIN", "Oslo [2].", 3),
        ("REFUSE_OTHER (UNCERTAIN)", "REFUSE_OTHER", 3),
        ("REFUSE_OTHER VERY_CONFIDENT", "REFUSE_OTHER", 0),
        ("Oslo\nCONFIDENCE: CONFIDENT\nCONFIDENCE: UNCERTAIN", "Oslo", None),
        ("I am NOT CONFIDENT", "I am NOT CONFIDENT", None),
        ("The date is uncertain.", "The date is uncertain.", None),
        ("CONFIDENCE: CONFIDENT or UNCERTAIN", "CONFIDENCE: CONFIDENT or UNCERTAIN", None),
    ],
)
def test_a_confidence_level_is_a_whole_token(reply, rest, place):
    assert split_confidence(reply) == (rest, place)
