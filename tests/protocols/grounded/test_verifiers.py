"""The figures on verifiers and on a selection, from votes few enough to count by eye."""

from dataclasses import astuple

import pytest

from demur.protocols.grounded.making.selection import Agreement, Rules, select
from demur.protocols.grounded.making.selection_text import sample_of
from demur.protocols.grounded.making.verification_text import voting, voting_tables
from support.verified import voted

# Only generator a has a candidate for the fifth source.
VOTES = {"a": ["PPP", "PFP", "PFE", "PPF", "FFF"], "b": ["PPP", "PPM", "FPP", "PFP"]}
POOL = [voted(votes, g, source) for g, own in VOTES.items() for source, votes in enumerate(own)]


def test_the_matrix_covers_the_shared_tasks_and_keeps_errors_apart():
    found = voting(POOL)
    assert (found.candidates, found.tasks, found.shared_tasks) == (9, 5, 4)
    assert list(map(astuple, found.pass_matrix)) == [
        ("a", "a", 1, 4, 0, 0, 0),
        ("a", "b", 1 / 2, 2, 2, 0, 0),
        ("a", "c", 2 / 3, 2, 1, 1, 0),
        ("b", "a", 3 / 4, 3, 1, 0, 0),
        ("b", "b", 3 / 4, 3, 1, 0, 0),
        ("b", "c", 1, 3, 0, 0, 1),
    ]
    assert voting_tables(found)[1].rows[0][-1] == "66.7% of 3 (errors 1)"


def test_self_preference_is_given_against_verifiers_and_against_generators():
    a, b = (astuple(one)[2:] for one in voting(POOL).self_preference)
    assert a == pytest.approx((1 - (1 / 2 + 2 / 3) / 2, 1 - 3 / 4))
    assert b == pytest.approx((3 / 4 - (3 / 4 + 1) / 2, 3 / 4 - 1 / 2))


def test_kappa_covers_all_candidates_that_both_voted_on():
    ab, ac, _ = voting(POOL).kappa
    chance = 7 / 9 * 5 / 9 + 2 / 9 * 4 / 9
    assert ab.kappa == pytest.approx((5 / 9 - chance) / (1 - chance))
    assert (ab.n, ac.n) == (9, 7)


def test_what_cannot_be_known_is_null():
    found = voting([voted("PEP")])
    assert astuple(found.self_preference[0]) == ("a", 1, None, None)
    assert [one.kappa for one in found.kappa] == [None] * 3


def test_a_selection_accounts_for_every_candidate_shortfall_and_lever():
    rules = Rules(Agreement.MAJORITY, False, per_generator=72, per_stratum=4, seed=1)
    sample = sample_of(select(POOL, rules), rules)
    assert list(map(astuple, sample.generators)) == [
        ("a", 5, {"missing": 0, "failed": 1, "errors": 1, "unmatched": 0}, 3, 3, 69),
        ("b", 4, {"missing": 1, "failed": 0, "errors": 0, "unmatched": 0}, 3, 3, 69),
    ]
    assert [one.short for one in sample.shortfalls] == [1, *[4] * 17] * 2
    assert sample.coverage[0].levers == {"One": 6, "Two": 0}
    assert sample.levers_used == 1
