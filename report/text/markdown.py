"""Summaries for a pull request: the verdict, the numbers, and what must be known of them.

They hold no prompt, reply or prompt id. Whatever may hold a name from a file or a server is set
as code, the one place where GitHub makes no link, mention, emoji or markup of it.
"""

import re
from collections.abc import Iterable, Sequence

from demur.report.compare.compare import Record
from demur.report.compare.tables import comparison_notes, comparison_tables
from demur.report.compare.trend_tables import trend_headlines, trend_notes, trend_tables
from demur.report.scores.differences import difference_in
from demur.report.scores.gate import Check, counted
from demur.report.scores.score import ScoreOptions
from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.scores import score_blocks
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun

_SIMULATED = "**Simulated.** These numbers say nothing about any real model."
# GitHub takes 65,536 characters in a comment.
_ROWS, _CHECKS, _NOTES, _NAME, _TABLES_CHARS = 40, 20, 20, 300, 30_000
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
# A word that nothing makes a link or markup of. No dot comes before a letter, as in a host's name.
_PLAIN = re.compile(
    r"(?!GH-|[0-9a-f]{7})[(\"]?[-+]?[A-Za-z0-9]+(?:(?:[-_',]|\.(?=\d))[A-Za-z0-9]+)*%?[)\"]?[.,:;]?"
    r"|=|n/a",
    re.IGNORECASE,
)


def scores_markdown(
    run: StoredRun, asked: ScoreOptions, checks: Sequence[Check], blocks: Sequence[Block] = ()
) -> str:
    """`blocks` take the place of the usual tables and notes. Raises InputError."""
    blocks = blocks or list(score_blocks(run, asked))
    tables = [block for block in blocks if isinstance(block, Table)]
    notes = [block.text for block in blocks if isinstance(block, Line) and block != SIMULATED]
    warnings = [_SIMULATED] * any(grid.simulated for grid in run.grids)
    if not is_complete(run.grids):
        warnings.append("**Unfinished.** Some cells are not yet asked or judged, or have failed.")
    return _summary("scores", checks, warnings, tables, notes)


def comparison_markdown(comparison: Record, checks: Sequence[Check]) -> str:
    # An id may be the prompt itself.
    rows = [row | {"flips": []} for row in comparison["comparisons"]]
    bare = comparison | {"comparisons": rows}
    warnings = [_SIMULATED] * comparison["simulated"]
    if any(not side["complete"] for side in comparison["sides"]):
        warnings.append("**Unfinished.** A side has cells that are not yet done, or have failed.")
    return _summary("comparison", checks, warnings, comparison_tables(bare), comparison_notes(bare))


def trend_markdown(trend: Record) -> str:
    warnings = [_SIMULATED] * trend["simulated"]
    if any(not point["complete"] for point in trend["points"]):
        warnings.append("**Unfinished.** A run has cells that are not yet done, or have failed.")
    warnings += map(_inert, trend_headlines(trend))
    return _summary("trend", (), warnings, trend_tables(trend), trend_notes(trend))


def _summary(
    what: str,
    checks: Sequence[Check],
    warnings: Sequence[str],
    tables: Iterable[Table],
    notes: Iterable[str],
) -> str:
    failed = [check for check in checks if not check.passed]
    if checks:
        what = f"gate {'failed' if failed else 'passed'} ({counted(checks)})"
    blocks = [f"### demur: {what}", *(f"> {warning}" for warning in warnings)]
    if checks:
        blocks.append(_verdicts([*failed, *(check for check in checks if check.passed)]))
    room, dropped = _TABLES_CHARS, 0
    for table in tables:
        room -= len(text := _table(table))
        blocks += [text] * (room >= 0)
        dropped += room < 0
    blocks += [f"Tables not shown: {dropped:,}."] * bool(dropped)
    told = [_without_prompts(note) for note in dict.fromkeys(notes)]
    lines = [f"- {_inert(note)}" for note in told[:_NOTES]]
    blocks.append("\n".join(lines + [f"- {more}" for more in _more(told, _NOTES, "Notes")]))
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _without_prompts(note: str) -> str:
    found = difference_in(note)
    return found.without_values if found and found.is_free_form else note


def _verdicts(checks: Sequence[Check]) -> str:
    rows = [
        [
            check.word if check.passed else f"**{check.word}**",
            *(_cell(text or "") for text in (check.requirement, check.model, check.bench)),
            _cell(check.why),
        ]
        for check in checks[:_CHECKS]
    ]
    body = _grid(["verdict", "requirement", "model", "data set", "found"], rows, 5)
    return "\n\n".join([body, *_more(checks, _CHECKS, "Checks")])


def _table(table: Table) -> str:
    rows = [list(map(_cell, row)) for row in table.rows[:_ROWS]]
    body = _grid(list(map(_cell, table.header)), rows, table.labels)
    return "\n\n".join([f"#### {_inert(table.title)}", body, *_more(table.rows, _ROWS, "Rows")])


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> str:
    rule = ["---" if column < labels else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _more(every: Sequence[object], shown: int, what: str) -> list[str]:
    return [f"{what} not shown: {len(every) - shown:,}."] * (len(every) > shown)


def _cell(text: str) -> str:
    # A table is split at its bars before code is looked for, and a backslash would undo ours.
    return re.sub(r"(\\?)\|", lambda found: found[1] + " " * len(found[1]) + r"\|", _inert(text))


def _inert(text: str) -> str:
    """Plain words as they are, and each stretch of other words as code."""
    # Our own messages set a command in backticks, and none may close the code that we open.
    words = _UNSEEN.sub(" ", text).replace("`", "'").split()
    parts: list[str] = []
    for word in words:
        word = word if len(word) <= _NAME else f"{word[:_NAME]}..."
        stem = word.rstrip(".,:;)") or word
        # "MODEL @ SOURCE" is one name.
        if _PLAIN.fullmatch(word) and not (parts and parts[-1].endswith(" @`")):
            parts.append(word)
        elif parts and parts[-1].endswith("`"):
            parts[-1] = f"{parts[-1][:-1]} {stem}`{word[len(stem) :]}"
        else:
            parts.append(f"`{stem}`{word[len(stem) :]}")
    return " ".join(parts)
