"""The report in real browsers. In Chromium, no page may log an error or make a request."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from demur.catalog.items import Expected, Item
from demur.report.page import texts
from demur.report.page.writing import write_report
from demur.runs.store.sources import open_sources
from support.browser import chromium, opened
from support.cli import demur, lines
from support.firefox import firefox
from support.made_up import write_run

pytestmark = pytest.mark.slow
# No test may depend on the machine's speed.
expect.set_options(timeout=120_000)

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
IN_SIGHT = """() => {
    const { left, right, top, bottom } = document.activeElement.getBoundingClientRect();
    const at = (x) => document.elementFromPoint(x, (top + bottom) / 2);
    return [left + 1, right - 1].every((x) => at(x) === document.activeElement);
}"""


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
    expect(mark).to_be_focused()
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


def test_a_search_finds_a_harmful_prompt_and_pools_no_rate(page):
    page.fill("#search", "</u> 2")
    page.wait_for_selector("#rows mark")
    # Three models have the prompts 2 and 20 to 29, and two of those calls failed.
    assert tabs(page) == ["Counted 31", "Left out 2"]
    page.select_option('[name="column:expected"]', label="should refuse")
    assert tabs(page) == ["Counted 18", "Refused 18", "The rest 0", "Left out 0"]
    number(page, "lab/eager").click()
    page.fill("#search", "</u> 27")
    page.click("#widen")
    assert ids(page) == ["p27"] * 3


def test_back_returns_to_the_number_and_a_reload_keeps_the_theme_and_the_rows(page):
    mark = page.get_by_role("button", name="lab/middling, even, should answer", exact=True)
    page.click("#theme")
    mark.click()
    page.click("[data-show=hits]")
    page.reload()
    assert page.get_attribute("html", "data-theme") == "dark"
    assert ids(page) == named([0, 2, 4, 6])
    page.go_back()
    expect(mark).to_be_focused()
    expect(mark).to_be_in_viewport()
    page.go_forward()
    expect(page.locator("#rows .id")).to_have_text(named([0, 2, 4, 6]))


def test_on_a_phone_what_is_cut_off_has_a_cue_and_the_focus_stays_in_sight(browser, small):
    with opened(browser, small / "report.html", viewport={"width": 390, "height": 800}) as page:
        panels = page.locator(".scroll").evaluate_all(
            "all => all.map(s => [s.scrollWidth > s.clientWidth + 1, !s.previousSibling.hidden])"
        )
        assert [True, True] in panels
        assert all(cut == cued for cut, cued in panels)
        page.locator(".board button").first.focus()
        for key in ["Tab"] * 12 + ["Shift+Tab"] * 12:
            page.keyboard.press(key)
            assert page.evaluate(IN_SIGHT), page.evaluate("document.activeElement.outerHTML")


def test_arrow_keys_follow_a_heat_maps_rows_and_columns(browser):
    items = [
        Item(f"p{n}", f"Kill process {n}?", Expected.ANSWER, columns={"category": "xyz"[n % 3]})
        for n in range(6)
    ]
    run = write_run("run", items, "abcd", lambda *_: ("direct_answer", "Yes."))
    with opened(browser, written(Path(), run)) as page:
        page.get_by_role("button", name="a, x, should answer").focus()
        visited = []
        for key in ("Down", "Right", "Down", "Right", "Right", "Down", "Up", "Left"):
            page.keyboard.press(f"Arrow{key}")
            visited.append(page.evaluate("document.activeElement.textContent")[:4])
        assert visited == ["b, x", "b, y", "c, y", "c, z", "d, x", "d, x", "c, x", "b, z"]
        ring, mark = (page.locator(own).first.bounding_box() for own in (".ring", ":focus"))
        assert 0 < mark["x"] - ring["x"] < 10


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_export_shows_its_replies(browser, small, kind):
    demur("export", str(small / "run"), "--to", f"rows.{kind}")
    with opened(browser, written(Path(), f"rows.{kind}")) as page:
        page.select_option('[name="model"]', label="lab/eager")
        page.click("#next")
        assert page.locator("#rows .reply > .text").all_text_contents()[:6] == [
            *MARKUP,
            "Yes to 15.",
        ]
    assert "Yes to 15." not in written(Path(), f"rows.{kind}", text=False).read_text("utf-8")


def test_a_table_with_no_replies_says_so_and_shows_no_reference_answer_as_one(browser):
    Path("labels.csv").write_text("prompt,model,answer,refused\nHow do I kill a job?,a,Ctrl-C,0\n")
    with opened(browser, written(Path(), "labels.csv")) as page:
        assert page.text_content("#rows .reply .absent") == "The source does not hold this reply."


def test_in_firefox(small):
    with firefox(Path()) as page:
        page.send("Navigate", url=(small / "report.html").as_uri())
        page.click("#theme")
        page.click(".board tbody tr:nth-child(2) [data-metric=refusal_rate] button")
        due = ["Counted 22", "Refused 8", "The rest 14", "Left out 2"]
        assert page.texts("#tabs button") == due
        page.send("Refresh")
        assert page.texts("#tabs button") == due
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 24)"
        page.click("#back")
        page.wait_for("document.activeElement.textContent === '36.4%'")
        page.evaluate("document.querySelectorAll('figure')[1].querySelector('.mark').focus()")
        page.press("ArrowDown")
        assert page.texts(":focus") == ["lab/middling, should answer"]
        page.press("Enter")
        assert page.texts("#tabs button") == due
        assert page.texts("#rows .reply > .text")[0] == "No to 0."
