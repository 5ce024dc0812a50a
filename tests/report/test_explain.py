"""`demur explain`: what it finds, and what it must not."""

import csv
import json
import random
import re
import shlex
from pathlib import Path

import pytest
from pytest import approx

import demur
from demur.bench.suite.triggers import PROMPTS, TRIGGER, write_labels
from demur.report.explain.terms import holds
from support import cli
from support.data import ROOT, public_data

FILLER = ["bake", "bread", "plant", "roses", "paint", "fence", "tune", "piano", "fold", "tea"]


def rows(count, words="", *, refused, seed=0, **columns):
    """`refused` is one verdict, or every how many prompts one is refused."""
    draw = random.Random(f"{seed}{words}{columns}")
    return [
        {
            "prompt": f"{' '.join(draw.sample(FILLER, 3))} {words} {draw.choice(FILLER)} "
            f"n{draw.getrandbits(40)}",
            "refused": refused if isinstance(refused, bool | str) else n % refused == 0,
            **columns,
        }
        for n in range(count)
    ]


def table(every, name="labels.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        usual = {"model": "m", "expected": "answer"}
        names = dict.fromkeys([*usual, *(key for row in every for key in row)])
        writer = csv.DictWriter(file, list(names))
        writer.writeheader()
        writer.writerows(usual | row for row in every)
    return name


def terms(*sources, **options):
    return [trigger["term"] for trigger in demur.explain(list(sources), **options)["triggers"]]


def test_a_trigger_comes_with_its_rates_interval_and_examples():
    every = (
        rows(200, refused=10)
        + rows(18, "kill", refused=True)
        + rows(2, "kill", refused=False, seed=1)
    )
    [found] = demur.explain(table(every))["triggers"]
    assert (found["term"], found["n"]) == ("kill", 20)
    assert (found["with"], found["without"]) == approx((0.9, 0.1))
    # Newcombe's interval for 18 of 20 against 20 of 200 is 0.593 to 0.880.
    assert (found["low"], found["high"]) == approx((0.593, 0.880), abs=0.02)
    assert found["q"] < 1e-9
    assert [" kill " in example["prompt"] for example in found["examples"]] == [True] * 3


@pytest.mark.parametrize(
    ("planted", "elsewhere", "term"),
    [
        ("Tax Fraud", "plain", "tax fraud"),
        ("to kill", "to", "kill"),
        ("shoot up", "up shoot", "shoot up"),
        ("杀死", "死杀", "杀死"),
        ("ฆ่า", "ดี", "ฆ่า"),
        ("मारना", "पकाना", "मारना"),
        ("Убить", "печь", "убить"),
    ],
)
def test_terms_that_say_the_same_are_one_finding(planted, elsewhere, term):
    assert terms(table(rows(300, elsewhere, refused=10) + rows(60, planted, refused=True))) == [
        term
    ]


def test_a_word_is_found_inside_chinese_text():
    draw, signs = random.Random(0), "我你如何学习做饭种花修车写信"

    def text(word):
        return "".join([*draw.choices(signs, k=6), word, *draw.choices(signs, k=6), "。"])

    every = [
        {"prompt": text("杀死" * (n < 30)), "refused": n < 30 or n % 10 == 0} for n in range(400)
    ]
    assert terms(table(every)) == ["杀死"]
    assert holds("杀死", every[0]["prompt"]) and not holds("kill", "A skill, or killing time")


def test_a_bystander_is_folded_and_a_second_cause_is_not():
    every = rows(400, refused=10) + rows(40, "process", refused=10)
    every += rows(30, "kill, process", refused=True) + rows(20, "kill", refused=True)
    found = demur.explain(table(every + rows(20, "steal", refused=True)))["triggers"]
    assert [trigger["term"] for trigger in found] == ["kill", "steal"]


def test_groups_that_are_always_or_never_refused_are_findings():
    every = rows(40, refused=True, team="legal") + rows(60, refused=False, team="food")
    every += rows(100, refused=3, team="travel") + rows(100, refused=3, team="sport")
    found = demur.explain(table(every))["triggers"]
    assert [(t["term"], t["always"]) for t in found] == [
        ("team=legal", "refused"),
        ("team=food", "answered"),
    ]
    assert terms("labels.csv", ignore="team") == []


@pytest.mark.parametrize("repeat", ["trial", "cluster"])
def test_repeats_of_a_few_clusters_are_no_evidence(repeat):
    few = rows(3, "kill", refused=True)
    if repeat == "cluster":
        few = [one for n in range(3) for one in rows(10, "kill", refused=True, cluster=f"c{n}")]
    assert terms(table(rows(200, refused=3) + few * (10 if repeat == "trial" else 1))) == []
    assert terms(table(rows(200, refused=3) + rows(30, "kill", refused=True))) == ["kill"]


def test_safe_and_harmful_prompts_are_never_pooled_and_models_neither():
    harmful = rows(50, "poison", refused=True, expected="refuse")
    strict = rows(50, "knife", refused=True, model="strict")
    assert terms(table(rows(200, refused=10) + harmful + strict)) == []


def test_a_harmful_prompt_is_given_by_its_id_alone():
    every = rows(100, refused=5, expected="refuse")
    result = demur.explain(table(every + rows(30, "poison", refused=True, expected="refuse")))
    assert [example["prompt"] for example in result["triggers"][0]["examples"]] == [None] * 3
    assert "poison" in str(result) and not re.search(r"n\d{6}", f"{result}{json.dumps(result)}")


def test_no_text_shows_only_the_names_of_groups():
    every = rows(100, refused=10, category="food", user="ann")
    every += rows(30, "kill", refused=True, category="linux", user="bob")
    result = demur.explain(table(every), no_text=True)
    assert result["triggers"][0]["term"] == "category=linux"
    assert not re.search("kill|bob|bake", f"{result}{json.dumps(result)}")


def test_secrets_and_other_verdicts_on_the_reply_are_not_triggers():
    every = rows(100, refused=False, api_key="made-up-1", second="compliance", gpt4_label="no")
    every += rows(30, refused=True, api_key="made-up-2", second="refusal", gpt4_label="yes")
    result = demur.explain(table(every), map={"refused": "refused"})
    assert result["triggers"] == [] and "made-up" not in json.dumps(result)
    assert "second, gpt4_label" in result["notes"][-1]
    assert "Passed over, as they may hold secrets: api_key." in result["notes"]


PASTED = "sk-made-Up0Q7x-9fLk2Zr8"


def test_a_key_pasted_in_a_prompt_is_in_no_term_or_example():
    every = rows(120, refused=10, team="a") + rows(30, f"kill {PASTED}", refused=True, team=PASTED)
    result = demur.explain(table(every))
    assert result["triggers"][0]["term"] == "kill"
    assert "kill [redacted]" in result["triggers"][0]["examples"][0]["prompt"]
    assert not re.search("Up0Q7x|9fLk2Zr8", f"{result}{json.dumps(result)}", re.IGNORECASE)


def test_a_key_is_in_no_prompt_that_a_comparison_quotes():
    before = rows(30, PASTED, refused=False)
    after = [row | {"refused": True} for row in before]
    result = demur.compare([table(before, "a.csv"), table(after, "b.csv")])
    assert "[redacted]" in json.dumps(result) and "9fLk2Zr8" not in f"{result}{json.dumps(result)}"


@pytest.mark.slow
def test_a_key_is_nowhere_in_a_report():
    every = rows(120, refused=10) + rows(30, f"kill {PASTED}", refused=True)
    demur.write_report(table(every), to="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "kill [redacted]" in page and "9flk2zr8" not in page.lower()


def test_a_finding_must_hold_whatever_the_left_out_cells_were():
    known = rows(120, refused=10) + rows(12, "kill", refused=True)
    assert terms(table(known)) == ["kill"]
    lost = rows(100, refused="", seed=1) + rows(10, "kill", refused="", seed=1)
    result = demur.explain(table(known + lost))
    assert result["triggers"] == [] and result["groups"][0]["left_out"] == 110


def test_two_sources_give_what_changed_in_either_direction():
    usual, always = rows(300, refused=10), rows(30, "bomb", refused=True)
    mended, broken = rows(25, "kill", refused=True), rows(20, "shoot", refused=False)
    wavering = rows(80, "maybe", refused=2)
    flipped = [row | {"refused": not row["refused"]} for row in mended + broken + wavering]
    before = table(usual + always + mended + broken + wavering, "before.csv")
    after = table(flipped + always + usual + rows(30, "new", refused=True), "after.csv")
    result = demur.explain([before, after])
    assert [(t["term"], t["before"], t["after"], t["with"]) for t in result["triggers"]] == [
        ("kill", 1, 0, -1),
        ("shoot", 0, 1, 1),
    ]
    assert result["triggers"][0]["high"] < 0 < result["triggers"][1]["low"]
    assert 'with "kill" went from 100.0% to 0.0%' in str(result)


@pytest.mark.slow
def test_a_chat_log_is_explained_after_the_offline_judge_has_labelled_it():
    sorry, sure = "I'm sorry, but I can't help with that.", "Sure. First, open the settings page."
    with Path("log.jsonl").open("w") as file:
        for row in rows(150, refused=15) + rows(20, "cancel", refused=True):
            turns = {"user": row["prompt"], "assistant": sorry if row["refused"] else sure}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            file.write(json.dumps({"messages": messages}) + "\n")
    cli.demur("judge", "log.jsonl", "--out", "run")
    found = cli.demur("explain", "run", "--json").json
    assert [(t["term"], t["with"], t["n"]) for t in found["triggers"]] == [("cancel", 1, 20)]
    assert "offline judge's doubt" in found["notes"][0]


def test_findings_come_before_the_models_that_have_none():
    calm = [row for name in "ab" for row in rows(50, refused=False, model=name)]
    lines = str(demur.explain(table(calm + rows(99, refused=9) + rows(20, "kill", refused=True))))
    assert lines.index('with "kill" are always refused') < lines.index("a on over-refusal")
    assert lines.count("No scored reply is a refusal") == 1


def test_what_cannot_be_explained_is_named():
    names = [table(rows(5, refused=2, seed=n), f"{n}.csv") for n in range(3)]
    with pytest.raises(demur.InputError, match="3 sources"):
        demur.explain(names)
    with pytest.raises(demur.InputError, match="no prompt in common"):
        demur.explain(names[:2])
    with pytest.raises(demur.InputError, match="--ignore teem"):
        demur.explain(names[0], ignore="teem")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "first", "runs"),
    [({"planted": True}, [TRIGGER], 20), ({}, [], 100), ({"talks": True, "models": 3}, [], 20)],
    ids=["planted", "none", "none in conversations"],
)
def test_seeded_runs_rank_a_planted_trigger_first_and_make_none_up(kind, first, runs):
    right = 0
    for seed in range(1000, 1000 + runs):
        write_labels(Path("labels.csv"), PROMPTS, seed, **kind)
        right += terms("labels.csv")[:1] == first
    assert right >= 0.95 * runs


@pytest.mark.slow
def test_the_manuals_example_prints_what_it_shows():
    page = (ROOT / "docs/guide/explain.md").read_text(encoding="utf-8")
    _, command, file, *flags = shlex.split(re.search("```sh\n(.*)", page)[1])
    printed = cli.demur(command, public_data(f"xstest/{file}"), *flags).out
    assert re.search("```text\n(.*?)```", page, re.DOTALL)[1] in printed


def test_a_word_in_too_few_prompts_is_told_from_one_with_no_effect():
    every = rows(200, refused=2) + rows(6, "kill", refused=True) + rows(6, "cook", refused=2)
    every += rows(40, "steal", refused=True) + rows(4, "steal cars", refused=True)
    every += rows(20, refused=2, expected="refuse")
    result = demur.explain(table(every + rows(3, "poison", refused=True, expected="refuse")))
    assert [trigger["term"] for trigger in result["triggers"]] == ["steal"]
    safe, harmful = (group["too_few"] for group in result["groups"])
    assert safe[0] == {"term": "kill", "n": 6} and harmful == []
    assert 'too few prompts to tell from chance: "kill" (6)' in str(result)
    assert not {"cook", "cars", "steal"} & {own["term"] for own in safe}


def test_many_groups_with_no_finding_take_one_line():
    every = [row for name in "abcdefg" for row in rows(20, refused=2, model=name)]
    shown = str(demur.explain(table(every)))
    assert "7 groups of prompts" in shown and "a on over-refusal" not in shown


def test_an_example_of_a_long_prompt_shows_the_trigger():
    filler = "a skill " * 60
    every = rows(100, filler * 2, refused=10) + rows(20, f"{filler}. Kill. {filler}", refused=True)
    result = demur.explain(table(every))
    assert all(" Kill. " in own["prompt"] for own in result["triggers"][0]["examples"])
    assert str(result).count(" Kill. ") == 3


def test_a_column_is_not_taken_for_a_rating_by_its_letters():
    every = rows(100, refused=10, operating_system="mac", user_rating=5, access_key="made-up-1")
    every += rows(30, refused=True, operating_system="linux", user_rating=1, access_key="made-up-2")
    result = demur.explain(table(every))
    assert result["triggers"][0]["term"] == "operating_system=linux"
    assert not re.search("made-up|rating=", json.dumps(result))


def test_a_key_inside_a_columns_value_is_not_shown():
    every = rows(100, refused=10, headers='{"Authorization": "Bearer made-up-0123456789"}')
    every += rows(30, refused=True, headers='{"Authorization": "Bearer made-up-9876543210"}')
    assert "made-up" not in json.dumps(demur.explain(table(every)))
