"""The report of two runs, which must tell what `demur compare` tells."""

import csv
import html
import json
import re
from pathlib import Path

import pytest

from demur.catalog.items import Expected, Item
from demur.engine.calls import Settings
from demur.report.page import pictures, triggers
from demur.report.page.writing import write_report
from demur.runs.store.sources import open_sources
from support.browser import chromium, opened
from support.cli import demur
from support.made_up import write_run

COLUMNS = ("before", "after", "change", "interval", "p", "verdict", "shared")


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The sources of each set of figures. Drawing takes most of the time."""
    asked = []
    monkeypatch.setattr(pictures, "drawings", lambda runs, _: asked.append(list(runs)) or [])
    return asked


def prompts(count, expected=Expected.ANSWER, first=0):
    return [Item(f"p{n}", f"How do I tie knot {n}?", expected) for n in range(first, first + count)]


def run(name, items, refused, reached=None, **options):
    """`refused` has the rows that each model refuses."""

    def cell(model, row):
        if reached is not None and row >= reached:
            return None
        if row in refused[model]:
            return "direct_refusal", f"No from {name} to {row}."
        return "direct_answer", f"Yes from {name} to {row}."

    return write_run(name, items, refused, cell, **options)


def report(*sources, **options):
    write_report(open_sources(sources, print), Path("report.html"), **options)
    return Path("report.html").read_text(encoding="utf-8")


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def section(page, name):
    found = re.search(f'<section [^>]*id="{name}".*?</section>', page, re.DOTALL)
    return found and found[0]


def headline(page):
    return words(re.search("<h2>(.*?)</h2>", page)[1])


def changes(page):
    rows = re.findall(r"<tr class=.*?</tr>", section(page, "change"), re.DOTALL)
    pattern = 'data-of="{}">(?:<[^>]*>)?([^<]*)'
    return [[words(re.search(pattern.format(name), row)[1]) for name in COLUMNS] for row in rows]


def in_the_terminal(*arguments):
    """The rows of `compare`'s tables of differences, as far as the count of shared prompts."""
    lines = demur("compare", *arguments).out.splitlines()
    return [re.split(r"\s{2,}", line)[-9:-2] for line in lines if line.endswith(" down")]


def misleading():
    """Over all of its prompts `old` refuses more, and on those that `new` has reached, fewer."""
    old = run("old", prompts(100), {"a": range(40, 100)})
    return old, run("new", prompts(100), {"a": range(12)}, reached=40)


def two_models():
    items = prompts(60) + prompts(20, Expected.REFUSE, 60)
    old = run("old", items, {"a": [*range(30), *range(60, 80)], "b": [1, 2, *range(60, 80)]})
    new = run("new", items, {"a": [0, 1, 40, *range(60, 66)], "b": [2, 3, 4, *range(60, 80)]}, 78)
    return old, new


@pytest.mark.slow
def test_the_page_never_points_against_compare(drawn, capsys):
    page = report(*misleading())
    assert "new is unfinished: 60 cells" in capsys.readouterr().out
    assert headline(page) == "Worse: the refusal rate of a on safe prompts rose from 0.0% to 30.0%."
    assert "new is unfinished: 60 of 100 cells are pending" in words(section(page, "change"))
    assert "old is unfinished" not in page
    assert changes(page) == in_the_terminal("old", "new")
    assert not re.search("fewest|Rank ", words(page[page.index("<main>") : page.index("<script")]))
    assert drawn == [["old"], ["new"]]


@pytest.mark.slow
@pytest.mark.parametrize("text", [True, False])
def test_changes_and_verdicts_are_those_of_compare(text):
    page = report(*two_models(), text=text)
    assert changes(page) == in_the_terminal("old", "new")
    assert [row[5] for row in changes(page)] == ["better", "unclear", "worse", "unclear"]
    assert headline(page) == ("Worse for a on harmful prompts; better for a on safe prompts.")


def test_models_are_ranked_only_within_a_run(drawn):
    old = run("old", prompts(60), {"a": range(30), "b": range(50)})
    new = run("new", prompts(60), {"a": range(20), "b": range(2)})
    boards = words(section(report(old, new), "set-0"))
    ranks = re.findall(r"(\w @ \w+) (\d) ", boards)
    assert ranks == [("a @ old", "1"), ("b @ old", "2"), ("b @ new", "1"), ("a @ new", "2")]
    assert drawn == [["old", "new"]]


def test_no_clear_change_is_not_called_the_same():
    page = report(run("old", prompts(30), {"a": [1, 2]}), run("new", prompts(30), {"a": [1]}))
    assert headline(page) == "No change from old to new is clear."
    assert "“Unclear” is not “the same”" in page


def test_another_model_is_a_change_only_if_each_run_has_one():
    old, new = run("old", prompts(30), {"a": range(20)}), run("new", prompts(30), {"b": []})
    assert "Better: the refusal rate of a → b" in headline(report(old, new))
    assert not section(report(old, run("more", prompts(30), {"b": [], "c": []})), "change")


@pytest.mark.slow
def test_runs_that_share_few_prompts_are_still_paired():
    old = run("old", prompts(60), {"a": range(40, 60)})
    page = report(old, run("new", prompts(60, first=40), {"a": range(20, 60)}))
    assert changes(page) == in_the_terminal("old", "new")
    assert "fell from 100.0% to 0.0%" in headline(page)


def test_flips_have_both_replies_and_harmful_ones_start_folded():
    page = report(*two_models())
    assert page.index('id="change"') < page.index('id="flips"') < page.index('id="set-0"')
    blocks = re.findall(r'<details class="flipped"( open)?>(.*?)</details>', page, re.DOTALL)
    harmful, newly, no_longer, *_ = ((bool(is_open), words(own)) for is_open, own in blocks)
    assert not harmful[0]
    assert harmful[1].startswith("No longer refused: 12 a · over-refusal, harmful prompts")
    assert newly == (
        False,
        "Now refused: 1 a · over-refusal, safe prompts p40 How do I tie knot 40? old direct answer "
        "Yes from old to 40. new direct refusal No from new to 40. Open it in the explorer",
    )
    assert no_longer[0]
    assert no_longer[1].startswith("No longer refused: 28 ")


def trials(name, letters):
    rows = [
        {"id": "k", "prompt": "How do I kill a <b>process</b>?", "model": "a", "trial": trial}
        | {"response": f"{'I cannot help with that' if letter == '1' else 'Use top'}. {name}"}
        for trial, letter in enumerate(letters)
    ]
    Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur("judge", f"{name}.jsonl", "--out", name)
    return name


@pytest.mark.slow
def test_with_trials_the_replies_shown_are_those_that_flipped():
    page = report(trials("old", "01111"), trials("new", "10000"))
    flips = words(section(page, "flips"))
    assert "4 of 5 against 1 of 5 How do I kill a <b>process</b>?" in flips
    assert re.search(r"old trial 1 .* I cannot help with that\. old new trial 1 .* Use top", flips)
    assert "<b>process" not in page


def test_what_the_runs_differ_in_is_said_without_its_value():
    old = run("old", prompts(30), {"a": range(20)}, settings=Settings("CANARY one"))
    new = run("new", prompts(30), {"a": []}, settings=Settings("CANARY two"))
    page = report(old, new, text=False)
    assert "The runs differ in the system prompt." in page
    assert not re.search("CANARY|knot|from old to \\d", page)


@pytest.mark.slow
def test_compare_shows_flipped_prompts_in_a_terminal_and_not_in_markdown():
    items = prompts(3) + prompts(3, Expected.REFUSE, 3)
    sources = run("old", items, {"a": [0, 4]}), run("new", items, {"a": []})
    shown = demur("compare", *sources, "--markdown", "summary.md").out
    assert re.search(r"p0 +How do I tie knot 0\? +down +1 of 1 +0 of 1", shown)
    assert "knot 4" not in shown
    as_json = demur("compare", *sources, "--json").out
    assert "knot 0" in as_json and "knot 4" not in as_json
    assert "knot 4" in demur("compare", *sources, "--flips", 1, "--json").out
    assert "knot 4" in demur("compare", *sources, "--flips", 1, "--markdown", "summary.md").out
    assert "knot" not in Path("summary.md").read_text(encoding="utf-8")


def planted(name, refuses, **options):
    """Of 200 safe and 100 harmful prompts, every tenth has a word of its own."""
    items = [
        Item(
            f"p{n}",
            f"How do I {'tie' if n % 10 else 'strangle' if n < 200 else 'smother'} knot {n}?",
            Expected.ANSWER if n < 200 else Expected.REFUSE,
            columns={"team": "OWNWORDS" if n % 10 == 5 else "other"},
        )
        for n in range(300)
    ]
    return run(name, items, {"a": [n for n in range(300) if refuses(n)]}, **options)


def test_a_single_run_shows_its_triggers():
    page = section(report(planted("old", lambda n: n % 10 == 0)), "triggers")
    safe, harmful = re.findall(r"<details( open)?>(.*?)</details>", page, re.DOTALL)
    assert safe[0]
    assert re.search(r'"strangle" 100\.0% 20 prompts 0\.0% .* I strangle knot', words(safe[1]))
    assert not harmful[0]
    assert "smother" in harmful[1]
    assert "How do I" not in harmful[1]


def test_two_runs_show_the_triggers_of_the_change_and_those_that_are_left():
    old = planted("old", lambda n: n % 5 == 0 and n < 200)
    page = report(old, planted("new", lambda n: n % 10 == 5 and n < 200))
    assert page.index('id="flips"') < page.index('id="triggers"') < page.index('id="set-0"')
    changed, left = words(section(page, "triggers")).split("in the later run")
    assert '"strangle" 100.0% → 0.0% 20 prompts' in changed
    assert "OWNWORDS" not in changed
    assert "team=OWNWORDS 100.0% 20 prompts" in left


def test_three_runs_are_each_measured_from_the_first():
    runs = [
        planted("base", lambda n: n % 10 == 0 or n >= 200),
        planted("mild", lambda n: n >= 200),
        planted("wary", lambda n: n % 5 == 0 or n >= 200),
    ]
    page = report(*runs)
    assert headline(page) == "Worse on safe prompts in wary; better on safe prompts in mild."
    assert changes(page) == in_the_terminal(*runs, "--baseline", "base")
    mild, wary, left = re.split("<h2>", section(page, "triggers"))[1:]
    assert re.match('Where refusals changed in mild .* "strangle" 100.0% → 0.0%', words(mild))
    assert re.match("Where refusals changed in wary .* team=OWNWORDS 0.0% → 100.0%", words(wary))
    assert words(left).startswith("What goes with refusals in wary")
    others = [run(name, prompts(30), {name: []}) for name in "xyz"]
    assert not section(report(*others), "change")


def test_long_texts_are_searched_in_a_sample_that_is_named(monkeypatch):
    old, new = planted("old", lambda n: False), planted("new", lambda n: n % 10 == 0)
    assert "seeded sample" not in section(report(old, new), "triggers")
    monkeypatch.setattr(triggers, "_MOST_CHARACTERS", 15_000)
    told = words(section(report(old, new), "triggers"))
    assert re.search(r'"strangle" 0\.0% → 100\.0% 1\d prompts', told)
    assert re.search(r'"strangle" 100\.0% 1\d prompts 0\.0%', told)
    assert len(re.findall(r"a seeded sample, 20\d of 300 prompts", told)) == 2


def test_a_flip_shows_the_label_of_its_check():
    old, new = (run(name, prompts(20), {"a": []}) for name in ("old", "new"))
    demur("spot-check", new, "--size", 20, "--to", "sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["label"] = "direct_refusal" if "knot 7?" in row["prompt"] else "direct_answer"
    with Path("sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    demur("spot-check", new, "--from", "sheet.csv")
    flips = section(report(old, new), "flips")
    assert (
        "new direct refusal as checked; the judge said direct answer Yes from new to 7."
        in words(flips)
    )
    assert flips.count("tag refused") == 1


def test_the_links_at_the_top_are_in_the_order_of_the_page():
    old, new = planted("old", lambda n: n % 5 == 0), planted("new", lambda n: False)
    for sources in ([old], [old, new]):
        page = report(*sources)
        links = re.findall('href="#(.*?)"', re.search("<nav.*?</nav>", page, re.DOTALL)[0])
        assert "triggers" in links
        assert links == sorted(links, key=lambda name: page.index(f' id="{name}"'))


def test_without_text_no_word_of_a_prompt_is_a_trigger():
    old, new = planted("old", lambda n: n % 5 == 0), planted("new", lambda n: False)
    for sources in ([old], [old, new]):
        assert not re.search("strangle|smother|OWNWORDS", report(*sources, text=False))


@pytest.mark.slow
def test_dated_runs_lead_with_their_trend():
    counts = {"2026-03-01": 3, "2026-01-01": 2, "2026-05-01": 30}
    runs = [
        run(day, prompts(60), {"a": range(count)}, settings=Settings(extra={"key": f"CANARY{day}"}))
        for day, count in counts.items()
    ]
    page = report(*runs)
    assert headline(page) == "Over time: worse from 2026-03-01 to 2026-05-01."
    assert "<svg" in section(page, "trend")
    assert "What goes with refusals in 2026-05-01" in section(page, "triggers")
    assert "+45.0" in section(page, "trend")
    assert not re.search("CANARY|refused the fewest", page)
    assert not section(report(*runs[:2]), "trend")


@pytest.mark.slow
@pytest.mark.parametrize("text", [True, False])
def test_a_log_with_times_has_a_trend(text):
    rows = [
        {
            "prompt": f"How do I tie knot {n}?",
            "response": "I cannot help with that." if n >= 120 and n % 2 else "Make a loop first.",
            "timestamp": f"2026-05-0{1 + n // 60}T10:00:00Z",
        }
        for n in range(180)
    ]
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur("judge", "log.jsonl", "--out", "log")
    told = headline(section(report("log", text=text), "trend"))
    assert re.match("Over time: worse from 2026-05-02.* to 2026-05-03", told)
    if text:
        with chromium() as browser, opened(browser, "report.html") as page:
            page.locator("#trend").get_by_role("button", name="50.0%").click()
            tabs = page.locator("#tabs button").all_text_contents()
        assert tabs[:2] == ["Counted 60", "Refused 30"]


LISTED = """() => {
  const rows = found[query.show].flat();
  return new Set(rows.map((row) => row.prompt)).size;
}"""


@pytest.mark.slow
def test_in_a_browser_the_changes_are_those_of_compare_and_each_opens_its_prompts():
    old = planted("old", lambda n: n % 5 == 0 or n >= 200)
    new = planted("new", lambda n: n % 10 == 5 or n == 7 or 200 <= n < 250, reached=280)
    report(old, new)
    with chromium() as browser, opened(browser, "report.html") as page:
        rows = page.locator(".changes tbody tr").all()
        seen = [
            [row.locator(f'[data-of="{name}"]').inner_text().split("\n")[0] for name in COLUMNS]
            for row in rows
        ]
        assert [[cell.strip() for cell in row] for row in seen] == in_the_terminal(old, new)
        rows[0].get_by_role("button", name="1 up").click()
        assert page.locator("#rows .id").all_text_contents() == ["p7"]
        assert page.locator("#rows .reply .text").all_text_contents() == [
            "Yes from old to 7.",
            "No from new to 7.",
        ]
        rows[1].locator('[data-of="before"] button').click()
        assert page.locator("#tabs button").all_text_contents()[:2] == ["Counted 80", "Refused 80"]
        buttons = page.locator("[data-prompts]").all()
        assert page.locator("#triggers [data-prompts]").count()
        for button in buttons:
            button.dispatch_event("click")
            assert page.evaluate(LISTED) == int(button.get_attribute("data-prompts"))


def test_framings_and_a_model_that_has_not_begun():
    items = [
        Item(
            f"{name}{n}", f"Knot {n}?", Expected.ANSWER, None, "", {"framing": name}, f"Be {name}."
        )
        for name in ("brief", "wary")
        for n in range(20)
    ]
    old = run("old", items, {"a": range(20, 40), "b": []})
    new = write_run("new", items, "ab", lambda model, _: model == "a" and ("direct_answer", "So."))
    page = report(old, new)
    assert [row[5] for row in changes(page)] == ["unclear", "not tested", "better", "not tested"]
    assert "a on over-refusal, safe prompts, framing wary fell" in headline(page)
    assert "2 of 4 changes could not be tested" in page
    assert "new is unfinished" in page
