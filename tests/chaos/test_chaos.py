"""A few seeds of the chaos suite, and proof that its oracle catches what it is there to catch."""

import signal
from contextlib import closing
from dataclasses import replace

import pytest

from chaos import journals
from chaos import schedule as s
from chaos.driver import play
from chaos.nursery import Nursery
from chaos.oracle import JUDGED_AGAIN, ON_A_DAMAGED_LINE, Broken

pytestmark = pytest.mark.slow

SEEDS = (29, 31, 80, 82, 114, 115)
SMALL = s.Sweep(0, prompts=16, models=("openai/a",), judges=("openai/j",), trials=1, concurrency=1)


@pytest.fixture(scope="module")
def nursery():
    with closing(Nursery()) as started:
        yield started


def test_a_few_seeds_meet_every_fault_and_lose_nothing(nursery, tmp_path):
    happened, everything = set(), {*s.FAULTS, *s.ROUTES}
    # Whether a drawn fault meets a call depends on scheduling, so the seeds may go round again.
    for turn, seed in enumerate(SEEDS * 3):
        tally = play(nursery, tmp_path / f"{turn}-{seed}", *s.draw(seed), tell=print)
        happened.update(tally.faults, tally.routes)
        if happened == everything:
            break
    assert happened == everything


def test_shards_that_are_killed_and_torn_merge_into_a_clean_run(nursery, tmp_path):
    life = s.Life(((s.CALM, 6),), s.QUIET_KILL, ((s.TORN, s.CALLS), (s.DAMAGED, s.CALLS)))
    tally = play(nursery, tmp_path, replace(SMALL, priced=True, shards=2), [life, life, s.Life()])
    assert tally.faults[s.QUIET_KILL] == 2


def test_a_hangup_reaches_demur_though_the_suite_itself_ignores_it(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        as_under_nohup = Nursery()
    finally:
        signal.signal(signal.SIGHUP, before)
    with closing(as_under_nohup):
        tally = play(as_under_nohup, tmp_path, SMALL, ended_by(s.SIGHUP))
    assert tally.faults[s.SIGHUP] == 1


@pytest.mark.parametrize("outage", s.OUTAGES)
def test_a_run_that_gives_up_in_an_outage_is_caught(nursery, tmp_path, outage):
    impatient = replace(SMALL, flags=("--patience", "0.1"))
    with pytest.raises(Broken, match="exits 3 after no ending"):
        play(nursery, tmp_path, impatient, [s.Life(((s.CALM, 6), (outage, 3600)))])


def ended_by(ending):
    return [s.Life(((s.CALM, 16),), ending)]


def take_out(run, purchase):
    journals.take_out(run.folder / s.CALLS, purchase.receipt)


def first_verdict(run):
    return next(purchase for purchase in run.server.ledger if purchase.about)


def test_a_judged_reply_that_is_lost_at_a_kill_is_caught(nursery, tmp_path):
    def lose(run):
        take_out(run, first_verdict(run).about)

    with pytest.raises(Broken, match="was lost after it was judged"):
        play(nursery, tmp_path, SMALL, ended_by(s.KILL), meddle=lose)


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        (s.KILL, "lost after its place had gone to another call"),
        (s.QUIET_KILL, "held back is no excuse"),
        (s.SIGTERM, "SIGTERM is no excuse"),
        (s.FULL_DISK, "full disk is no excuse"),
    ],
)
def test_a_lost_verdict_is_caught(nursery, tmp_path, ending, complaint):
    def lose(run):
        take_out(run, first_verdict(run))

    with pytest.raises(Broken, match=complaint):
        play(nursery, tmp_path, SMALL, ended_by(ending), meddle=lose)


def test_money_that_a_kill_leaves_off_the_books_is_caught(nursery, tmp_path):
    def forget(run):
        (run.folder / s.SPEND).write_bytes(b"")

    with pytest.raises(Broken, match="possibly spent do not cover"):
        play(nursery, tmp_path, replace(SMALL, priced=True), ended_by(s.QUIET_KILL), meddle=forget)


def test_a_reply_that_is_bought_again_is_judged_again_despite_a_kill(nursery, tmp_path):
    def damage_once(run):
        if not run.damage.receipts:
            reply = first_verdict(run).about
            run.damage.receipts.add(reply.receipt)
            take_out(run, reply)

    # The second process gets the reply anew, and is killed while it waits for the verdict.
    lives = [s.Life(), s.Life(((s.CALM, 1),), s.QUIET_KILL)]
    tally = play(nursery, tmp_path, SMALL, lives, meddle=damage_once)
    assert tally.twice[ON_A_DAMAGED_LINE] == 1


def test_a_damaged_line_does_not_bring_back_the_verdict_on_a_lost_reply(nursery, tmp_path):
    def damage(run):
        if not run.damage.receipts:
            reply = first_verdict(run).about
            run.damage.receipts.add(reply.receipt)
            take_out(run, reply)
        elif run.server.faults[s.QUIET_KILL] and not run.server.faults["withdrawal"]:
            run.server.faults["withdrawal"] += 1
            path = run.folder / s.RESULTS
            path.write_bytes(path.read_bytes().replace(b'"retry":true', b'"retry":trux', 1))

    lives = [s.Life(), s.Life(((s.CALM, 1),), s.QUIET_KILL)]
    tally = play(nursery, tmp_path, SMALL, lives, meddle=damage)
    assert tally.twice[JUDGED_AGAIN] == 1
