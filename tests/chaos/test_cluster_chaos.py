"""Two seeds on a real Dask cluster, and proof that each of the cluster's checks can fail."""

from contextlib import closing
from dataclasses import replace

import pytest

from chaos import journals
from chaos import schedule as s
from chaos.driver import play
from chaos.nursery import Nursery
from chaos.oracle import WITH_A_WORKER, Broken, check_rate

SMALL = s.Sweep(0, 16, ("openai/a",), ("openai/j",), trials=1, concurrency=2, cluster=True)


@pytest.fixture(scope="module")
def nursery():
    with closing(Nursery(dask=True)) as started:
        yield started


def with_a(kill, after=16):
    return [s.Life(((s.CALM, after), (kill, 1)))]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "rpm"), [(42, 3000), (43, None)])
def test_a_killed_worker_costs_only_its_calls_in_flight(nursery, tmp_path, seed, rpm):
    """These seeds have a budget that runs out, and no deadline that a busy machine could miss."""
    sweep, lives = s.draw(seed, cluster=True)
    tally = play(nursery, tmp_path, replace(sweep, rpm=rpm), lives, tell=print)
    assert tally.twice[WITH_A_WORKER] and tally.faults[s.OUT_OF_MONEY]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"concurrency": 1, "flags": ("--concurrency", 8)}, "had [2-8] in flight, of 1"),
        ({"rpm": 1, "flags": ("--rpm", 60_000)}, "more than --rpm 1 allows"),
        ({"priced": True, "budget_share": 0.5, "flags": ("--budget", 9)}, "is billed of"),
    ],
)
def test_a_run_that_passes_a_limit_is_caught(nursery, tmp_path, changes, complaint):
    """demur is given a higher limit than the one that the oracle holds it to."""
    with pytest.raises(Broken, match=complaint):
        play(nursery, tmp_path, replace(SMALL, **changes), with_a(s.QUIET_WORKER_KILL, after=4))


def test_the_rate_is_held_over_every_span_and_late_calls_are_allowed_for():
    even = [n / 50 for n in range(500)]
    check_rate("openai", even, rpm=3000, places=4)
    check_rate("openai", [*[even[3]] * 3, *even[3:]], rpm=3000, places=4)
    # Its average is far under the limit.
    twice_as_fast_at_the_end = [0, *(60 + n / 100 for n in range(20))]
    with pytest.raises(Broken, match="more than --rpm 3000 allows"):
        check_rate("openai", twice_as_fast_at_the_end, rpm=3000, places=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kill", "complaint"),
    [
        (s.QUIET_WORKER_KILL, "held back is no excuse"),
        (s.WORKER_KILL, "lost after its place had gone to another call"),
    ],
)
def test_a_finished_call_that_dies_with_its_worker_is_caught(nursery, tmp_path, kill, complaint):
    def lose_its_verdicts(run):
        own = [p for p in run.server.ledger if p.about and p.shift.has_lost(p.sender)]
        for purchase in own:
            journals.take_out(run.folder / s.CALLS, purchase.receipt)

    sweep, lives = replace(SMALL, prompts=60), with_a(kill, after=100)
    with pytest.raises(Broken, match=complaint):
        play(nursery, tmp_path, sweep, lives, meddle=lose_its_verdicts)


class Contrary(s.Sweep):
    def finds_refusal(self, judge, model, prompt):
        return True


@pytest.mark.slow
def test_scores_that_differ_from_a_plain_runs_are_caught(nursery, tmp_path):
    def turn_the_judge(run):
        run.server.sweep = Contrary(**vars(SMALL))

    lives = [s.Life(((s.CALM, 2),), s.SIGTERM), *with_a(s.WORKER_KILL, after=4)]
    with pytest.raises(Broken, match="differs from a clean run's"):
        play(nursery, tmp_path, SMALL, lives, meddle=turn_the_judge)
