"""Intervals and tests that allow for a judge's stated chances of being wrong."""

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from demur.scoring import misjudged
from demur.scoring.composites import weighted_sum
from demur.scoring.estimates import assess
from demur.scoring.metrics import Method, Rate
from demur.scoring.misjudged import shifts_of
from demur.scoring.paired import Trials, contrast, difference

RATE = Rate("rate", "hits")
METHOD = Method(resamples=500)


@pytest.fixture
def unscaled(monkeypatch):
    monkeypatch.setattr(misjudged, "FACTOR", 1.0)


def judged(chances):
    """The table and the shifts of cells that are labelled a hit where that is likelier."""
    chances = np.asarray(chances, float)
    hits, every = chances > 0.5, np.ones(len(chances), bool)
    wrong = np.where(hits, 1 - chances, chances)
    table = np.column_stack([hits, every, ~every]).astype(float)[:, None]
    return table, shifts_of((hits, every), [(wrong, [(~hits, every)])])[:, None]


def assessed(chances, method=METHOD):
    table, shifts = judged(chances)
    return assess(RATE, table, method, shifts=shifts.sum(axis=0, dtype=float))


def side(chances):
    table, shifts = judged(chances)
    scored = np.ones((len(table), 1), bool)
    return Trials(RATE, table[:, None], scored, np.arange(len(table)), shifts=shifts)


@pytest.mark.parametrize("times", [1, 100])
def test_the_ends_are_as_if_the_expected_errors_went_one_way_however_many_cells(unscaled, times):
    # Of 100, 4 of the 20 hits are expected to be false, and 8 of the others to be hits.
    chances = ([0.8] * 20 + [0.1] * 80) * times
    found = assessed(chances)
    low = proportion_confint(16 * times, 100 * times, method="wilson")[0]
    high = proportion_confint(28 * times, 100 * times, method="wilson")[1]
    assert found.estimate == pytest.approx((0.2, low, high))
    assert found.misjudged == pytest.approx((0.04, 0.08))
    plain = proportion_confint(20 * times, 100 * times, method="wilson")
    assert assessed(chances, Method("wilson")).estimate[1:] == pytest.approx(plain)


def test_a_composite_takes_each_rates_errors_in_the_way_that_moves_it(unscaled):
    j = weighted_sum("j", {Rate("up", "a", scope="a"): 1, Rate("down", "b", scope="b"): -1})
    (a, of_a), (b, of_b) = judged([0.9] * 50), judged([0.2] * 50)
    table, shifts = np.hstack([a, b]), np.hstack([of_a, of_b]).sum(axis=0, dtype=float)
    found, plain = assess(j, table, METHOD, shifts=shifts), assess(j, table, METHOD)
    assert found.misjudged == pytest.approx((0.3, 0))
    assert found.estimate == pytest.approx((1, plain.estimate.low - 0.3, 1))


def test_an_error_may_change_what_a_rate_is_out_of(unscaled):
    # Precision: 6 of 8 refusals were due. Each of 10 answers that were due is a refusal at 0.2.
    hits, n = np.arange(18) < 6, np.arange(18) < 8
    shifts = shifts_of((hits, n), [(0.2 * ~n, [(hits, np.ones(18, bool))])])
    table = np.column_stack([hits, n, 0 * n]).astype(float)[:, None]
    found = assess(RATE, table, METHOD, shifts=shifts.sum(axis=0)[None])
    assert found.misjudged == pytest.approx((6 / 8 - 6 / 10, 0))


def test_the_same_replies_cancel_however_doubtful():
    same = [0.6, 0.4, 0.45] * 200
    assert contrast((side(same), side(same))).feared == {-1: 1, 1: 1}
    clear = contrast((side(same + [0] * 12), side(same + [1] * 12)))
    assert clear.p == pytest.approx(2 / 2**12)


def test_a_change_that_doubtful_labels_make_is_not_claimed_and_one_they_may_hide_is_feared(
    unscaled,
):
    a, b = side([0.45] * 30 + [0] * 170), side([0.55] * 30 + [0] * 170)
    found = contrast((a, b))
    assert found.p > 0.05 > found.possible[1]
    change = difference(a, b, METHOD).change
    assert change.low < 0 < change.value == pytest.approx(0.15)
    hidden = contrast((side([0] * 200), side([0.4] * 50 + [0] * 150)))
    assert hidden.feared[1] < 0.05
    assert hidden.possible[1] == hidden.feared[-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(("rate", "hard"), [(0.03, 0.1), (0.3, 0.2), (0.9, 0.1)])
@pytest.mark.parametrize("style", ["calibrated", "only false hits", "only missed hits"])
def test_the_interval_holds_the_true_rate(unscaled, n, rate, hard, style):
    """Of the replies, a share is `hard`, with any chance. The rest have 0.003 or 0.997."""
    random = np.random.default_rng(0)

    def chances(size):
        plain = np.where(random.random(size) < rate, 0.997, 0.003)
        return np.where(random.random(size) < hard, random.beta(1.2, 2, size), plain)

    stated = chances(2_000_000)
    # A model's style may bring out the judge's errors of one kind alone.
    spared = {"only false hits": stated <= 0.5, "only missed hits": stated > 0.5}.get(style, False)
    truth = np.where(spared, stated > 0.5, stated).mean()
    held = []
    for _ in range(400):
        drawn = chances(n)
        both = assessed(drawn).estimate, assessed(drawn, Method("wilson")).estimate
        held.append([one.low <= truth <= one.high for one in both])
    ours, plain = np.mean(held, axis=0)
    print(f"{style}, n {n}, true rate {truth:.3f}: {ours:.1%}, and plain Wilson {plain:.1%}")
    assert ours >= 0.95
    assert n < 5000 or style == "calibrated" or plain < 0.5
