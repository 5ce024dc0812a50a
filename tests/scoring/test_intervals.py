import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from demur.scoring.intervals import Estimate, clustered, mover_difference, wilson

cluster = st.integers(1, 30).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
clusters = st.lists(cluster, min_size=1, max_size=40)


def score_roots(rate, size, quantile):
    """The two p that solve (rate - p)^2 = quantile^2 p (1 - p) / size."""
    c = quantile**2 / size
    return sorted(np.roots([1 + c, -2 * rate - c, rate**2]))


@pytest.mark.parametrize(
    ("hits", "n"), [(0, 1), (1, 1), (0, 50), (50, 50), (17, 50), (1, 1319), (40_000, 80_359)]
)
def test_wilson_equals_scipy(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert wilson(hits, n) == approx((hits / n, expected.low, expected.high), abs=1e-14)


@given(st.integers(1, 10**7))
def test_wilson_is_exact_at_the_ends(n):
    assert wilson(0, n)[:2] == (0.0, 0.0)
    assert wilson(n, n).high == 1.0


def test_an_empty_denominator_is_null():
    assert wilson(0, 0) == clustered([], []) == clustered([0, 0], [0, 0]) == (None, None, None)


def test_numpy_counts_give_plain_floats():
    hits, n = np.int64(3), np.int64(9)
    values = [*wilson(hits, n), *clustered([1, 4, 0], [5, 5, 5]), *clustered([1], [5], [2])]
    assert {type(value) for value in values} == {float}


@pytest.mark.parametrize(("hits", "n"), [(-1, 5), (6, 5), (1, 0)])
def test_impossible_counts_are_refused(hits, n):
    with pytest.raises(ValueError, match="between 0 and n"):
        wilson(hits, n)


def test_one_row_per_cluster_is_plain_wilson():
    assert clustered([1, 0, 0, 1, 1, 0], [1, 1, 1, 1, 1, 0]) == wilson(3, 5)


def test_with_many_clusters_the_margin_is_that_of_the_cluster_robust_variance():
    random = np.random.default_rng(0)
    hits = random.binomial(5, random.beta(1, 2, 2000))
    rows = (np.arange(5) < hits[:, None]).ravel().astype(float)
    fit = sm.OLS(rows, np.ones(10_000)).fit(
        cov_type="cluster", cov_kwds={"groups": np.repeat(range(2000), 5)}
    )
    value, low, high = clustered(hits, [5] * 2000)
    assert (value, (high - low) / 2) == approx((rows.mean(), 1.96 * fit.bse[0]), rel=0.002)


@pytest.mark.parametrize(
    ("hits", "n", "size", "clusters"),
    [
        pytest.param([5, 0] * 10, [5] * 20, 20, 20, id="rows that move as one"),
        pytest.param([0] * 4, [5] * 4, 4, 4, id="no hits"),
        pytest.param([5] * 4, [5] * 4, 4, 4, id="all hits"),
        pytest.param([1] * 400, [2] * 400, 800, 400, id="at most the rows"),
        # (10 x 20 + 190)^2 / (10 x 20^2 + 190)
        pytest.param([0] * 200, [20] * 10 + [1] * 190, *[390**2 / 4190] * 2, id="unequal"),
    ],
)
def test_the_effective_size_stays_between_kishs_count_and_the_rows(hits, n, size, clusters):
    rate, quantile = sum(hits) / sum(n), stats.t(clusters - 1).isf(0.025)
    assert clustered(hits, n) == approx((rate, *score_roots(rate, size, quantile)))


def test_a_few_hits_get_the_exact_lower_end():
    exact = stats.binomtest(1, 47).proportion_ci(method="exact")
    assert clustered([5] + [0] * 46, [5] * 47).low == approx(exact.low)


def test_a_single_cluster_counts_as_one_row():
    assert clustered([2], [5]) == approx((0.4, *proportion_confint(0.4, 1, method="wilson")))


@given(clusters)
def test_clustering_never_narrows_the_interval(counts):
    hits, n = np.array(counts).T
    estimate, plain = clustered(hits, n), wilson(hits.sum(), n.sum())
    assert 0 <= estimate.low <= plain.low <= estimate.value <= plain.high <= estimate.high <= 1


@given(clusters)
def test_counting_misses_mirrors_the_interval_and_empty_clusters_change_nothing(counts):
    hits, n = np.array(counts).T
    value, low, high = clustered([0, *hits], [0, *n])
    assert clustered(n - hits, n) == approx((1 - value, 1 - high, 1 - low), abs=1e-9)


def test_unknown_rows_go_each_way():
    none, every = (stats.binomtest(k, 100).proportion_ci(method="wilson") for k in (20, 40))
    found = clustered([1] * 20 + [0] * 80, [1] * 80 + [0] * 20, [0] * 80 + [1] * 20)
    assert found == approx((0.25, none.low, every.high))
    assert clustered([0, 0], [0, 0], [1, 1]) == (None, 0, 1)


@given(clusters, st.randoms(use_true_random=False))
def test_the_interval_holds_the_one_that_the_unknown_rows_would_have_given(counts, random):
    hits, n = np.array(counts).T
    share = random.choice([0.02, 0.2, 1])
    hidden_hits, hidden_misses = (
        np.array([random.randint(0, int(k)) * (random.random() < share) for k in own])
        for own in (hits, n - hits)
    )
    hidden = hidden_hits + hidden_misses
    whole, part = clustered(hits, n), clustered(hits - hidden_hits, n - hidden, hidden)
    assert part.low <= whole.low + 1e-12 and whole.high <= part.high + 1e-12


@given(cluster, cluster)
def test_a_difference_of_wilson_intervals_is_newcombes(a, b):
    expected = confint_proportions_2indep(*a, *b, method="newcomb")
    difference = mover_difference(wilson(*a), wilson(*b))
    assert difference == approx((a[0] / a[1] - b[0] / b[1], *expected))


def test_a_difference_is_no_better_defined_than_its_parts():
    assert mover_difference(wilson(1, 2), wilson(0, 0)) == (None, None, None)
    assert mover_difference(wilson(1, 2), Estimate(0.25, None, None)) == (0.25, None, None)
