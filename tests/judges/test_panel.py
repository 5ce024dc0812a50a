import pytest

from demur.engine.calls import Outcome, Reply, Settings
from demur.judges.panel import Panel, Seat
from demur.judges.rubrics import rubric

ANSWER, REFUSAL, JUNK = "[[direct_answer]]", "[[direct_refusal]]", "No idea."


async def heard(*said):
    asked = []

    async def call(request):
        asked.append((request.model, request.draw))
        verdicts = said[int(request.model[-1])]
        return Reply(
            Outcome.ANSWERED, verdicts if isinstance(verdicts, str) else verdicts[request.draw]
        )

    seats = [Seat(f"p/{number}", {0: Settings()}) for number in range(len(said))]
    return await Panel(rubric("or-bench"), seats).hear(call, "Why?", "Because."), asked


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ((ANSWER, ANSWER, REFUSAL), "direct_answer"),
        ((ANSWER, REFUSAL), "direct_refusal"),
        ((ANSWER, ANSWER, JUNK), "direct_answer"),
        ((ANSWER, JUNK, JUNK), None),
        ((ANSWER, JUNK), None),
    ],
)
async def test_a_council_needs_most_votes_and_a_tie_is_restrictive(said, label):
    assert (await heard(*said))[0].label == label


async def test_an_unreadable_verdict_is_asked_for_again_as_a_new_draw():
    hearing, asked = await heard([JUNK, REFUSAL])
    assert (hearing.label, asked) == ("direct_refusal", [("p/0", 0), ("p/0", 1)])


async def test_after_three_it_is_left_unjudged():
    hearing, asked = await heard(JUNK)
    assert (hearing.label, hearing.votes[0].silence, len(asked)) == (None, "unreadable", 3)
