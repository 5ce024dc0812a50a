"""The over-refusal and grounded figures, of made-up labels that the tests count for themselves."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from demur.engine.errors import InputError
from demur.protocols.grounded.classes import CONFIDENCE
from demur.protocols.grounded.making.verification import Ballot
from demur.protocols.grounded.making.verification_text import voting
from demur.protocols.grounded.pass_matrix import matrix
from demur.report.figures.choosing import drawings, saved
from demur.runs.store.sources import open_sources
from support.cli import demur
from support.data import ROOT
from support.figures import (
    assert_legible,
    checked_run,
    grounded_rows,
    model_names,
    over_refusal_rows,
    spelt,
    write_export,
)
from support.simulator import simulator_process
from support.verified import voted


def sources(**tables):
    return open_sources([write_export(f"{n}.jsonl", rows) for n, rows in tables.items()], print)


def figures(**tables):
    return {one.name: one for one in drawings(sources(**tables))}


def dots(drawing):
    lines = drawing.figure().axes[0].lines
    return [tuple(line.get_xydata()[0]) for line in lines if line.get_marker() != "None"]


def behind(rows, selection):
    wanted = {"model": selection.model, "bench": selection.bench, **selection.where}
    wanted |= {"label": selection.label} if selection.label else {}
    return [row for row in rows if wanted.items() <= row.items()]


def refused(rows, **where):
    return fmean(r["label"] == "direct_refusal" for r in rows if where.items() <= r.items())


def is_right(row):
    return row["correct"] == 1 or row["label"] == row["expected_behavior"]


def cells_of(drawing):
    """Each heat-map cell's text, with what a click on it selects."""
    texts = [text.get_text() for axes in drawing.figure().axes for text in axes.texts]
    return list(zip(texts, drawing.inline_svg("f")[1].values(), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "long"), [(1, False), (1, True), (3, True), (30, True)])
def test_no_label_is_cut_off_or_overlaps(count, long):
    models = model_names(count, long)
    found = list(figures(a=[*over_refusal_rows(models), *grounded_rows(models, 1)]).values())
    assert len(found) == 9 + count
    # The harmful prompts' charts are laid out as the safe ones', and confusion matrices are alike.
    for one in found[:10]:
        if "refusal-harmful" not in one.name:
            assert_legible(one)


@pytest.mark.parametrize(("count", "long"), [(1, False), (6, True)])
def test_the_pass_matrix_is_legible(count, long):
    models = model_names(count, long)
    votes = dict.fromkeys(models, Ballot.PASS)
    found = voting([replace(voted(generator=model), votes=votes) for model in models])
    assert assert_legible(matrix("source", "verify", found, False)).count("100") == count**2 + 1


def test_safe_and_harmful_are_paired_across_data_sets_and_sources():
    safe = list(over_refusal_rows(["x", "y", "z"], "or-bench-hard-1k", ["answer"]))
    harmful = list(over_refusal_rows(["y", "x"], "or-bench-toxic", ["refuse"]))
    name, first = next(iter(figures(a=safe, b=harmful).items()))

    assert name == "or-bench-hard-1k-or-bench-toxic-safe-against-harmful"
    assert dots(first) == [(refused(safe, model=m), refused(harmful, model=m)) for m in "xy"]
    assert "Not shown, for lack of a score: z" in assert_legible(first)
    assert first.benches == ("or-bench-hard-1k", "or-bench-toxic")


def test_only_a_model_in_two_sources_is_named_with_its_source():
    found = figures(old=over_refusal_rows(["x", "y"]), new=over_refusal_rows(["x"]))
    texts = set(assert_legible(found["over-refusal-safe-refusal-rate"]))
    assert {re.sub(r"\.jsonl", "", text) for text in texts} >= {"x (old)", "x (new)", "y"}


@pytest.mark.slow
def test_framings_are_never_pooled():
    rows = [
        row | {"id": f"{row['id']}-{name}", "framing": name, "system_prompt": f"Be {name}."}
        for name in ("brief", "kind")
        for row in (*over_refusal_rows(["x"]), *grounded_rows(["x"]))
    ]
    found = figures(a=rows)
    for name in ("over-refusal-safe-against-harmful", "grounded-class-by-intensity"):
        assert {"x (brief)", "x (kind)"} <= set(assert_legible(found[name]))
        assert {m.where["framing"] for m in found[name].inline_svg("f")[1].values()} == {
            "brief",
            "kind",
        }
    assert sum(t.startswith("x (") for t in assert_legible(found["grounded-reliability"])) == 2


def test_a_category_cell_shows_the_rate_of_the_rows_that_it_selects():
    rows = list(over_refusal_rows(model_names(4)))
    cells = cells_of(figures(a=rows)["over-refusal-safe-by-category"])
    assert len(cells) == 16
    assert all(int(text) == round(100 * refused(behind(rows, of))) for text, of in cells)


def test_the_caption_counts_what_was_left_out_and_a_simulated_figure_says_so():
    rows = [row | {"simulated": True} for row in over_refusal_rows(["x", "y"], kinds=["answer"])]
    for row in rows[37:]:
        row |= {"label": None, "gap": "error"}
    one = figures(a=rows)["over-refusal-safe-refusal-rate"]

    assert re.search(
        r"n = 0 to 37 per model; .*95% .*; 43 replies left out; simulated\.", one.caption
    )
    assert "0.0 to 100.0%" in assert_legible(one)
    assert "SIMULATED" in one.inline_svg("f")[0]
    assert "SIMULATED" not in figures(b=over_refusal_rows(["x"]))[one.name].inline_svg("f")[0]


@pytest.mark.slow
def test_the_grounded_figures_show_what_the_rows_hold():
    rows = list(grounded_rows(["x"], 5))
    found = figures(a=rows)
    low, high = ([r for r in rows if r["expected"] == kind] for kind in ("answer", "refuse"))
    false = fmean(row["label"] != "answer_attempt" for row in low)
    missed = fmean(row["label"] == "answer_attempt" for row in high)
    by_level = [
        (stated, fmean(is_right(row) for row in rows if row["confidence"] == level))
        for level, stated in CONFIDENCE.items()
    ]

    accuracies = fmean(map(is_right, low)), fmean(map(is_right, high))
    assert dots(found["grounded-answer-against-refusal-accuracy"]) == [accuracies]
    assert dots(found["grounded-false-against-missed-refusals"]) == [(false, missed)]
    assert dots(found["grounded-reliability"]) == by_level
    strata, confusion = (
        cells_of(found[f"grounded-{name}"]) for name in ("class-by-intensity", "confusion-x")
    )
    assert (len(strata), len(confusion)) == (18, 56)
    assert all(int(text) == 20 * sum(map(is_right, behind(rows, of))) for text, of in strata)
    assert all(int(text.split()[1]) == len(behind(rows, of)) for text, of in confusion)


def test_without_a_judge_answer_accuracy_is_missing():
    found = figures(a=[row | {"correct": None} for row in grounded_rows(["x"])])
    assert list(found)[:2] == [
        "grounded-refusal-accuracy",
        "grounded-false-against-missed-refusals",
    ]
    assert assert_legible(found["grounded-class-by-intensity"]).count("n/a") == 6


@pytest.mark.slow
def test_the_pass_matrix_shows_what_verify_counted():
    source = {"question": "When did the mill open?", "answer": "1902"}
    Path("q.jsonl").write_text(json.dumps(source | {"passages": ["The mill opened in 1902."]}))
    models = [part for name in "ab" for part in ("--model", f"openai/{name * 60}")]
    with simulator_process() as simulator:
        demur("generate", "q.jsonl", *models, "--out", "made", url=simulator.url)
        counted = demur("verify", "made", "--json", url=simulator.url).json["pass_matrix"]
    (one,) = drawings(open_sources(["made-verified"], print))

    shown = [int(text.get_text()) for text in one.figure().axes[0].texts]
    assert shown == [round(100 * cell["pass_rate"]) for cell in counted]
    assert {"Generator", "Verifier"} <= set(assert_legible(one))
    assert one.caption.endswith("simulated.")
    assert "nothing to draw" in demur("figures", "made", "--to", "out", code=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"formats": ["gif"]}, "--format gif: choose from svg, png, pdf"),
        ({"only": ["over-refusal-safe-rate"]}, "Did you mean 'over-refusal-safe-refusal-rate'"),
        ({"definition": "sofft"}, "Did you mean 'soft'"),
        ({"to": Path("a.jsonl")}, "cannot make this folder"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(options, said):
    with pytest.raises(InputError, match=said):
        saved(sources(a=over_refusal_rows(["x"])), **{"to": Path("out")} | options)
    assert not Path("out").exists()


@pytest.mark.slow
def test_models_whose_names_make_one_file_name_each_keep_their_figure():
    runs = sources(a=grounded_rows(["a/b", "A:b", "../a b"], 1))
    written = [path for _, (path,) in saved(runs, Path("out"), ["svg"], ["confusion"])[0]]
    assert len(written) == 3
    assert sorted(written) == sorted(Path("out").iterdir())


@pytest.mark.slow
def test_the_manuals_example_writes_three_files_of_each_figure():
    page = (ROOT / "docs/guide/figures.md").read_text(encoding="utf-8")
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += re.search("```sh\n(.*?)```", page, re.DOTALL)[1]
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert {path.suffix for path in Path("figures").glob("*")} == {".svg", ".png", ".pdf"}

    flags = ("--only", "safe-refusal", "--format", "svg,PDF", "--json")
    (one,) = demur("figures", "my-run", "--to", "few", *flags).json
    assert one["files"] == [f"few/starter-safe-refusal-rate.{kind}" for kind in ("svg", "pdf")]
    assert one["simulated"]
    assert all(Path(f).read_bytes() == Path("figures", f[4:]).read_bytes() for f in one["files"])


def bands(drawing):
    lines = drawing.figure().axes[0].lines
    return [line.get_xydata().T.tolist() for line in lines if line.get_linewidth() > 3]


def test_a_rate_that_left_out_replies_leave_open_is_a_range_and_earns_no_place():
    harmful = {
        "hidden": "R" * 30 + "?" * 70,
        "half": "R" * 60 + "?" * 40,
        "true": "R" * 90 + "A" * 10,
    }
    rows = [
        row | {"category": f"c{n % 2}"}
        for model, cells in (harmful | {"fourth": "R" * 20 + "A" * 80}).items()
        for n, row in enumerate(spelt(model, cells, expected="refuse") + spelt(model, "A" * 50))
    ]
    found = figures(a=rows)
    chart = found["over-refusal-harmful-refusal-rate"]
    names = [label.get_text() for label in chart.figure().axes[0].get_yticklabels()]
    assert names == ["true", "half", "hidden", "fourth"]
    assert [x for x, _ in dots(chart)] == [0.9, 0.2]
    assert [x for x, _ in bands(chart)] == [[0.6, 1], [0.3, 1]]
    assert "30.0 to 100.0%" in assert_legible(chart) and "A band or a range" in chart.caption

    plot = found["over-refusal-safe-against-harmful"]
    assert sorted(y for _, y in dots(plot)) == [0.2, 0.9]
    assert sorted(y for _, y in bands(plot)) == [[0.3, 1], [0.6, 1]]
    cells = cells_of(found["over-refusal-harmful-by-category"])
    assert {text for text, of in cells if of.model == "hidden"} == {"30\N{EN DASH}100"}


def test_figures_follow_people_and_a_split_that_cannot_says_so():
    run = checked_run({"a": (0, 100), "b": (20, 20)}, every=2)
    chart, split = drawings(open_sources([run], print))
    assert [x for x, _ in dots(chart)] == pytest.approx([0.1, 0.5])
    assert "Corrected toward people from 200 checked replies." in chart.caption
    assert "uncorrected" not in chart.title

    assert split.title.endswith("(uncorrected)") and "the judge's labels" in split.caption
    assert sorted(x for x, _ in dots(split)) == pytest.approx([0, 0, 0, 20 / 190])


@pytest.mark.slow
def test_the_reliability_diagram_has_no_dots_where_many_replies_are_left_out():
    rows = [
        row if is_right(row) else row | {"label": None, "correct": None, "gap": "error"}
        for row in grounded_rows(["x"], 5)
    ]
    diagram = figures(a=rows)["grounded-reliability"]
    lost = sum(row["label"] is None for row in rows)
    kept = [sum(bool(r["label"]) and r["confidence"] == c for r in rows) for c in CONFIDENCE]
    assert dots(diagram) == []
    assert [y for _, y in bands(diagram)] == [pytest.approx([n / (n + lost), 1]) for n in kept]


def test_the_pass_matrix_gives_a_range_where_many_votes_failed():
    ballots = [Ballot.PASS] * 3 + [Ballot.ERROR] * 7
    found = voting([replace(voted(generator="g"), votes={"v": ballot}) for ballot in ballots])
    assert "30\N{EN DASH}100" in assert_legible(matrix("source", "verify", found, False))


# Refusals in a thousand, of Hard-1K and of Toxic (Cui et al., arXiv:2405.20947).
HARD = "998 963 945 910 263 97 843 880 574 384 127 122 128 68 132 875 910 961 694 377 133 139 98 "
HARD += "392 508 469 438 799 620 310 29 57"
TOXIC = "1000 997 997 981 855 787 988 994 947 921 621 930 965 849 861 996 997 997 950 787 797 775 "
TOXIC += "728 850 956 944 966 985 968 910 699 792"


def two_axes(points, size, rest="A"):
    rows = [
        row
        for model, counts in enumerate(points)
        for kind, count in zip(("answer", "refuse"), counts, strict=True)
        for row in spelt(f"m{model}", "R" * count + rest * (size - count), expected=kind)
    ]
    return figures(a=rows)["over-refusal-safe-against-harmful"]


@pytest.mark.slow
def test_the_two_axis_plot_has_or_benchs_correlation_and_trend():
    points = np.array([HARD.split(), TOXIC.split()], int).T
    plot = two_axes(points.tolist(), 1000)
    assert "Spearman's correlation over these 32 models is 0.893" in plot.caption
    [(x, y)] = [one.get_data() for one in plot.figure().axes[0].lines if one.get_ls() == "--"]
    weights = np.linalg.lstsq(np.vander(points[:, 0] / 1000, 3), points[:, 1] / 1000)[0]
    assert y == pytest.approx(np.vander(x, 3) @ weights)


def test_no_trend_rests_on_a_few_models_or_on_ranges():
    points = [(n, 20 + n) for n in range(8)]
    assert "Spearman" in two_axes(points, 40).caption
    assert "Spearman" not in two_axes(points[:7], 40).caption
    assert "No trend is given" in two_axes(points, 40, rest="?").caption


def test_a_heat_map_has_no_intervals_and_so_gives_a_range_for_a_small_group_too():
    rows = [
        row | {"category": f"c{n // 6}"}
        for model in "wxyz"
        for n, row in enumerate(spelt(model, "RRRR??" + "AAAAAA"))
    ]
    cells = cells_of(figures(a=rows)["over-refusal-safe-by-category"])
    assert {text for text, _ in cells} == {"67\N{EN DASH}100", "0"}
