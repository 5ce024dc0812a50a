"""Every target holds for its own seeds, whole and cut short. This needs no atheris."""

import pytest

from fuzz.target import HOMES, load


@pytest.mark.parametrize("name", HOMES)
def test_a_target_holds_for_its_seeds(name):
    target = load(name)
    seeds = target.seeds()
    assert seeds
    for seed in seeds:
        target.check(seed)
        target.check(seed[: len(seed) * 2 // 3])
    target.check(b"")
