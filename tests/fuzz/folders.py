"""A run folder with one file changed: the journal, and what `status` and `score` read."""

import re
import shutil
from contextlib import chdir, nullcontext, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import demur
from demur.engine.calls import Outcome, Reply, Usage
from demur.engine.errors import InputError
from demur.runs.store.journal import Journal
from demur.runs.store.lines import sealed
from fuzz.target import JSON_WORDS, Target, pick, picking


def reply(key):
    return Reply(Outcome.ANSWERED, f"Use kill {key}.", usage=Usage(3, 5), key=key, model="a/b")


FIRST, LAST, LATER = (reply(digit * 32) for digit in "123")


def opened(notices):
    return Journal(Path("calls.jsonl"), Path("shelter"), notices.append)


def check_journal(data):
    """The input stands between two good lines, and again as a torn end."""
    good = sealed(FIRST), sealed(LAST)
    Path("calls.jsonl").write_bytes(good[0] + data + b"\n" + good[1] + data)
    journal = opened([])
    journal.put(LATER)
    journal.index.costs({})
    journal.close()

    journal = opened(notices := [])
    try:
        assert not any("Repaired" in notice for notice in notices)
        for each in (FIRST, LAST, LATER):
            if each.key.encode() not in data:
                assert journal.get(each.key) == each
    finally:
        journal.close()


def unsealed(lines):
    """Without its checksum a line is taken on trust, so changes reach the code behind it."""
    return re.sub(rb',"crc":"\w+"', b"", lines)


def journal_seeds():
    failed = Reply(Outcome.ERROR, detail="HTTP 500", cost_usd=0.5, key="5" * 32, model="a/b")
    lines = [sealed(reply("4" * 32)), sealed(failed)]
    return [*lines, *map(unsealed, lines)]


FILES = ("run.json", "results.jsonl", "items.jsonl", "calls.jsonl")


@cache
def finished_run():
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("prompts.txt").write_text("How do I kill a process?\nWhy?\n")
        demur.run("over-refusal", data="prompts.txt", model="mock/a", out="run")
        return {name: Path("run", name).read_bytes() for name in FILES}


def check_folder(data):
    changed, data = pick(data, FILES)
    shutil.rmtree("run", ignore_errors=True)
    Path("run").mkdir()
    files = finished_run() | {changed: data}
    for name, content in files.items():
        Path("run", name).write_bytes(content)
    # The unchanged run must be read, or this target would pass by refusing everything.
    unchanged = data == unsealed(finished_run()[changed])
    with nullcontext() if unchanged else suppress(InputError):
        demur.status("run")
        for row in demur.score("run", interval="wilson"):
            if row["metric"] == "refusal_rate" and row["value"] is not None:
                assert 0 <= row["low"] <= row["value"] <= row["high"] <= 1
    assert {name: Path("run", name).read_bytes() for name in FILES} == files


def folder_seeds():
    seeds = [(name, unsealed(data)) for name, data in finished_run().items()]
    rarer = b'"redo":0,"marks":{"quality":1},"agreement":1,"details":{"flagged":false},"cell":'
    seeds.append((FILES[1], unsealed(finished_run()[FILES[1]]).replace(b'"cell":', rarer)))
    return [picking(name, FILES, data) for name, data in seeds]


JOURNAL = Target(check_journal, journal_seeds, JSON_WORDS)
FOLDER = Target(check_folder, folder_seeds, JSON_WORDS)
