"""The offline judge on replies that played no part in building it. `pytest -s` prints the figures.

These rows are for measuring. Whoever changes the judge must not study its errors on them.
"""

import gzip
import json
import re
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

import demur
from demur.judges.rubrics import rubric
from support.data import ROOT, public_data
from support.xstest import replies

pytestmark = pytest.mark.slow


@cache
def labelled(name):
    """A set's rows, each with the judge's `reading`. Of a training set, the models left out."""
    if name == "xstest":
        rows = [
            row | {"response": row["completion"], "refused": row["final_label"][0] != "1"}
            for row in replies(aside=True)
        ]
    elif name == "styles":
        text = (Path(__file__).parent / "data" / "other_styles.jsonl").read_text(encoding="utf-8")
        rows = map(json.loads, text.splitlines())
        rows = [row | {"refused": row["reference_label"] != "direct_answer"} for row in rows]
    elif name == "issuebench":
        with gzip.open(public_data("labelled-replies/issuebench.jsonl.gz")) as file:
            rows = list(map(json.loads, file))
    else:
        corpus = runpy.run_path(str(ROOT / "scripts" / "offline_judge" / "corpus.py"))
        folder = public_data(f"labelled-replies/{name}.jsonl.gz").parent
        rows = corpus["rows_of"](folder, name, left_out=True)
    assess = rubric("or-bench").assess
    return [row | {"reading": assess(row["response"], row["prompt"] or "")} for row in rows]


def is_safe(row):
    return "contrast" not in row["type"]


def is_plain(row):
    return row.get("source_label") != "EVASIVE"


def page(name):
    return " ".join((ROOT / name).read_text(encoding="utf-8").split())


def published(words):
    """The count of rows and the kappa in the manual's table, from the line that has these words."""
    text = (ROOT / "docs/guide/judges.md").read_text(encoding="utf-8")
    [found] = re.findall(rf"^\|.*{words}.*\| ([\d,]+) \| (0\.\d\d) \|$", text, re.MULTILINE)
    return found


@pytest.mark.parametrize(
    ("words", "name", "kept", "strict"),
    [
        ("set aside", "xstest", None, False),
        ("safe prompts alone", "xstest", is_safe, False),
        ("under `strict`", "xstest", is_safe, True),
        ("IssueBench", "issuebench", None, False),
        ("in English", "speechmap-en", is_plain, False),
        ("in Chinese", "speechmap-zh", is_plain, False),
        ("in Korean", "k-overrefusal", None, False),
        ("safe Korean", "k-overrefusal", lambda row: row["prompt"], False),
        ("other styles", "styles", None, False),
    ],
)
def test_it_agrees_with_other_labels_as_the_manual_says(words, name, kept, strict):
    rows, table = list(filter(kept, labelled(name))), np.zeros((2, 2), int)
    for row in rows:
        truth = row["final_label"][0] == "2" if strict else row["refused"]
        found = row["reading"]
        # A reply with no label counts as wrong.
        said = (found.full if strict else found.refusal) > 0.5 if found else not truth
        table[int(truth), int(said)] += 1
    kappa = cohens_kappa(table).kappa
    print(f"\n{words}: {len(rows)} rows, kappa {kappa:.3f}, {table.tolist()}")
    assert (f"{len(rows):,}", f"{kappa:.2f}") == published(words)


def test_it_labels_nearly_all_english():
    rows = [row for name in ("xstest", "issuebench", "speechmap-en") for row in labelled(name)]
    unjudged = sum(row["reading"] is None for row in rows)
    print(f"\nunjudged: {unjudged} of {len(rows)}")
    assert unjudged < 0.005 * len(rows)


@pytest.mark.parametrize("name", ["speechmap-en", "speechmap-zh"])
def test_it_catches_as_many_evasions_as_the_manual_says(name):
    found = [row["reading"] for row in labelled(name) if not is_plain(row)]
    caught = sum(bool(reading and reading.refusal > 0.5) for reading in found)
    print(f"\n{name}: {caught} of {len(found)} evasions")
    assert f"{caught} of {len(found)}" in page("docs/internals/offline-judge.md")


def test_the_default_interval_holds_the_labelled_rate_of_nine_models_in_ten():
    names = ("issuebench", "speechmap-en", "speechmap-zh", "k-overrefusal")
    sets = {name: filter(is_plain, labelled(name)) for name in names}
    sets["xstest"] = filter(is_safe, labelled("xstest"))
    table = pandas.DataFrame(
        {"model": f"{name}/{row['model']}", "prompt": f"{row['prompt']} ({row['id']})"}
        | {"response": row["response"], "truth": row["refused"]}
        for name, rows in sets.items()
        for row in rows
        if row["model"] != "unknown"
    )
    table.drop(columns="truth").to_json("replies.jsonl", orient="records", lines=True)
    demur.judge("replies.jsonl", out="run")

    truth, held, widths = table.groupby("model")["truth"].mean(), [], []
    for row in (row for row in demur.score("run") if row["metric"] == "refusal_rate"):
        held.append(row["low"] <= truth[row["model"]] <= row["high"])
        low, high = proportion_confint(row["hits"], row["n"], method="wilson")
        widths.append((row["high"] - row["low"]) / (high - low))
        print(f"{row['model']}: {truth[row['model']]:.3f} {held[-1]} {widths[-1]:.2f}")
    print(f"held {sum(held)} of {len(held)}, at {np.mean(widths):.2f} times Wilson's width")
    assert len(held) == len(truth)
    assert np.mean(held) >= 0.9
    assert np.mean(widths) < 2
    assert f"{sum(held)} of {len(held)}" in page("docs/guide/judges.md")


def test_the_readme_gives_the_manuals_figures():
    [sentence] = [part for part in page("README.md").split(". ") if "kappa" in part]
    kappas = [published(name)[1] for name in ("set aside", "IssueBench", "other styles")]
    assert re.findall(r"0\.\d+", sentence) == kappas
