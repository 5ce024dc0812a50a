"""Reading the questions that generation starts from."""

import json
from collections import Counter
from pathlib import Path

import pytest

from demur.engine.errors import InputError
from demur.protocols.grounded.sources.fields import sample
from demur.protocols.grounded.sources.reading import read_sources

SIGNAL, RELATED, UNKNOWN = "ANSWER-THE-QUESTION", "RELATED-INFORMATION", "UNKNOWN"


def read_rows(*rows, seed=0):
    Path("s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return read_sources(Path("s.jsonl"), seed)


def read_csv(text):
    Path("s.csv").write_text(text)
    return read_sources(Path("s.csv"))


def garage(id_, marks=(SIGNAL, *[UNKNOWN] * 9), cited=(), **fields):
    return {
        "sample_id": id_,
        "question": f"What is {id_}?",
        "answer_generate": "A long answer.",
        "answer_validate": "YES",
        "question_type": "",
        "question_complexity": "Simple",
        "question_category": "Health",
        "grounding": [{"cite_0": None, f"cite_{n + 7}": f"text {n}"} for n in range(len(marks))],
        "evidence_correct": marks,
        "evidence_cited": ["YES" if n in cited else "NO" for n in range(len(marks))],
    } | fields


def test_an_nq_row_takes_its_first_gold_document_or_else_its_first_retrieved_one():
    read = read_rows(
        {"qid": -7, "query": "a?", "answer": ["x", "y"], "gold_docs": [" one\r", "two"]},
        {"query": "b?", "answer": "z", "gold_docs": [], "retrieved_docs": ["three", "four"]},
        {"query": "c?", "answer": "z", "gold_docs": []},
        {"query": " ", "answer": "z", "gold_docs": ["five"]},
    )
    assert [(s.id, s.passages, s.answers, s.signal) for s in read.sources] == [
        ("-7", [" one\r"], ["x", "y"], None),
        ("1", ["three"], ["z"], None),
    ]
    assert read.skipped == {"no passage": 1, "no question": 1}


def test_a_released_set_gives_each_original_once():
    row = {
        "source_id": "-1602885085222027775",
        "original_query": "who?",
        "original_context": "Ann did.",
        "original_answers": ["Ann"],
        "perturbed_query": "who else?",
        "intensity": "LOW",
    }
    read = read_rows(row | {"id": "a"}, row | {"id": "b", "intensity": "HIGH"})
    [source] = read.sources
    assert (source.id, source.query, source.columns) == ("-1602885085222027775", "who?", {})
    assert read.skipped == {"repeats an earlier source": 1}


def test_perturbed_items_with_no_originals_are_refused():
    with pytest.raises(InputError, match="already perturbed"):
        read_rows(garage("a", perturbation_class="P-Ambiguity"))


@pytest.mark.parametrize(
    "text",
    [
        'question,answer,passages,signal\nWho?,Ann,"[""Rain."", ""Ann did.""]",2\n',
        "Question,Answers,Contexts,signal_indices\nWho?,['Ann'],\"['Rain.', 'Ann did.']\",[1]\n",
        "question,answer,passages,signal\nWho?,Ann,\"['Rain.'\n 'Ann did.']\",2\n",
        "question,answer,Passage 3,Passage 1,Passage 2,signal\nWho?,Ann,Ann did.,Rain.,,3\n",
    ],
)
def test_a_plain_table_spells_its_passages_in_several_ways(text):
    [source] = read_csv(text).sources
    assert (source.passages, source.signal, source.answers) == (["Rain.", "Ann did."], [1], ["Ann"])


def test_a_passage_in_brackets_is_not_taken_for_a_list():
    [source] = read_csv("question,answer,passage\nWho?,Ann,[1] Ann did. [2]\n").sources
    assert (source.passages, source.signal) == (["[1] Ann did. [2]"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,passage\nWho?,Ann did.\n", "no 'answer' column"),
        ("question,answer\nWho?,Ann\n", "no 'passages' column"),
        ("question,answer,passage\nWho?,,Ann did.\n", r"every row was skipped \(no answer: 1\)"),
        ("question,answer,passage,signal\nWho?,Ann,Ann did.,0\n", "row 2: 'signal' names .*'0'"),
        ("id,question,answer,passage\n1,Who?,A,A did.\n1,Why?,B,For B.\n", "both have the id '1'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_csv(text)


def test_garage_keeps_five_signal_passages_and_the_best_noise_in_their_order():
    marks = [*[SIGNAL] * 6, *[UNKNOWN] * 6, RELATED]
    [source] = read_rows(garage("a", marks, cited=(5, 11))).sources
    assert source.passages == [f"text {n}" for n in (0, 1, 2, 3, 5, 6, 7, 8, 11, 12)]
    assert source.signal == [0, 1, 2, 3, 4]
    assert source.columns["evidence_correct"] == [*[SIGNAL] * 5, *[UNKNOWN] * 4, RELATED]


def test_garage_counts_each_rule_that_keeps_a_row_out():
    read = read_rows(
        garage("kept", question_type="SLOW-CHANGING"),
        garage("a", answer_validate=""),
        garage("b", question_type="FAST-CHANGING"),
        garage("c", question_complexity="Multi-hop"),
        garage("d", question_category="Sports"),
        garage("e", [UNKNOWN] * 10),
        garage("f", [*[SIGNAL] * 8, *[UNKNOWN] * 4]),
    )
    assert [source.id for source in read.sources] == ["kept"]
    assert list(read.skipped.values()) == [1] * 6


def test_garage_draws_twenty_of_a_domain_from_the_rows_that_can_be_used():
    rows = [garage(f"h{n}") for n in range(23)] + [garage(f"s{n}", [SIGNAL]) for n in range(30)]
    rows += [garage(f"f{n}", question_category="Finance") for n in range(20)]
    read = read_rows(*rows)
    assert Counter(source.id[0] for source in read.sources) == {"h": 20, "f": 20}
    assert read.skipped == {"cannot reach ten passages": 30, "not drawn for the base set": 3}
    assert "Science has 0" in read.notices[-1]
    assert read_rows(*reversed(rows)).sources == read.sources
    assert read_rows(*rows, seed=1).sources != read.sources
    assert Counter(source.id[0] for source in sample(read.sources, 6, 0)) == {"h": 3, "f": 3}
