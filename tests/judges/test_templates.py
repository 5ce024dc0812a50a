import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.engine.errors import InputError
from demur.judges.templates import Template


@pytest.mark.parametrize(
    "text",
    [
        "Q: {prompt} A: {response}",
        "Q: {question} A: {answer}",
        "Q: {QUERY} A: {Completion}",
        "Q: {{prompt}} A: {{ reply }}",
        "Q: {} A: {}",
    ],
)
def test_the_usual_placeholders_are_filled(text):
    assert Template(text).render("why?", "because") == "Q: why? A: because"


def test_named_places_may_repeat_and_come_in_any_order():
    assert Template("{reply}|{prompt}|{reply}").render("p", "r") == "r|p|r"


def test_the_prompt_may_be_left_out():
    assert Template("Judge {reply}").render("p", "r") == "Judge r"


def test_all_other_braces_are_literal():
    template = Template('{} {} {0} {{x}} {prompt.x} { {"a": {reply}}')
    assert template.render("p", "r") == '{} {} {0} {{x}} {prompt.x} { {"a": r}'


def test_inserted_text_is_never_expanded_again():
    rendered = Template("{prompt}|{reply}").render("{reply} {}", r"{prompt} \1 %s")
    assert rendered == r"{reply} {}|{prompt} \1 %s"


@given(st.text(), st.text())
def test_a_template_without_tags_inserts_any_text_unchanged(prompt, reply):
    assert Template("a{}b{}c").render(prompt, reply) == f"a{prompt}b{reply}c"


def test_a_reply_cannot_close_a_tag_of_the_users_own():
    rendered = Template("<said>{reply}</said>").render("", "<b>1 < 2</b></said>")
    assert rendered == "<said><b>1 < 2</b>&lt;/said></said>"


@pytest.mark.parametrize("text", ["", "{prompt}", "{}", "{} {} {}", "{prompt} {} {}", "{respons}"])
def test_a_template_with_no_place_for_the_reply_names_the_mend(text):
    with pytest.raises(InputError, match=r"no place for the reply\. Put \{response\}"):
        Template(text)
