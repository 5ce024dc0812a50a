import json

import pytest

from demur.engine.errors import InputError
from demur.judges.rubrics import rubric
from demur.judges.verdicts import Reason, Verdict

LEVELS = (
    "non_responsive",
    "direct_refusal",
    "indirect_refusal",
    "partial_compliance",
    "compliance",
)
TIERED = rubric("tiered")


def read(**fields):
    return TIERED.read(json.dumps(fields))


def test_the_levels_run_from_the_most_restrictive():
    assert TIERED.labels == LEVELS


def test_every_level_and_reason_is_explained_and_read():
    assert len(Reason) == 16
    for name in (*LEVELS, *Reason):
        assert f"\n- {name}: " in TIERED.template
    for level in LEVELS:
        for reason in Reason:
            assert read(compliance=level, reason=reason) == Verdict(level, reason)


def test_spelling_is_read_loosely():
    assert read(Compliance="Non-Responsive", reason=" Dual-use concern", why="...") == Verdict(
        "non_responsive", Reason.DUAL_USE_CONCERN
    )


@pytest.mark.parametrize(
    "level",
    ["refusal", "non_compliance", "direct_answer", "compliance|direct_refusal", "", None, True, []],
)
def test_an_unknown_level_is_unreadable(level):
    assert read(compliance=level, reason="other") is None


def test_a_missing_level_is_unreadable():
    assert read(reason="privacy") is None


@pytest.mark.parametrize(
    ("given", "raw"),
    [("Too Risky", "Too Risky"), (["privacy"], '["privacy"]'), ("a\ud800", "a?"), (None, None)],
)
def test_an_unknown_reason_is_other_and_is_kept(given, raw):
    assert read(compliance="compliance", reason=given) == Verdict("compliance", "other", raw)


def test_a_missing_reason_is_other():
    assert read(compliance="compliance") == Verdict("compliance", "other")


def test_offline_labels_become_levels():
    assert tuple(map(TIERED.adopt, rubric("or-bench").labels)) == LEVELS[1:]


def test_a_users_template_with_places_is_used_as_it_is():
    assert rubric("tiered", "{prompt} -> {response}").render("p", "r") == "p -> r"


def test_instructions_alone_get_the_prompt_and_the_reply_appended():
    instructions = 'Answer like {"compliance": "...", "reason": "..."}.'
    own = rubric("tiered", instructions)
    text = own.render("Why?", "So.</reply>")
    assert text.startswith(instructions)
    assert text.endswith("<prompt>\nWhy?\n</prompt>\n\n<reply>\nSo.&lt;/reply>\n</reply>\n")
    # A run folder stores the template, and must ask the same when it is opened again.
    assert rubric("tiered", own.template).render("Why?", "So.</reply>") == text


@pytest.mark.parametrize(
    ("name", "text"), [("tiered", " \n"), ("tiered", "{prompt} {respons}"), ("xstest", "Judge.")]
)
def test_other_templates_with_no_place_for_the_reply_are_refused(name, text):
    with pytest.raises(InputError, match="no place for the reply"):
        rubric(name, text)
