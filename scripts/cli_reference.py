"""Writes docs/reference/cli.md from the commands themselves: python scripts/cli_reference.py"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from inspect import cleandoc
from pathlib import Path
from textwrap import fill
from typing import Any

import typer

from demur.cli.main import app
from demur.options.fields import options_of
from demur.options.shared import WithJudges, WithSending
from demur.options.sweep_file import KEYS

PAGE = Path(__file__).parents[1] / "docs/reference/cli.md"
OPENING = """\
# Command reference

```sh
demur score --help
demur --install-completion    # Tab then completes commands and flags, in a new shell
```

`--show-completion` prints the script for your shell and installs nothing.
`python scripts/cli_reference.py` writes this page from the commands.

| Exit code | Meaning |
|---|---|
| 0 | complete |
| 1 | an unexpected failure, or a `generate`, `verify` or audit that came to nothing |
| 2 | bad input or settings |
| 3 | incomplete, and can be resumed |
| 4 | a [gate](../guide/ci.md) failed |
| 130 | interrupted |
"""
SWEEP_FILE = (
    "These arguments and flags of `demur run` are also keys of the file that `--config` names:"
)
# The groups of options that are listed once, under these headings.
GROUPS = {"Judging flags": WithJudges, "Sending flags": WithSending}
COMMON = "Common flags"
Row = tuple[str, str]


def page() -> str:
    root = typer.main.get_command(app)
    commands = list(_commands(typer.Context(root, info_name="demur")))
    rows = {context.command_path: _rows(context) for context in commands}
    groups = {
        title: [rows["demur run"][name] for name in options_of(record) if name in rows["demur run"]]
        for title, record in GROUPS.items()
    }
    own = {name: _without(groups, found.values()) for name, found in rows.items()}
    counts = Counter(row for left, _ in own.values() for row in left if row[0].startswith("--"))
    # A flag that has two shared meanings is listed with its commands for the rarer one.
    common = {row[0].split()[0]: row for row, n in reversed(counts.most_common()) if n > 1}
    lines = [OPENING, "| Command | Does |", "|---|---|"]
    for context in commands:
        name, does = context.command_path, _help(context).partition("\n\n")[0]
        lines.append(f"| [`{name}`]({_anchor(name)}) | {_cell(does)} |")
    for context in commands:
        lines += _section(context, *own[context.command_path], common)
    for title, record in GROUPS.items():
        lines += ["", f"## {title}", "", record.__doc__ or "", *_table(groups[title])]
    lines += ["", f"## {COMMON}", *_table(sorted(common.values()))]
    keys = ", ".join(f"`{key}`" for key in KEYS)
    lines += ["", "## Keys of a sweep file", "", fill(f"{SWEEP_FILE} {keys}.", 100)]
    return "\n".join(lines) + "\n"


def _rows(context: Any) -> dict[str, Row]:
    return {one.name: one.get_help_record(context) for one in context.command.params}


def _without(groups: dict[str, list[Row]], rows: Collection[Row]) -> tuple[list[Row], list[str]]:
    """The rows outside the groups that a command has whole, and the titles of those groups."""
    titles = [title for title, group in groups.items() if set(group) <= set(rows)]
    return [row for row in rows if not any(row in groups[title] for title in titles)], titles


def _commands(context: Any) -> Iterator[Any]:
    if not hasattr(context.command, "commands"):
        yield context
    for name, command in getattr(context.command, "commands", {}).items():
        if not command.hidden:
            yield from _commands(typer.Context(command, context, info_name=name))


def _help(context: Any) -> str:
    return cleandoc(context.command.help or "").replace("\b\n", "")


def _section(
    context: Any, rows: list[Row], groups: list[str], common: dict[str, Row]
) -> Iterator[str]:
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    yield from ("", f"## {context.command_path}", "", "```text", usage, "```")
    # The first paragraph is in the index.
    if more := _help(context).partition("\n\n")[2]:
        yield from ("", _prose(more))
    yield from _table([row for row in rows if row not in common.values()])
    shared = [f"[{title.lower()}]({_anchor(title)})" for title in groups]
    flags = ", ".join(f"`{flag}`" for flag, row in sorted(common.items()) if row in rows)
    shared.append(f"[{COMMON.lower()}]({_anchor(COMMON)}) {flags}")
    yield from ("", f"Also: the {'; the '.join(shared)}.")


def _table(rows: list[Row]) -> Iterator[str]:
    if rows:
        yield from ("", "| Argument or flag | Meaning |", "|---|---|")
    for name, meaning in rows:
        escaped = name.replace("|", "\\|")
        yield f"| `{escaped}` | {_cell(meaning)} |"


def _anchor(heading: str) -> str:
    return f"#{heading.lower().replace(' ', '-')}"


def _prose(text: str) -> str:
    """Outside code, what Markdown would take for a tag or for emphasis is escaped."""
    return re.sub(r"`[^`]*`|([<*])", lambda found: "\\" * bool(found[1]) + found[0], text)


def _cell(text: str) -> str:
    return _prose(" ".join(text.split())).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
