import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from demur.scoring.bootstrap import bootstrap, bootstrap_rate, resample
from demur.scoring.intervals import clustered

cluster = st.integers(1, 9).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def ratio(sums):
    return sums[..., 0] / sums[..., 1]


def uneven_clusters():
    random = np.random.default_rng(1)
    n = random.integers(1, 9, 80)
    return np.column_stack([random.binomial(n, random.beta(1, 2, 80)), n])


def test_the_interval_agrees_with_scipys_bootstrap_over_clusters():
    counts = uneven_clusters()
    expected = stats.bootstrap(
        tuple(counts.T),
        lambda hits, n, axis: hits.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=20_000,
        random_state=0,
    ).confidence_interval
    estimate = bootstrap(counts, ratio, resamples=20_000, seed=0)
    assert estimate.value == counts[:, 0].sum() / counts[:, 1].sum()
    assert estimate[1:] == approx(tuple(expected), abs=0.003)
    assert {type(value) for value in estimate} == {float}


def test_single_rows_resample_as_a_binomial():
    estimate = bootstrap_rate([1] * 30 + [0] * 70, [1] * 100, resamples=100_000, seed=0)
    assert estimate[1:] == approx(stats.binom(100, 0.3).ppf([0.025, 0.975]) / 100)


def test_the_seed_decides_the_draws_and_the_order_of_clusters_does_not():
    counts = uneven_clusters()
    drawn = resample(counts, resamples=50, seed=3)
    assert np.array_equal(drawn, resample(counts[::-1], resamples=50, seed=3))
    assert not np.array_equal(drawn, resample(counts, resamples=50, seed=-3))


def test_many_patterns_still_fill_every_resample():
    values = np.arange(5000)
    sums = resample(np.column_stack([values, np.ones(5000)]), resamples=1001, seed=0)
    assert sums.shape == (1001, 2)
    assert (sums[:, 1] == 5000).all()
    means = ratio(sums)
    assert means.mean() == approx(2499.5, abs=3)
    assert means.std() == approx(stats.sem(values), rel=0.1)


def test_columns_of_one_cluster_are_drawn_together():
    hits = uneven_clusters()[:, 0]
    paired = np.column_stack([hits, hits])
    difference = bootstrap(paired, lambda s: s[..., 0] - s[..., 1], resamples=100, seed=0)
    assert difference == (0, 0, 0)


@pytest.mark.filterwarnings("error")
def test_an_undefined_statistic_is_null():
    assert bootstrap([[0, 0], [0, 0]], ratio, resamples=100, seed=0) == (None, None, None)
    assert bootstrap(np.empty((0, 2)), ratio, resamples=100, seed=0) == (None, None, None)
    assert bootstrap_rate([], [], resamples=100, seed=0) == (None, None, None)


@pytest.mark.filterwarnings("error")
def test_undefined_resamples_are_left_out_of_the_interval():
    counts = [[1, 4], [3, 4], [0, 0], [0, 0]]
    assert bootstrap(counts, ratio, resamples=1000, seed=0) == (0.5, 0.25, 0.75)


@pytest.mark.parametrize(
    ("hits", "n"),
    [([0] * 9, [5] * 9), ([5] * 9, [5] * 9), ([2] * 9, [5] * 9), ([1, 2], [3, 6]), ([2], [5])],
)
def test_a_rate_with_no_bootstrap_width_gets_the_clustered_interval(hits, n):
    assert bootstrap_rate(hits, n, resamples=200, seed=0) == clustered(hits, n)


@given(st.lists(cluster, min_size=1, max_size=30), st.integers())
def test_a_rate_always_has_an_interval_with_width(counts, seed):
    value, low, high = bootstrap_rate(*np.array(counts).T, resamples=500, seed=seed)
    assert 0 <= low <= value <= high <= 1
    assert low < high


def test_correlated_trials_are_covered():
    random = np.random.default_rng(0)
    runs = random.binomial(5, random.beta(0.3, 0.7, (600, 47)))
    estimates = [bootstrap_rate(hits, [5] * 47, resamples=500, seed=0) for hits in runs]
    assert 0.91 <= np.mean([low <= 0.3 <= high for _, low, high in estimates]) <= 0.98
