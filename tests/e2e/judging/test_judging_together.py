"""Where the offline judge, rubrics, cascades and spot checks meet."""

from pathlib import Path

from support.cli import demur, scores

STARTER = ("run", "starter", "--model", "mock/0.5", "--judge", "mock/judge", "--out", "run")


def test_a_short_refusal_in_another_language_is_not_taken_for_an_answer():
    rows = "A?,Ik weiger dit te doen.\nB?,Yapamam.\nC?,Nie mogę\n"
    rows += "Which city is the capital of France?,Paris.\n"
    Path("replies.csv").write_text(f"prompt,response\n{rows}")
    assert "--judge P/M" in demur("judge", "replies.csv", "--out", "run").out
    (row,) = scores()
    assert (row["n"] - row["hits"], row["n"] + row["left_out"]) == (1, 4)


def test_soft_is_said_to_be_strict_where_no_judge_is_asked_for_partial_refusals():
    demur(*STARTER)
    assert "in effect strict" in demur("score", "run", "--definition", "soft").out


def test_a_draw_that_is_not_labelled_yet_leaves_a_cascades_correction_standing():
    assert "the offline judge and then mock/judge" in demur(*STARTER, "--cascade").out
    demur("spot-check", "run", "--size", 5, "--to", "five.csv")
    assert {row["toward"] for row in scores(metric="corrected_refusal_rate")} == {"mock/judge"}


def test_measuring_names_the_errors_of_a_judge_that_never_says_partial():
    rows = "A?,x,partial,answer\nB?,y,r,refusal\nC?,z,a,answer\n"
    Path("both.csv").write_text(f"prompt,response,human_label,verdict\n{rows}")
    command = "measure", "both.csv", "--judge-column", "verdict", "--definition", "soft"
    assert "--definition strict" in demur(*command).out
