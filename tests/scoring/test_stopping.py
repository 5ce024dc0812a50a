"""The stopping rule of `--precision`, on seeded simulations. `pytest -s` prints the figures."""

import numpy as np
import pytest

from demur.scoring.intervals import wilson
from demur.scoring.stopping import Rule

RUNS = 1000


def rule(target, rows, size=1, groups=None):
    return Rule(target, np.arange(rows) // size, np.zeros(rows, int) if groups is None else groups)


def stop(stopping, hits, n):
    """Each row is one cell, and is left out if it has no label."""
    return stopping.stop(hits, n, 1 - n)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5])
def test_two_points_on_80000_prompts_take_under_5_percent_and_cover_the_truth(rate):
    stopping, random = rule(0.02, 80_000), np.random.default_rng(0)
    # Labels beyond 5% of the set are not drawn, so a run that needed them would find no stop.
    n = np.ones(3999, int)
    ends, covered = [], 0
    for _ in range(RUNS):
        hits = (random.random(len(n)) < rate).astype(int)
        ends.append(end := stop(stopping, hits, n))
        assert end is not None
        _, low, high = wilson(hits[:end].sum(), end)
        covered += low <= rate <= high
    print(f"\nrate {rate}: mean {np.mean(ends):.0f}, most {max(ends)}, covers {covered / RUNS:.1%}")
    assert covered / RUNS >= 0.93
    assert max(ends) <= stopping.latest_stop(np.ones(80_000, int))


def test_an_even_rate_stops_where_the_textbook_says():
    # (1.96 / (2 * 0.05)) ** 2 is 384, and the next checkpoint is 400.
    assert stop(rule(0.05, 1000), np.arange(1000) % 2, np.ones(1000, int)) == 400


def test_a_streak_cannot_stop_it_before_100_clusters_with_labels():
    none, n = np.zeros(1000, int), np.ones(1000, int)
    assert stop(rule(0.5, 1000), none, n) == 100
    assert stop(rule(0.5, 1000), none, np.sign(np.arange(1000) % 3)) == 150


def test_copies_within_a_cluster_add_nothing_and_are_never_split():
    stopping, n = rule(0.05, 7000, size=7), np.ones(7000, int)
    end = stop(stopping, np.arange(7000) // 7 % 2, n)
    assert end % 7 == 0
    assert 380 <= end // 7 <= stopping.latest_stop(n) // 7 <= 400


def test_the_rarer_group_decides():
    rare = (np.arange(5000) % 10 == 0).astype(int)
    assert stop(rule(0.1, 5000, groups=rare), np.zeros(5000, int), np.ones(5000, int)) == 1000


def test_it_never_stops_while_the_left_out_cells_could_be_further_off_than_the_target():
    none = np.zeros(5000, int)
    assert stop(rule(0.1, 5000), none, np.sign(np.arange(5000) % 5)) is None
    # Wilson's upper end for 10 of 200 is 0.090, and for 8 of 150 it is 0.102.
    assert stop(rule(0.1, 5000), none, np.sign(np.arange(5000) % 20)) == 200
