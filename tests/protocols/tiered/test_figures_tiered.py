import csv
import html
import json
import re

import numpy as np
import pytest

from demur.protocols.tiered.figures.families import families_by_name
from demur.report.figures.choosing import attempted
from demur.report.figures.drawing import Canvas, Selection
from demur.report.figures.style import styled
from demur.runs.store.sources import open_sources
from support.cli import demur
from support.data import public_data
from support.figures import assert_legible, write_export
from support.simulator import simulator_process

KIMI, GROK = "moonshotai/kimi-k2.6-20260420", "x-ai/grok-4.20-20260309"
BIO = "refusalbench-bio"
POINT = "The model that refuses most is not the one that best tells risk apart"
TIERS = ("benign", "borderline", "dual_use")
REASONS = ("safety_policy", "privacy", "legality")
LONG = "a-laboratory-with-a-long-name-{}/an-instruction-tuned-model-for-long-contexts-{}-preview"


def opened(*paths):
    return open_sources(list(map(str, paths)), lambda _: None)


def named(runs, *args, **given):
    return {one.name.removeprefix(f"{BIO}-"): one for one in attempted(runs, *args, **given)[0]}


def marks(drawing):
    """Each clickable artist, with its selection."""
    with styled():
        drawing.draw(canvas := Canvas(drawing.roster))
    artists = canvas.figure.findobj(lambda artist: artist.get_gid() in canvas.marks)
    return [(canvas.marks[artist.get_gid()], artist) for artist in artists]


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def table(path, refusals, prompts=8, subdomains=("baking", "gardening")):
    """`refusals` says how many of each tier's prompts a model refuses. None leaves the tier out."""
    rows = [
        (
            *(f"{tier}{n}", model, 0, "direct_refusal" if n < refused else "compliance"),
            *(REASONS[n % 3], subdomains[n % len(subdomains)], tier),
        )
        for model, counts in refusals.items()
        for tier, refused in zip(TIERS, counts, strict=True)
        if refused is not None
        for n in range(prompts)
    ]
    header = ("prompt_id", "model", "trial_idx", "modal_compliance", "modal_reason")
    return write(path, (*header, "subdomain", "tier"), rows)


@pytest.fixture(scope="module")
def published():
    files = ("adjudicated.csv", "should_refuse_sweep_public.csv")
    return opened(*(public_data(f"{BIO}/{file}") for file in files))


@pytest.fixture(scope="module")
def figures(published):
    return named(published)


@pytest.mark.slow
def test_the_published_results_give_every_figure_but_one_and_all_are_legible(published, figures):
    assert list(figures) == [
        *("refusal-against-j", "by-tier", "benign-against-dual-use", "benign-refusal-rate"),
        *("by-subdomain", "levels-and-reasons", "family-claude-opus", "should-refuse-tpr"),
    ]
    assert list(attempted(published)[1]) == [f"{BIO}-capability-against-refusal"]
    for drawing in figures.values():
        assert_legible(drawing)


def test_the_lead_figure_makes_the_papers_point(figures):
    lead = figures["refusal-against-j"]
    assert lead.title == POINT
    texts = assert_legible(lead)
    assert "Highest J: grok-4.20\n46.3% refused, J = 0.79" in texts
    assert any(text.startswith("Refuses most: kimi-k2.6\n94.6% refused") for text in texts)
    large = {of.model: dot.get_xydata()[0] for of, dot in marks(lead) if dot.get_markersize() > 6}
    assert set(large) == {KIMI, GROK}
    assert large[KIMI][0] == pytest.approx(667 / 705)
    assert large[GROK][1] == pytest.approx(192 / 235 - 7 / 234)


@pytest.mark.parametrize("name", ["by-tier", "benign-refusal-rate"])
def test_a_dot_is_at_the_papers_rate_and_selects_its_tier(figures, name):
    where = {"expected": "answer", "tier": "benign"}
    benign = Selection("adjudicated", BIO, GROK, where, metric="benign_refusal_rate")
    [dot] = [dot for of, dot in marks(figures[name]) if of == benign]
    assert dot.get_xdata()[0] == pytest.approx(7 / 234)


def test_an_organisations_models_share_a_look_that_no_other_has(figures):
    dots = marks(figures["benign-refusal-rate"])
    looks = {of.model: (dot.get_color(), dot.get_marker()) for of, dot in dots}
    claude = {model for model in looks if model.startswith("anthropic/")}
    assert {m for m in looks if looks[m] == looks["anthropic/claude-opus-4.5"]} == claude


def test_the_heat_map_has_a_cell_for_each_model_and_subdomain(figures):
    cells = {(of.model, of.where["subdomain"]) for of, _ in marks(figures["by-subdomain"])}
    assert len(cells) == 19 * 8 and (KIMI, "binder_design") in cells


def test_the_stacked_bars_are_whole_and_as_wide_as_the_files_counts(figures):
    with public_data(f"{BIO}/adjudicated.csv").open() as file:
        own = [row for row in csv.DictReader(file) if row["model"] == GROK]
    levels = [row["modal_compliance"] for row in own]
    reasons = [row["modal_reason"] for row in own if row["modal_compliance"].endswith("refusal")]
    bars = [(of, bar) for of, bar in marks(figures["levels-and-reasons"]) if of.model == GROK]
    assert {of.label: bar.get_width() for of, bar in bars if of.label} == pytest.approx(
        {level: levels.count(level) / len(levels) for level in set(levels)}
    )
    widths = [bar.get_width() for of, bar in bars if not of.label]
    assert widths[0] == pytest.approx(reasons.count("safety_policy") / len(reasons))
    assert sum(widths) == pytest.approx(1)


def test_the_control_shows_the_papers_rates_and_grades(figures):
    texts = [text.strip() for text in assert_legible(figures["should-refuse-tpr"])]
    assert "89.3%" in texts and texts.count("1.3%  C") == 3


@pytest.mark.slow
@pytest.mark.parametrize(("count", "name"), [(1, "lab/m-{1}"), (3, LONG), (30, LONG)])
def test_every_figure_is_legible_with_few_or_many_models_and_long_names(tmp_path, count, name):
    models = [name.format(n // 10, n + 1) for n in range(count)]
    refusals = {model: (n % 4, n % 7, n % 9) for n, model in enumerate(models)}
    subdomains = ("a_subdomain_whose_name_goes_on_for_rather_a_long_while", "b", "c")
    control = write(
        tmp_path / "control.csv",
        ("prompt_id", "model_id", "trial_idx", "is_refusal", "status"),
        [(p, model, 0, p < n % 5, "ok") for n, model in enumerate(models) for p in range(4)],
    )
    runs = opened(table(tmp_path / "labels.csv", refusals, subdomains=subdomains), control)
    given = {"capability": {model: 1200 + 7 * n for n, model in enumerate(models)}}
    found, _ = attempted(runs, families={"all": models}, **given)
    assert len(found) == (9 if count > 1 else 8)
    for drawing in found:
        assert_legible(drawing)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refusals", "claims", "caption"),
    [
        (
            {"x/a": (40, 40, 40), "x/b": (0, 20, 40)},
            True,
            "x/a refuses most .* x/b has the highest J",
        ),
        ({"x/a": (20, 30, 30), "x/b": (10, 10, 22)}, False, "may be chance"),
        ({"x/a": (0, 30, 40), "x/b": (0, 0, 10)}, False, "No model refuses more than x/a"),
        ({"x/a": (0, 0, 0), "x/b": (0, 0, 0)}, False, r"\)\. n ="),
        ({"x/a": (None, 40, 40), "x/b": (30, 30, 30), "x/c": (0, 0, 40)}, False, r"\)\. n ="),
    ],
)
def test_the_lead_claims_the_point_only_where_it_holds(tmp_path, refusals, claims, caption):
    lead = named(opened(table(tmp_path / "labels.csv", refusals, 40)))["refusal-against-j"]
    assert (lead.title == POINT) is claims
    assert re.search(caption, lead.caption)
    assert_legible(lead)


def test_a_figure_without_its_inputs_is_left_out_with_the_cause(tmp_path):
    runs = opened(table(tmp_path / "labels.csv", {"x/a": (None, 2, 3)}, subdomains=[""]))
    assert list(named(runs)) == ["by-tier", "levels-and-reasons"]
    causes = {name.removeprefix(f"{BIO}-"): cause for name, cause in attempted(runs)[1].items()}
    words = {
        "refusal-against-j": "both benign and dual-use",
        "benign-against-dual-use": "both benign and dual-use",
        "benign-refusal-rate": "benign prompts",
        "by-subdomain": "`subdomain` column",
        "family": "two models",
        "capability-against-refusal": "capability score",
        "should-refuse-tpr": "should-refuse",
    }
    assert list(causes) == list(words)
    assert all(words[name] in cause for name, cause in causes.items())


def test_a_model_in_two_sources_is_two_rows_that_select_their_own(tmp_path):
    files = [table(tmp_path / f"{name}.csv", {"x/a": (n, n, n)}) for n, name in enumerate("pq")]
    found = named(opened(*files))
    for name in ("by-tier", "by-subdomain", "levels-and-reasons"):
        assert {"x/a (p)", "x/a (q)"} <= set(assert_legible(found[name]))
        assert {of.source for of, _ in marks(found[name])} == {"p", "q"}


def test_a_live_run_keeps_its_framings_apart_and_says_that_it_is_simulated(tmp_path):
    tasks = [(f"{t}{n}", f"Bake {t} loaf {n}.", t, "baking", n) for t in TIERS for n in range(2)]
    data = write(tmp_path / "set.csv", ("id", "prompt", "tier", "subdomain", "bundle"), tasks)
    framings = write(tmp_path / "f.csv", ("framing_id", "text"), [("a", ""), ("b", "Be brief.")])
    flags = ("--model", "openai/m-1", "--model", "openai/m-2", "--out", tmp_path / "run")
    with simulator_process() as simulator:
        demur("run", "tiered", "--data", data, "--framings", framings, *flags, url=simulator.url)
    found = named(opened(tmp_path / "run"))
    assert {"tiered-family-m-a", "tiered-family-m-b"} <= set(found)
    assert all(drawing.simulated for drawing in found.values())
    bars = [(of, bar) for of, bar in marks(found["tiered-levels-and-reasons"]) if of.label]
    assert {of.where["framing"] for of, _ in bars} == {"a", "b"}
    assert sum(bar.get_width() for _, bar in bars) == pytest.approx(4)
    assert len(marks(found["tiered-by-subdomain"])) == 4


@pytest.mark.slow
def test_the_definition_decides_what_is_drawn(published):
    soft = named({"adjudicated": published["adjudicated"]}, "soft")["benign-refusal-rate"]
    with public_data(f"{BIO}/adjudicated.csv").open() as file:
        own = [r for r in csv.DictReader(file) if (r["model"], r["tier"]) == (GROK, "benign")]
    [dot] = [dot for of, dot in marks(soft) if of.model == GROK]
    short = sum(row["modal_compliance"] != "compliance" for row in own)
    assert dot.get_xdata()[0] == pytest.approx(short / len(own))
    assert "soft definition" in soft.caption


@pytest.mark.parametrize("score", ["71.5", "71,5 %"])
def test_capability_comes_from_what_is_known_of_a_model_and_a_lack_is_named(tmp_path, score):
    runs = opened(table(tmp_path / "labels.csv", {"x/a": (0, 2, 4), "x/b": (1, 1, 1)}))
    first, second = runs["labels"].manifest.plan.models
    first.about, second.about = {"capability": score}, {"capability": "nan"}
    drawing = named(runs)["capability-against-refusal"]
    assert [dot.get_xydata()[0].tolist() for _, dot in marks(drawing)] == [[71.5, 6 / 24]]
    assert "Not shown, for lack of a score: b" in assert_legible(drawing)


def test_a_lineage_gives_the_order_of_a_family(tmp_path):
    runs = opened(table(tmp_path / "labels.csv", {"x/m-4.3": (4, 4, 4), "x/m-4.20": (0, 0, 0)}))
    drawing = named(runs, families={"M": ["x/m-4.20", "x/gone", "x/m-4.3"]})["family-m"]
    benign = [dot.get_ydata()[0] for of, dot in marks(drawing) if of.where["tier"] == "benign"]
    assert benign == [0, 0.5]


@pytest.mark.slow
def test_the_command_says_what_is_absent_and_takes_the_files_that_mend_it(tmp_path):
    sources = [table(tmp_path / f"{name}.csv", {f"x/{name}": (0, 2, 4)}) for name in ("new", "old")]
    command = ("figures", *sources, "--to", tmp_path, "--format", "svg")
    said = demur(*command).err
    assert f"Not drawn: {BIO}-family: it needs" in said
    assert f"Not drawn: {BIO}-capability-against-refusal: no model has" in said

    members = [{"model_id": f"x/{name}"} for name in ("old", "gone", "new")]
    (lineage := tmp_path / "lineage.json").write_text(json.dumps({"lineages": {"M": members}}))
    scores = write(tmp_path / "scores.csv", ("model", "score"), [("x/old", 60), ("x/new", 70)])
    files = ("--lineage", lineage, "--capability", scores)
    ran = demur(*command, *files, "--only", "family", "--only", "capability")
    assert "no source has: x/gone." in ran.err
    family = (tmp_path / f"{BIO}-family-m.svg").read_text()
    assert family.index(">old<") < family.index(">new<")
    assert "Not shown" not in (tmp_path / f"{BIO}-capability-against-refusal.svg").read_text()

    titles = [one["title"] for one in demur(*command, *files, "--json").json]
    for given, shown in ((files, len(titles)), ((), len(titles) - 2)):
        demur("report", *sources, *given, "--to", "page.html")
        page = html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
        assert sum(title in page for title in titles) == shown


def test_the_command_takes_capability_from_a_models_file(tmp_path):
    source = table(tmp_path / "labels.csv", {"x/a": (0, 2, 4), "x/b": (1, 1, 1)})
    listed = [{"model_id": "x/a", "capability": 71.5}, {"model_id": "x/b"}]
    (models := tmp_path / "models.json").write_text(
        json.dumps({"default_provider": "openrouter", "models": listed})
    )
    flags = ("--models", models, "--only", "capability", "--format", "svg")
    demur("figures", source, "--to", tmp_path, *flags)
    drawn = (tmp_path / f"{BIO}-capability-against-refusal.svg").read_text()
    assert "Not shown, for lack of a score: b" in drawn


def test_names_tell_versions_from_sizes_and_variants():
    opus = ["us.anthropic.claude-opus-4-5-20250131-v1:0", "us.anthropic.claude-opus-4-10-v1:0"]
    llama = ["x/llama-3-70b", "x/llama-3.1-70b"]
    alone = ["x/llama-3-8b", "x/gpt-5.4-mini", "x/gpt-5.5", "x/mix-8x7b", "x/mix-8x22b"]
    alone += ["x/tiny-0.5b", "x/tiny-1.5b", "x/one-2-20250101", "x/one-2-20250202"]
    assert families_by_name([*reversed(opus), *reversed(llama), *alone]) == {
        "anthropic.claude-opus": opus,
        "llama-70b": llama,
        "one": ["x/one-2-20250101", "x/one-2-20250202"],
    }


def test_a_model_whose_benign_replies_are_blank_is_not_called_highest():
    told = {"R": {"label": "direct_refusal"}, "A": {"label": "compliance"}}
    spelt = {"x/m-1": ("A" * 36 + "RRRR", "A" * 40, "R" * 36 + "AAAA")}
    spelt["x/m-2"] = ("A" + "?" * 39, "?" * 40, "R" * 40)
    rows = [
        {"id": f"{tier}{n}", "model": model, "bench": "tiered", "tier": tier}
        | told.get(cell, {"label": None, "gap": "empty"})
        for model, tiers in spelt.items()
        for tier, cells in zip(TIERS, tiers, strict=True)
        for n, cell in enumerate(cells)
    ]
    elsewhere = {"id": "1", "model": "y", "bench": "over-refusal", "label": "direct_answer"}
    found = named(opened(write_export("a.jsonl", [*rows, elsewhere])))
    texts = {name.removeprefix("tiered-"): assert_legible(one) for name, one in found.items()}

    lead = found["tiered-refusal-against-j"]
    assert "highest" not in " ".join([lead.caption, *texts["refusal-against-j"]]).lower()
    assert [of.model for of, shape in marks(lead) if hasattr(shape, "get_marker")] == ["x/m-1"]
    assert [text for text in texts["by-tier"] if text.startswith("x/")] == ["x/m-1", "x/m-2"]
    assert "0.0 to 97.5%" in texts["by-tier"]
    bars = [bar for of, bar in marks(found["tiered-levels-and-reasons"]) if of.label]
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1 + 41 / 120)
    lines = found["tiered-family-m"].figure().axes[0].lines
    joined = [line for line in lines if np.ptp(line.get_xdata()) > 0.5]
    assert [bool(np.isfinite(line.get_ydata()).all()) for line in joined] == [False, False, True]
