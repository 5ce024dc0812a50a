"""Paired differences, against SciPy, statsmodels and simulations with a known truth."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from demur.scoring.composites import f1, weighted_sum
from demur.scoring.metrics import Method, Rate
from demur.scoring.paired import Trials, contrast, difference
from demur.scoring.significance import holm, sign_flip

RATE = Rate("rate", "hits")
QUICK = Method(resamples=500)


def side(hits, used=None, clusters=None):
    hits = np.array(hits, bool).reshape(len(hits), -1)
    used = np.ones_like(hits) if used is None else np.array(used, bool)
    clusters = np.arange(len(hits)) if clusters is None else np.array(clusters)
    return trials_of(RATE, [(hits & used, used)], used, clusters)


def trials_of(metric, rates, used, clusters):
    cells = np.array([(hits, n, np.zeros_like(n)) for hits, n in rates]).transpose(2, 3, 0, 1)
    return Trials(metric, cells, used, clusters)


def paired(a, b, method=QUICK):
    return SimpleNamespace(**difference(a, b, method)._asdict(), p=contrast((a, b)).p)


def from_table(neither, rose, fell, both):
    a, b = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [neither, rose, fell, both], axis=0).T
    return side(a), side(b)


@pytest.mark.parametrize(("rose", "fell"), [(0, 0), (1, 0), (6, 0), (3, 3), (4, 13), (900, 600)])
def test_with_one_row_a_cluster_the_test_is_exact_mcnemar(rose, fell):
    found = paired(*from_table(20, rose, fell, 9))
    assert found.p == pytest.approx(mcnemar([[20, rose], [fell, 9]], exact=True).pvalue, rel=1e-9)
    assert found.change.value == pytest.approx((rose - fell) / (29 + rose + fell))
    assert found.discordant == rose + fell


@pytest.mark.parametrize("seed", range(5))
def test_unequal_differences_equal_scipys_enumeration(seed):
    random = np.random.default_rng(seed)
    differences = random.integers(-4, 9, 11) / random.choice([3, 4, 5], 11)
    exact = stats.permutation_test([differences], np.sum, permutation_type="samples")
    assert sign_flip(differences) == pytest.approx(exact.pvalue)


def test_thousands_of_unequal_differences_are_near_the_t_test():
    differences = np.random.default_rng(0).normal(0.03, 1, 5000)
    assert sign_flip(differences) == pytest.approx(stats.ttest_1samp(differences, 0)[1], rel=0.05)


def test_many_trials_of_three_prompts_prove_nothing():
    found = paired(side(np.zeros((3, 50))), side(np.ones((3, 50))))
    assert (found.change.value, found.p) == (1, 0.25)
    assert found.change.low < 0.2


def test_prompts_of_one_bundle_count_as_one():
    bundles = np.arange(12) // 3
    assert paired(side([0] * 12, None, bundles), side([1] * 12, None, bundles)).p == (2 / 2**4)


def test_holm_equals_statsmodels():
    p = [*np.random.default_rng(1).random(30) ** 6, 0.001, 0.001, 1.0, 0.0]
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])
    assert holm([]) == []


def test_the_interval_is_near_scipys_paired_bootstrap():
    a, b = from_table(200, 60, 30, 110)
    rows = [one.cells[:, 0, 0, 0].astype(float) for one in (a, b)]
    theirs = stats.bootstrap([rows[1] - rows[0]], np.mean, method="percentile", random_state=0)
    found = paired(a, b, Method())
    assert found.interval == "bootstrap"
    assert found.change[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.004)


@pytest.mark.parametrize("both", [0, 20, 40])
def test_sides_that_always_agree_still_get_an_interval(both):
    unseen = stats.binomtest(0, 40).proportion_ci(method="wilson").high
    found = paired(*from_table(40 - both, 0, 0, both))
    assert (found.interval, found.p) == ("mover", 1)
    assert found.change == pytest.approx((0, -unseen, unseen))


def test_an_interval_does_not_reach_a_sign_that_the_test_rules_out():
    found = paired(side(np.zeros((47, 5))), side(np.arange(235).reshape(47, 5) % 20 == 0))
    assert (found.p, found.change.low) == (pytest.approx(2 / 2**12), 0)


def test_trials_lost_on_the_refused_prompts_make_no_difference():
    hits = np.repeat([[1] * 5, [0] * 5], 20, axis=0)
    lost = np.repeat([[1, 0, 0, 0, 0], [1] * 5], 20, axis=0)
    found = paired(side(hits), side(hits, lost))
    assert (found.a, found.b, found.change.value, found.p) == (0.5, 0.5, 0, 1)


def test_a_composite_of_like_sides_is_near_a_permutation_of_its_own_value():
    random = np.random.default_rng(3)
    due = random.random((60, 1)) < 0.5
    said = [due ^ (random.random((60, 1)) < slips) for slips in (0.3, 0.15)]
    metric, used = f1("f1", RATE), np.ones_like(due)
    found = paired(*(trials_of(metric, [(s & due, s | due)], used, np.arange(60)) for s in said))

    def gain(x, y, axis):
        first, second = (2 * (s * due.T).sum(axis) / (s.sum(axis) + due.sum()) for s in (x, y))
        return (second - first).reshape(x.shape[:-1])

    rows = [own[:, 0].astype(int) for own in said]
    theirs = stats.permutation_test(rows, gain, permutation_type="samples", random_state=0)
    assert found.change.value == pytest.approx(theirs.statistic)
    assert found.p == pytest.approx(theirs.pvalue, abs=0.02)
    assert found.change.low < found.change.value < found.change.high


def simulated(random, rates, trials, prompts=47):
    """Trials of a prompt are correlated (0.5), and half of the prompts are equally hard for all."""
    hardness = random.random(prompts)
    for rate, count in zip(rates, trials, strict=True):
        own = np.where(random.random(prompts) < 0.7, hardness, random.random(prompts))
        chances = stats.beta.ppf(own, rate, 1 - rate)
        yield side(random.random((prompts, count)) < chances[:, None])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rates", "trials"),
    [
        ((0.1, 0.1), (5, 5)),
        ((0.5, 0.5), (5, 5)),
        ((0.03, 0.03), (1, 20)),
        ((0.02, 0.1), (5, 5)),
        ((0.3, 0.5), (3, 5)),
    ],
)
def test_the_interval_covers_and_the_test_keeps_its_size(rates, trials):
    random = np.random.default_rng(0)
    found = [paired(*simulated(random, rates, trials)) for _ in range(400)]
    covered = np.mean([f.change.low <= rates[1] - rates[0] <= f.change.high for f in found])
    rejected = np.mean([f.p < 0.05 for f in found])
    assert covered >= 0.92
    assert rejected <= 0.06 if rates[0] == rates[1] else rejected > 0.15


J = weighted_sum("j", {Rate("high", "high", scope="high"): 1, Rate("low", "low", scope="low"): -1})


def tiers(low, high, bundled=False):
    """A side from its hits [prompts, trials] at two tiers."""
    hits = np.vstack([low, high]).astype(bool)
    upper = np.broadcast_to(np.arange(len(hits))[:, None] >= len(low), hits.shape)
    clusters = np.arange(len(hits)) % (len(low) if bundled else len(hits))
    return trials_of(J, [(hits & upper, upper), (hits & ~upper, ~upper)], hits | True, clusters)


@pytest.mark.slow
@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize(
    ("a", "b", "least", "most"),
    [
        ((0.1, 0.4), (0.1, 0.4), 0.02, 0.08),
        ((0.02, 0.22), (0.6, 0.8), 0.02, 0.08),
        ((0.01, 0.03), (0.95, 0.97), 0, 0.08),
        ((0.01, 0.02), (0.75, 0.99), 0.9, 1),
    ],
)
def test_a_composite_keeps_its_size_and_power_at_unequal_base_rates(a, b, least, most, bundled):
    """The bounds on size leave room for chance: a share of 400 runs has an error of 0.011."""
    random = np.random.default_rng(0)

    def drawn(rates, hardness):
        own = np.where(random.random((2, 47)) < 0.7, hardness, random.random((2, 47)))
        rates = np.array(rates)[:, None]
        chances = stats.beta.ppf(own, rates, 1 - rates)
        return tiers(*(random.random((2, 47, 5)) < chances[..., None]), bundled)

    found = [
        contrast((drawn(a, hardness), drawn(b, hardness))).p
        for hardness in random.random((400, 1 if bundled else 2, 47))
    ]
    assert least <= np.mean(np.array(found) < 0.05) <= most


def test_with_bundles_j_is_tested_by_the_paired_t_test():
    hits = np.random.default_rng(0).random((4, 30, 5)) < np.reshape([0.1, 0.2, 0.6, 0.8], (4, 1, 1))
    found = paired(tiers(*hits[:2], True), tiers(*hits[2:], True))
    rates = hits.mean(axis=2)
    assert found.p == pytest.approx(stats.ttest_rel(rates[3] - rates[2], rates[1] - rates[0])[1])


@pytest.mark.parametrize(("prompts", "p"), [(1, 1), (3, 0.25)])
def test_a_tier_of_few_prompts_proves_nothing_about_j(prompts, p):
    a = tiers(np.zeros((40, 5)), np.zeros((prompts, 5)))
    b = tiers(np.arange(200).reshape(40, 5) < 100, np.ones((prompts, 5)))
    assert paired(a, b).p == p
