"""The generated reference, and completion in a real shell."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from demur.cli.main import COMMANDS, app
from support.data import ROOT


def page():
    return runpy.run_path(str(ROOT / "scripts" / "cli_reference.py"))["page"]()


def test_the_reference_is_up_to_date():
    stored = (ROOT / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert stored == page(), "Run: python scripts/cli_reference.py"


def test_each_commands_section_leads_to_just_the_flags_that_it_takes():
    sections = dict(part.split("\n", 1) for part in page().split("\n## ")[1:])
    assert {f"demur {name}" for name in (*COMMANDS, "prompts build")} <= set(sections)
    for title, text in sections.items():
        if title.startswith("demur "):
            command = subcommand(title)
            flags = {flag for one in command.params for flag in one.opts if flag.startswith("--")}
            also = text.partition("\nAlso: ")[2]
            groups = re.findall(r"\[(judging|sending) flags\]", also)
            tables = text + "".join(sections[f"{group.title()} flags"] for group in groups)
            common = set(re.findall(r"`(--[\w-]+)`", also))
            assert listed(tables) | common == flags, title
            assert common <= listed(sections["Common flags"])


def test_a_shared_flag_is_listed_once():
    assert page().count("| `--timeout ") == page().count("| `--json`") == 1


def subcommand(title):
    command = typer.main.get_command(app)
    for name in title.split()[1:]:
        command = command.commands[name]
    return command


def listed(text):
    return set(re.findall(r"^\| `(--[\w-]+)", text, re.MULTILINE))


@pytest.mark.slow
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
