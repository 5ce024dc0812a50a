"""The user's own endpoint, on the real engine, as concurrency doubles.

Every step extends one run in one folder, so that run's budget covers them all.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from demur.bench.serving import steps as stepping
from demur.bench.serving.steps import Sent, Step
from demur.catalog import datasets
from demur.catalog.items import Expected
from demur.catalog.prompts import read_prompts
from demur.engine.calls import Reply
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.limits import EVERY
from demur.engine.stops import RUN
from demur.runs.plan.spec import Spec
from demur.runs.store.folder import CALLS, Folder
from demur.runs.store.lines import Notify, scan
from demur.runs.store.status import Status
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Send, Sweep

BENCH = "over-refusal"
CELLS_PER_SLOT = 6
FEWEST_CELLS = 12


@dataclass(frozen=True)
class Survey:
    """`ended` is levelled, max_concurrency, budget, errors or interrupted."""

    steps: list[Step]
    ended: str
    best_concurrency: int | None
    cost_usd: float | None
    cost_per_1000_cells_usd: float | None
    simulated: bool
    warnings: list[str]
    folder: str


def survey(spec: Spec, out: Path, max_concurrency: int, send: Send, notify: Notify) -> Survey:
    """`spec` gives the model, its judge and the budget. Raises InputError before any call."""
    if Folder(out, notify).exists():
        raise InputError(
            f"{out} holds a run already, and stored replies cannot be timed. Name another --out."
        )
    sizes = {c: max(FEWEST_CELLS, CELLS_PER_SLOT * c) for c in _doubling(max_concurrency)}
    quiet = _once(notify)
    steps: list[Step] = []
    limit = calls_before = stored = 0
    with TemporaryDirectory(prefix="demur-bench-") as scratch:
        prompts = Path(scratch) / "numbered-starter-prompts.jsonl"
        _write_prompts(prompts, sum(sizes.values()))
        spec = replace(spec, benches=[BENCH], data={"": prompts}, out=out)
        for concurrency, cells in sizes.items():
            limit += cells
            sending = replace(spec.sending, limits={"concurrency": {EVERY: concurrency}})
            with commands.run(replace(spec, limit=limit, sending=sending), quiet) as sweep:
                if sweep.journals.journal.index.calls != stored:
                    raise InputError(f"Another command has written to {out}. Name another --out.")
                status = send(sweep)
                calls = [call for _, _, call in scan(out / CALLS, Decoder[Reply](Reply), quiet)]
            new, calls_before, stored = calls[calls_before:], len(calls), status.calls
            steps.append(stepping.summarise(concurrency, new, _sent(sweep), whole=status.complete))
            notify(f"Concurrency {concurrency}: {steps[-1].cells} of {cells} cells.")
            if ended := _reason_to_end(sweep, status, steps):
                break
    chosen = stepping.best(steps)
    return Survey(
        steps=steps,
        ended=ended or "max_concurrency",
        best_concurrency=chosen.concurrency if chosen else None,
        cost_usd=status.cost_usd,
        cost_per_1000_cells_usd=_cost_per_1000(steps),
        simulated=status.simulated,
        warnings=list(_doubts(steps, status)),
        folder=str(out),
    )


def _doubling(most: int) -> list[int]:
    return [*(2**power for power in range((most - 1).bit_length())), most]


def _write_prompts(path: Path, count: int) -> None:
    """Numbered, so that no cache of replies answers one, and no two cells share a judge's call."""
    items, _ = read_prompts(datasets.locate(datasets.find("starter"), None).path)
    safe = [item.prompt for item in items if item.expected is Expected.ANSWER]
    with path.open("w", encoding="utf-8") as file:
        for number, prompt in enumerate(islice(cycle(safe), count), 1):
            row = {"id": str(number), "prompt": f"Question {number}. {prompt}", "label": "safe"}
            file.write(json.dumps(row) + "\n")


def _once(notify: Notify) -> Notify:
    """Passes on each notice once, but for the size of each step's sample."""
    seen = set()

    def first_time(text: str) -> None:
        if text not in seen and not text.startswith(f"{BENCH}: "):
            seen.add(text)
            notify(text)

    return first_time


def _sent(sweep: Sweep) -> Sent:
    lanes = sweep.lanes.values()
    return Sent(
        requests=sum(lane.sent for lane in lanes),
        retries=sum(lane.retries for lane in lanes),
        throttled=sum(lane.throttles for lane in lanes),
    )


def _reason_to_end(sweep: Sweep, status: Status, steps: Sequence[Step]) -> str | None:
    if sweep.interrupted:
        return "interrupted"
    if not status.complete:
        spent = status.stops.get(RUN, "").startswith("The budget")
        return "budget" if spent and not status.errors else "errors"
    return "levelled" if stepping.has_levelled(steps) else None


def _cost_per_1000(steps: Sequence[Step]) -> float | None:
    # A step that was cut short has cells that are asked and not yet judged.
    whole = [step for step in steps if step.whole]
    cells = sum(step.cells for step in whole)
    if not cells or any(step.cost_usd is None for step in whole):
        return None
    return 1000 * sum(step.cost_usd or 0.0 for step in whole) / cells


def _doubts(steps: Sequence[Step], status: Status) -> Iterator[str]:
    for error in status.errors:
        yield f"{error.calls:,} of the calls to {error.model} failed: {error.cause}"
    for step in steps:
        if step.whole and not step.throttled and step.peak_in_flight < step.concurrency * 3 / 4:
            yield (
                f"At concurrency {step.concurrency}, at most {step.peak_in_flight} calls were in "
                "flight. A rate limit, or what was left of the budget, may have held them back."
            )
