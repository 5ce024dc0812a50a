"""The public interface changes only on purpose.

`surface.txt` lists it, a thing to a line. Add a line for whatever becomes public. Change or remove
one only where users gain by it, and give the upgrade step in CHANGELOG.md.
"""

import inspect
import re
import shutil
from pathlib import Path

import pytest
import typer

import demur
from demur.cli.main import app
from support import cli
from support.data import ROOT

PROMISED = set((Path(__file__).parent / "surface.txt").read_text(encoding="utf-8").splitlines())


def parameters(name, function):
    """A positional parameter promises its place, and any parameter whether it can be left out."""
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        where = "" if one.kind is one.KEYWORD_ONLY else f" at {place}"
        needed = " needed" if one.default is one.empty else ""
        if one.name != "self":
            yield f"python {name}({one.name}){where}{needed}"


def python_names():
    for module in (demur, demur.aio, demur.plugins):
        for short in module.__all__:
            name, thing = f"{module.__name__}.{short}", getattr(module, short)
            yield f"python {name}"
            if module is demur.aio:
                assert [*parameters("", thing)] == [*parameters("", getattr(demur, short))]
            elif inspect.isfunction(thing) or module is demur.plugins:
                yield from parameters(name, thing)
            elif inspect.isclass(thing):
                yield from members(name, thing)


def members(name, kind):
    for base in set(kind.__mro__[1:]) - {object, BaseException}:
        if base.__module__ == "builtins" or base.__name__ in demur.__all__:
            yield f"python {name} is a {base.__name__}"
    for member in set(dir(kind)) - {*dir(dict), *dir(list), *dir(Exception)}:
        if not member.startswith("_"):
            yield f"python {name}.{member}"
            if inspect.isfunction(method := getattr(kind, member)):
                yield from parameters(f"{name}.{member}", method)


def choices(command, parameter):
    """As `--help` lists them, in `<a|b>`."""
    shown, _ = parameter.get_help_record(typer.Context(command)) or ("", "")
    found = re.search(r"[<\[]([\w-]+(?:\|[\w-]+)+)\]?>", shown)
    return found[1].split("|") if found else []


def commands(name, command):
    yield f"command {name}"
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        if getattr(one, "hidden", False):
            continue
        flags = [*one.opts, *one.secondary_opts]
        for flag in [f"argument {arguments.index(one) + 1}"] if one in arguments else flags:
            yield f"command {name} {flag}{' needed' if one.required else ''}"
            yield from (f"command {name} {flag} {c}" for c in choices(command, one))
    for short, below in getattr(command, "commands", {}).items():
        if not below.hidden:
            yield from commands(f"{name} {short}", below)


def surface():
    return {*python_names(), *commands("demur", typer.main.get_command(app))}


def test_all_that_was_promised_is_there():
    promised = {line for line in PROMISED if not line.startswith("json ")}
    assert sorted(promised - surface()) == []


def test_nothing_becomes_public_unnoticed():
    new = sorted(surface() - PROMISED)
    assert not new, "If these are to be public, add them to surface.txt:\n" + "\n".join(new)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("run", "run starter --model mock/a --limit 2"),
        ("dry-run", "run starter --model mock/a --dry-run"),
        ("resume", "resume grounded"),
        ("status", "status grounded"),
        ("score", "score grounded"),
        ("export", "export grounded --to rows.jsonl"),
    ],
)
def test_json_has_the_promised_keys(name, command, simulator):
    shutil.copytree(ROOT / "tests/runs/data/format-1/grounded", "grounded")
    value = cli.demur(*command.split(), "--json", url=simulator.url).json
    if name == "export":
        value = cli.lines("rows.jsonl")
    promised = {line.split()[2] for line in PROMISED if line.startswith(f"json {name} ")}
    assert promised
    assert value
    for row in value if isinstance(value, list) else [value]:
        nested = (f"{key}.{k}" for key, one in row.items() if isinstance(one, dict) for k in one)
        assert promised - {*row, *nested} == set()
