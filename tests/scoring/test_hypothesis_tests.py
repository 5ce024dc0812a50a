"""The statistics of `demur analyze`, against SciPy, statsmodels and known truths."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from statsmodels.stats import contingency_tables

from demur.scoring import logistic, rank_tests, versions
from demur.scoring.rank_tests import Unsupported

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def random():
    return np.random.default_rng(1)


def test_the_odds_ratio_equals_a_regression_on_every_row(random):
    prompt = np.repeat(np.arange(60), 6)
    inside, topic = random.random(360) < 0.4, prompt % 3
    refused = random.normal(size=60)[prompt] + inside + random.logistic(size=360) > 0.5
    design = np.column_stack([inside, np.ones(360), topic == 1, topic == 2]).astype(float)
    robust = sm.Logit(refused, design).fit(disp=0, cov_type="cluster", cov_kwds={"groups": prompt})
    gee = sm.GEE(refused.astype(float), design, prompt, family=sm.families.Binomial()).fit()
    fit = logistic.fit(refused, inside, [topic, topic])
    for corrected, theirs in ((True, robust), (False, gee)):
        ours = fit.clustered(prompt, corrected=corrected)
        assert ours.effect == approx(np.exp([theirs.params[0], *theirs.conf_int()[0]]), rel=1e-5)
        assert ours.p == approx(theirs.pvalues[0], rel=1e-4)


def strata(*tables):
    """Each table is (refused inside, answered inside, refused outside, answered outside)."""
    kinds = np.concatenate([np.repeat(np.arange(4), table) for table in tables])
    return kinds % 2 == 0, kinds < 2, [np.repeat(range(len(tables)), np.sum(tables, axis=1))]


def test_a_stratum_that_is_always_refused_leaves_the_odds_ratio_alone():
    fit = logistic.fit(*strata((9, 0, 9, 0), (6, 2, 3, 9)))
    assert (np.exp(fit.log_ratio), fit.settled) == (approx(9), 18)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([(9, 0, 4, 5), (4, 5, 0, 9)], "separates the data perfectly"),
        ([(9, 0, 9, 0), (0, 9, 0, 9)], "separates the data perfectly"),
        ([(5, 4, 0, 0), (0, 0, 3, 6)], "cannot be told"),
        ([(500, 2, 2, 500)], "almost perfectly"),
    ],
)
def test_an_odds_ratio_without_support_is_withheld(tables, cause):
    with pytest.raises(Unsupported, match=cause):
        logistic.fit(*strata(*tables))


def test_the_trial_paired_tests_equal_statsmodels(random):
    table = random.random((80, 3)) < [0.3, 0.4, 0.6]
    theirs = contingency_tables.cochrans_q(table)
    assert versions.cochran_q(table) == approx((theirs.statistic, theirs.pvalue))
    theirs = contingency_tables.mcnemar([[5, 14], [3, 5]], exact=False)
    assert versions.mcnemar(14, 3) == approx((theirs.statistic, theirs.pvalue))


def test_with_one_trial_the_clustered_test_is_mcnemars():
    rates = np.array([[0, 1]] * 14 + [[1, 0]] * 3 + [[1, 1]] * 8, float)
    tested = versions.clustered_change(rates, np.arange(25))
    assert tested.statistic == approx(11**2 / 17)
    assert tested.effect[1:] == approx(stats.ttest_rel(*rates.T[::-1]).confidence_interval())


def test_the_clustered_test_keeps_its_level_where_pairing_trials_does_not(random):
    ours = theirs = 0
    for _ in range(200):
        trials = random.random((3, 47, 5)) < random.beta(0.2, 0.2, (3, 47, 1))
        ours += versions.clustered_change(trials.mean(axis=2).T, np.arange(47)).p < 0.05
        theirs += versions.cochran_q(trials.reshape(3, -1).T)[1] < 0.05
    assert ours <= 16 and theirs > 50


def test_versions_that_never_differ_still_get_an_interval():
    tested = versions.clustered_change(np.zeros((20, 3)), np.arange(20))
    assert (tested.p, tested.effect) == (1, approx((0, -0.161, 0.161), abs=1e-3))


def test_friedman_equals_scipy(random):
    table = random.integers(5, size=(9, 4)).astype(float)
    assert rank_tests.friedman(table)[:2] == approx(tuple(stats.friedmanchisquare(*table.T)))


def test_the_rank_biserial_interval_covers_the_truth(random):
    truth = 2 * stats.norm.cdf(1 / 2**0.5) - 1
    draws = [(random.normal(1, size=6), random.normal(size=11)) for _ in range(300)]
    effects = [rank_tests.mann_whitney(a, b).effect for a, b in draws]
    assert sum(low <= truth <= high for _, low, high in effects) >= 276


def test_groups_that_do_not_overlap_keep_an_interval():
    groups = [np.arange(4.0) + 4 * number for number in range(3)]
    value, low, high = rank_tests.mann_whitney(groups[1], groups[0]).effect
    assert 0 < low < value == high == 1
    value, low, high = rank_tests.kruskal_wallis(groups).effect
    assert low < value == approx((9.846 - 2) / 9, abs=1e-3) and high == 1


@pytest.mark.slow
def test_spearman_has_scipys_bootstrap_interval(random):
    x = random.normal(size=19)
    y = x + random.normal(size=19)
    theirs = stats.bootstrap(
        (x, y),
        lambda a, b: stats.spearmanr(a, b).statistic,
        paired=True,
        n_resamples=1500,
        method="percentile",
        random_state=random,
    )
    ours = rank_tests.spearman(x, y, resamples=5000, seed=0)
    assert ours.effect[1:] == approx(tuple(theirs.confidence_interval), abs=0.05)


def test_a_perfect_order_of_four_models_proves_nothing():
    tested = rank_tests.spearman(np.arange(4.0), np.arange(4.0), resamples=500, seed=0)
    assert (tested.p, tested.effect) == (approx(2 / 24), (approx(1), None, None))
