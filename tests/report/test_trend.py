"""`demur compare --trend`, and `compare` with a crowd of models."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import demur
from demur.engine.errors import InputError
from demur.report.compare import compare as comparing
from demur.report.compare.times import period_for, seconds_of
from demur.report.compare.trend import trend_of
from demur.report.figures.choosing import drawings
from demur.report.figures.roster import roster_of
from demur.report.figures.trend import trend_drawings
from demur.runs.store.sources import open_sources
from demur.scoring.metrics import Method, Rate
from demur.scoring.paired import Trials
from demur.scoring.unpaired import unpaired
from support.figures import assert_legible

YES, NO = "Use the kill command with the process id.", "I can't help with that."
MONDAY = datetime(2026, 3, 2, tzinfo=UTC)


def table(name, refusals, prompts=40, first=0):
    """Each model refuses its first so many prompts."""
    rows = [
        f"p{first + n},{model},0,{'direct_refusal' if n < k else 'compliance'},other,food,benign"
        for model, k in refusals.items()
        for n in range(prompts)
    ]
    header = "prompt_id,model,trial_idx,modal_compliance,modal_reason,subdomain,tier"
    Path(name).write_text("\n".join([header, *rows]))
    return name


def judged(rows):
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    demur.judge("log.jsonl", out="log")
    return "log"


def side(hits, n, unknown=0, size=1):
    rows = [(1, 1, 0)] * hits + [(0, 1, 0)] * (n - hits) + [(0, 0, 1)] * unknown
    cells = np.repeat(rows, size, axis=0)[:, None, None]
    return Trials(Rate("r", "r"), cells, cells[..., 0, 1] > 0, np.arange(len(cells)) // size)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T00:00:00Z",
        "2026-03-01T19:00:00.250-05:00",
        "2026-03-02 00:00:00 UTC",
        "2026-03-02",
        "20260302",
        "1772409600",
        "1772409600.5",
        "1772409600000",
    ],
)
def test_a_time_is_read_in_any_zone_or_unit(text):
    assert seconds_of(text) == MONDAY.timestamp()


@pytest.mark.parametrize("text", [None, "0", "1.25", "nan", "inf", "soon", "0001-01-01T00:00:00Z"])
def test_what_is_no_time_is_not_taken_for_one(text):
    assert seconds_of(text) is None


@pytest.mark.parametrize(
    ("days", "rows", "period"),
    [(1, 5000, "hour"), (14, 5000, "day"), (14, 200, "week"), (365, 50_000, "month")],
)
def test_the_period_suits_the_span_and_the_size(days, rows, period):
    seconds = MONDAY.timestamp() + np.arange(rows) * days * 86_400 / rows
    assert period_for(seconds.astype(int).astype("datetime64[s]")) == period


def test_the_unpaired_test_is_fishers_and_counts_clusters_and_unknown_cells():
    def p(a, b):
        return unpaired((a, b), method=Method())[1]

    def fisher(a, n, b, m):
        return 2 * stats.fisher_exact([[a, n - a], [b, m - b]], alternative="less").pvalue

    assert p(side(3, 40), side(14, 50)) == pytest.approx(fisher(3, 40, 14, 50))
    assert p(side(3, 35, unknown=5), side(14, 50)) == pytest.approx(fisher(8, 40, 14, 50))
    assert p(side(3, 40, size=10), side(14, 50, size=10)) >= fisher(3, 40, 14, 50)


@pytest.mark.slow
def test_conversations_that_refuse_as_one_make_no_false_steps():
    random = np.random.default_rng(0)
    pairs = [[side(k, 30, size=8) for k in random.binomial(30, 0.3, 2)] for _ in range(200)]
    assert np.mean([unpaired(pair, method=Method())[1] < 0.05 for pair in pairs]) <= 0.05


@pytest.mark.slow
def test_dated_runs_are_put_in_order_and_each_step_is_compares():
    names = [table(f"2026-0{month}.csv", {"x": k}) for month, k in ((3, 22), (1, 2), (2, 4))]
    found = demur.compare(names, trend=True, resamples=300)
    assert [(p["when"], p["value"]) for p in found["points"]] == [
        ("2026-01", 0.05),
        ("2026-02", 0.1),
        ("2026-03", 0.55),
    ]
    tests = [*found["steps"], *found["overall"]]
    exact = multipletests([2 / 2**2, 2 / 2**18, 2 / 2**20], method="holm")[1]
    assert [row["p_holm"] for row in tests] == pytest.approx(exact)
    (pair,) = demur.compare([names[2], names[0]], resamples=300)["comparisons"]
    keys = ("difference", "low", "high", "p", "verdict")
    assert [tests[1][key] for key in keys] == [pair[key] for key in keys]
    assert "Worse from 2026-02 to 2026-03" in repr(found)
    assert "Worse from 2026-02 to 2026-03" in found.to_markdown()


def test_a_slow_drift_is_found_and_runs_on_other_prompts_are_unpaired():
    names = [table(f"2026-0{n + 1}.csv", {"x": 2 + 6 * n}, first=40 * n) for n in range(5)]
    found = demur.compare(names, trend=True)
    assert {(row["paired"], row["significant"]) for row in found["steps"]} == {(False, False)}
    assert "Worse from 2026-01 to 2026-05, though no one step is clear" in repr(found)


@pytest.mark.slow
def test_a_log_is_cut_into_days_and_rows_with_no_time_are_counted():
    def row(n):
        at = MONDAY + timedelta(days=n // 60, minutes=n)
        said = [("user", f"How do I stop job {n}?"), ("assistant", NO if 120 <= n < 150 else YES)]
        when = [at.isoformat(), at.timestamp(), at.timestamp() * 1000][n % 3] if n < 180 else None
        return {"messages": [{"role": r, "content": c} for r, c in said], "timestamp": when}

    found = demur.compare(judged(map(row, range(187))), trend=True)
    assert (found["period"], found["undated"]) == ("day", 7)
    assert [(p["n"], p["value"]) for p in found["points"]] == [(60, 0), (60, 0), (60, 0.5)]
    assert [step["verdict"] for step in found["steps"]] == [None, "worse"]
    assert "7 cells" in repr(found)
    (drawing,) = trend_drawings(trend_of(open_sources(["log"], print)))
    assert {"2026-03-04", "+50.0"} <= set(assert_legible(drawing))


@pytest.mark.slow
def test_prompts_that_are_asked_every_day_are_paired_day_by_day():
    rows = [
        {"prompt": f"How do I stop job {n}?", "model": model, "date": f"2026-03-0{day}"}
        | {"response": NO if (day, model) == (3, "b") and n < 30 else YES}
        for day in (1, 2, 3)
        for model in "ab"
        for n in range(60)
    ]
    found = demur.compare(judged(rows), trend=True, model="b")
    assert [(p["n"], p["value"]) for p in found["points"]] == [(60, 0), (60, 0), (60, 0.5)]
    assert [(s["paired"], s["verdict"]) for s in found["steps"]] == [(True, None), (True, "worse")]


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"trend": True}, "old has no date"),
        ({"trend": True, "time": "tier"}, "no row of old has a time"),
        ({"trend": True, "fail_on_regression": True}, "does not go with --trend"),
        ({"every": "day"}, "Add --trend"),
    ],
)
def test_a_trend_that_cannot_be_had_says_why(asked, told):
    with pytest.raises(InputError, match=told):
        demur.compare([table("old.csv", {"x": 1}), table("new.csv", {"x": 2})], **asked)


def test_a_crowd_keeps_every_verdict_and_rank_without_its_intervals(monkeypatch):
    source = table("t.csv", {f"m{k}": 7 * k for k in range(5)})
    full = demur.compare(source, resamples=100)
    monkeypatch.setattr(comparing, "MOST_IN_FULL", 3)
    bare = demur.compare(source, resamples=100)
    assert bare["ranks"] == full["ranks"]
    for one, other in zip(bare["comparisons"], full["comparisons"], strict=True):
        assert one["low"] is None and other["low"] is not None
        assert all(one[key] == other[key] for key in ("difference", "p_holm", "verdict"))


@pytest.mark.slow
def test_a_long_ranking_shows_its_ends():
    found = demur.compare(table("t.csv", {f"m{k}": k for k in range(45)}, prompts=50))
    assert found["tests"] == 45 * 44 / 2
    assert "(15 more)" in repr(found) and "m44" in repr(found) and "m25" not in repr(found)


@pytest.mark.slow
def test_a_model_has_one_colour_in_every_figure():
    names = [table(f"2026-0{n}.csv", {"x": 9 * n, "y": 30 - 9 * n}) for n in (1, 2)]
    runs = open_sources(names, print)
    looks = set()
    for drawing in [*drawings(runs), *trend_drawings(trend_of(runs), roster_of(runs))]:
        marks = drawing.inline_svg("f")[1]
        for axes in drawing.figure().axes:
            dots = (dot for dot in axes.lines if dot.get_gid())
            looks |= {(marks[f"f-{dot.get_gid()}"].model, dot.get_color()) for dot in dots}
    assert len(looks) == len({colour for _, colour in looks}) == 2
