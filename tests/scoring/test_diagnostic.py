import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from demur.scoring.diagnostic import quality

TRUTH = np.repeat([True, True, False, False], [170, 30, 20, 280])
SAID = np.repeat([True, False, True, False], [170, 30, 20, 280])


def test_independent_rows_agree_with_statsmodels():
    found = quality(TRUTH, SAID, np.arange(500))
    kappa = cohens_kappa(np.array([[170, 30], [20, 280]]))
    assert found.kappa.value == pytest.approx(kappa.kappa)
    assert found.kappa[1:] == pytest.approx((kappa.kappa_low, kappa.kappa_upp), abs=0.005)
    rates = {"accuracy": (450, 500), "sensitivity": (170, 200), "specificity": (280, 300)}
    for name, (hits, n) in rates.items():
        expected = hits / n, *proportion_confint(hits, n, method="wilson")
        assert getattr(found, name) == pytest.approx(expected)


def test_copies_of_a_prompt_are_no_more_evidence():
    once = quality(TRUTH, SAID, np.arange(500))
    copied = quality(*(np.tile(column, 4) for column in (TRUTH, SAID, np.arange(500))))
    assert np.array(copied) == pytest.approx(np.array(once), abs=0.003)


def test_perfect_agreement_on_few_rows_is_not_certainty():
    labels = [True, False] * 5
    value, low, high = quality(labels, labels, range(10)).kappa
    assert (value, high) == (1, 1)
    assert low == pytest.approx(2 * proportion_confint(10, 10, method="wilson")[0] - 1)


def test_kappas_interval_covers_with_few_disagreements(monkeypatch):
    monkeypatch.setattr("demur.scoring.diagnostic._RESAMPLES", 400)
    # With even classes, a judge that errs on 4% of rows has a kappa of 1 - 2 * 0.04.
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        truth = random.random(100) < 0.5
        _, low, high = quality(truth, truth ^ (random.random(100) < 0.04), range(100)).kappa
        covered += low <= 0.92 <= high
    assert covered >= 0.93 * 300


def test_with_no_refusals_kappa_and_sensitivity_are_undefined():
    found = quality([False] * 3, [False] * 3, range(3), [1, 2, 3])
    assert found.kappa == found.sensitivity == (None, None, None)


def test_weights_undo_a_sample_that_favours_errors():
    chance = np.where(TRUTH == SAID, 0.2, 0.8)
    random, covered = np.random.default_rng(0), 0
    for _ in range(60):
        drawn = np.flatnonzero(random.random(500) < chance)
        _, low, high = quality(TRUTH[drawn], SAID[drawn], drawn, 1 / chance[drawn]).accuracy
        covered += low <= 0.9 <= high
    assert covered >= 56
