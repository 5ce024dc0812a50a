"""`demur spot-check` in a terminal, where a person labels the rows one by one."""

import sys
from contextlib import suppress

from demur.catalog.labels import word
from demur.cli.output import Terminal, present, say
from demur.commands import spot_check as command
from demur.options.exchanging import SpotCheckOptions
from demur.runs.spot_checks.spot_check import Blind, SpotCheck

_MOVES = ("s", "skip", "b", "back", "q", "quit")


def spot_check(options: SpotCheckOptions, terminal: Terminal) -> None:
    if options.to or options.from_ or not (sys.stdin and sys.stdin.isatty()):
        result = command.spot_check(options)
    else:
        with command.checking(options.folder, options.by) as spot:
            rows = command.draw(spot, options.size, options.seed)
            with suppress(KeyboardInterrupt):
                _label_in_terminal(spot, rows)
        result = command.checked_so_far(spot, rows)
    present(result, as_json=terminal.as_json)


def _label_in_terminal(spot: SpotCheck, rows: list[Blind]) -> None:
    def next_open(start: int) -> int:
        return next((n for n in range(start, len(rows)) if not spot.label_of(rows[n])), len(rows))

    at = next_open(0)
    while at < len(rows):
        row = rows[at]
        _show_row(spot, row, f"Row {at + 1:,} of {len(rows):,}, labelled as {spot.by}")
        answer = _ask(row)
        if answer in ("q", "quit"):
            return
        if answer in ("b", "back"):
            at = max(at - 1, 0)
            continue
        if label := row.spellings().get(answer):
            spot.label(row, label)
        at = next_open(at + 1)


def _show_row(spot: SpotCheck, row: Blind, title: str) -> None:
    say(f"\n{title}")
    for name, text in (("Prompt", row.prompt), ("Reply", row.reply)):
        # The margin keeps a reply from passing for demur's own words.
        say("\n  | ".join([f"\n{name}:", *text.expandtabs(4).splitlines()]))
    say("")
    for one in row.choices:
        own = " (your label)" if one == spot.label_of(row) else ""
        say(f"  {one.key}  {one.name}{one.meaning and ': '}{one.meaning}{own}")


def _ask(row: Blind) -> str:
    while True:
        print("Label, or s skip, b back, q quit: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.buffer.readline().decode(errors="replace")
        answer = word(line) if line else "quit"
        if answer in _MOVES or answer in row.spellings():
            return answer
        say(f"Type one of these, then Enter: {row.legend()}.")
