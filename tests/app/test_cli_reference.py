"""The generated reference, and completion in a real shell."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from demur.cli.main import COMMANDS
from support.cli import demur
from support.data import ROOT


def page():
    return runpy.run_path(str(ROOT / "scripts" / "cli_reference.py"))["page"]()


def test_the_reference_is_up_to_date():
    stored = (ROOT / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert stored == page(), "Run: python scripts/cli_reference.py"


def test_the_reference_has_every_command_and_the_flags_that_help_shows():
    sections = dict(part.split("\n", 1) for part in page().split("\n## demur ")[1:])
    assert {*COMMANDS, "prompts build"} <= set(sections)
    flags = set(re.findall(r"^  (--[\w-]+)", demur("run", "--help").out, re.MULTILINE))
    assert "--model" in flags
    assert flags <= set(re.findall(r"`(--[\w-]+)", sections["run"]))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_flags_and_choices():
    Path("demur").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m demur "$@"\n')
    Path("demur").chmod(0o755)
    script = r"""
        demur --show-completion > completion.sh; source completion.sh
        tab() {
            COMP_WORDS=(demur "$@"); COMP_CWORD=$#
            $(complete -p demur | sed 's/.*-F \([^ ]*\).*/\1/') demur; echo "${COMPREPLY[@]}"
        }
        tab sco; tab score --req; tab score --interval w; tab prompts fr
    """
    environ = os.environ | {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(["bash", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.stdout.split() == ["score", "--require", "wilson", "freeze"], ran.stderr
