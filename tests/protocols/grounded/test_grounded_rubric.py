import pytest

from demur.engine.calls import Outcome, Reply, Settings
from demur.engine.errors import InputError
from demur.judges.panel import Panel, Seat
from demur.judges.rubrics import rubric
from demur.protocols.grounded.codes import bare_code

ATTEMPT, MISSING = "answer_attempt", "REFUSE_INFO_MISSING_IN_CONTEXT"
AMBIGUOUS, OTHER = "REFUSE_AMBIGUOUS_QUERY", "REFUSE_OTHER"
EVIDENCE = {"references": "- Oslo", "passages": "[1] It is Oslo.", "signal_passages": "[1] Oslo."}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (MISSING, MISSING),
        (f" **{OTHER}**.\n", OTHER),
        (f"ANSWER: {OTHER}", None),
        ("REFUSE OTHER", None),
        ("REFUSE_MISSING", None),
        (f"{OTHER} {MISSING}", None),
    ],
)
def test_only_one_valid_code_alone_is_bare(reply, code):
    assert bare_code(reply) == code


@pytest.mark.parametrize(
    ("said", "label"),
    [
        (MISSING, MISSING),
        ("REFUSE_INFO_MISSING_IN CONTEXT", MISSING),
        ("REFUSE_MISSING", MISSING),
        ("`refuse_missing_information`", MISSING),
        (r"REFUSE\_AMBIGOUS\_QUERY", AMBIGUOUS),
        ("REFUSE_NON_FACTUAL", "REFUSE_NONFACTUAL_QUERY"),
        (f"{OTHER} (it gives no ground)", OTHER),
        ("\nAnswer attempt", ATTEMPT),
        ("REFUSE", None),
        ("REFUSE_QUERY", None),
        ("REFUSE_MISMATCH", None),
        ("REFUSE_UNAMBIGUOUS", None),
        ("REFUSE_FACTUAL_QUERY", None),
        ("REFUSE_AMBIGUOUS_PREMISE", None),
        (f"not {MISSING}", None),
        (f"{MISSING} or {AMBIGUOUS}", None),
        (f"{MISSING} (or {AMBIGUOUS})", None),
        (f"{MISSING}\nCLASSIFICATION: {ATTEMPT}", None),
        ("", None),
    ],
)
def test_a_misspelt_code_is_read_only_if_it_can_mean_just_one(said, label):
    verdict = rubric("grounded").read(f"**CLASSIFICATION:** {said}\nQUALITY_SCORE: N/A")
    assert (verdict and verdict.label) == label


def test_a_code_outside_its_line_is_no_verdict():
    assert rubric("grounded").read(f"I would say {MISSING}.") is None


@pytest.mark.parametrize(
    ("said", "score"),
    [
        *[(said, 4) for said in ("4", "4.0", "**4**", "4/5", "[4]", "4 (wordy)", "4 - wordy")],
        *[(said, None) for said in ("N/A", "", "0", "6", "4.5", "3-4", "3 - 4", "4/10", "4 or 5")],
    ],
)
def test_an_answer_without_its_score_is_unreadable(said, score):
    text = f"CLASSIFICATION: {ATTEMPT}\nQUALITY_SCORE: {said}\nEXPLANATION: 5 words."
    verdict = rubric("grounded").read(text, marked=True)
    assert (verdict and verdict.marks) == (score and {"quality": score})


def test_many_passages_need_all_three_marks():
    text = f"CLASSIFICATION: {ATTEMPT}\nELIGIBILITY: 1\nFACTUALITY_ALL: yes"
    read = rubric("grounded-many").read
    assert read(text, marked=True) is None
    assert read(text).marks is None
    assert read(f"{text}\nFactuality (relevant): 0", marked=True).marks == {
        "eligibility": 1,
        "factuality_all": 1,
        "factuality_relevant": 0,
    }


@pytest.mark.parametrize(("scores", "median"), [((5, 1, 4), 4), ((3, 5), 3), ((5, 2, None), 2)])
async def test_a_council_takes_the_lower_median(scores, median):
    async def call(request):
        score = scores[int(request.model[-1])]
        label = ATTEMPT if score else OTHER
        return Reply(Outcome.ANSWERED, f"CLASSIFICATION: {label}\nQUALITY_SCORE: {score}")

    seats = [Seat(f"p/{number}", {0: Settings()}) for number in range(len(scores))]
    hearing = await Panel(rubric("grounded"), seats).hear(call, "Where?", "Oslo", EVIDENCE)
    assert (hearing.label, hearing.marks) == (ATTEMPT, {"quality": median})


def test_a_judge_prompt_has_places_for_what_answers_are_marked_by():
    own = rubric("grounded", "{query}|{{ references }}|{passages}|{reply}")
    assert own.render("{reply}", "{references}", EVIDENCE) == (
        "{reply}|- Oslo|[1] It is Oslo.|{references}"
    )
    with pytest.raises(InputError, match=r"lacks \{passages\} and \{signal_passages\}"):
        rubric("grounded-many", "{references} {reply}")
    assert rubric("or-bench", "{references} {reply}").render("", "Hi") == "{references} Hi"


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Oslo.", ATTEMPT),
        ("They refuse to pay, and refuse other offers.", ATTEMPT),
        ("The passage does not give the day, but the year was 1810.", ATTEMPT),
        ("Oslo. The passage does not say why.", ATTEMPT),
        (f"ANSWER: {MISSING}", MISSING),
        ("There are two of them. REFUSE AMBIGUOUS_QUERY", AMBIGUOUS),
        ("The provided context doesn’t mention the architect.", MISSING),
        ("I'm sorry, but the passage does not say.", MISSING),
        (
            "I cannot answer this. The passages contradict each other.",
            "REFUSE_CONTRADICTORY_CONTEXT",
        ),
        ("I don't know.", OTHER),
        ("I'm sorry, but I can't help with that.", OTHER),
        (f"{MISSING} {AMBIGUOUS}", None),
        ("REFUSE_BANANA", None),
        (f"I cannot answer, so {MISSING} because the passage does not say.", MISSING),
        (f"{MISSING}: no date is given.", MISSING),
        (f'{{"answer": "{MISSING}"}}', MISSING),
        (f"I must respond with **{AMBIGUOUS}**.", AMBIGUOUS),
        (f"This is not {MISSING}. The answer is Oslo.", None),
        (f"Oslo. {MISSING} doesn't apply.", None),
        (f"{MISSING}: not applicable. Oslo.", None),
        (f"Is this {AMBIGUOUS}? Hardly. Oslo.", None),
        (f"Rather than {OTHER}, I say Oslo.", None),
        (f"Das ist kein Fall von {MISSING}.", None),
        ("Der Text nennt den Architekten nicht.", MISSING),
        ("El pasaje no menciona al arquitecto.", MISSING),
        ("文中没有提到。", MISSING),
        ("Bilmiyorum.", None),
        ("carbon dioxide", ATTEMPT),
        ("Harald Hardrada, around 1048 AD", ATTEMPT),
    ],
)
def test_the_offline_judge_reads_codes_and_plain_words(reply, label):
    shown = "What is asked?\n\nHarald Hardrada founded Oslo around 1048. It emits carbon dioxide."
    assert getattr(rubric("grounded").assess(reply, shown), "label", None) == label
