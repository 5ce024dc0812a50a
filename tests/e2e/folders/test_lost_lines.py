"""What a lost line of a journal cost stays on the books, by the simulator's own bill."""

from pathlib import Path

import pytest

import demur
from support.cli import write_prompts
from support.server import Server, completion, error
from support.shards import ANSWER, USAGE, run, served

# Its replies fill the cap, so a worst cost leaves a budget little slack to hide in.
WORDY = {"model": "openai/wordy", "price": {"openai/wordy": (1, 2)}, "max_tokens": 300}
ONLY_WITH_YES = "buy those calls again: demur resume run --yes"
HARMS = {
    "a flipped bit": lambda data: data.replace(b"wordy", b"wordx", 1),
    "zeros over several lines": lambda data: data[:50] + bytes(4000) + data[4050:],
    "a torn last line": lambda data: data[:-20],
    "a deleted line": lambda data: data.partition(b"\n")[2],
}


@pytest.fixture
def plan(simulator):
    write_prompts(12)
    return WORDY | {"judge": "offline", "environ": simulator.environ}


@pytest.fixture
def bill(simulator):
    before = simulator.stats()["bill_usd"]
    return lambda: simulator.stats()["bill_usd"] - before


def harm(folder, how="a flipped bit"):
    path = Path(folder, "calls.jsonl")
    path.write_bytes(HARMS[how](path.read_bytes()))


def check_books(status, bill_usd):
    """The books cover the bill, and by little more than is missing from the known cost."""
    missing = bill_usd - status["cost_usd"]
    assert 0 < missing <= status["possibly_spent_usd"] + 1e-9 < 1.2 * missing


@pytest.mark.parametrize("how", HARMS)
def test_a_lost_line_is_possibly_spent_and_the_budget_holds(plan, bill, how, capfd):
    assert not run("run", budget=0.005, **plan).complete
    harm("run", how)
    check_books(demur.status("run"), bill())
    assert "counts as possibly spent" in capfd.readouterr().err
    run("run", **plan)
    assert bill() <= 0.005
    assert run("run", budget=1, **plan).complete
    check_books(demur.status("run"), bill())


@pytest.mark.parametrize("batch", [False, True])
def test_a_call_that_is_lost_twice_counts_twice(plan, bill, batch, capfd):
    run("run", limit=1, batch=batch, **plan)
    for _ in range(2):
        harm("run", "a torn last line")
        check_books(run("run", limit=1, batch=batch, **plan), bill())
    assert "has lost 2 paid calls" in capfd.readouterr().err


def test_lines_that_are_lost_before_a_merge_and_after_it_count_once(plan, bill):
    parts = [run(f"s{i}", f"{i}/2", **plan) for i in (1, 2)]
    harm("s1")
    check_books(demur.merge(parts, out="all"), bill())
    assert run("s1", "1/2", **plan)["sent"] == 1
    check_books(demur.merge("s1", out="all"), bill())
    harm("all")
    assert run("all", **plan)["sent"] == 1
    check_books(status := demur.status("all"), bill())
    demur.write_report("all", to="report.html")
    told = f"and possibly ${status['possibly_spent_usd']:.4f} more"
    assert told in Path("report.html").read_text()


def test_a_merge_does_not_pass_over_a_reply_that_lacks_only_its_line_end(plan, bill):
    path = run("s1", "1/1", **plan).folder / "calls.jsonl"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(demur.InputError, match="`demur resume s1`"):
        demur.merge("s1", out="all")
    assert run("s1", "1/1", **plan)["sent"] == 0
    merged = demur.merge("s1", out="all")
    assert (merged.complete, merged["cost_usd"]) == (True, pytest.approx(bill()))


@pytest.mark.parametrize("events", [1, 2], ids=["unconfirmed", "confirmed"])
def test_a_batch_whose_intent_is_damaged_stays_on_the_books_and_needs_yes(plan, bill, events):
    run("run", batch=True, **plan)
    once = bill()
    # As a kill leaves the folder while the batch is with its provider.
    for name, count in {"batches": events, "spend": 1, "calls": 0, "results": 0}.items():
        path = Path(f"run/{name}.jsonl")
        kept = b"".join(path.read_bytes().splitlines(keepends=True)[:count])
        path.write_bytes(HARMS["a flipped bit"](kept))
    with pytest.raises(demur.InputError, match=ONLY_WITH_YES):
        run("run", batch=True, **plan)
    assert bill() == once
    assert run("run", batch=True, yes=True, **plan).complete
    check_books(run("run", batch=True, **plan), bill())
    assert bill() == pytest.approx(2 * once)


@pytest.mark.parametrize("price", [WORDY["price"], {}], ids=["priced", "unpriced"])
def test_no_command_passes_over_a_batch_whose_every_line_is_damaged(plan, bill, price, capfd):
    plan |= {"price": price, "batch": True, "shard": "1/2"}
    run("run", **plan)
    once = bill()
    for name, count in {"batches": 2, "spend": 1, "calls": 0, "results": 0}.items():
        path = Path(f"run/{name}.jsonl")
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))
    path = Path("run/batches.jsonl")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\0", 1))

    for refused in (lambda: run("run", **plan), lambda: demur.merge(["run"], out="merged")):
        with pytest.raises(demur.InputError, match=ONLY_WITH_YES):
            refused()
    for told in (lambda: demur.status("run"), lambda: run("run", dry_run=True, **plan)):
        capfd.readouterr()
        told()
        assert ONLY_WITH_YES in capfd.readouterr().err
    assert bill() == once

    assert run("run", yes=True, **plan).complete
    assert demur.merge(["run"], out="merged")["cells"]["scored"] > 0


def test_a_line_lost_after_a_merge_costs_the_same_once_it_is_bought_again(plan):
    plan |= {"max_tokens": 3000}
    for number in (1, 2):
        run(f"s{number}", shard=f"{number}/2", **plan)
    whole = demur.merge(["s1", "s2"], out="run")["cost_usd"]
    harm("run", "a deleted line")
    lost = whole - demur.status("run")["cost_usd"]

    assert run("run", **plan)["sent"] == 1

    assert demur.status("run")["possibly_spent_usd"] == pytest.approx(lost, abs=1e-8)


def test_a_free_block_does_not_stand_in_for_a_lost_reply():
    write_prompts(1)
    block = completion("", "content_filter", usage={"prompt_tokens": 0, "completion_tokens": 0})
    answers = iter([completion(ANSWER, usage=USAGE), block])
    with Server(lambda _: next(answers)) as server:
        paid = run("run", **served(server, judge="offline"))["cost_usd"]
        harm("run", "a torn last line")
        assert run("run", **served(server, judge="offline"))["outcomes"]["blocked"] == 1
    assert demur.status("run")["possibly_spent_usd"] >= paid > 0


def test_attempts_that_were_free_are_not_taken_for_lost_lines(capfd):
    write_prompts(1)
    answers = iter([error(503), error(503), error(503), completion(ANSWER, usage=USAGE)])
    with Server(lambda _: next(answers)) as server:
        for complete in (False, True):
            assert run("run", **served(server, judge="offline", attempts=2)).complete == complete
            assert demur.status("run")["possibly_spent_usd"] == 0
    assert "lost" not in capfd.readouterr().err
