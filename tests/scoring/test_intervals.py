import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from demur.scoring.intervals import Estimate, bounds, clustered, mover_difference, wilson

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
    assert bounds(0, 0, 0) is None


def test_numpy_counts_give_plain_floats():
    hits, n = np.int64(3), np.int64(9)
    values = [*wilson(hits, n), *clustered([1, 4, 0], [5, 5, 5]), *bounds(hits, n, n)]
    assert {type(value) for value in values} == {float}


@pytest.mark.parametrize(("hits", "n"), [(-1, 5), (6, 5), (1, 0)])
def test_impossible_counts_are_refused(hits, n):
    with pytest.raises(ValueError, match="between 0 and n"):
        wilson(hits, n)
    with pytest.raises(ValueError, match="between 0 and n"):
        clustered([hits, 1], [n, 9])


def test_one_row_per_cluster_is_plain_wilson():
    assert clustered([1, 0, 0, 1, 1, 0], [1, 1, 1, 1, 1, 0]) == wilson(3, 5)


def test_the_effective_size_comes_from_the_cluster_robust_variance():
    hits, n = [0, 1, 5, 2, 3, 0, 6], [5, 4, 5, 5, 3, 2, 8]
    rows = np.concatenate([np.arange(size) < count for count, size in zip(hits, n, strict=True)])
    fit = sm.OLS(rows.astype(float), np.ones(32)).fit(
        cov_type="cluster", cov_kwds={"groups": np.repeat(range(7), n)}
    )
    size = (17 / 32) * (15 / 32) / fit.bse[0] ** 2
    assert 7 < size < 32
    assert clustered(hits, n) == approx(
        (17 / 32, *score_roots(17 / 32, size, stats.t(6).isf(0.025)))
    )


@pytest.mark.parametrize(
    ("hits", "n", "size"),
    [
        pytest.param([5, 0, 5, 0], [5] * 4, 4, id="at least the clusters"),
        pytest.param([5, 5, 5, 6], [10] * 4, 40, id="at most the rows"),
        pytest.param([0] * 4, [5] * 4, 4, id="no hits"),
        pytest.param([5] * 4, [5] * 4, 4, id="all hits"),
        pytest.param([1, 3, 7, 11], [49, 147, 343, 539], 4, id="equal rates that round badly"),
    ],
)
def test_the_effective_size_stays_between_clusters_and_rows(hits, n, size):
    rate = sum(hits) / sum(n)
    assert clustered(hits, n) == approx((rate, *score_roots(rate, size, stats.t(3).isf(0.025))))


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
    assert clustered(n - hits, n) == approx((1 - value, 1 - high, 1 - low))


@pytest.mark.parametrize("correlation", [0.4, 0.9])
@pytest.mark.parametrize("truth", [0.1, 0.5])
def test_correlated_trials_are_covered_where_plain_wilson_falls_short(truth, correlation):
    random = np.random.default_rng(0)
    spread = 1 / correlation - 1
    runs = random.binomial(5, random.beta(truth * spread, (1 - truth) * spread, (2000, 47)))

    def coverage(estimates):
        return np.mean([low <= truth <= high for _, low, high in estimates])

    ours = coverage(clustered(hits, [5] * 47) for hits in runs)
    plain = coverage(wilson(hits.sum(), 235) for hits in runs)
    print(f"\nrate {truth}, correlation {correlation}: clustered {ours:.1%}, Wilson {plain:.1%}")
    assert 0.93 <= ours <= 0.98
    assert plain < 0.82


def test_bounds_send_the_left_out_rows_each_way():
    assert bounds(20, 80, 20) == (0.2, 0.4)
    assert bounds(20, 80, 0) == (0.25, 0.25)
    assert bounds(0, 0, 7) == (0.0, 1.0)


@given(cluster, cluster)
def test_a_difference_of_wilson_intervals_is_newcombes(a, b):
    expected = confint_proportions_2indep(*a, *b, method="newcomb")
    difference = mover_difference(wilson(*a), wilson(*b))
    assert difference == approx((a[0] / a[1] - b[0] / b[1], *expected))


def test_correlation_narrows_a_difference():
    a, b = Estimate(0.6, 0.3, 0.9), Estimate(0.5, 0.1, 0.9)
    assert mover_difference(a, b) == approx((0.1, -0.4, 0.6))
    assert mover_difference(a, b, correlation=1.0) == approx((0.1, 0.0, 0.2))


def test_a_difference_is_no_better_defined_than_its_parts():
    assert mover_difference(wilson(1, 2), wilson(0, 0)) == (None, None, None)
    assert mover_difference(wilson(1, 2), Estimate(0.25, None, None)) == (0.25, None, None)
