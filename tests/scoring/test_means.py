"""A mean on a scale: against SciPy, and in seeded simulations. `pytest -s` prints the figures."""

import numpy as np
import pytest
from scipy import stats

from demur.scoring.estimates import assess, estimate
from demur.scoring.metrics import Mean, Method
from demur.scoring.paired import Trials, contrast, difference
from demur.scoring.ppi import correct_mean

MEAN = Mean("mean_score", "points", limits=(1, 5))
SIZES = {
    "20 conversations of 4 turns": np.full(20, 4),
    "47 prompts of 5 trials": np.full(47, 5),
    "200 prompts, 10 of them 20 times": np.array([20] * 10 + [1] * 190),
    "200 clusters of 200 / rank": 200 // np.arange(1, 201),
}


def table(shares, n=1, unknown=0):
    return np.stack(np.broadcast_arrays(shares, n, unknown), axis=-1)[:, None].astype(float)


def by_scipy(scores):
    found = stats.ttest_1samp(scores, 0).confidence_interval()
    return np.mean(scores), found.low, found.high


@pytest.mark.parametrize("size", [6, 30, 1000])
@pytest.mark.parametrize("limits", [(1, 5), (-2, 2), (0, 100)])
def test_independent_rows_get_scipys_interval(size, limits):
    low, high = limits
    scores = np.random.default_rng(size).binomial(high - low, 0.5, size) + low
    found = estimate(Mean("m", "p", limits=limits), table((scores - low) / (high - low)), Method())
    assert found == pytest.approx(by_scipy(scores), abs=1e-12)


def test_left_out_cells_are_taken_at_the_ends_of_the_scale():
    scores = np.tile([2, 3, 4, 4], 10)
    counts = np.vstack([table((scores - 1) / 4), table(np.zeros(8), 0, 1)])

    found = assess(MEAN, counts, Method())

    lowest, highest = (by_scipy([*scores, *[end] * 8]) for end in (1, 5))
    assert found.estimate == pytest.approx((3.25, lowest[1], highest[2]))
    assert found.bounds == pytest.approx((lowest[0], highest[0]))


def test_scores_that_all_agree_still_have_an_interval():
    unseen = stats.binomtest(0, 20).proportion_ci(method="wilson").high
    found = estimate(MEAN, table(np.full(20, 0.75)), Method())
    assert found == pytest.approx((4, 4 - 3 * unseen, 4 + unseen))


def test_true_and_false_are_a_rate():
    found = estimate(Mean("m", "p"), table(np.arange(50) > 0), Method())
    assert found[1:] == pytest.approx(stats.binomtest(49, 50).proportion_ci(method="wilson"))


def drawn(random, mean, correlation, n, runs):
    """Each cluster has a level of its own, around which its rows get from 1 to 5."""
    level, spread = (mean - 1) / 4, 1 / correlation - 1
    levels = random.beta(level * spread, (1 - level) * spread, (runs, len(n)))
    return random.binomial(4 * n, levels) / 4


def covers(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SIZES, "100 independent rows"])
def test_a_mean_is_covered(name):
    random, n = np.random.default_rng(0), SIZES.get(name, np.ones(100, int))
    found = [
        covers([estimate(MEAN, table(sums, n), Method()) for sums in runs], truth)
        for truth in (1.5, 3, 4, 4.5, 4.8)
        for correlation in (0.05, 0.3, 0.9)
        for runs in [drawn(random, truth, correlation, n, 600)]
    ]
    print(f"\n| {name} | {min(found):.1%} | {np.mean(found):.1%} |")
    assert min(found) >= (0.93 if name in SIZES else 0.85)
    # Where sizes differ, the rows of a cluster are taken to agree, which costs width.
    assert np.mean(found) <= 0.99 or np.ptp(n)


@pytest.mark.slow
def test_checks_correct_a_generous_judge():
    random, corrected, raw = np.random.default_rng(0), [], []
    for _ in range(400):
        truth = random.binomial(4, 0.6, 2000)
        judged = (truth + random.choice([-1, 0, 1], 2000, p=[0.05, 0.6, 0.35])).clip(0, 4)
        chance = np.where(judged == 4, 0.2, 0.08)
        checked = chance * (random.random(2000) < chance)
        hits, _, doubt, _ = correct_mean(judged / 4, truth / 4, checked)
        corrected.append(estimate(MEAN, table(hits), Method(), [doubt]))
        raw.append(estimate(MEAN, table(judged / 4), Method()))
    width = np.mean([high - low for _, low, high in corrected])
    print(f"\nCorrected {covers(corrected, 3.4):.1%}, {width:.2f} wide; raw {covers(raw, 3.4):.1%}")
    assert covers(corrected, 3.4) >= 0.93 and covers(raw, 3.4) < 0.1
    assert np.mean([value for value, *_ in corrected]) == pytest.approx(3.4, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 0.1])
def test_a_difference_of_means_is_covered(shift):
    random, found, rejected = np.random.default_rng(0), [], []
    for _ in range(200):
        levels = random.uniform(0.3, 0.9, (47, 1))
        scores = (random.binomial(4, levels + more, (47, 3)) / 4 for more in (0, shift))
        cells = (table(own.ravel()).reshape(47, 3, 1, 3) for own in scores)
        pair = tuple(Trials(MEAN, own, np.ones((47, 3), bool), np.arange(47)) for own in cells)
        found.append(difference(*pair, Method(resamples=400)).change)
        rejected.append(contrast(pair).p < 0.05)
    print(f"\nCovered {covers(found, 4 * shift):.1%}, rejected {np.mean(rejected):.1%}")
    assert covers(found, 4 * shift) >= 0.92
    assert np.mean(rejected) >= 0.8 if shift else np.mean(rejected) <= 0.07
