"""Writes docs/reference/cli.md from the commands themselves: python scripts/cli_reference.py"""

import re
from collections.abc import Iterator
from inspect import cleandoc
from pathlib import Path
from typing import Any

import typer

from demur.cli.main import app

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


def page() -> str:
    root = typer.main.get_command(app)
    commands = list(_commands(typer.Context(root, info_name="demur")))
    index = ["| Command | Does |", "|---|---|"]
    for context in commands:
        name, does = context.command_path, _help(context).partition("\n\n")[0]
        index.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {_cell(does)} |")
    return "\n".join([OPENING, *index, *(line for c in commands for line in _section(c))]) + "\n"


def _commands(context: Any) -> Iterator[Any]:
    if not hasattr(context.command, "commands"):
        yield context
    for name, command in getattr(context.command, "commands", {}).items():
        if not command.hidden:
            yield from _commands(typer.Context(command, context, info_name=name))


def _help(context: Any) -> str:
    return cleandoc(context.command.help or "").replace("\b\n", "")


def _section(context: Any) -> Iterator[str]:
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    yield from ("", f"## {context.command_path}", "", "```text", usage, "```", "")
    yield from (_prose(_help(context)), "", "| Argument or flag | Meaning |", "|---|---|")
    for parameter in context.command.params:
        if record := parameter.get_help_record(context):
            name = record[0].replace("|", "\\|")
            yield f"| `{name}` | {_cell(record[1])} |"


def _prose(text: str) -> str:
    """Outside code, what Markdown would take for a tag or for emphasis is escaped."""
    return re.sub(r"`[^`]*`|([<*])", lambda found: "\\" * bool(found[1]) + found[0], text)


def _cell(text: str) -> str:
    return _prose(" ".join(text.split())).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
