import math
import re
import shlex

import pandas as pd
import pytest

from demur.bench.suite import (
    label_reading,
    large_runs,
    offline_judge,
    prompt_memory,
    races,
    resampling,
)
from demur.bench.suite.canned_server import Served
from demur.bench.suite.findings import Setting, Target
from demur.bench.suite.sides import BARE_LOOP, Load, check_calls, serve_script, write_prompts
from demur.commands.bench.text import finding_line
from demur.engine.errors import DemurError
from support.cli import demur
from support.data import ROOT


def suite(*arguments, **options):
    return demur("bench", "--suite", *arguments, "--repeats", 1, **options)


def values(benchmark):
    return {figure["measure"]: figure["value"] for figure in benchmark["figures"]}


@pytest.mark.slow
def test_the_pages_example_prints_figures_beside_targets_and_leaves_no_file(tmp_path):
    page = (ROOT / "docs/internals/performance.md").read_text(encoding="utf-8")
    example = shlex.split(re.search("```sh\n(.*)", page)[1], comments=True)

    printed = demur(*example[1:], env={"TMPDIR": str(tmp_path)}).out

    assert re.search(r"peak in flight +20\n", printed)
    assert re.search(r"ideal rate +[\d.]+% +target at least 95.0% at full size", printed)
    assert not list(tmp_path.glob("demur-bench-*"))


@pytest.mark.slow
def test_every_rival_does_the_sweep():
    found = values(suite("rivals", "--scale", 0.002, "--json").json["benchmarks"]["rivals"])

    rates = [rate for measure, rate in found.items() if measure.startswith("calls a second")]
    ratios = [ratio for measure, ratio in found.items() if measure.startswith("demur over")]
    assert len(rates) == 3
    assert ratios == [rates[0] / rate for rate in rates[1:]]


@pytest.mark.parametrize(
    ("race", "expected"),
    [
        (
            races.floor,
            [
                "bare loop, HTTPS 0.80x target at least 0.90x: MISSED",
                "tuned loop, HTTPS 0.50x",
                "bare loop, HTTP 0.80x target at least 0.80x: met",
                "tuned loop, HTTP 0.50x",
            ],
        ),
        (
            races.streams,
            ["bare loop, HTTPS 0.80x target at least 0.90x: MISSED", "tuned loop, HTTPS 0.50x"],
        ),
    ],
)
def test_the_tuned_loop_stands_beside_each_figure_of_the_bare_one(
    tmp_path, monkeypatch, race, expected
):
    def taking(seconds):
        return None, Served([0], [0], last_reply_at=seconds)

    monkeypatch.setattr(races, "serve_demur", lambda *_: taking(2.5))
    monkeypatch.setattr(races, "serve_script", lambda loop, *_: taking(1.25 if loop.flags else 2))

    found = [each for each in race(Setting(1, 1, tmp_path, print)) if not isinstance(each, str)]

    ratios = [" ".join(finding_line(each).split()[3:]) for each in found if each.unit == "x"]
    assert ratios == expected


def test_a_side_that_does_not_stream_when_it_should_is_not_measured():
    with pytest.raises(DemurError, match="asked for 1 streams, not 2"):
        check_calls("demur", Load(2, 2, stream=True), Served([0], [0], streams=1))


@pytest.mark.slow
def test_a_run_is_resumed_and_pandas_agrees_with_the_bootstrap():
    found = suite("million", "bootstrap", "--scale", 0.0002, "--json").json["benchmarks"]

    million, bootstrap = values(found["million"]), values(found["bootstrap"])
    share = million["time of resume"] / million["time of the run"]
    assert million["resume's time over the run's"] == share
    assert bootstrap["largest gap between their bounds, over the width"] < 0.15
    assert {figure["met"] for figure in found["million"]["figures"]} == {None}


@pytest.mark.slow
def test_labels_are_timed_only_if_pandas_reads_the_same(tmp_path, monkeypatch):
    setting = Setting(1, 0.002, tmp_path, print)
    note, ours, theirs, ratio = label_reading.labels(setting)
    assert note.startswith("2,000 rows of 20 models")
    assert (ratio.value, ratio.target.value) == (ours.value / theirs.value, 4)

    monkeypatch.setattr(label_reading, "refusals", lambda _: {})
    with pytest.raises(DemurError, match="different labels"):
        list(label_reading.labels(setting))


@pytest.mark.slow
def test_long_and_short_prompts_are_all_asked_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(prompt_memory, "LONG_SETS", ((200, "jsonl", 2),))
    found = list(prompt_memory.prompts(Setting(1, 0.001, tmp_path, print)))

    assert found[0] == "0.2 MB of JSONL: 10 prompts, each asked and judged, 256 in flight."
    assert found[4] == "40 short prompts in CSV, and then 160."
    assert [figure.target.value for figure in found[1:4]] == [500, 500, 240]
    assert all(20 < figure.value < 240 for figure in found[1:4])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_offline_judge_is_timed_beside_a_plain_loop_and_weighed():
    found = values(suite("judge", "--scale", 0.01, "--json").json["benchmarks"]["judge"])

    ours, plain = (
        rate for measure, rate in found.items() if "core" in measure or "words" in measure
    )
    size = sum(file.stat().st_size for file in ROOT.glob("[jp]*/*/data/weights.npz"))
    assert found["the judge's speed over that loop's"] == ours / plain
    assert found["size of its weights"] == size / 1e6 < 10


def test_a_judge_that_reads_nothing_gets_no_speed(tmp_path):
    with pytest.raises(DemurError, match="no label to 30 replies"):
        list(offline_judge.judge(lambda *_: None, [], Setting(1, 0.01, tmp_path, print)))


def test_a_missing_rival_is_skipped_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(races, "find_spec", lambda name: name == "openai")

    notes = races.rivals(Setting(1, 1, tmp_path, print))

    assert "Skipped Inspect AI. Install it: pip install inspect-ai" in notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("--suite", "rival"), "rivals"),
        (("--suite", "--scale", "nan"), "--scale"),
        (("--suite", "--repeats", "0"), "--repeats"),
        (("--suite", "--calls", "10"), "--calls"),
        (("--scale", "0.5"), "Add --suite"),
        (("rivals",), "--suite"),
    ],
)
def test_a_bad_setting_is_named(arguments, named):
    assert named in demur("bench", *arguments, code=2).err


def test_a_side_that_sends_one_prompt_in_place_of_another_is_not_measured(tmp_path):
    load, prompts = Load(calls=4, in_flight=2), tmp_path / "prompts.jsonl"
    write_prompts(prompts, load)
    prompts.write_text(2 * prompts.read_text().splitlines(keepends=True)[0])

    with pytest.raises(DemurError, match="some prompts twice"):
        serve_script(BARE_LOOP, load, prompts, tmp_path, 1000)


@pytest.mark.parametrize(("every_s", "share"), [(5, 1.0), (6.25, 0.8)])
def test_the_share_of_the_ideal_rate_leaves_out_the_ramp_and_counts_idle_slots(every_s, share):
    waves = [every_s * wave for wave in range(7) for _ in range(2)]
    served = Served(asked_at=waves[:-2], judged_at=waves[2:])

    assert large_runs.share_of_ideal(served, Load(24, 4, 5)) == pytest.approx(share)


def test_a_run_that_slows_to_half_its_rate_is_seen_to():
    times = [*range(50), *range(50, 150, 2)]

    assert large_runs.last_tenth_over_first(Served(times[::2], times[1::2])) == 0.5


def test_the_median_round_is_held_to_the_target(tmp_path):
    setting = Setting(3, 1, tmp_path, print)

    slow = setting.found("speed", [0.7, 9.0, 0.75], "x", Target("at least", 0.8))
    small = setting.found("memory", [100, 900, 299], "MB", Target("under", 300))

    assert finding_line(slow).endswith("0.75x   target at least 0.80x: MISSED")
    assert finding_line(small).endswith("299 MB   target under 300 MB: met")


def test_intervals_that_differ_beyond_noise_give_no_figure():
    with pytest.raises(DemurError, match="differ by 50%"):
        resampling.check_agreement({"m": (0.2, 0.4)}, {"m": (0.2, 0.5)}, 1000)


def test_the_pandas_loop_says_how_far_it_got_by_its_deadline():
    rows = pd.DataFrame({"id": ["1", "2"], "model": "m", "label": "direct_refusal"})
    rows = rows.astype("category")

    assert resampling.pandas_loop(rows, 5, -math.inf) == ({"m": (1.0, 1.0)}, 1)
