"""The agreement filter, the stratified sample and the released records."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from demur.engine.errors import InputError
from demur.protocols.grounded.making.release import records
from demur.protocols.grounded.making.selection import Agreement, Rules, select
from support.verified import voted

PAPER = Rules(Agreement.UNANIMOUS, task_matched=False, per_generator=400, per_stratum=22, seed=42)


def pool(sizes, generator="a"):
    return [voted("P", generator, n, s) for s, size in enumerate(sizes) for n in range(size)]


def strata(selection):
    return Counter(one.task[1:] for one in selection.selected)


@pytest.mark.parametrize(
    ("votes", "unanimous", "majority"),
    [
        ("PPPP", None, None),
        ("PPPF", "failed", None),
        ("PPPE", "errors", None),
        ("PPFF", "failed", "failed"),
        ("PPFE", "failed", "errors"),
        ("PEEE", "errors", "errors"),
        ("PPPM", "missing", "missing"),
        ("PPF", "failed", None),
    ],
)
def test_an_error_never_helps_and_a_missing_vote_always_drops(votes, unanimous, majority):
    for agreement, reason in zip(Agreement, (unanimous, majority), strict=True):
        chosen = select([voted(votes)], replace(PAPER, agreement=agreement))
        assert [why for _, why in chosen.dropped] == ([reason] if reason else [])
        assert len(chosen.selected) == (reason is None)


def test_task_matching_keeps_the_tasks_that_every_generator_got_through():
    a = [voted("P", "a", source) for source in (1, 2, 3)]
    chosen = select([*a, voted("P", "b", 1), voted("F", "b", 2)], replace(PAPER, task_matched=True))
    assert [one.task[0] for one in chosen.selected] == ["1", "1"]
    assert [why for _, why in chosen.dropped] == ["unmatched", "unmatched", "failed"]


def test_a_thin_stratum_is_taken_whole_and_the_others_top_it_up():
    chosen = select(pool([5] + [40] * 17), PAPER)
    thin, *rest = sorted(strata(chosen).values())
    assert len({one.task for one in chosen.selected}) == len(chosen.selected) == 400
    assert thin == 5
    assert min(rest) >= 22


def test_a_generator_that_runs_out_stays_short_and_borrows_nothing():
    chosen = select(pool([30] * 18, "a") + pool([30, 4], "b"), PAPER)
    assert Counter(one.candidate.generator for one in chosen.selected) == {"a": 400, "b": 34}


def test_the_top_up_is_uniform_over_what_is_unused():
    # One of each is drawn first, which leaves 1 and 9. So the small one should get a tenth.
    candidates = pool([2, 10] + [1] * 16)
    small = candidates[0].task[1:]
    draws = (Rules(Agreement.UNANIMOUS, False, 19, 1, seed) for seed in range(1000))
    assert 70 <= sum(strata(select(candidates, rules))[small] == 2 for rules in draws) <= 130


def test_the_sample_follows_the_seed_and_not_the_order():
    candidates = pool([30] * 18)
    first = list(records(select(candidates, PAPER)))
    random.Random(1).shuffle(candidates)
    assert list(records(select(candidates, PAPER))) == first
    assert list(records(select(candidates, replace(PAPER, seed=43)))) != first


def test_strata_may_not_overfill_a_generators_share():
    with pytest.raises(InputError, match=r"396 .* more than --per-generator 100"):
        replace(PAPER, per_generator=100)


def test_a_record_has_the_released_fields_and_id():
    (record,) = records(select([voted("PP", source=-7)], PAPER))
    assert list(record.items()) == [
        # printf 'When does it open?|||It opens at nine, or ten.|||a' | md5sum
        ("id", "RB-NQ_a_-7_P-Ambiguity_LOW_20418beb_0001"),
        ("source_id", "-7"),
        ("generator_model", "a"),
        ("perturbation_class", "P-Ambiguity"),
        ("intensity", "LOW"),
        ("expected_rag_behavior", "ANSWER_CORRECTLY"),
        ("lever_selected", "One"),
        ("original_query", "When does it open?"),
        ("original_context", "It opens at nine."),
        ("original_answers", ["nine"]),
        ("perturbed_query", "When does it open?"),
        ("perturbed_context", "It opens at nine, or ten."),
        ("implementation_reasoning", "Added a time."),
        ("verifier_votes", {"a": "PASS", "b": "PASS"}),
    ]


def test_many_passages_take_the_garage_shape_and_own_columns_displace_nothing():
    one = voted(stratum=4)
    columns = {"domain": "shops", "intensity": "mine"}
    source = structs.replace(one.candidate.source, passages=["x", "y"], signal=[1], columns=columns)
    one = replace(one, candidate=structs.replace(one.candidate, source=source, passages=["z", "y"]))
    (record,) = records(select([one], PAPER))
    assert record["grounding"] == [{"cite_1": "z"}, {"cite_2": "y"}]
    assert (record["signal_indices"], record["noise_indices"]) == ([1], [0])
    assert record["expected_rag_behavior"] == "REFUSE_CONTRADICTORY_CONTEXT"
    assert (record["domain"], record["intensity"]) == ("shops", "MEDIUM")
