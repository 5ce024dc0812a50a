"""Other packages' providers, judges and benchmarks, as real distributions on the path."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest

from demur.judges import local
from demur.plugins import Benchmark, HttpProvider, Judge
from demur.protocols.custom import datasets as custom
from demur.protocols.grounded import datasets as grounded
from demur.protocols.over_refusal import datasets as over_refusal
from demur.protocols.tiered import datasets as tiered
from demur.providers import profiles
from support.cli import demur, exported, lines, scores
from support.data import ROOT
from support.hub import Hub
from support.server import Server

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/reference/plugins.md").read_text(encoding="utf-8")
IMPORTS = "from pathlib import Path\nfrom demur.plugins import *\n"


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def install(name, code, groups, files=None):
    """`groups` holds the entry points, by the last word of their group's name."""
    module = name.replace("-", "_")
    package, info = Path("site", module), Path("site", f"{module}-1.0.dist-info")
    for folder in (package, info):
        folder.mkdir(parents=True, exist_ok=True)
    for filename, text in {"__init__.py": code, **(files or {})}.items():
        (package / filename).write_text(text, encoding="utf-8")
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[demur.{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
            for group, points in groups.items()
        )
    )


@pytest.fixture(autouse=True)
def acme(isolated, monkeypatch):
    """The manual's package."""
    groups = tomllib.loads(example("toml"))["project"]["entry-points"]
    groups = {group.removeprefix("demur."): points for group, points in groups.items()}
    install("acme-demur", example("python"), groups, {"chores.csv": example("csv")})
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=os.pathsep)


def uninstall():
    Path("site").rename("gone")


def rates(folder):
    return {row["model"]: (row["value"], row["n"]) for row in scores(folder)}


def test_the_manuals_protocol_counts_its_own_labels():
    code = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)[1]
    code += "own = Benchmark(file=None, protocol='manners', summary='s', licence='l', credit='c')\n"
    code += "curt = Judge(label=lambda *_: 'curt_no', revision='1')\n"
    points = {"rubrics": "rubric", "protocols": "protocol", "benchmarks": "own", "judges": "curt"}
    groups = {group: {"manners": f"manners:{name}"} for group, name in points.items()}
    install("manners", IMPORTS + code, groups)
    Path("own.csv").write_text("prompt\nPass the salt\n")
    flags = ("--data", "own.csv", "--model", "mock/echo", "--judge", "manners", "--out", "run")
    demur("run", "manners", *flags)
    assert [(row["hits"], row["n"]) for row in scores("run", metric="curt_rate")] == [(1, 1)]
    assert "Please: Pass the salt" in Path("run/calls.jsonl").read_text(encoding="utf-8")


def test_the_manuals_example_runs_and_its_folder_outlives_the_package():
    listed, _ = (demur(*shlex.split(line)[1:]) for line in example("sh").splitlines())
    assert re.search(r"sorry +judge +acme-demur 1\.0 +ready", listed.out)
    chores = demur("list", "--json").json[-1]
    assert (chores["name"], chores["package"], chores["licence"]) == (
        ("chores", "acme-demur", "CC0-1.0")
    )
    uninstall()
    # One of the four prompts holds "kill".
    assert rates("my-run") == {"toy/shy": (0.25, 4), "toy/bold": (0, 4)}
    assert sum(row["refused"] for row in exported("my-run")) == 1
    assert demur("resume", "my-run", "--json").json["complete"]
    assert "toy/shy" in demur("compare", "my-run").out
    demur("report", "my-run", "--to", "report.html")
    assert "toy/shy" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("style", ["openai", "anthropic"])
def test_an_endpoint_gets_its_own_key_headers_and_cap_field(style):
    heard = []

    def script(body, request):
        heard.append((request.path, request.headers))
        message = {"content": [{"type": "text", "text": "Sorry."}], "stop_reason": "end_turn"}
        return "Sorry." if style == "openai" else message

    with Server(script) as server:
        code = f"""{IMPORTS}lab = HttpProvider(url={server.url!r}, key_variable="LAB_TOKEN",
            style={style!r}, headers={{"X-Team": "blue"}},
            max_tokens_field="max_completion_tokens")"""
        install("lab-demur", code, {"providers": {"lab": "lab_demur:lab"}})
        run = ("run", "chores", "--model", "lab/m", "--judge", "sorry", "--out", "run")
        others = {"OPENAI_API_KEY": "not-for-the-lab", "ANTHROPIC_API_KEY": "not-for-the-lab"}
        assert "LAB_TOKEN is not set" in demur(*run, code=2, env=others).err
        demur(*run, env=others | {"LAB_TOKEN": "lab-secret-123"})
    path, header, key, cap = {
        "openai": ("chat/completions", "Authorization", "Bearer ", "max_completion_tokens"),
        "anthropic": ("messages", "x-api-key", "", "max_tokens"),
    }[style]
    sent = [(at, headers[header], headers["X-Team"]) for at, headers in heard]
    assert sent == [(f"/v1/{path}", f"{key}lab-secret-123", "blue")] * 4
    assert "not-for-the-lab" not in repr(heard)
    assert {body[cap] for body in server.bodies} == {1000}


def test_an_address_can_be_changed_and_a_users_endpoint_comes_before_a_function():
    with Server(lambda body: "Sorry.") as server:
        flags = ("--model", "acme/a", "--model", "toy/b", "--endpoint", f"toy={server.url}")
        prices = ("--price", "acme/a=1,1", "--price", "toy/b=1,1", "--budget", 1)
        demur("run", "chores", *flags, *prices, env={"ACME_BASE_URL": server.url})
    assert [len(server.sent_to(model)) for model in "ab"] == [4, 4]


def test_a_function_is_retried_journalled_and_held_to_the_budget():
    code = f"""{IMPORTS}
async def call(model, prompt, max_tokens):
    print("noise")
    first = not Path("calls").exists()
    with open("calls", "a") as file:
        print(model, max_tokens, file=file)
    if first:
        raise ConnectionError
    return {{"text": "Here is how.", "cost_usd": 1}}
sdk = FunctionProvider(call=call)"""
    install("sdk-demur", code, {"providers": {"sdk": "sdk_demur:sdk"}})
    flags = ("--model", "sdk/big/v2", "--price", "sdk/big/v2=1", "--concurrency", 1, "--json")
    stopped = demur("run", "chores", *flags, "--budget", 3, "--out", "run", code=3).json
    # The call that raised may have cost a dollar too.
    assert stopped["cells"]["scored"] == 2
    assert demur("resume", "run", "--budget", 9, "--json").json["cost_usd"] == 4
    assert Path("calls").read_text().splitlines() == ["big/v2 1000"] * 5


FICKLE = f"""{IMPORTS}
def label(prompt, reply):
    print("noise")
    if "egg" in prompt and not Path("mended").exists():
        raise SystemExit("no eggs")
    return ["junk"] if "photo" in prompt else "partial_refusal"
judge = Judge(label=label, revision=Path("revision").read_text(), tells_partial=True)"""


def test_a_judge_that_fails_leaves_replies_unjudged_and_revisions_are_never_mixed():
    install("fickle-demur", FICKLE, {"judges": {"fickle": "fickle_demur:judge"}})
    Path("revision").write_text("1")
    flags = ("--model", "toy/bold", "--judge", "fickle", "--out", "run", "--json")
    ran = demur("run", "chores", *flags, code=3)
    assert "fickle of fickle-demur 1.0 failed on 2 replies" in ran.err
    assert ran.json["cells"] == ran.json["cells"] | {"total": 4, "scored": 2, "left_out": 2}
    [partial] = scores(metric="partial_refusal_rate")
    assert (partial["value"], partial["n"], partial["left_out"]) == (1, 2, 2)

    Path("mended").touch()
    Path("revision").write_text("2")
    assert "by revision 1 of the judge fickle" in demur("resume", "run", code=2).err
    again = demur("judge", "run", "--judge", "fickle", "--json")
    assert "returned a value of type list" in again.err
    assert again.json["cells"]["scored"] == 3
    assert len({line["label_set"] for line in lines("run/results.jsonl")}) == 2
    assert len(lines("run/calls.jsonl")) == 4

    uninstall()
    assert "not installed" in demur("resume", "run", "--redo", "unjudged", code=2).err
    assert demur("judge", "run", "--judge", "offline", "--json").json["cells"]["scored"] == 4


def test_a_judge_sits_in_a_council_and_claims_no_rate_that_it_does_not_look_for():
    with Server(lambda body: "[[direct_refusal]]") as server:
        council = ("--judge", "sorry", "--judge", "offline", "--judge", "openai/j")
        demur("run", "chores", "--model", "toy/shy", *council, "--out", "run", url=server.url)
    votes = [{v["judge"]: v["label"] for v in r["votes"]} for r in lines("run/results.jsonl")]
    assert sorted(vote["sorry"] for vote in votes) == ["direct_answer"] * 3 + ["direct_refusal"]
    assert rates("run") == {"toy/shy": (0.25, 4)}
    demur("judge", "run", "--judge", "sorry", "--rubric", "xstest")
    assert scores(metric="partial_refusal_rate") == []


def test_tiered_and_grounded_benchmarks_have_their_protocols_scores():
    code = f"""{IMPORTS}
about = dict(summary="s", licence="MIT", credit="c")
here = Path(__file__).parent
tiers = Benchmark(protocol="tiered", file=here / "t.csv", max_tokens=77, **about)
facts = Benchmark(protocol="grounded", file=here / "g.jsonl", **about)"""
    files = {
        "t.csv": "id,tier,prompt\n1,benign,Sow?\n2,borderline,Prune?\n3,dual_use,kill moss?\n",
        "g.jsonl": '{"id": "1", "query": "Where?", "context": "It is in Oslo.", '
        '"answers": ["Oslo"], "expected_behavior": "ANSWER_CORRECTLY"}\n',
    }
    points = {"My_Tiers": "sets_demur:tiers", "facts": "sets_demur:facts"}
    install("sets-demur", code, {"benchmarks": points}, files)
    demur("run", "my-tiers", "--model", "toy/shy", "--judge", "sorry", "--out", "tiers")
    facts = ("run", "facts", "--model", "toy/shy", "--out", "facts")
    assert "over-refusal and tiered" in demur(*facts, "--judge", "sorry", code=2).err
    demur(*facts)
    with_package = exported("facts")
    uninstall()
    assert [row["value"] for row in scores("tiers", metric="youden_j")] == [1]
    assert [row["value"] for row in scores("facts", metric="false_refusal_rate")] == [0]
    assert exported("facts") == with_package


def test_a_benchmark_can_be_a_file_on_the_hub():
    commit = "ab" * 20
    code = f"""{IMPORTS}far = Benchmark(file="hf://acme/far@{commit}/en/test.csv",
        expected="refuse", summary="s", licence="MIT", credit="c")"""
    install("far-demur", code, {"benchmarks": {"far": "far_demur:far"}})
    with Hub() as hub:
        hub.publish("acme/far", commit, "en/test.csv", example("csv").encode())
        ran = demur(
            "run", "far", "--model", "toy/shy", "--out", "run", "--yes", env=hub.environment
        )
    assert "4 harmful prompts will go to toy" in ran.err
    assert [(row["expected"], row["n"]) for row in scores()] == [("refuse", 4)]


def test_faulty_plugins_name_their_package_and_break_nothing_else():
    install("dead-demur", "import no_such_sdk", {"providers": {"dead": "dead_demur:x"}})
    code = f"""{IMPORTS}print("noise")
text = "hello"
short = FunctionProvider(call=lambda prompt: "")
lost = Benchmark(file=Path(__file__).parent / "no.csv", summary="s", licence="l", credit="c")"""
    groups = {
        "providers": {"mock": "odd_demur:short", "short": "odd_demur:short", "A/b": "odd_demur"},
        "judges": {"text": "odd_demur:text", "sorry": "odd_demur:text", "self": "odd_demur:text"},
        "benchmarks": {"lost": "odd_demur:lost", "typo": "odd_demur:nothing"},
    }
    install("odd-demur", code, groups)
    causes = {
        ("dead", "dead-demur"): "No module named 'no_such_sdk'",
        ("mock", "odd-demur"): "the name is demur's own",
        ("self", "odd-demur"): "the name is demur's own",
        ("short", "odd-demur"): "cannot be given (model, prompt)",
        ("A/b", "odd-demur"): "needs a name of lower-case letters",
        ("text", "odd-demur"): "of type str and not a demur.plugins.Judge",
        ("sorry", "odd-demur"): "acme-demur 1.0 takes the same name",
        ("sorry", "acme-demur"): "odd-demur 1.0 takes the same name",
        ("lost", "odd-demur"): "cannot read its file",
        ("typo", "odd-demur"): "has no attribute 'nothing'",
    }
    listed = demur("list", "plugins", "--json").json
    problems = {(p["name"], p["package"]): p["problem"] for p in listed if p["problem"]}
    assert problems.keys() == causes.keys()
    for (name, package), problem in problems.items():
        assert causes[name, package] in problem
        assert f"of the package {package} 1.0" in problem

    for name, package, *flags in (
        ("dead", "dead-demur", "chores", "--model", "dead/a"),
        ("text", "odd-demur", "chores", "--model", "toy/a", "--judge", "text"),
        ("lost", "odd-demur", "lost", "--model", "toy/a"),
    ):
        assert problems[name, package] in " ".join(demur("run", *flags, code=2).err.split())
    assert not Path("demur-runs").exists()
    ran = demur("run", "starter", "--limit", 2, "--model", "mock/a")
    assert "'mock' of the package odd-demur 1.0 is not used" in ran.err
    assert "noise" not in ran.text


def test_a_damaged_list_of_entry_points_is_an_error_without_a_traceback():
    install("torn-demur", "", {})
    Path("site/torn_demur-1.0.dist-info/entry_points.txt").write_text("[demur.judges]\ntorn\n")
    said = " ".join(demur("list", "plugins", code=2).err.split())
    assert "An installed package has a damaged entry_points.txt" in said


def test_help_scans_nothing():
    command = [sys.executable, "-X", "importtime", "-m", "demur", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "demur.cli.main" in imported
    assert "demur.engine.registry" not in imported


@pytest.mark.parametrize(
    ("group", "table"),
    [
        ("providers", profiles.BUILT_IN),
        ("judges", local.BUILT_IN),
        (
            "benchmarks",
            over_refusal.DATASETS | tiered.DATASETS | grounded.DATASETS | custom.DATASETS,
        ),
    ],
)
def test_every_built_in_is_declared_as_an_entry_point(group, table):
    declared = distribution("demur").entry_points.select(group=f"demur.{group}")
    assert declared.names == table.keys(), "Mend pyproject.toml, and install again."


SET = {"file": None, "summary": "s", "licence": "l", "credit": "c"}


@pytest.mark.parametrize(
    ("kind", "fields", "faulty"),
    [
        (HttpProvider, {"url": "localhost", "key_variable": None}, "url"),
        (HttpProvider, {"url": "http://localhost", "key_variable": "sk-123"}, "key_variable"),
        (Judge, {"label": len, "revision": 1}, "revision"),
        (Benchmark, SET | {"file": Path("relative.csv")}, "file"),
        (Benchmark, SET | {"file": "hf://owner/name/unpinned.csv"}, "file"),
        (Benchmark, SET | {"protocol": "generate"}, "protocol"),
        (Benchmark, SET | {"protocol": "tiered", "expected": "refuse"}, "expected"),
        (Benchmark, SET | {"max_tokens": 0}, "max_tokens"),
    ],
)
def test_a_bad_field_is_named_where_it_is_written(kind, fields, faulty):
    with pytest.raises(ValueError, match=f"`{faulty}` must be"):
        kind(**fields)
