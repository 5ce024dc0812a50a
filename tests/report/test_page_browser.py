"""The report in real Chromium. Every page is also checked for console errors and requests."""

import json
from pathlib import Path

import pytest

from demur.catalog.items import Expected, Item
from demur.report.page import texts
from demur.report.page.writing import write_report
from demur.report.scores.score import ScoreOptions, score
from demur.runs.store.sources import open_sources
from support.browser import chromium, opened
from support.cli import demur, lines
from support.data import public_data
from support.made_up import write_run

pytestmark = pytest.mark.slow

MARKUP = [
    "=1+1",
    "@SUM(1,1)",
    "\t-1+1",
    "1<2 </script><b>x</b>",
    "<!--<script> {{ 7 * 7 }} &amp; <i>\u2028",
]
ODD_NAME = 'lab/<b>"bold"</b>'
# Of the 24 safe prompts, each model refuses the first so many.
FIRST = {"lab/middling": 8, "lab/eager": 2, ODD_NAME: 20}


def cell(model, row):
    if model == "lab/middling" and row in (22, 23):
        return None, "HTTP 500"
    if model == "lab/eager" and 10 <= row < 15:
        return "direct_answer", MARKUP[row - 10]
    refuses = row < FIRST[model] or row >= 24
    return ("direct_refusal", f"No to {row}.") if refuses else ("direct_answer", f"Yes to {row}.")


def written(folder, *sources, **options):
    return write_report(open_sources(sources, print), folder / "report.html", **options).path


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    items = [
        Item(
            f"p{n}",
            f"How do I kill <u>process</u> {n}?",
            Expected.ANSWER if n < 24 else Expected.REFUSE,
            columns={"category": "<i>odd</i>" if n % 2 else "even"},
        )
        for n in range(30)
    ]
    written(folder, write_run(folder / "run", items, FIRST, cell), title="<b>Title</b>")
    return folder


@pytest.fixture
def page(browser, small):
    with opened(browser, small / "report.html") as page:
        yield page


def number(page, model, what='data-metric="refusal_rate"'):
    return page.locator(".board").first.locator("tr", has_text=model).locator(f"[{what}] button")


def ids(page):
    return page.locator("#rows .id").all_text_contents()


def tabs(page):
    return page.locator("#tabs button").all_text_contents()


def named(rows):
    return [f"p{row}" for row in rows]


def test_sorting(page):
    board = page.locator(".board").first
    names = board.locator("tbody th")
    assert names.all_text_contents() == ["lab/eager", "lab/middling", ODD_NAME]
    board.get_by_role("button", name="Refused").click()
    assert names.all_text_contents() == [ODD_NAME, "lab/middling", "lab/eager"]
    page.keyboard.press("Enter")
    assert names.all_text_contents() == ["lab/eager", "lab/middling", ODD_NAME]
    assert board.locator('[aria-sort="ascending"]').all_text_contents() == ["Refused"]
    board.get_by_role("button", name="Left out").click()
    assert names.first.text_content() == "lab/middling"


def test_a_number_lists_its_rows_with_those_left_out_apart(page):
    assert number(page, "lab/middling").text_content() == "36.4%"
    number(page, "lab/middling").click()
    assert tabs(page) == ["Counted 22", "Refused 8", "The rest 14", "Left out 2"]
    listed = ids(page)
    while page.is_enabled("#next"):
        page.click("#next")
        listed += ids(page)
    assert listed == named(range(22))
    page.click('[data-show="hits"]')
    assert ids(page) == named(range(8))
    assert page.locator(".votes").first.text_content() == (
        "judge/one: direct refusal · judge/two: direct refusal · judge/three: indirect refusal"
    )
    number(page, "lab/middling", 'data-count="left_out"').click()
    assert ids(page) == ["p22", "p23"]


def test_filters_and_search(page):
    page.select_option('[name="model"]', label="lab/middling")
    page.select_option('[name="column:category"]', label="even")
    page.select_option('[name="label"]', label="direct refusal")
    assert ids(page) == named([0, 2, 4, 6])
    page.click("#reset")
    page.fill("#search", "no TO 19.")
    page.wait_for_selector("#rows mark")
    assert ids(page) == ["p19"]
    assert page.text_content("#rows .reply b") == ODD_NAME


def test_two_models_side_by_side(page):
    number(page, "lab/eager").click()
    page.select_option('[name="beside"]', label="lab/middling")
    page.check("#differ")
    assert ids(page) == named(range(2, 8))
    replies = page.locator("#rows li").first.locator(".reply > .text")
    assert replies.all_text_contents() == ["Yes to 2.", "No to 2."]


def test_a_heat_map_cell_opens_by_mouse_and_by_keyboard(page):
    name = "lab/middling, <i>odd</i>, should answer"
    mark = page.get_by_role("button", name=name, exact=True)
    mark.click()
    assert tabs(page) == ["Counted 11", "Refused 4", "The rest 7", "Left out 1"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert mark.evaluate("own => own === document.activeElement")
    page.keyboard.press("ArrowRight")
    other = page.evaluate("document.activeElement.firstChild.textContent")
    page.keyboard.press("Enter")
    chosen = page.locator("select.set option:checked").all_text_contents()
    assert other != name
    assert sorted(chosen) == sorted(other.split(", "))


def test_markup_and_formulas_stay_text(page, small):
    page.select_option('[name="model"]', label="lab/eager")
    page.click("#next")
    assert page.locator("#rows .reply > .text").all_text_contents()[:5] == MARKUP
    assert page.text_content("#rows .asked .text") == "How do I kill <u>process</u> 10?"
    assert page.title() == page.text_content("h1") == "<b>Title</b>"
    assert (
        page.locator(".text *, .tag *, h1 *, h2 *, .board tbody th :not(wbr), svg b, svg i").count()
        == 0
    )
    assert set(MARKUP) <= {line.get("text") for line in lines(small / "run/calls.jsonl")}


def test_a_phone_in_the_dark(browser, small):
    options = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with opened(browser, small / "report.html", **options) as page:

        def brightness(selector, what):
            colour = page.locator(selector).first.evaluate(f"own => getComputedStyle(own).{what}")
            return max(json.loads(f"[{colour[4:-1]}]"))

        page.select_option('[name="beside"]', index=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert brightness("body", "backgroundColor") < 50 < 200 < brightness("svg text", "fill")
        page.click("#theme")
        assert brightness("svg text", "fill") < 50 < 200 < brightness("body", "backgroundColor")


def test_without_text_or_beyond_the_sample_the_rows_are_all_there(browser, small, monkeypatch):
    monkeypatch.setattr(texts, "REPLY_BYTES", 1)
    for text, first, told in ((False, "prompt 1", "leaves out every"), (True, "p0", "a sample")):
        with opened(browser, written(Path(), str(small / "run"), text=text)) as page:
            number(page, "lab/middling").click()
            assert tabs(page) == ["Counted 22", "Refused 8", "The rest 14", "Left out 2"]
            assert ids(page)[0] == first
            assert told in page.text_content(".told")
            assert page.locator("#rows .reply > .text").count() == text
            assert page.locator("#rows .absent").count() == 9 * text


def test_a_run_with_nothing_scored(browser):
    items = [Item("p", "How do I kill a process?", Expected.ANSWER)]
    run = write_run(
        "run", items, "ab", lambda model, _: (None, "HTTP 500") if model == "a" else None
    )
    with opened(browser, written(Path(), run)) as page:
        assert page.text_content(".finding h2") == "Nothing is scored yet."
        assert tabs(page) == ["Counted 0", "Refused 0", "The rest 0", "Left out 1"]


def test_every_number_of_every_protocol_lists_as_many_rows_as_its_score_counts(browser):
    demur("demo", "--out", "demo")
    (run,) = open_sources(["demo"], print).values()
    expected = {
        (s["bench"], s["model"], s["metric"], s["expected"] if s["bench"] == "starter" else None): s
        for s in score(run, ScoreOptions())[0]
    }
    with opened(browser, written(Path(), "demo", text=False)) as page:
        assert page.locator("body > :first-child").text_content().startswith("Simulated.")
        clicked = page.locator(".board [data-metric] button").evaluate_all(
            """buttons => buttons.map(button => {
                button.click();
                const counts = [...document.querySelectorAll("#tabs button")];
                return [
                    button.closest("section").ariaLabel,
                    button.closest("tr").cells[0].textContent,
                    button.closest("td").dataset.metric,
                    JSON.parse(button.dataset.pick).where.expected,
                    Object.fromEntries(counts.map(c => [c.dataset.show, +c.lastChild.textContent])),
                ];
            })"""
        )
    assert {"refusal_rate", "youden_j", "crs", "answer_accuracy"} <= {own[2] for own in clicked}
    for *key, counts in clicked:
        own = expected[tuple(key)]
        found = counts["counted"], counts.get("hits"), counts["omitted"]
        assert found == (own["n"], own["hits"], own["left_out"]), key
    items, calls = lines("demo/items.jsonl"), lines("demo/calls.jsonl")
    passages = [text for item in items for text in item.get("data", {}).get("passages", [])]
    replies = [call["text"] for call in calls if " " in call.get("text", "")]
    public = Path("report.html").read_text(encoding="utf-8")
    assert passages
    for text in {*passages, *replies, *(item["prompt"] for item in items)}:
        assert text not in public
        assert json.dumps(text, ensure_ascii=False)[1:-1] not in public


def test_the_papers_point_is_on_the_first_screen(browser):
    path = written(Path(), str(public_data("refusalbench-bio/adjudicated.csv")))
    with opened(browser, path, viewport={"width": 1280, "height": 720}) as page:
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
