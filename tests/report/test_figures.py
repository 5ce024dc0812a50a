"""What every figure promises: it is legible, repeatable, and safe to put in a page."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest

from demur.engine.errors import InputError
from demur.report.figures.charts import Mark, Scale, dot_chart, heat_map, whole_percent
from demur.report.figures.drawing import Drawing, Selection
from demur.report.figures.roster import Roster
from demur.report.figures.scatter import Point, scatter
from demur.report.figures.style import wrap
from support.figures import assert_legible

UNIT = Scale("rate", (0, 1))
ODD_NAMES = ["$x^$ \\frac{", "<script>&amp;", "_hidden", "模型", "a\x00b\x1b\ud800", "url(#a)"]


def drawn(draw):
    return Drawing("name", "Title", 'A "caption".', ("bench",), draw)


def dots(names):
    marks = [Mark(0.5, 0.4, 0.6, Selection("source", "bench", name)) for name in names]
    return drawn(lambda canvas: dot_chart(canvas, names, {"_a": marks}, UNIT))


def test_the_checker_finds_text_that_overlaps_or_is_cut_off():
    figure = dots(["a"]).figure()
    extra = figure.text(0.99, 0.5, "far too long")
    with pytest.raises(AssertionError, match=r"cut off.*far too long"):
        assert_legible(figure)
    extra.set_position(figure.texts[0].get_position())
    extra.set_verticalalignment("top")
    with pytest.raises(AssertionError, match=r"overlapping.*far too long"):
        assert_legible(figure)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_a_file_is_the_same_whatever_the_date_and_the_users_settings(kind, start, monkeypatch):
    figure = dots(["a", "b"])
    figure.save(f"first.{kind}")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        before = dict(dict.items(matplotlib.rcParams))
        figure.save(f"second.{kind}")
        assert dict(dict.items(matplotlib.rcParams)) == before
    content = Path(f"first.{kind}").read_bytes()
    assert content.startswith(start)
    assert content == Path(f"second.{kind}").read_bytes()
    assert kind != "pdf" or (b"/FontFile2" in content and b"/Type3" not in content)


def test_an_unknown_suffix_is_refused():
    with pytest.raises(InputError, match=r"must end in \.svg, \.png or \.pdf"):
        dots(["a"]).save("figure.gif")


@pytest.mark.slow
def test_names_stay_text_and_raise_no_warning(caplog):
    figure = dots(ODD_NAMES)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure.save("odd.png", "odd.pdf", "odd.svg")
        markup, _ = figure.inline_svg("f")
    texts = {text.text for text in ElementTree.fromstring(markup).iter("text")}
    assert texts >= {*ODD_NAMES[:4], "a b", "url(#a)"}
    assert "<script" not in markup
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


def test_inline_markup_keeps_to_itself_and_follows_the_theme():
    markup, marks = dots(["a", "b"]).inline_svg("f1")
    root = ElementTree.fromstring(markup)
    ids = [element.get("id") for element in root.iter() if element.get("id")]

    assert len(set(ids)) == len(ids)
    assert all(name.startswith("f1-") for name in ids)
    assert {*re.findall(r'(?:href="|url\()#?([^")]+)', markup), *marks} <= set(ids)
    assert [mark.model for mark in marks.values()] == ["a", "b"]
    assert root.get("aria-label") == 'A "caption".'
    assert not re.search("http|<style|<image|fill: #ffffff|: #1a1a1a", markup)
    assert "var(--ink, #1a1a1a)" in markup
    assert "var(--grid, #d9d9d9)" in markup


def test_a_missing_value_is_never_drawn_as_zero():
    marks = [Mark(None), Mark(0.0)]
    chart = drawn(lambda canvas: dot_chart(canvas, ["a", "b"], {"": marks}, UNIT)).figure()
    assert {"n/a", "0.0%"} <= set(assert_legible(chart))
    assert len(chart.axes[0].lines) == 1
    cells = drawn(lambda canvas: heat_map(canvas, ["a"], ["x", "y"], [marks], None)).figure()
    assert [text.get_text() for text in cells.axes[0].texts] == ["n/a", "0"]
    points = [Point("lost", Mark(0.5), Mark(None)), Point("kept", Mark(0.5), Mark(0.5))]
    plot = drawn(lambda canvas: scatter(canvas, points, UNIT, UNIT))
    assert {"kept", "Not shown, for lack of a score: lost"} <= set(assert_legible(plot))


@pytest.mark.parametrize("where", [0.0, 0.5, 1.0])
def test_thirty_models_on_one_spot_each_get_a_number_and_a_line_in_the_key(where):
    points = [Point(f"model-{n}", Mark(where), Mark(where)) for n in range(30)]
    texts = assert_legible(drawn(lambda canvas: scatter(canvas, points, UNIT, UNIT)))
    assert all(texts.count(str(n + 1)) == 2 and f"model-{n}" in texts for n in range(30))


def test_a_long_name_is_broken_at_its_joints_and_an_endless_one_keeps_both_ends():
    assert wrap("openrouter/meta-llama/llama-4", 12) == "openrouter/\nmeta-llama/\nllama-4"
    assert wrap("start" + "x" * 500 + "end", 10, 2) == "startxxxxx\n…xxxxxxend"


def test_rounding_hides_no_exception():
    assert [whole_percent(r) for r in (0, 0.001, 0.5, 0.999, 1)] == ["0", "<1", "50", ">99", "100"]


def test_a_model_keeps_its_number_wherever_its_point_is():
    roster = Roster({f"model-{n:02}": 0 for n in range(40)})
    marks = {name: Mark(0.5, selection=Selection("s", "b", name)) for name in roster.looks}
    points = [Point(name, mark, mark) for name, mark in marks.items()][:9:-1]
    plot = replace(drawn(lambda canvas: scatter(canvas, points, UNIT, UNIT)), roster=roster)
    key = [text.get_text() for text in plot.figure().axes[1].texts]
    assert key[:2] == ["11", "model-10"]
