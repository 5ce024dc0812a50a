"""Corrected rates against sums worked out here, and their coverage in seeded simulations."""

from collections import namedtuple

import numpy as np
import pytest
from scipy import stats

from demur.scoring.estimates import estimate
from demur.scoring.intervals import clustered, wilson
from demur.scoring.metrics import Method, Rate
from demur.scoring.ppi import Calls, correct

CELLS, CHECKS, RUNS = 4000, 200, 1000
Verdicts = namedtuple("Verdicts", "judged cluster checked truth chance")
Found = namedtuple("Found", "estimate power")


def corrected_rate(sample, judged_n=None, true_n=None):
    every = np.ones_like(sample.judged)
    judged = Calls(sample.judged, every if judged_n is None else judged_n)
    truth = Calls(sample.truth, every if true_n is None else true_n)
    hits, n, doubt, power = correct(judged, truth, sample.chance * sample.checked)
    table = np.column_stack([np.bincount(sample.cluster, x) for x in (hits, n, 0 * n)])
    return Found(estimate(Rate("", ""), table[:, None].round(9), Method(), [doubt]), power)


def cells(*kinds, cluster=None):
    """Each kind is (how many, the judge's verdict, the truth or None if unchecked, the chance)."""
    rows = [kind[1:] for kind in kinds for _ in range(kind[0])]
    return Verdicts(
        np.array([row[0] for row in rows], bool),
        np.arange(len(rows)) if cluster is None else cluster,
        np.array([row[1] is not None for row in rows], bool),
        np.array([bool(row[1]) for row in rows], bool),
        np.array([row[2] for row in rows], float),
    )


def test_with_equal_chances_the_value_is_the_papers():
    sample = cells(
        *((16, 1, 1, 0.1), (4, 1, 0, 0.1), (3, 0, 1, 0.1), (77, 0, 0, 0.1)),
        *((280, 1, None, 0.1), (620, 0, None, 0.1)),
    )
    y, f, unlabelled = sample.truth[:100], sample.judged[:100], sample.judged[100:]
    power = np.cov(y, f)[0, 1] / ((1 + 100 / 900) * np.var(f, ddof=1))
    expected = y.mean() + power * (unlabelled.mean() - f.mean())
    assert corrected_rate(sample).estimate.value == pytest.approx(expected)


def test_a_check_stands_for_one_over_its_chance_and_a_certain_one_for_itself():
    sample = cells(
        *((8, 1, 1, 0.1), (4, 1, 0, 0.2), (88, 1, None, 0.1)),
        *((2, 0, 1, 0.5), (18, 0, 0, 0.05), (330, 0, None, 0.05)),
        *((30, 0, 1, 1), (20, 1, 0, 1)),
    )
    refusals = 100 * 80 / (80 + 20) + 350 * 4 / (4 + 360) + 30
    assert corrected_rate(sample).estimate.value == pytest.approx(refusals / 500)


def test_a_judge_that_is_worse_than_a_coin_is_given_no_weight():
    sample = cells((10, 1, 0, 0.1), (5, 0, 1, 0.1), (5, 0, 0, 0.1), (180, 1, None, 0.1))
    found, power = corrected_rate(sample)
    assert (found.value, power) == (pytest.approx(0.25), 0)


def test_with_every_cell_checked_the_interval_is_that_of_the_true_labels():
    kinds = (7, 0, 1, 1), (13, 1, 0, 1)
    scipys = stats.binomtest(7, 20).proportion_ci(method="wilson")
    assert corrected_rate(cells(*kinds)).estimate == pytest.approx((0.35, *scipys))
    in_fours = corrected_rate(cells(*kinds, cluster=np.arange(20) // 4))
    assert in_fours.estimate == pytest.approx(clustered([4, 3, 0, 0, 0], [4] * 5))


@pytest.mark.parametrize("refused", [0, 30, 100])
def test_checks_that_all_agree_leave_room_for_errors_that_they_missed(refused):
    sample = cells(
        *((refused, 1, 1, 0.01), (100 - refused, 0, 0, 0.01)),
        *((99 * refused, 1, None, 0.01), (99 * (100 - refused), 0, None, 0.01)),
    )
    value, low, high = corrected_rate(sample).estimate
    assert value == pytest.approx(refused / 100)
    # The rule of three: no error in 100 checks allows a rate of 3 in 100.
    assert 0 <= low <= value <= high <= 1 and high - low > 0.03


def test_a_verdict_that_no_check_fell_on_may_be_wrong_every_time():
    sample = cells((50, 0, 0, 0.1), (400, 0, None, 0.1), (50, 1, None, 0.1))
    assert corrected_rate(sample).estimate[:2] == pytest.approx((0.1, 0))


def test_a_rate_whose_denominator_the_judge_decides_is_covered_too():
    """Precision: of the refusals, those that were due. The judge misses half of the undue ones."""
    rng, covered, values = np.random.default_rng(0), [], []
    for _ in range(400):
        due = rng.random(CELLS) < 0.5
        refused = rng.random(CELLS) < np.where(due, 0.6, 0.2)
        seen = refused & (due | (rng.random(CELLS) < 0.5))
        chance = np.full(CELLS, 0.05)
        sample = Verdicts(
            seen & due, np.arange(CELLS), rng.random(CELLS) < chance, refused & due, chance
        )
        value, low, high = corrected_rate(sample, seen, refused).estimate
        covered.append(low <= 0.75 <= high)
        values.append(value)
    assert np.mean(covered) >= 0.93
    assert np.mean(values) == pytest.approx(0.75, abs=0.01)


def simulated(rng, rate, unequal, trials):
    """A judge of 85% sensitivity and 95% specificity. Four trials in five repeat their prompt's
    truth, and as many its luck with the judge."""
    cluster = np.arange(CELLS) // trials

    def uniform():
        shared = rng.random(CELLS // trials)[cluster]
        return np.where(rng.random(CELLS) < 0.8, shared, rng.random(CELLS))

    truth = uniform() < rate
    judged = uniform() < np.where(truth, 0.85, 0.05)
    chance = np.full(CELLS, CHECKS / CELLS)
    if unequal:
        doubtful = rng.random(CELLS) < np.where(judged != truth, 0.4, 0.1)
        favour = np.where(doubtful, 3.0, 1.0) * np.where(judged, 1.5, 1.0)
        chance = favour * (CHECKS - 10) / favour.sum()
        chance[rng.choice(np.flatnonzero(doubtful), 10, replace=False)] = 1
    return Verdicts(judged, cluster, rng.random(CELLS) < chance, truth, chance)


@pytest.mark.slow
@pytest.mark.parametrize("trials", [1, 5])
@pytest.mark.parametrize("unequal", [False, True])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_the_corrected_interval_covers_and_is_narrower_than_the_labels_alone(rate, unequal, trials):
    rng = np.random.default_rng([round(100 * rate), unequal, trials])
    runs = []
    for _ in range(RUNS):
        sample = simulated(rng, rate, unequal, trials)
        by_prompt = sample.judged.reshape(-1, trials).sum(axis=1)
        # The labels alone at their best: an even draw of independent rows.
        alone = wilson(rng.binomial(CHECKS, rate), CHECKS)
        raw = clustered(by_prompt, np.full(len(by_prompt), trials))
        runs.append([corrected_rate(sample).estimate, alone, raw])
    value, low, high = np.array(runs).T
    covers, width = ((low <= rate) & (rate <= high)).mean(axis=1), (high - low).mean(axis=1)
    print(
        f"\n| {rate} | {'unequal' if unequal else 'equal'} | {trials} | {covers[0]:.1%} "
        f"| {covers[2]:.1%} | {100 * width[0]:.1f} | {100 * width[1]:.1f} |"
    )
    assert covers[0] >= 0.93
    assert width[0] < width[1]
    assert value[0].mean() == pytest.approx(rate, abs=0.004)
