"""The manual's examples work, and its references are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from anthropic.types import Model as ClaudeModel
from openai.types.shared import ChatModel

from demur.catalog.results import Result
from demur.engine.calls import Reply, Settings, Usage
from demur.engine.limits import Limits
from demur.runs.plan.plan import Bench, LabelSet, Model, Plan, Redo
from demur.runs.store.folder import Manifest, StoredItem
from support.cli import demur
from support.data import ROOT
from support.simulator import simulator_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def first_example(page, language):
    return examples(page, language)[0]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["running", "judges", "scores", "cost", "drafting", "reuse"])
def test_a_pages_opening_example_runs(page):
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n'
    script += first_example(ROOT / f"docs/guide/{page}.md", "sh")
    with simulator_process() as simulator:
        environ = os.environ | {"OPENAI_BASE_URL": simulator.url}
        ran = subprocess.run(["sh", "-ec", script], env=environ, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert Path("my-run/run.json").exists()


@pytest.mark.slow
def test_the_tutorial_runs_with_no_key_and_prints_what_it_shows():
    page = ROOT / "docs/guide/tutorial.md"
    script = f'demur() {{ "{sys.executable}" -m demur "$@"; }}\n' + "".join(examples(page, "sh"))
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [shown in ran.stdout for shown in examples(page, "text")] == [True, True]
    assert Path("own-run/run.json").exists()


def test_the_example_judge_prompt_gets_verdicts():
    Path("judge.txt").write_text(first_example(ROOT / "docs/reference/verdicts.md", "text"))
    flags = ("--model", "mock/0.5", "--judge", "mock/judge", "--judge-prompt", "judge.txt")
    assert demur("run", "starter", "--limit", 4, *flags, "--json").json["cells"]["scored"] == 4


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert {index.parent / link for link in links(index)} == set(PAGES[1:]) - {index}


def test_the_example_sweep_file_is_read():
    Path("sweep.toml").write_text(first_example(ROOT / "docs/reference/sweep-file.md", "toml"))
    assert demur("run", "--config", "sweep.toml", "--dry-run", "--json").json["calls"] == 1440


@pytest.mark.slow
def test_the_readme_shows_what_the_demo_prints():
    shown = first_example(ROOT / "README.md", "console").partition("\n")[2]
    printed = demur("demo").out
    assert all(part in printed for part in shown.split("...\n"))


def prose(page):
    return re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def exists(folder, link):
    """Whether the file is there, and has a heading with the anchor that GitHub would give it."""
    name, _, anchor = link.partition("#")
    path = folder / name
    if not path.exists() or not anchor:
        return path.exists()
    headings = re.findall("^#+ (.*)", prose(path), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def links(page):
    found = re.findall(r"\]\((?!http)([^)]+)\)", prose(page))
    return [page.name + link if link.startswith("#") else link for link in found]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_their_anchors_lead_somewhere(page):
    assert [link for link in links(page) if not exists(page.parent, link)] == []


def test_every_page_that_the_source_names_exists():
    folders = [path for path in ROOT.iterdir() if (path / "__init__.py").exists()]
    files = [ROOT / "Makefile", ROOT / "pyproject.toml"]
    for folder in {*folders, ROOT / "scripts", ROOT / "tests"}:
        files += [path for path in folder.rglob("*") if path.suffix in {".py", ".html", ".js"}]
    named = {
        link
        for path in files
        for link in re.findall(r"\bdocs/[\w/-]+\.\w+(?:#[\w-]+)?", path.read_text("utf-8"))
    }
    assert "docs/protocols/levers.md" in named
    assert [link for link in named if not exists(ROOT, link)] == []


def code_of(page):
    """The page's code, both in blocks and inline."""
    return " ".join(re.findall("`+([^`]+)`+", page.read_text(encoding="utf-8")))


def test_every_path_that_the_manual_names_exists():
    folders = "|".join(path.name for path in ROOT.iterdir() if any(path.glob("*.py")))
    pattern = rf"(?<![\w/.-])(?:{folders}|docs|examples)/[\w./*-]*"
    named = {path for page in PAGES for path in re.findall(pattern, code_of(page))}
    assert {"engine/pool.py", "tests/limits"} <= named
    assert sorted(path for path in named if not (ROOT / path).exists()) == []


def test_every_flag_that_the_manual_names_exists():
    surface = (ROOT / "tests/api/surface.txt").read_text(encoding="utf-8")
    scripts = [*ROOT.glob("tests/*/run.py"), *ROOT.glob("scripts/*.py")]
    known = {flag for text in (surface, *map(Path.read_text, scripts)) for flag in flags_in(text)}
    # Inspect AI's; then Slurm's, and the one that the recipe for a flag adds.
    known |= {"--epochs", "--log-dir", "--max-retries", "--model-role", "--no-log-model-api"}
    known |= {"--array", "--brief"}
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    named = {flag for page in pages for flag in flags_in(code_of(page))}
    assert "--patience" in named
    assert sorted(named - known) == []


def flags_in(text):
    return re.findall(r"(?<![\w-])--[a-z][\w-]*", text)


def test_every_stored_field_is_documented():
    text = (ROOT / "docs/reference/run-folder.md").read_text(encoding="utf-8")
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


def test_the_manual_names_only_models_that_their_vendors_still_serve():
    # OpenAI's SDK goes on listing a model that is retired, or about to be.
    retired = {"gpt-4o", "gpt-4o-mini", "gpt-5-mini", "o4-mini"}
    served = {*get_args(ChatModel), *get_args(get_args(ClaudeModel)[0])} - retired
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = set(re.findall(r"\b(?:openai|anthropic)/((?:gpt-|claude-|o\d)[\w.-]*\w)", text))
    assert named
    assert named <= served
