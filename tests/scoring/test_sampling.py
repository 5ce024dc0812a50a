import numpy as np
import pytest

from demur.scoring.sampling import spread_chances, uniform


def test_groups_share_equally_and_weights_share_within_them():
    small, large, empty = spread_chances([np.array([1.0, 3]), np.ones(10), np.ones(0)], 2)
    assert small == pytest.approx([0.25, 0.75])
    assert large == pytest.approx([0.1] * 10)
    assert not empty.size


def test_what_a_unit_or_a_group_cannot_take_goes_to_the_others():
    small, large = spread_chances([np.ones(1), np.array([4.0, 1, 1, 1, 1])], 4)
    assert small.tolist() == [1]
    assert large == pytest.approx([1, 0.5, 0.5, 0.5, 0.5])
    assert spread_chances([np.array([1.0, 4])], 200)[0].tolist() == [1, 1]


def test_over_many_seeds_units_are_drawn_independently_at_their_chances():
    (chances,) = spread_chances([np.array([1.0, 2, 3, 4] * 5)], 10)
    drawn = np.array([[uniform(s, f"cell {n}") for n in range(20)] for s in range(4000)]) < chances
    assert drawn.mean(axis=0) == pytest.approx([0.2, 0.4, 0.6, 0.8] * 5, abs=0.03)
    assert np.corrcoef(drawn.T) == pytest.approx(np.eye(20), abs=0.07)
