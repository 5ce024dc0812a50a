"""A run's status and a dry run's estimate, laid out for reading."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import astuple

from demur.report.text.blocks import SIMULATED, Block, Line, Table
from demur.report.text.wording import dollars, duration, some
from demur.runs.plan.plan import is_outdated
from demur.runs.shards.merging import Merge
from demur.runs.store.status import Status
from demur.runs.sweep.estimate import Estimate

OF_VARIANTS = "Of that, the replies of each variant"
_CONFLICTS_NAMED = 10


def status_blocks(status: Status) -> Iterator[Block]:
    if status.simulated:
        yield SIMULATED
    header = ["model", "cells", "scored", "left out", "pending", *status.outcomes]
    rows = [
        [tally.model, *(f"{n:,}" for n in (*astuple(tally.cells), *tally.outcomes.values()))]
        for tally in status.models
    ]
    yield Table("", header, rows)
    for title, costs in (("", status.costs), (OF_VARIANTS, status.variant_costs)):
        header = ["model", "role", "calls", "input", "cached", "output", "reasoning", "cost"]
        rows = [
            [c.model, c.role or "", *(f"{n:,}" for n in astuple(c)[2:7]), dollars(c.cost_usd)]
            for c in costs
        ]
        if rows:
            yield Table(title, header, rows, labels=2)
    versions = status.offline_versions
    if len(versions) > 1 or (status.judged and any(map(is_outdated, versions))):
        for number, (judges, version) in enumerate(zip(status.label_sets, versions, strict=True)):
            of = f" (version {version} of the offline judge)" if version else ""
            by = ", ".join(judges) or "import"
            yield Line(f"Labels {status.folder}@{number + 1}: by {by}{of}")


def estimate_blocks(estimate: Estimate) -> Iterator[Block]:
    rows = [
        [one.model, one.role, f"{one.calls:,}", dollars(one.cost_usd), dollars(one.max_cost_usd)]
        for one in estimate.models
    ]
    total = [f"{estimate.calls:,}", dollars(estimate.cost_usd), dollars(estimate.max_cost_usd)]
    yield Table(
        "", ["model", "role", "calls", "likely", "at worst"], [*rows, ["all", "", *total]], 2
    )
    time = "up to 24 hours for each round of batches"
    if estimate.time_s is not None:
        time = f"about {duration(estimate.time_s)}"
    yield Line(f"Nothing was sent. Time: {time}.")
    if estimate.most_cells is not None:
        yield Line(
            f"--precision {estimate.precision:g} needs at most {estimate.most_cells:,} cells in "
            "all, if none is left out, and fewer for a rate far from 50%. The calls above include "
            "those that can be in flight at the stop."
        )
    yield Line('"At worst" has every reply at its token cap, and no call tried again.', "dim")
    if not all(line.measured for line in estimate.models):
        yield Line(
            "Reply lengths and latency are guessed. A few real calls would measure them.", "dim"
        )
    if unpriced := [line.model for line in estimate.models if line.cost_usd is None]:
        yield Line(
            f"No price is known for {', '.join(dict.fromkeys(unpriced))}: give --price P/M=IN,OUT."
        )
    if estimate.budget_usd is not None and estimate.cost_usd:
        left = max(0.0, estimate.budget_usd - estimate.spent_usd)
        # The last cell's worst cost must fit too, and most of it is never spent.
        last = sum((line.max_cost_usd or 0) / line.calls for line in estimate.models)
        share = min(1.0, max(0.0, left - last) / estimate.cost_usd)
        budget = "this shard's part of the budget" if estimate.shard else "the budget"
        yield Line(f"The {dollars(left)} left of {budget} should cover {share:.0%} of this.")


def shards_named(numbers: Sequence[int]) -> str:
    """As a job array takes them: "shards 2,5-7"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0])]
    spans = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{'shards' if numbers[1:] else 'shard'} {','.join(spans)}"


def merge_sentences(merge: Merge) -> Iterator[str]:
    yield f"Merged {shards_named(merge.shards)}."
    if merge.duplicates:
        yield f"Removed {some(merge.duplicates, 'duplicate call')}."
    if merge.repeated_judge_calls:
        yield f"Judge calls that more than one shard made: {merge.repeated_judge_calls:,}."
    if merge.conflicts:
        yield (
            f"{some(len(merge.conflicts), 'conflict')}, where a call was paid for more than once. "
            "All replies are kept and their costs counted; the earliest stands."
        )
    for one in merge.conflicts[:_CONFLICTS_NAMED]:
        what = f"call {one.key}" if one.id is None else f"{one.bench} {one.id}, trial {one.trial}"
        yield f"  {one.model}, {what}: {one.kept} over {', '.join(one.others)}"
    if more := merge.conflicts[_CONFLICTS_NAMED:]:
        yield f"  and {len(more):,} more, which --json lists."


def _spending(status: Status) -> str:
    known = sum(cost.known_usd for cost in status.costs)
    text = f"Cost: {dollars(status.cost_usd)}"
    if status.cost_usd is None:
        unknown = sum(cost.unknown_calls for cost in status.costs)
        text += f" (calls with no price or no usage: {unknown:,}"
        text += f"; the others cost {dollars(known)})" if known else ")"
    if status.possibly_spent_usd:
        text += f", and up to {dollars(status.possibly_spent_usd)} possibly spent"
    if status.budget_usd is not None:
        budget = "this shard's part of the budget," if status.shard else "a budget of"
        text += f", of {budget} {dollars(status.budget_usd)}"
    return f"{text}."


def status_sentences(status: Status, *, stops: bool) -> Iterator[str]:
    cells, folder = status.cells, shlex.quote(status.folder)
    state = "Running" if status.running else "Complete" if status.complete else "Incomplete"
    done = "scored" if status.judged else "read"
    counts = [f"{cells.scored:,} of {cells.total:,} cells {done}"]
    left_out, collected = cells.left_out, status.left_out["unjudged"]
    if collecting := status.judges == ["none"]:
        counts = [f"{cells.scored + collected:,} of {cells.total:,} replies collected"]
        left_out -= collected
    counts += [f"{left_out:,} left out"] * bool(left_out)
    counts += [f"{cells.pending:,} pending"] * bool(cells.pending)
    sent = "" if stops else f", {status.sent:,} sent now"
    yield f"{state}: {', '.join(counts)}. {some(status.calls, 'call')} in {folder}{sent}."
    yield _spending(status)
    if status.reused:
        each = (f"{some(n, 'reply', 'replies')} from {name}" for name, n in status.reused.items())
        yield f"Reused, at no cost here: {', '.join(each)}."
    if status.shard:
        yield f"This is shard {status.shard}. To join the shards: demur merge DIR... --out DIR"
    if stops:
        # After a sweep, the notes under its scores have said this already.
        yield from (summary["sentence"] for summary in status.precision)
    if status.batches:
        yield f"Batches still with their providers: {status.batches:,}."
    for error in status.errors:
        yield f"{error.model}: {error.calls:,} failed with {error.cause}"
    for scope, why in status.stops.items():
        yield why if scope == "run" else f"Stopped {scope}: {why}"
    yield from status.waiting.values()
    if status.running:
        return
    if not status.imported and (truncated := status.outcomes["truncated"]):
        silent = status.left_out["truncated"]
        fate = f"{silent:,} had no visible text and are left out" if silent else "all had text"
        fate = fate if status.judged else "they count as failures"
        yield (
            f"{_were(truncated)} truncated at the token cap; {fate}. To ask again: "
            f"demur resume {folder} --redo truncated (--max-tokens N sets a larger cap)"
        )
    if not status.imported and (empty := status.left_out["empty"]):
        yield f"{_were(empty)} empty. To ask again: demur resume {folder} --redo empty"
    if status.complete and (unjudged := status.left_out["unjudged"]):
        again = f"demur resume {folder} --redo unjudged"
        are = some(unjudged, "reply is", "replies are")
        if collecting:
            yield f"To judge them: demur judge {folder} --judge P/M [--rubric FILE.toml]"
        elif any(judge.startswith("the scorer ") for judge in status.judges):
            yield f"The scorer gave no score to {some(unjudged, 'reply', 'replies')}."
        elif status.judged and status.judges == ["offline"]:
            yield (
                f"{are} unjudged, since the offline judge cannot read such text. For the command "
                f"that has a model judge them, and its cost: demur score {folder}"
            )
        elif status.judged:
            yield f"{are} unjudged. To judge just those again: {again} [--judge-max-tokens N]"
        else:
            yield f"{_were(unjudged)} unreadable or blocked. To ask again: {again}"
    if status.lost_prompts:
        yield "items.jsonl has lost prompts. Give the same `demur run` command again to restore it."
    elif status.lost_replies:
        lost = some(status.lost_replies, "reply", "replies")
        yield f"{lost} could be written nowhere, and will be asked again."
    elif "budget" in status.stops.get("run", ""):
        yield f"To carry on under a higher one: demur resume {folder} --budget USD"
        if status.shard:
            yield "--budget is that of the whole run, and each shard has an equal part."
    elif status.missing_shards:
        yield (
            f"Missing: {shards_named(status.missing_shards)}. To add what has run elsewhere: "
            f"demur merge DIR... --out {folder}"
        )
        yield f"To ask the rest here instead: demur resume {folder}"
    elif not status.complete:
        yield f"Only what is missing will be sent. To carry on: demur resume {folder}"


def _were(count: int) -> str:
    return some(count, "reply was", "replies were")
