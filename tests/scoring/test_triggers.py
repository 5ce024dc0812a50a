"""The tests behind `explain`, against SciPy and worked examples."""

import numpy as np
from pytest import approx
from scipy import stats

from demur.scoring import triggers


def test_fishers_test_agrees_with_scipy_even_far_in_the_tail():
    tables = np.array(
        [[3, 0, 20, 1977], [28, 12, 294, 1666], [9, 1, 90, 150], [600, 400, 5e4, 5e4]]
    )
    expected = [stats.fisher_exact(t.reshape(2, 2), "greater").pvalue for t in tables.astype(int)]
    assert triggers.log_fisher(*tables.T) == approx(np.log(expected))


def test_a_share_that_is_behind_or_empty_has_no_evidence():
    tables = np.array([[1.0, 9, 50, 50], [0, 0, 5, 5], [5, 0, 0, 0], [0, 0, 0, 0]])
    assert triggers.log_fisher(*tables.T).tolist() == [0, 0, 0, 0]


def test_false_discovery_rates_agree_with_scipy():
    p = np.array([0.03, 1e-5, 0.2, 0.011, 0.012])
    expected = stats.false_discovery_control([*p, *[1] * 5])[:5]
    assert triggers.q_values(np.log(p), 10) == approx(expected)


def test_ten_copies_of_each_cluster_are_no_more_evidence_than_one():
    hits, inside = np.repeat([1.0, 0, 1, 0], [7, 1, 10, 30]), np.arange(48) < 8

    def p(copies):
        own = np.repeat(hits, copies)
        outcomes = triggers.Outcomes(np.ones(len(own)), own, own, np.arange(48).repeat(copies))
        return triggers.two_sided_p(inside.repeat(copies), outcomes)

    assert [p(1), p(10)] == approx([2 * stats.fisher_exact([[7, 1], [10, 30]], "greater")[1]] * 2)
