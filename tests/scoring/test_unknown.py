"""Bounds and tests over unknown cells, against what hiding known cells must give."""

import numpy as np
import pytest
from scipy import stats

from demur.scoring.composites import calibration_error, correlation, f1_times, weighted_sum
from demur.scoring.estimates import assess
from demur.scoring.metrics import NOTHING, Method, Rate, value_of
from demur.scoring.unknown import bounds, sure_extreme

A, B = Rate("a", "a", scope="a"), Rate("b", "b", scope="b")
LEVELS = {Rate(str(x), "right", str(x), str(x)): x for x in (0.15, 0.6, 0.95)}
UNPLACED = Rate("unplaced", NOTHING, NOTHING)


def test_a_difference_takes_the_matching_extremes():
    sums = np.array([[60, 80, 20], [10, 90, 10]], float)
    assert bounds(weighted_sum("j", {A: 1, B: -1}), sums) == pytest.approx((0.4, 0.7))
    both = f1_times("h", A, B)
    assert bounds(both, sums) == pytest.approx((120 / 160 * 0.1, 160 / 180 * 0.2))


@pytest.mark.parametrize(("unknown", "value"), [(50, 0.2), (51, None)])
def test_a_value_is_withheld_once_over_half_of_its_cells_are_unknown(unknown, value):
    table = np.array([[[1, 1, 0]]] * 10 + [[[0, 1, 0]]] * 40 + [[[0, 0, 1]]] * unknown, float)
    found = assess(A, table, Method())
    assert (found.estimate.value, found.vague, bool(found.why)) == (value, True, value is None)
    assert found.estimate.low < 0.1 and found.estimate.high > 0.6
    plain = stats.binomtest(10, 50).proportion_ci(method="wilson")
    assert assess(A, table, Method("wilson")).estimate[1:] == pytest.approx(tuple(plain))


def stated(level, right, hidden):
    own = [[(right & ~hidden)[level == k].sum(), (~hidden)[level == k].sum(), 0] for k in range(3)]
    return np.array([*own, [0, 0, hidden.sum()]], float)


@pytest.mark.parametrize("seed", range(20))
def test_calibration_lies_within_its_bounds_whichever_cells_are_hidden(seed):
    random = np.random.default_rng(seed)
    level = random.integers(3, size=60)
    confidence = np.array(list(LEVELS.values()))[level]
    right = random.random(60) < (confidence if seed % 2 else 1 - confidence)
    ece, r = (metric("m", LEVELS, UNPLACED) for metric in (calibration_error, correlation))
    gaps = sum(abs((right - confidence)[level == k].sum()) for k in range(3)) / 60
    truths = {"ece": gaps, "r": stats.pearsonr(confidence, right)[0]}
    # Hiding the cells that fit the trend, or those that do not, moves it furthest.
    hidden = (random.random(60) < 0.3) & (((confidence > 0.5) == right) == (seed % 4 < 2))
    for name, metric in (("ece", ece), ("r", r)):
        assert value_of(metric, stated(level, right, hidden & False)) == pytest.approx(truths[name])
        least, most = bounds(metric, stated(level, right, hidden))
        assert least - 1e-9 <= truths[name] <= most + 1e-9


def test_an_extreme_is_sure_only_if_no_other_could_pass_it():
    assert sure_extreme([(0.3, 1), (0.9, 0.9)], "higher") is None
    assert sure_extreme([(0.3, 0.9), (0.9, 0.9)], "higher") == 1
    assert sure_extreme([(0.3, 0.9), (0.9, 0.9)], "lower") == 0
