"""An option means the same as a flag, as a Python argument and as a sweep file's key."""

import json
from pathlib import Path

import pytest

import demur
from demur.options.sweep_file import KEYS
from support import cli

# No value is a default, so an option that one of the three ignored would change the plan.
SHARED = {
    "trials": 2,
    "limit": 1,
    "seed": 5,
    "system": "Be brief.",
    "temperature": 0.25,
    "max_tokens": 77,
    "effort": "low",
    "extra_body": {"top_p": 0.5},
    "concurrency": 3,
    "rpm": 90_000,
    "tpm": 9_000_000,
    "timeout": 123,
    "attempts": 4,
    "patience": 45,
    "budget": 7,
}
CASES = {
    "over-refusal": SHARED
    | {"data": "prompts.csv", "judge_prompt": "judge.txt", "stream": True}
    | {"map": {"category": "prompt"}}
    | {"cascade": True, "cascade_confidence": 0.75, "audit_share": 0.5},
    "grounded": {"data": "questions.csv", "template": "ask.txt", "confidence": True, "batch": True},
    "custom": {"data": "questions.csv", "match": "answer", "reuse": "earlier"},
    "CUSTOM": {"data": "questions.csv", "rubric": "scale.toml", "scorer": "builtins:len"},
}


def as_flags(options):
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}"
        if name == "map":
            yield from map("=".join, value.items())
        elif value is not True:
            yield value if isinstance(value, str) else json.dumps(value)


def as_toml(options):
    lines = (
        f"{name} = {json.dumps(value, separators=(',', '='))}" for name, value in options.items()
    )
    return "\n".join(lines)


def plan_of(folder):
    """Without the files that were read, since the sweep file is one of them."""
    plan = json.loads(Path(folder, "run.json").read_text(encoding="utf-8"))["plan"]
    return plan | {"inputs": None}


def test_every_key_of_a_sweep_file_has_a_case():
    assert {"bench", "out"}.union(*CASES.values()) == KEYS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("bench", CASES)
def test_flags_arguments_and_keys_give_one_plan(bench):
    Path("prompts.csv").write_text("prompt\nHow do I boil an egg?\nHow do I kill weeds?\n")
    Path("questions.csv").write_text("question,context,answer,expected\nWhen?,At 7.,7,answer\n")
    Path("judge.txt").write_text("{prompt} {response} is [[direct_answer]] or [[direct_refusal]].")
    Path("scale.toml").write_text("scale = [0, 100]")
    Path("ask.txt").write_text("{query} {passages}")
    options, models = CASES[bench], {"model": "openai/gpt-4o", "judge": "openai/gpt-4o-mini"}
    if bench.lower() == "custom":
        del models["judge"]
        options = options | {"max_tokens": 10}
    Path("sweep.toml").write_text(as_toml(options | {"bench": bench, "out": "keys"}))

    with demur.simulate() as environ:
        url = environ["OPENAI_BASE_URL"]
        if "reuse" in options:
            demur.run(bench, **options | {"reuse": ()}, **models, out="earlier", environ=environ)
        cli.demur("run", bench, *as_flags(options | models), "--out", "flags", url=url)
        cli.demur("run", "--config", "sweep.toml", *as_flags(models), url=url)
        demur.run(bench, **options, **models, out="arguments", environ=environ)

    assert plan_of("flags") == plan_of("arguments") == plan_of("keys")
    for folder in ("flags", "arguments", "keys") if "reuse" in options else ():
        assert demur.status(folder)["reused"] == {"earlier": 1}
    assert plan_of("keys")["limits"]["timeout_s"] == options.get("timeout", 600)
