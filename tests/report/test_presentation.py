"""A protocol that `report` has never seen is shown plainly, or as its own presentation says."""

import html
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from demur.catalog.protocol import Counting
from demur.engine.errors import InputError
from demur.report.figures.choosing import attempted, drawings
from demur.report.figures.drawing import NotDrawn
from demur.report.page.findings import Finding
from demur.report.page.writing import write_report
from demur.report.presentation import Column, Presentation
from demur.report.scores.gate import check, parse, validate
from demur.report.scores.score import ScoreOptions, published, score
from demur.report.text.blocks import Table
from demur.report.text.markdown import scores_markdown
from demur.report.text.scores import score_blocks
from demur.runs.store.sources import open_source
from demur.scoring.metrics import Composite, Rate, ratio
from support.data import ROOT
from support.figures import assert_legible, export_of, grounded_rows, write_export

CURT = Rate("curt_rate", "curt", better="lower")
STARS = Composite(
    "stars", {CURT: -1}, lambda sums: 5 - 4 * ratio(*sums[CURT]), better="higher", limits=(1, 5)
)


def toy(metrics, presentation=None):
    """Of 40 replies, model a has 20 curt ones and so 3 stars; b has 4 and so 4.6 stars."""

    def count(cells, *_):
        return Counting(metrics, {"curt": cells.with_label({"direct_refusal"})})

    run = open_source(export_of({"a": "R" * 20 + "A" * 20, "b": "R" * 4 + "A" * 36}), print)
    own = {"name": "toy", "count": count, "apart": False, "presentation": presentation}
    for grid in run.grids:
        grid.protocol = replace(grid.protocol, **own)
    return run


def page_of(run):
    write_report({"run": run}, Path("report.html"))
    page = Path("report.html").read_text(encoding="utf-8")
    body = page[page.index("<body>") : page.index("<script")]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_with_no_presentation_each_metric_has_a_column_and_the_first_ranks():
    run = toy([CURT, STARS])
    table, definition, *_ = score_blocks(run, ScoreOptions())
    assert table.header == ["model", "curt_rate", "95% interval", "stars", "n", "left out"]
    assert [[row[0], row[1], row[3]] for row in table.rows] == [
        ["b", "10.0%", "4.600"],
        ["a", "50.0%", "3.000"],
    ]
    assert definition.text.startswith("Counted (strict)")
    page = page_of(run)
    assert "b has the lowest curt rate, 10.0%." in page
    assert "Model Rank Curt rate Stars n Left out" in page


def test_a_metric_that_is_no_share_is_never_shown_in_percent():
    run = toy([STARS])
    (figure,) = drawings({"run": run})
    assert {"Stars (higher is better)", "4.60", "3.00"} <= set(assert_legible(figure))
    assert "b has the highest stars, 4.600." in page_of(run)
    bars = re.findall(r"--value:([\d.]+)%", Path("report.html").read_text(encoding="utf-8"))
    assert float(bars[1]) / float(bars[0]) == pytest.approx(3 / 4.6, abs=0.005)
    assert not [
        key for row in published(score(run, ScoreOptions())[0]) for key in row if "@" in key
    ]


def test_a_limit_may_pass_one_only_where_the_metric_can():
    run = toy([CURT, STARS])
    assert [one.passed for one in check([parse("stars>=4")], run, ScoreOptions())] == [False, True]
    for text in ("curt_rate<=20", "stars<=20"):
        with pytest.raises(InputError, match=r"write 0\.2"):
            validate([parse(text)], run)
        assert not any(one.passed for one in check([parse(text)], run, ScoreOptions()))


def test_one_list_of_columns_serves_the_terminal_markdown_and_the_page():
    own = Presentation(
        columns=[Column("stars", "rating", main=True, percent=False), Column("curt_rate", "curt")],
        counted="Curt",
        notes=lambda grids, _: [f"Rated {len(grids)} models."],
        finding=lambda boards: Finding(f"Everyone likes {boards[0].best.entry.name}."),
        figures=lambda benches: [NotDrawn("mood", f"{benches[0].protocol.name} has no moods")],
    )
    run = toy([CURT, STARS], own)
    (table,) = (block for block in score_blocks(run, ScoreOptions()) if isinstance(block, Table))
    markdown, page = scores_markdown(run, ScoreOptions(), []), page_of(run)
    assert table.header[:4] == ["model", "rating", "95% interval", "curt"]
    assert "| model | rating | 95% interval | curt |" in markdown
    assert "Model Rank Rating Curt n" in page
    assert all("Rated 2 models." in text and "Curt (strict)" in text for text in (markdown, page))
    assert "Everyone likes b." in page
    assert attempted({"run": run}) == ([], {"mood": "toy has no moods"})


def test_report_names_no_protocol():
    names = re.compile(r"demur\.protocols|over.refusal|tiered|should-refuse|grounded|youden|\bcrs")
    files = [p for kind in ("py", "js", "html") for p in (ROOT / "report").rglob(f"*.{kind}")]
    assert len(files) > 30
    assert [p.name for p in files if names.search(p.read_text(encoding="utf-8").lower())] == []


@pytest.mark.slow
def test_scoring_loads_no_figures_or_findings():
    write_export("rows.jsonl", grounded_rows(["x"], 1))
    code = "import demur, sys; print(demur.score('rows.jsonl', resamples=100), *sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "demur.protocols.grounded.presentation" in loaded
    heavy = re.compile(r"matplotlib|demur\.(report|protocols)\..*(figures|findings)")
    assert list(filter(heavy.match, loaded)) == []
