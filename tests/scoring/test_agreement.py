"""The examples are from Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011)."""

import krippendorff
import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from demur.scoring.agreement import cohen_kappa, krippendorff_alpha


def table(*observers):
    """A string for each observer, with a character for each unit and a dot for no vote."""
    return np.array([[-1 if mark == "." else int(mark, 16) for mark in row] for row in observers]).T


@pytest.mark.parametrize(
    ("observers", "published"),
    [
        (("0100000010", "1110010000"), 0.095),
        (("aabbdcccedda", "babbbccceddd"), 0.692),
        (("123321412...", "1233224125.3", ".3332342251.", "12332441251."), 0.743),
    ],
)
def test_alpha_equals_the_published_examples(observers, published):
    assert krippendorff_alpha(table(*observers)) == pytest.approx(published, abs=0.0005)


@pytest.mark.parametrize("missing", [0, 0.2, 0.5])
def test_alpha_equals_an_independent_library(missing):
    rng = np.random.default_rng(7)
    for _ in range(100):
        shape, levels = (rng.integers(40, 200), rng.integers(2, 7)), rng.integers(2, 6)
        truth = rng.integers(levels, size=(shape[0], 1))
        votes = np.where(rng.random(shape) < rng.random(), truth, rng.integers(levels, size=shape))
        votes[rng.random(shape) < missing] = -1
        theirs = krippendorff.alpha(
            np.where(votes < 0, np.nan, votes).T, level_of_measurement="nominal"
        )
        assert krippendorff_alpha(votes.astype(np.int8)) == pytest.approx(theirs, abs=1e-12)


def test_full_agreement_is_one():
    assert krippendorff_alpha(table("012.", "0121")) == 1


@pytest.mark.parametrize(
    "votes",
    [table("111", "111"), table("012"), table("0.", ".1"), table("..", ".."), np.empty((0, 3))],
)
def test_alpha_is_undefined_without_pairs_or_without_variety(votes):
    assert krippendorff_alpha(votes) is None


def test_kappa_equals_an_independent_library_on_the_units_that_both_voted_on():
    rng = np.random.default_rng(7)
    for _ in range(100):
        n, levels = rng.integers(40, 200), rng.integers(2, 5)
        one = rng.integers(-1, levels, size=n)
        other = np.where(rng.random(n) < rng.random(), one, rng.integers(-1, levels, size=n))
        counts = [[np.sum((one == a) & (other == b)) for b in range(levels)] for a in range(levels)]
        theirs = cohens_kappa(np.array(counts), return_results=False)
        assert cohen_kappa(one, other) == pytest.approx(theirs, abs=1e-12)


@pytest.mark.parametrize(
    ("judges", "kappa"),
    [(("111", "111"), None), (("0.", ".1"), None), (("111", "101"), 0), (("01", "10"), -1)],
)
def test_kappa_at_its_edges(judges, kappa):
    assert cohen_kappa(*table(*judges).T) == kappa
