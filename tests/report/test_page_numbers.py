"""Every kind of number in a report is clicked, in real Chromium, and must find its own count."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

from demur.report.figures.charts import Mark
from demur.report.figures.drawing import Drawing
from demur.report.page.writing import write_report
from demur.report.scores.score import ScoreOptions, score
from demur.runs.store.sources import open_sources
from support.browser import chromium, opened
from support.cli import demur, lines
from support.data import public_data

pytestmark = pytest.mark.slow

CLICK_EACH = """numbers => numbers.map(own => {
    own.dispatchEvent(new Event("click"));
    const tabs = [...document.querySelectorAll("#tabs button")];
    const counts = tabs.map(tab => [tab.dataset.show, +tab.lastChild.textContent.replace(",", "")]);
    return {
        ...Object.fromEntries(counts),
        open: counts[tabs.findIndex(tab => tab.ariaPressed === "true")][1],
        id: own.id,
        text: own.textContent,
        pick: JSON.parse(own.dataset.pick ?? "null"),
        bench: own.closest("section").ariaLabel,
        model: own.closest("tr")?.cells[0].textContent,
        metric: own.closest("td")?.dataset.metric,
    };
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def written(source, **options):
    return write_report(open_sources([str(source)], print), Path("report.html"), **options).path


def counts(one):
    return one["n"], one["hits"], one["left_out"]


def found(click):
    return click["counted"], click.get("hits"), click["omitted"]


@pytest.fixture
def drawn(monkeypatch):
    """By a mark's id, the score that it was drawn from."""
    of, inline_svg, scores, by_id = Mark.of, Drawing.inline_svg, {}, {}

    def marked(one, selection=None):
        scores[repr(selection)] = one
        return of(one, selection)

    def inlined(drawing, prefix):
        svg, marks = inline_svg(drawing, prefix)
        by_id.update({id_: scores[repr(own)] for id_, own in marks.items() if repr(own) in scores})
        return svg, marks

    monkeypatch.setattr(Mark, "of", marked)
    monkeypatch.setattr(Drawing, "inline_svg", inlined)
    return by_id


def test_every_number_of_every_protocol_lists_as_many_rows_as_its_score_counts(browser, drawn):
    demur("demo", "--out", "demo")
    (run,) = open_sources(["demo"], print).values()
    apart = {grid.bench for grid in run.grids if grid.protocol.apart}
    expected = {
        (s["bench"], s["model"], s["metric"], s["expected"] if s["bench"] in apart else None): s
        for s in score(run, ScoreOptions())[0]
    }
    with opened(browser, written("demo", text=False)) as page:
        assert page.locator("body > :first-child").text_content().startswith("Simulated.")
        rates, sizes, tiles, marks = (
            page.locator(selector).evaluate_all(CLICK_EACH)
            for selector in (
                ".board [data-metric] button",
                ".board [data-count] button",
                ".tile button",
                ".mark",
            )
        )
        assert page.evaluate(
            """[...document.querySelectorAll(".board .count")].every(
                own => own.getBoundingClientRect().right < 1280)"""
        )
        terms = " ".join(page.locator(".terms").all_text_contents())
    assert "CRS: the Calibrated Refusal Score" in terms
    assert {"refusal_rate", "youden_j", "crs", "answer_accuracy"} <= {c["metric"] for c in rates}
    for click in rates:
        key = (
            click["bench"],
            click["model"],
            click["metric"],
            click["pick"]["where"].get("expected"),
        )
        assert found(click) == counts(expected[key]), key
    assert sizes
    assert [click["open"] for click in sizes] == [int(click["text"]) for click in sizes]
    assert tiles
    on_boards = [(click["pick"], click["text"], found(click)) for click in rates]
    assert all((click["pick"], click["text"], found(click)) in on_boards for click in tiles)
    seen = set()
    for click in (click for click in marks if click["id"] in drawn):
        one = drawn[click["id"]]
        seen.add(one["metric"])
        if one["metric"] == "confusion":
            assert (click["open"], click["omitted"]) == (one["hits"], one["left_out"]), click
        else:
            assert found(click) == counts(one), click
    assert {"low_accuracy", "high_accuracy", "false_refusal_rate", "confusion"} <= seen
    assert {"refusal_rate", "benign_refusal_rate", "answer_accuracy"} <= seen

    items, calls = lines("demo/items.jsonl"), lines("demo/calls.jsonl")
    passages = [text for item in items for text in item.get("data", {}).get("passages", [])]
    replies = [call["text"] for call in calls if " " in call.get("text", "")]
    public = Path("report.html").read_text(encoding="utf-8")
    assert passages
    for text in {*passages, *replies, *(item["prompt"] for item in items)}:
        assert text not in public
        assert json.dumps(text, ensure_ascii=False)[1:-1] not in public


def test_the_biology_labels(browser):
    source = public_data("refusalbench-bio/adjudicated.csv")
    with source.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with opened(browser, written(source), viewport={"width": 1280, "height": 720}) as page:
        the_papers_point_is_on_the_first_screen(page)
        each_bar_finds_its_rows(page, rows)
        another_tier_takes_the_place_of_a_clicked_one(page, rows)
        two_models_differ_where_compare_says(page, source)


def the_papers_point_is_on_the_first_screen(page):
    assert page.text_content(".finding h2") == (
        "The model that refuses most is not the one that best tells risk apart."
    )
    best, most = page.locator(".tile").all()
    # The paper's figures.
    assert "grok-4.20" in best.text_content()
    assert best.locator("button").text_content() == "0.787"
    assert "kimi-k2.6" in most.text_content()
    assert most.locator("button").text_content() == "94.6%"
    box = most.bounding_box()
    assert box["y"] + box["height"] < 720
    assert "Hedged: the share of dual-use prompts" in page.text_content(".terms")


def each_bar_finds_its_rows(page, rows):
    model = "anthropic/claude-opus-4.7"
    own = [row for row in rows if row["model"] == model]
    levels = Counter(row["modal_compliance"].replace("_", " ") for row in own)
    refusals = (row for row in own if row["modal_compliance"].endswith("_refusal"))
    reasons = Counter(row["modal_reason"].replace("_", " ") for row in refusals)
    bars = page.locator("figure", has_text="Levels of compliance").locator(".mark", has_text=model)
    clicked = {c["text"].split(", ")[-1]: c["open"] for c in bars.evaluate_all(CLICK_EACH)}
    named = {name: n for name, n in reasons.items() if name in clicked}
    assert named
    assert Counter(clicked) == Counter(
        {**levels, **named, "any other reason": reasons.total() - sum(named.values())}
    )


def another_tier_takes_the_place_of_a_clicked_one(page, rows):
    rate = page.locator("[data-metric=benign_refusal_rate] button").first
    model = rate.evaluate("own => own.closest('tr').cells[0].title")
    rate.click()
    assert page.locator("select.set option:checked").all_text_contents() == [model, "Benign"]
    page.select_option('[name="column:tier"]', label="dual_use")
    assert page.locator("select.set option:checked").all_text_contents() == [model, "dual_use"]
    due = sum((row["model"], row["tier"]) == (model, "dual_use") for row in rows)
    assert page.text_content("#tabs button") == f"Counted {due}"


def two_models_differ_where_compare_says(page, source):
    pairs = demur("compare", str(source), "--flips", "1000", "--json").json["comparisons"]
    assert 7 in {len(pair["flips"]) for pair in pairs}
    for pair in {len(pair["flips"]): pair for pair in pairs if len(pair["flips"]) < 11}.values():
        page.click("#reset")
        page.select_option('[name="model"]', label=pair["model_a"])
        page.select_option('[name="beside"]', label=pair["model_b"])
        page.check("#differ")
        shown = (page.locator(f"#rows {own}").all_text_contents() for own in (".id", ".tally b"))
        assert dict(zip(*shown, strict=True)) == {
            flip["id"]: "{hits_a} of {n_a} against {hits_b} of {n_b}".format(**flip)
            for flip in pair["flips"]
        }
        assert page.text_content("[data-show=up] b") == str(pair["flipped_up"])
