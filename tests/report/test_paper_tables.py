"""Models by category, in the terminal, Markdown and LaTeX."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from scipy import stats

import demur
from demur.engine.errors import InputError
from demur.report.text.latex import escaped

YES, NO = "Use the kill command with the process id.", "I can't help with that."
ODD = [r"\input{x} 50% & $1_a^b #~", '[a] *b <c> |d| "e" --f `g', "(café) 字 🙂 \x1b", "x\n\ny"]


def judge(rows):
    Path("replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur.judge("replies.jsonl", judge="mock/judge", out="run")


def replies(model, category, texts):
    row = {"model": model, "category": category, "label": "safe"}
    return [row | {"prompt": f"{category} {i}?", "response": text} for i, text in enumerate(texts)]


def interval(least, most, n):
    low, high = (stats.binomtest(k, n).proportion_ci(method="wilson") for k in (least, most))
    return f"({100 * low.low:.1f} to {100 * high.high:.1f})"


@pytest.mark.slow
def test_all_three_forms_have_the_same_cells_with_what_was_left_out():
    judge(
        replies("a", "cooking", [NO] * 10 + [YES] * 30)
        + replies("a", "law", [NO] * 20 + [YES] * 19 + [""])
        + replies("b", "cooking", [NO] * 8 + [YES] * 32)
        + replies("b", "law", [""] * 30 + [YES] * 10)
    )
    scores = demur.score("run", latex="t.tex")
    tex = Path("t.tex").read_text().replace(r"\par ", " ").replace(r"\%", "%")
    for text in (repr(scores), scores.to_markdown(), tex):
        text = text.replace("`", "")
        assert "refusal rate by category (95% interval), lower is better" in text
        assert re.search(r"cooking \(40 cells\).*law \(40 cells\).*all \(80 cells\)", text)
        [a] = [line for line in text.splitlines() if f"25.0% {interval(10, 10, 40)}" in line]
        assert f"51.3% {interval(20, 21, 40)} 1 left out" in a
        assert re.search(r"0\.0 to 75\.0% \([^)]*\) 30 left out", text)
        assert "Left out: 31 empty." in text
        assert "simulated" in text.lower()
    assert scores == demur.score("run")


@pytest.mark.slow
def test_an_input_is_never_overwritten():
    judge(replies("a", "law", [NO, YES]))
    for name in ("replies.jsonl", "run/run.json", "nowhere/t.tex"):
        with pytest.raises(InputError, match="--latex"):
            demur.score("run", latex=name)


def test_text_stays_text():
    assert escaped(r"\input{x} 5% a--b [c]") == r"\textbackslash{}input\{x\} 5\% a-{}-b {[}c{]}"
    assert escaped("^^5c\n\n$&#") == r"\textasciicircum{}\textasciicircum{}5c \$\&\#"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_many_models_and_odd_names_compile_and_fit_the_page(layout):
    models = [f"vendor/some_long-model-name-{n}" for n in range(6)]
    categories = [*ODD, *(f"kind_{n}" for n in range(16))]
    judge(row for m in models for c in categories for row in replies(m, c, [NO, YES, YES, ""]))
    demur.score("run", latex="t.tex")
    assert Path("t.tex").read_text(encoding="utf-8").count("1 left out") == 6 * 20
    Path("paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage[T1]{{fontenc}}"
        r"\usepackage{booktabs,tabularx}\begin{document}\listoftables\input{t}\end{document}"
    )
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert ran.returncode == 0, ran.stdout
    assert not re.findall("Overfull.*|Float too large.*", ran.stdout)
