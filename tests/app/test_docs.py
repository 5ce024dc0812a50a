"""The manual's examples work, and its references are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from demur.catalog.results import Result
from demur.engine.calls import Reply, Settings, Usage
from demur.engine.limits import Limits
from demur.runs.plan.plan import Bench, LabelSet, Model, Plan, Redo
from demur.runs.store.folder import Manifest, StoredItem
from support.cli import demur
from support.data import ROOT
from support.simulator import simulator_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_example(page, language):
    return re.search(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["running", "judges", "scores", "cost"])
def test_a_pages_opening_example_runs(page):
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += first_example(ROOT / "docs" / f"{page}.md", "sh")
    with simulator_process() as simulator:
        environ = os.environ | {"OPENAI_BASE_URL": simulator.url}
        ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert Path("my-run/run.json").exists()


def test_the_example_sweep_file_is_read():
    Path("sweep.toml").write_text(first_example(ROOT / "docs" / "sweep-file.md", "toml"))
    assert demur("run", "--config", "sweep.toml", "--dry-run", "--json").json["calls"] == 1440


def test_the_readme_shows_what_the_demo_prints():
    shown = first_example(ROOT / "README.md", "console").partition("\n")[2]
    printed = demur("demo").out
    assert all(part in printed for part in shown.split("...\n"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_stored_field_is_documented():
    text = (ROOT / "docs" / "run-folder.md").read_text(encoding="utf-8")
    kinds = (
        Reply,
        Usage,
        Settings,
        Result,
        StoredItem,
        Manifest,
        Plan,
        Bench,
        Model,
        LabelSet,
        Redo,
        Limits,
    )
    fields = {name for kind in kinds for name in kind.__struct_fields__}
    assert {name for name in fields if not re.search(rf"[`.]{name}[`.]", text)} == set()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "demur", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(
        r"\| +(numpy|scipy|aiohttp|rich|msgspec|asyncio)$", imported, re.MULTILINE
    )
