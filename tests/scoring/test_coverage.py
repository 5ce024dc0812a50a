"""How often intervals hold the truth, in seeded simulations. `pytest -s` prints the figures."""

import numpy as np
import pytest

from demur.scoring.composites import weighted_sum
from demur.scoring.estimates import estimate
from demur.scoring.intervals import clustered, wilson
from demur.scoring.metrics import Method, Rate
from demur.scoring.paired import Trials, contrast, difference
from demur.scoring.ppi import Calls, correct

pytestmark = pytest.mark.slow

SIZES = {
    "47 prompts of 5 trials": np.full(47, 5),
    "200 prompts, 10 of them 20 times": np.array([20] * 10 + [1] * 190),
    "200 clusters of 200 / rank": 200 // np.arange(1, 201),
}
RATE = Rate("rate", "hits")
J = weighted_sum("j", {Rate("high", "high", scope="high"): 1, Rate("low", "low", scope="low"): -1})
QUICK = Method(resamples=200)


def drawn(random, rate, correlation, n, runs):
    """Each cluster has a rate of its own, so that its rows have this correlation."""
    spread = 1 / correlation - 1
    return random.binomial(n, random.beta(rate * spread, (1 - rate) * spread, (runs, len(n))))


def covers(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


@pytest.mark.parametrize("name", SIZES)
def test_a_rate_is_covered_and_is_seldom_above_its_interval(name):
    random, n = np.random.default_rng(0), SIZES[name]
    ours, above, plain = [], [], []
    for truth in (0.01, 0.03, 0.05, 0.2, 0.5):
        for correlation in (0.2, 0.5, 0.99):
            runs = drawn(random, truth, correlation, n, 1500)
            found = [clustered(hits, n) for hits in runs]
            ours.append(covers(found, truth))
            above.append(np.mean([truth > high for *_, high in found]))
            plain.append(covers([wilson(hits.sum(), n.sum()) for hits in runs], truth))
    figures = (min(ours), np.mean(ours), max(above), min(plain))
    print(f"\n| {name} |", *(f"{figure:.1%} |" for figure in figures))
    assert min(ours) >= 0.93 and np.mean(ours) <= 0.99
    assert max(above) <= 0.035
    assert min(plain) < 0.8


@pytest.mark.parametrize("name", SIZES)
def test_youdens_j_is_covered(name):
    random, n, found = np.random.default_rng(0), SIZES[name], []
    for high, low in [(0.6, 0.3), (0.95, 0.03), (0.05, 0.02)]:
        for correlation in (0.3, 0.99):
            tiers = [drawn(random, rate, correlation, n, 500) for rate in (high, low)]
            tables = np.stack([np.stack([h, n + 0 * h, 0 * h], axis=-1) for h in tiers], axis=2)
            found.append(covers([estimate(J, t.astype(float), QUICK) for t in tables], high - low))
    print(f"\nJ, {name}: at least {min(found):.1%}, mean {np.mean(found):.1%}")
    assert min(found) >= 0.93


def side(hits, n, doubts=()):
    """A prompt for each row, from each one's share of a hit."""
    cells = np.column_stack([hits, np.ones(len(hits)), np.zeros(len(hits))])[:, None, None]
    return Trials(RATE, cells, np.ones((len(hits), 1), bool), np.repeat(range(len(n)), n), doubts)


def rows_of(hits, n):
    return np.concatenate([np.arange(size) < count for count, size in zip(hits, n, strict=True)])


@pytest.mark.parametrize("name", list(SIZES)[1:])
def test_a_difference_is_covered_with_unequal_clusters(name):
    random, n, found = np.random.default_rng(0), SIZES[name], []
    for before, after in [(0.02, 0.15), (0.3, 0.5)]:
        runs = zip(*(drawn(random, rate, 0.9, n, 300) for rate in (before, after)), strict=True)
        changes = [difference(*(side(rows_of(h, n), n) for h in run), QUICK).change for run in runs]
        found.append(covers(changes, after - before))
    print(f"\nA difference, {name}: at least {min(found):.1%}")
    assert min(found) >= 0.93


def test_a_judge_that_errs_on_one_model_makes_no_lead_once_checks_correct_it():
    """Both models refuse 30%. The judge misses a sixth of one's refusals, and 60 are checked."""
    random, every, n = np.random.default_rng(0), np.ones(3000, bool), np.ones(3000, int)

    def checked(missed):
        truth = random.random(3000) < 0.3
        judged = truth & (random.random(3000) >= missed)
        chance = 0.02 * (random.random(3000) < 0.02)
        hits, _, doubt, _ = correct(Calls(judged, every), Calls(truth, every), chance)
        return side(hits, n, [doubt])

    pairs = [(checked(0), checked(1 / 6)) for _ in range(300)]
    assert np.mean([contrast(pair).p < 0.05 for pair in pairs]) <= 0.05
    assert covers([difference(*pair, QUICK).change for pair in pairs[:100]], 0) >= 0.93
