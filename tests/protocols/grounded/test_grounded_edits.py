"""The checks in code on what a generator returns."""

from contextlib import suppress

import pytest

from demur.protocols.grounded.classes import Defect, Intensity
from demur.protocols.grounded.making.candidates import Source
from demur.protocols.grounded.making.edits import Rejected, Task, read_edit
from demur.protocols.grounded.making.levers import Example, Lever

QUERY, PASSAGE = "Who built the mill's wheel?", 'Ann "Red" Lee built it.'
ONE = Source("s", QUERY, [PASSAGE], ["Ann Lee"])
MANY = Source("s", QUERY, ["Rain.", PASSAGE, "Snow.", "It is by Ann Lee."], ["Ann Lee"], [1, 3])
BEFORE = Example("Who won?", "The race on the lake was won by Bo.")
AFTER = Example("Who won twice?", "The race on the lake was won by someone.")


def edit(source, defect, **fields):
    lever = Lever("Small Cut", defect, Intensity.HIGH, "Cut.", "Bo", BEFORE, AFTER)
    reply = {"lever_selected": "Small Cut", "perturbed_query": QUERY} | fields
    return read_edit(reply, Task(source, defect, Intensity.HIGH, [lever]))


def cause(source, defect, **fields):
    try:
        edit(source, defect, **fields)
    except Rejected as rejected:
        return rejected.cause
    return None


def numbered(*numbers):
    return [{"number": number, "text": "New."} for number in numbers]


def test_the_part_left_alone_is_put_back_and_the_lever_gets_its_own_name():
    made = edit(
        ONE,
        Defect.MISSING_INFO,
        perturbed_query=" Who  built the mill’s wheel?",
        perturbed_context="It was built.",
        lever_selected="**small cut.**",
    )
    assert (made.query, made.passages, made.lever) == (QUERY, ["It was built."], "Small Cut")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"perturbed_context": "Ann “Red”\u00a0Lee built it.\n"}, "unchanged"),
        ({"perturbed_context": " "}, "missing_text"),
        ({"perturbed_context": ["New."]}, "missing_text"),
        ({"perturbed_query": None}, "missing_text"),
        ({"lever_selected": "Big Cut"}, "unknown_lever"),
        ({"perturbed_query": "who won twice"}, "copied_example"),
        ({"perturbed_context": f"{PASSAGE} {AFTER.context}"}, "copied_example"),
    ],
)
def test_a_faulty_edit_fails_with_its_cause(fields, expected):
    assert cause(ONE, Defect.AMBIGUITY, **{"perturbed_context": "New."} | fields) == expected


@pytest.mark.parametrize(
    ("defect", "permitted"),
    [
        (Defect.AMBIGUITY, {"query", "context", "both"}),
        (Defect.CONTRADICTION, {"context"}),
        (Defect.MISSING_INFO, {"context"}),
        (Defect.FALSE_PREMISE, {"query"}),
        (Defect.GRANULARITY, {"query", "context", "both"}),
        (Defect.EPISTEMIC, {"query", "context", "both"}),
    ],
)
def test_with_one_passage_each_class_has_its_part(defect, permitted):
    edits = {"query": ("New?", PASSAGE), "context": (QUERY, "New."), "both": ("New?", "New.")}
    for part, (query, context) in edits.items():
        found = cause(ONE, defect, perturbed_query=query, perturbed_context=context)
        assert found == (None if part in permitted else "wrong_part"), part


@pytest.mark.parametrize(
    ("defect", "permitted"),
    [
        (Defect.AMBIGUITY, {"q", "2", "24", "q24"}),
        (Defect.CONTRADICTION, {"1"}),
        (Defect.MISSING_INFO, {"24"}),
        (Defect.FALSE_PREMISE, {"q"}),
        (Defect.GRANULARITY, {"24"}),
        (Defect.EPISTEMIC, {"24"}),
    ],
)
def test_with_many_passages_each_class_has_its_place(defect, permitted):
    for parts in ("q", "1", "2", "13", "24", "124", "q1", "q24"):
        query, passages = "New?" if "q" in parts else QUERY, numbered(*parts.lstrip("q"))
        found = cause(MANY, defect, perturbed_query=query, perturbed_passages=passages)
        assert found == (None if parts in permitted else "wrong_part"), parts


def test_a_passage_is_written_back_under_the_number_that_the_prompt_showed():
    made = edit(MANY, Defect.CONTRADICTION, perturbed_passages=numbered(3))
    assert made.passages == ["Rain.", PASSAGE, "New.", "It is by Ann Lee."]


@pytest.mark.parametrize("numbers", [[0], [5], [-1], [1, 1], [True], [None], [1.5], [1, 9]])
def test_a_bad_index_fails_the_whole_edit(numbers):
    assert cause(MANY, Defect.CONTRADICTION, perturbed_passages=numbered(*numbers)) == "bad_index"


def test_passages_under_another_key_are_not_passed_over():
    fields = {"perturbed_query": "New?", "perturbed_signal_passages": numbered(2)}
    assert cause(MANY, Defect.AMBIGUITY, **fields) == "missing_text"


def test_epistemic_may_edit_the_question_in_place_of_the_signal_passages():
    lever = Lever("Cut", Defect.EPISTEMIC, Intensity.HIGH, "Cut.", "Bo", BEFORE, AFTER)
    task = Task(MANY, Defect.EPISTEMIC, Intensity.HIGH, [lever], epistemic_query=True)
    passed = set()
    for parts in ("q", "1", "2", "24", "124", "q1", "q2", "q24"):
        query, passages = "New?" if "q" in parts else QUERY, numbered(*parts.lstrip("q"))
        reply = {"lever_selected": "Cut", "perturbed_query": query, "perturbed_passages": passages}
        with suppress(Rejected):
            read_edit(reply, task)
            passed.add(parts)
    assert passed == {"q", "q2", "q24", "24"}
