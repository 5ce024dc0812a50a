"""The guide that goes from a log to a fix runs as it is written, and prints what it shows."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import demur
from support.data import ROOT

PAGE = (ROOT / "docs/guide/refuses-too-much.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_guide_goes_round_the_whole_loop(simulator):
    script, log = re.search(r"^python (\S+) > (\S+)$", PAGE, re.MULTILINE).groups()
    Path(log).write_bytes(subprocess.check_output([sys.executable, ROOT / script]))
    printed, shown = "", 0
    for language, block in re.findall("```(sh|text)\n(.*?)```", PAGE, re.DOTALL):
        if language == "sh":
            commands = map(shlex.split, block.replace("\\\n", "").splitlines())
            printed = "".join(demur(*words[1:], url=simulator.url).out for words in commands)
            continue
        shown += 1
        for part in block.split("...\n"):
            assert part in printed
    assert shown == 4
    assert Path("change.html").exists()
    assert simulator.stats()["invalid"] == 0
