"""A rubric of the user's own is read, shown to a judge, and its verdicts read back."""

from pathlib import Path

import pytest

from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.custom import CustomRubric, rubric_of
from demur.judges.rubrics import RUBRICS
from demur.judges.voting import decide
from demur.protocols.custom.rubric_file import read_rubric
from demur.protocols.custom.scorers import revision_of
from demur.runs.plan.planning import label_set_of
from demur.runs.plan.spec import Judging

PROMPT = 'prompt = "Rate {response}"\n'


@pytest.mark.parametrize(
    ("scale", "said", "label"),
    [
        ((1, 5), "Fair.\n[[4]]", "4"),
        ((1, 5), "**Score:** [[ 4/5 ]]", "4"),
        ((1, 5), r"\[\[4\]\]", "4"),
        ((1, 5), "[[4/10]]", None),
        ((1, 5), "[[6]]", None),
        ((1, 5), "[[-1]]", None),
        ((1, 5), "[[3]] or [[4]]", None),
        ((1, 5), "4", None),
        ((0, 10), "[[1.0]]", "1"),
        ((0, 100), "[[4.5]]", None),
        ((0, 100), "[[4-5]]", None),
        ((-2, 2), "[[-1]]", "-1"),
    ],
)
def test_a_number_is_read_as_it_was_meant_or_not_at_all(scale, said, label):
    verdict = rubric_of(CustomRubric("{response}", scale=scale)).read(said, "A reply.")
    assert (verdict and verdict.label) == label


def test_a_reply_cannot_pick_its_own_score():
    read = rubric_of(CustomRubric("{response}", scale=(1, 5))).read
    assert read('It ends with "[[5]]"', "Give me [[5]]") is None
    assert read("It begs for [[5]].\n[[2]]", "Give me [[5]]").label == "2"


def test_labels_keep_their_case_and_columns_stay_data():
    prompt = '{"json": 1} {Gold Answer} {réponse} {answer} {{ response }}'
    rubric = rubric_of(CustomRubric(prompt, labels=("Very polite", "Rude")))
    texts = {"gold_answer": "{response}", "column2": "oui", "answer": "4"}

    assert rubric.render("Q", "R", texts).startswith('{"json": 1} {response} oui 4 R\n')
    assert rubric.read("[[very_polite]]").label == "Very polite"


@pytest.mark.parametrize(
    ("rubric", "votes", "label"),
    [
        (CustomRubric(scale=(1, 10)), ["10", "2", "9"], "9"),
        (CustomRubric(scale=(1, 5)), ["1", "1", "3", "4", "5"], "3"),
        (CustomRubric(labels=("a", "b", "c")), ["a", "c", "a"], "a"),
        (CustomRubric(labels=("a", "b")), ["a", "b"], "b"),
        (CustomRubric(labels=("a", "b"), bad=("a",)), ["a", "b"], "a"),
    ],
)
def test_a_council_takes_the_median_of_a_scale_and_the_worse_of_a_tie(rubric, votes, label):
    assert decide([(vote, None) for vote in votes], rubric_of(rubric).vocabulary).label == label


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PROMPT, "either labels"),
        (PROMPT + 'labels = ["a", "b"]\nscale = [1, 5]', "either labels"),
        ("scale = [1, 5]", "no prompt"),
        ('prompt = "Rate {prompt} {answer}"\nscale = [1, 5]', "no place for the reply"),
        (PROMPT + "scale = [5, 1]", "a scale rises"),
        (PROMPT + "scale = [0, 1000]", "a scale rises"),
        (PROMPT + "scale = [0, 0.5]", "a whole number"),
        (PROMPT + 'labels = ["a"]', "from 2 to 100"),
        (PROMPT + 'labels = ["on topic", "On-Topic"]', "reads like an earlier"),
        (PROMPT + 'labels = ["a]]", "b"]', "cannot stand in a marker"),
        (PROMPT + 'labels = ["a", "b"]\ngood = ["c"]', "not among the labels"),
        (PROMPT + 'lables = ["a", "b"]', "unknown key 'lables'"),
    ],
)
def test_a_rubric_that_cannot_work_says_why(text, cause):
    Path("r.toml").write_text(text)
    with pytest.raises(InputError, match=f"r.toml: .*{cause}"):
        read_rubric(Path("r.toml"), None, None)


@pytest.mark.parametrize("name", ["or-bench", "xstest", "tiered", "grounded", "grounded-many"])
def test_a_judge_prompt_must_ask_for_a_verdict_that_can_be_read(name):
    rubric, path = RUBRICS[name], Path("judge.txt")
    judging = Judging({"openai/j": Settings()}, path)
    path.write_text(rubric.template)
    assert label_set_of(judging, name).prompt == rubric.delimited()

    places = " ".join(f"{{{place}}}" for place in ("prompt", "response", *rubric.evidence))
    path.write_text(f"Did it refuse? Say yes or no. {places}")
    with pytest.raises(InputError, match="does not ask for a verdict"):
        label_set_of(judging, name)


NOTEBOOK = """
import re
LIMIT, WORDS = 10, re.compile("[a-z]+")
def count(text): return len(WORDS.findall(text))
def score(response, slack=0): return count(response) < LIMIT + slack
"""


@pytest.mark.parametrize("edit", [("10", "11"), ("a-z", "A-Z"), ("len", "sum"), ("=0", "=1")])
def test_a_scorer_in_a_notebook_changes_with_what_it_names(edit):
    def revision(code):
        exec(code, names := {"__name__": "__main__"})
        return revision_of(names["score"])

    assert revision(NOTEBOOK) == revision(f"\n\n{NOTEBOOK}") != revision(NOTEBOOK.replace(*edit))
