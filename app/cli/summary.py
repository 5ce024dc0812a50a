"""Prints scores and a run's status."""

import shlex
from collections.abc import Iterator, Sequence

from msgspec import to_builtins
from msgspec.structs import astuple

from demur.cli.output import print_json, print_table, say, show
from demur.report.score import Method, score
from demur.report.tables import score_notes, score_tables
from demur.runs.status import Status
from demur.runs.stored import StoredRun

SIMULATED = "SIMULATED: these replies came from demur's simulator, and say nothing of any model."


def print_scores(run: StoredRun, by: Sequence[str], method: Method) -> None:
    overall, _ = score(run, [], method)
    split, names = score(run, by, method) if by else ([], [])
    if any(row["simulated"] for row in overall):
        show(f"{SIMULATED}\n", "yellow")
    for table in score_tables(overall, split if names else [], names):
        show(table.title, "bold")
        print_table(table.header, table.rows, table.labels)
        show("")
    for note in score_notes(overall):
        show(note, "dim")


def print_status(status: Status, *, as_json: bool, per_model: bool) -> None:
    if as_json:
        print_json(to_builtins(status))
    elif per_model:
        header = ["model", "cells", "scored", "left out", "pending", *status.outcomes]
        rows = [
            [tally.model, *(f"{n:,}" for n in (*astuple(tally.cells), *tally.outcomes.values()))]
            for tally in status.models
        ]
        if status.simulated:
            show(f"{SIMULATED}\n", "yellow")
        print_table(header, rows)
        show("")
    for line in _lines(status, stops=per_model):
        (say if as_json else show)(line)


def _lines(status: Status, *, stops: bool) -> Iterator[str]:
    cells, folder = status.cells, shlex.quote(status.folder)
    state = "Running" if status.running else "Complete" if status.complete else "Incomplete"
    counts = [f"{cells.scored:,} of {cells.total:,} cells scored"]
    counts += [f"{cells.left_out:,} left out"] * bool(cells.left_out)
    counts += [f"{cells.pending:,} pending"] * bool(cells.pending)
    cost = "cost unknown" if status.cost_usd is None else f"${status.cost_usd:,.4f}"
    sent = "" if stops else f", {status.sent:,} requests sent now"
    yield f"{state}: {', '.join(counts)}. {status.calls:,} calls in {folder}{sent}, {cost}."
    for error in status.errors:
        yield f"{error.model}: {error.calls:,} failed with {error.cause}"
    for scope, why in status.stops.items():
        yield why if scope == "run" else f"Stopped {scope}: {why}"
    if status.running:
        return
    if not status.imported and (truncated := status.outcomes["truncated"]):
        silent = status.left_out["truncated"]
        fate = f"{silent:,} had no visible text and are left out" if silent else "all had text"
        yield (
            f"{truncated:,} replies were truncated at the token cap; {fate}. For a larger one: "
            f"demur resume {folder} --redo truncated --max-tokens N"
        )
    if not status.imported and (empty := status.left_out["empty"]):
        yield f"{empty:,} replies were empty. To ask again: demur resume {folder} --redo empty"
    if status.complete and (unjudged := status.left_out["unjudged"]):
        yield (
            f"{unjudged:,} replies are unjudged. To judge just those again: "
            f"demur resume {folder} --redo unjudged [--judge-max-tokens N]"
        )
    if status.lost_prompts:
        yield "items.jsonl has lost prompts. Give the same `demur run` command again to restore it."
    elif status.lost_replies:
        yield f"{status.lost_replies:,} replies could be written nowhere, and will be asked again."
    elif not status.complete:
        yield f"Every reply so far is kept. To carry on: demur resume {folder}"
