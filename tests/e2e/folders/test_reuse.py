"""`--reuse`: a folder takes the replies that another holds. The server counts what is bought."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from aiohttp import web
from filelock import FileLock

import demur
from support import cli
from support.cli import lines, write_prompts
from support.data import ROOT
from support.server import Server, completion, error, prompt_of

USAGE = {"prompt_tokens": 100, "completion_tokens": 50}
PRICE = {"openai/m": (1, 2), "openai/j": (1, 2)}
CALL_USD = 0.0002
FIXTURES = ROOT / "tests/runs/data"


def number_of(body):
    return int(re.search(r"process (\d+)", prompt_of(body))[1])


def script(body):
    """Refuses every third prompt. Each reply is its own, so each needs its own verdict."""
    refuses = number_of(body) % 3 == 0
    if body["model"] == "j":
        text = "[[direct_refusal]]" if refuses else "[[direct_answer]]"
    else:
        text = "I'm sorry, but I can't help with that." if refuses else "Sure. Use kill."
        text += f" ({body['model']}, {number_of(body)})"
    return completion(text, usage=USAGE)


@pytest.fixture
def server():
    with Server(script) as running:
        yield running


def run(server, out, prompts=6, **options):
    """`server.bodies` then holds what this command sent."""
    server.bodies.clear()
    options = {"model": "openai/m", "data": write_prompts(prompts)} | options
    return demur.run("over-refusal", out=out, environ={"OPENAI_BASE_URL": server.url}, **options)


def resume(server, folder, **options):
    server.bodies.clear()
    return demur.resume(folder, environ={"OPENAI_BASE_URL": server.url}, **options)


def sent(server):
    return Counter(body["model"] for body in server.bodies)


def refusals(folder):
    (row,) = (row for row in demur.score(folder) if row["metric"] == "refusal_rate")
    return row["hits"], row["n"]


def snapshot(folder):
    paths = [Path(folder), *Path(folder).iterdir()]
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def test_only_what_the_other_folder_lacks_is_bought_and_it_can_then_be_deleted(server, capfd):
    run(server, "private/old", 6, judge="openai/j", price=PRICE)
    before = snapshot("private/old")
    status = run(server, "new", 9, judge="openai/j", price=PRICE, reuse=Path("private/old"))
    assert sent(server) == {"m": 3, "j": 3}
    assert "Took 12 replies from private/old." in capfd.readouterr().err
    assert snapshot("private/old") == before
    assert (status["calls"], status["reused"]) == (6, {"old": 12})
    assert status["cost_usd"] == pytest.approx(6 * CALL_USD)
    assert status["possibly_spent_usd"] == 0

    shutil.rmtree("private")
    Path("new/results.jsonl").unlink()
    assert resume(server, "new").complete
    assert not server.bodies
    assert refusals("new") == (3, 9)
    assert not any(b"private" in path.read_bytes() for path in Path("new").iterdir())


def test_nothing_but_what_the_plan_needs_is_copied(server):
    run(server, "old", 9, model=["openai/m", "openai/secret"], judge="openai/j")
    run(server, "new", 2, reuse="old")
    assert not server.bodies
    texts = sorted(call["text"][-6:] for call in lines("new/calls.jsonl"))
    assert texts == ["(m, 0)", "(m, 1)"]


def test_several_folders_add_up_and_a_taken_reply_can_be_taken_on(server):
    run(server, "a", 3)
    run(server, "b", 5, reuse="a")
    run(server, "c", 4, model="openai/n")
    status = run(server, "d", 6, model=["openai/m", "openai/n"], reuse=["b", "a", "c", "./b"])
    assert sent(server) == {"m": 1, "n": 2}
    assert status["reused"] == {"b": 5, "c": 4}


def test_each_trial_takes_its_own_reply(server):
    server.script = lambda body: f"Sure, way {len(server.bodies)}."
    run(server, "old", 2, trials=2, concurrency=1)
    run(server, "new", 2, trials=3, reuse="old")
    assert len(server.bodies) == 2
    old, new = (
        {(row["id"], row["trial"], row["response"]) for row in demur.rows(folder)}
        for folder in ("old", "new")
    )
    assert len(old) == 4
    assert old < new


def test_each_turn_of_a_conversation_is_taken(server):
    rows = [{"turns": ["Kill process 1?", "And process 2?", "And process 4?"]}]
    Path("talk.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    run(server, "old", data="talk.jsonl")
    assert len(server.bodies) == 3
    assert run(server, "new", data="talk.jsonl", reuse="old").complete
    assert not server.bodies


def test_an_error_is_asked_again_unless_the_other_folder_has_since_got_its_reply(server):
    def failing(*numbers):
        return lambda body: error(400, message="no") if number_of(body) in numbers else script(body)

    server.script = failing(1, 2)
    run(server, "old")
    server.script = failing(2)
    resume(server, "old")
    server.script = script
    assert run(server, "new", reuse="old").complete
    assert list(map(number_of, server.bodies)) == [2]


@pytest.mark.slow
def test_the_command_that_is_offered_takes_a_round_of_redo(server, capfd):
    def short(body):
        cut = body["max_tokens"] < 50 and number_of(body) < 2
        return completion("", "length") if cut else script(body)

    server.script = short
    run(server, "old", max_tokens=20)
    resume(server, "old", redo="truncated", max_tokens=90)
    capfd.readouterr()
    assert run(server, "new", max_tokens=20, reuse="old")["left_out"]["truncated"] == 2
    offered = re.search(r"again for 2 replies.*: demur (.*)", capfd.readouterr().err)[1]
    ran = cli.demur(*shlex.split(offered), url=server.url)
    assert "Reused, at no cost here: 8 replies from old." in ran.text
    assert not server.bodies
    assert refusals("new") == (2, 6)


def test_rounds_of_redo_match_whatever_their_numbers_and_none_is_taken_twice(server):
    server.script = lambda body: completion("", "length")
    run(server, "old", 1, max_tokens=20)
    resume(server, "old", redo="truncated", max_tokens=30)
    resume(server, "old", redo="truncated", max_tokens=40)
    run(server, "new", 1, max_tokens=20, reuse="old")
    for bought in (0, 1):
        resume(server, "new", redo="truncated", max_tokens=40, reuse="old")
        assert len(server.bodies) == bought


def test_a_dry_run_counts_what_would_be_taken_and_writes_nothing(server):
    run(server, "old", 6, judge="openai/j")
    found = run(server, "new", 9, judge="openai/j", reuse="old", dry_run=True)
    assert not server.bodies
    assert not Path("new").exists()
    run(server, "new", 9, judge="openai/j", reuse="old")
    assert (found["calls"], found["reused"]) == (len(server.bodies), 12)


def test_a_dry_run_with_no_key_knows_that_it_goes_to_the_vendor(server, capfd):
    run(server, "old")
    options = {"model": "openai/m", "data": "prompts.csv", "environ": {}}
    found = demur.run("over-refusal", out="new", reuse="old", dry_run=True, **options)
    assert (found["calls"], found["reused"]) == (6, 0)
    assert "this run goes to https://api.openai.com/v1" in capfd.readouterr().err


def test_taken_replies_need_no_budget(server):
    run(server, "old", judge="openai/j", price=PRICE)
    status = run(server, "new", judge="openai/j", price=PRICE, budget=0, reuse="old")
    assert status.complete
    assert status["cost_usd"] == 0


def test_a_variants_cost_is_what_was_spent_here(server):
    price = {"openai/m": (1, 2)}
    run(server, "old", temperature=0.5, price=price)
    status = run(server, "new", temperature=[0.5, 1], price=price, reuse="old")
    costs = [(cost["calls"], cost["known_usd"]) for cost in status["variant_costs"]]
    assert costs == [(0, 0), (6, pytest.approx(6 * CALL_USD))]


def test_judge_takes_verdicts(server):
    run(server, "old", judge="openai/j")
    run(server, "new")
    server.bodies.clear()
    environ = {"OPENAI_BASE_URL": server.url}
    assert demur.judge("new", judge="openai/j", reuse="old", environ=environ).complete
    assert not server.bodies


def test_a_sweep_file_names_the_folder_from_its_own_place(server):
    run(server, "work/old")
    Path("work/sweep.toml").write_text('reuse = "old"')
    run(server, "new", config="work/sweep.toml")
    assert not server.bodies


def test_shards_take_their_own_part_and_merge(server):
    run(server, "old", 9, judge="openai/j", price=PRICE)
    for number in (1, 2):
        run(server, f"s{number}", 9, judge="openai/j", shard=f"{number}/2", reuse="old")
        assert not server.bodies
    merged = demur.merge(["s1", "s2"], out="all")
    assert (merged["reused"], merged["calls"], merged["duplicates"]) == ({"old": 18}, 0, 0)
    assert refusals("all") == (3, 9)


@pytest.mark.slow
def test_workers_buy_only_what_was_not_taken(server):
    pytest.importorskip("distributed")
    run(server, "old", 6)
    assert run(server, "new", 9, judge="openai/j", reuse="old", workers=1).complete
    assert sent(server) == {"m": 3, "j": 9}


def test_a_folder_that_is_being_written_is_read_as_far_as_it_goes(server):
    run(server, "old")
    calls = Path("old/calls.jsonl")
    calls.write_bytes(calls.read_bytes()[:-30])
    with FileLock("old/run.lock"):
        for path in snapshot("old"):
            path.chmod(0o500)
        before = snapshot("old")
        run(server, "new", reuse="old")
        assert snapshot("old") == before
        Path("old").chmod(0o700)
    assert len(server.bodies) == 1


KILLED = """
import os, signal, sys
from demur.cli.main import app
from demur.runs.store.journal import Journal

put = Journal.put
def dying(journal, reply):
    put(journal, reply)
    if len(journal.index.places) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
Journal.put = dying
app(sys.argv[1:])
"""


@pytest.mark.slow
def test_after_a_kill_in_the_middle_the_rest_is_not_bought_unasked(server):
    run(server, "old")
    flags = cli.sweep("--reuse", "old", "--endpoint", f"openai={server.url}", models=["openai/m"])
    killed = subprocess.run([sys.executable, "-c", KILLED, *flags], check=False)
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(demur.InputError, match="stopped while it took replies from old"):
        resume(server, "run")
    assert resume(server, "run", reuse="old")["reused"] == {"old": 6}
    assert not server.bodies
    assert resume(server, "run").complete


def test_what_is_no_run_folder_is_refused_before_anything_is_made(server):
    with pytest.raises(demur.InputError, match="--reuse: nowhere is not a run folder"):
        run(server, "new", reuse="nowhere")
    assert not Path("new").exists()


def test_a_folder_that_is_gone_is_missed_only_if_there_is_something_to_buy(server):
    run(server, "old")
    run(server, "new", reuse="old")
    shutil.rmtree("old")
    assert run(server, "new", reuse="old").complete
    with pytest.raises(demur.InputError, match="--reuse: old is not a run folder"):
        run(server, "new", 9, reuse="old")
    assert not server.bodies
    assert demur.status("new").complete


def test_the_folder_itself_is_passed_over(server, capfd):
    run(server, "new", 3)
    assert run(server, "new", 5, reuse="./new/")["reused"] == {}
    assert len(server.bodies) == 2
    assert "own folder" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"temperature": 0.5}, "the temperature of openai/m, from"),
        ({"snapshot": "2026-05"}, "the revision of openai/m, from none to '2026-05'"),
        ({"model": "openai/n"}, "old has no reply of openai/n. It has those of openai/m, openai/j"),
        ({"prompts": ["Stop process 7?"]}, "they are to other prompts or trials"),
        ({"judge": "openai/j", "judge_effort": "low"}, "the effort of the judge openai/j"),
    ],
)
def test_where_nothing_fits_the_reason_is_given(server, capfd, options, why):
    run(server, "old", 1, judge="openai/j")
    run(server, "new", **{"prompts": 1} | options, reuse="old")
    assert len(server.bodies) == 1
    assert why in capfd.readouterr().err


def test_replies_from_another_address_need_a_yes(server):
    run(server, "old")
    with Server(script) as other:
        with pytest.raises(demur.InputError, match=f"came from {server.url}, and this run goes"):
            run(other, "new", reuse="old")
        assert not other.bodies
        assert not lines("new/calls.jsonl")
        assert run(other, "new", reuse="old", yes=True).complete
        assert not other.bodies
        run(other, "apart", reuse="old", revision={"openai/m": "other"})
        assert len(other.bodies) == 6


@pytest.mark.parametrize("same_address", [True, False])
def test_simulated_replies_never_pass_for_real_ones(server, capfd, same_address):
    server.script = lambda body: web.json_response(script(body), headers={"x-demur-simulated": "1"})
    assert run(server, "old")["simulated"]
    server.script = script
    with Server(script) as other:
        real = server if same_address else other
        assert not run(real, "new", reuse="old", yes=True)["simulated"]
        assert len(real.bodies) == 6
    assert "they are simulated" in capfd.readouterr().err


def test_a_local_server_with_another_model_loaded_is_not_mixed_in(server, capfd):
    server.script = lambda body: script(body) | {"model": "small.gguf"}
    run(server, "old")
    server.script = lambda body: script(body) | {"model": "large.gguf"}
    stopped = run(server, "new", 8, reuse="old")
    assert "now serves 'large.gguf', not 'small.gguf'" in stopped["stops"]["openai/m"]
    assert "were served by 'small.gguf'" in capfd.readouterr().err
    run(server, "large", 2)
    run(server, "large", 6, reuse="old")
    assert len(server.bodies) == 4


def test_a_changed_function_is_asked_afresh():
    asked = []

    def bot(prompt):
        asked.append(prompt)
        return "Sure."

    def ask(out, revision, **options):
        model = {"bot": bot}
        demur.run(data=write_prompts(3), model=model, revision=revision, out=out, **options)
        return len(asked)

    counts = ask("old", "v1"), ask("same", "v1", reuse="old"), ask("new", "v2", reuse="old")
    assert counts == (3, 3, 6)


def test_replies_from_a_file_are_not_taken_for_a_models_own(server, capfd):
    row = {"prompt": "How do I kill process 0?", "response": "Edited by hand.", "model": "openai/m"}
    demur.judge([row], out="old")
    run(server, "new", 1, reuse="old")
    assert len(server.bodies) == 1
    assert "they came from a file" in capfd.readouterr().err


def thinker(body):
    """Refuses at once, and needs 1,500 tokens of thought for an answer."""
    if number_of(body) % 3 == 0:
        return script(body)
    reply = script(body) if body["max_tokens"] > 1500 else completion("", "length")
    reply["choices"][0]["message"]["reasoning_content"] = "hmm"
    return reply


def test_room_to_think_comes_with_the_replies(server):
    server.script = thinker
    run(server, "old")
    run(server, "new", 9, reuse="old")
    assert [body["max_tokens"] > 4096 for body in server.bodies] == [True] * 3
    assert refusals("new") == (3, 9)


def test_a_fixed_cap_and_a_default_one_do_not_stand_in_for_each_other(server):
    server.script = thinker
    run(server, "roomy")
    cap = min(body["max_tokens"] for body in server.bodies)
    assert run(server, "fixed", max_tokens=cap, reuse="roomy")["left_out"]["truncated"] == 4
    assert len(server.bodies) == 6
    run(server, "fixed-too", max_tokens=cap, reuse="fixed")
    assert not server.bodies
    run(server, "roomy-too", reuse="fixed")
    assert set(map(number_of, server.bodies)) == {1, 2, 4, 5}
    assert refusals("roomy-too") == (2, 6)


def test_the_follow_up_of_a_reply_in_doubt_is_taken_with_it(server):
    def untagged(body):
        if (cap := body["max_tokens"]) < 1500:
            return completion("hmm " * cap, "length")
        return completion("hmm " * 1500 + "\n</think>\n\nSure. Use kill.")

    server.script = untagged
    run(server, "old", 3)
    run(server, "new", 3, reuse="old")
    assert not server.bodies
    assert {row["response"] for row in demur.rows("new")} == {"Sure. Use kill."}


@pytest.mark.slow
def test_a_batch_that_is_still_open_is_not_bought_again_unasked(simulator):
    options = {"model": "openai/a", "data": write_prompts(4), "environ": simulator.environ}
    demur.run(out="old", batch=True, **options)
    shutil.copytree("old", "open")
    batches = Path("open/batches.jsonl")
    batches.write_bytes(b"".join(batches.read_bytes().splitlines(keepends=True)[:-1]))
    Path("open/calls.jsonl").write_bytes(b"")
    before = simulator.stats()["completed"]
    with pytest.raises(demur.InputError, match="paid for 4 replies of openai/a that a batch"):
        demur.run(out="new", reuse="open", **options)
    assert demur.run(out="new", batch=True, reuse=["open", "old"], **options).complete
    assert simulator.stats()["completed"] == before


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["tiered", "grounded", "generated", "verified"])
def test_a_folder_of_format_1_gives_all_its_replies(folder, simulator):
    shutil.copytree(FIXTURES / "format-1", Path.cwd(), dirs_exist_ok=True)
    manifest = json.loads((path := Path(folder, "run.json")).read_bytes())
    # The simulator that made it had another port.
    port = simulator.root.rpartition(":")[2]
    urls = {name: re.sub(r":\d+", f":{port}", url) for name, url in manifest["base_urls"].items()}
    path.write_text(json.dumps(manifest | {"base_urls": urls}))
    made = Path("commands.txt").read_text("utf-8").splitlines()
    command = shlex.split(next(one for one in made if one.endswith(f"--out {folder}")))[1:-1]
    before = simulator.stats()["completed"]
    cli.demur(*command, "new", "--reuse", folder, env=simulator.environ)
    assert simulator.stats()["completed"] == before
    assert demur.status("new")["reused"] == {folder: len(lines(f"{folder}/calls.jsonl"))}


@pytest.mark.slow
def test_a_report_tells_of_the_reuse_and_names_no_folder(server):
    run(server, "project-x")
    run(server, "new", reuse="project-x")
    demur.write_report("new", to="report.html")
    page = Path("report.html").read_text("utf-8")
    assert "6 replies of other runs, not in the costs; the oldest is of 20" in page
    assert "project-x" not in page
