"""The user's own endpoint, on the real engine, as concurrency doubles.

Every step extends one run in one folder, so that run's budget covers them all.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from demur.bench.serving import steps as stepping
from demur.bench.serving.steps import Sent, Step
from demur.bench.serving.stopwatch import Stopwatch
from demur.bench.serving.workload import marked, read_rows
from demur.catalog.items import Item
from demur.engine.calls import Outcome, Reply, Role, digest
from demur.engine.codec import Decoder
from demur.engine.errors import InputError
from demur.engine.limits import EVERY
from demur.engine.stops import RUN
from demur.runs.plan.spec import Given, Spec
from demur.runs.store.folder import CALLS, Folder
from demur.runs.store.lines import Notify, scan
from demur.runs.store.status import Status
from demur.runs.sweep import commands
from demur.runs.sweep.sweep import Send, Sweep

BENCH = "over-refusal"
CELLS_PER_SLOT = 6
FEWEST_CELLS = 12
# Above this share of a core, a piece of a stream may wait to be read.
_BUSY = 0.8


@dataclass(frozen=True)
class Workload:
    """With `levels`, the steps end once the rate has stopped rising."""

    concurrencies: Sequence[int]
    levels: bool = False
    fewest_cells: int = FEWEST_CELLS
    data: Path | None = None
    bounds_ms: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    """`ended` is levelled, max_concurrency, budget, errors or interrupted."""

    model: str
    steps: list[Step]
    ended: str
    best_concurrency: int | None
    bounds_ms: dict[str, float]
    best_goodput_concurrency: int | None
    cost_usd: float | None
    cost_per_1000_cells_usd: float | None
    simulated: bool
    warnings: list[str]
    folder: str


def survey(spec: Spec, load: Workload, out: Path, send: Send, notify: Notify) -> Survey:
    """`spec` gives the model, its judge and the budget. Raises InputError before any call."""
    if Folder(out, notify).exists():
        raise InputError(
            f"{out} holds a run already, and stored replies cannot be timed. Name another --out."
        )
    [(model, settings)] = spec.models.items()
    sizes = {c: max(load.fewest_cells, CELLS_PER_SLOT * c) for c in load.concurrencies}
    rows = read_rows(load.data, settings.system, max(sizes.values()), notify)
    quiet = _once(notify)
    steps: list[Step] = []
    items: list[Item] = []
    doubts: list[str] = []
    billed: Counter[str] = Counter()
    calls_before = stored = 0
    for concurrency, cells, warms_up in _stages(sizes):
        items += marked(rows, cells)
        given = Given(items, "marked prompts", digest([item.id for item in items], 32))
        limits = spec.sending.limits | {"concurrency": {EVERY: concurrency}}
        sending = replace(spec.sending, limits=limits)
        own = replace(spec, benches=[BENCH], given={BENCH: given}, out=out, sending=sending)
        with commands.run(own, quiet) as sweep:
            if sweep.journals.journal.index.calls != stored:
                raise InputError(f"Another command has written to {out}. Name another --out.")
            sweep.around = (watch := Stopwatch()).around
            sweep.billed = billed
            status = send(sweep)
            calls = [call for _, _, call in scan(out / CALLS, Decoder[Reply](Reply), quiet)]
        sent, calls_before, stored = _sent(sweep, calls[calls_before:]), len(calls), status.calls
        billed.update(reply.model for reply in sent.replies if reply.outcome is not Outcome.ERROR)
        if warms_up and not _reason_to_end(sweep, status, ()):
            continue
        whole = status.complete and not warms_up
        step = stepping.summarise(concurrency, watch, sent, load.bounds_ms, whole=whole)
        steps.append(step)
        doubts += _doubts(step, watch)
        notify(f"Concurrency {concurrency}: {step.cells} of {cells} cells.")
        if ended := _reason_to_end(sweep, status, steps if load.levels else ()):
            break
    fastest, most_good = stepping.best(steps), stepping.best(steps, "goodput_per_s")
    errors = [f"{e.calls:,} of the calls to {e.model} failed: {e.cause}" for e in status.errors]
    return Survey(
        model=model,
        steps=steps,
        ended=ended or "max_concurrency",
        best_concurrency=fastest.concurrency if fastest else None,
        bounds_ms=dict(load.bounds_ms),
        best_goodput_concurrency=most_good.concurrency if most_good else None,
        cost_usd=status.cost_usd,
        cost_per_1000_cells_usd=_cost_per_1000(steps),
        simulated=status.simulated,
        warnings=[*errors, *dict.fromkeys(doubts)],
        folder=str(out),
    )


def doubling(most: int) -> list[int]:
    return [*(2**power for power in range((most - 1).bit_length())), most]


def _stages(sizes: Mapping[int, int]) -> Iterator[tuple[int, int, bool]]:
    """Each concurrency, its cells, and whether they only warm up.

    The first call may have to load the model. Under a budget a model has one more call in flight
    for each bill that it has shown, so a step can start at full width only after that many.
    """
    made = 0
    for concurrency, cells in sizes.items():
        if lacking := max(0, concurrency - made):
            yield concurrency, lacking, True
        yield concurrency, cells, False
        made += lacking + cells


def _once(notify: Notify) -> Notify:
    seen = set()

    def first_time(text: str) -> None:
        if text not in seen:
            seen.add(text)
            notify(text)

    return first_time


def _sent(sweep: Sweep, replies: Sequence[Reply]) -> Sent:
    lanes = sweep.lanes.values()
    return Sent(
        requests=sum(lane.sent for lane in lanes),
        retries=sum(lane.retries for lane in lanes),
        throttled=sum(lane.throttles for lane in lanes),
        replies=replies,
    )


def _reason_to_end(sweep: Sweep, status: Status, steps: Sequence[Step]) -> str | None:
    if sweep.interrupted:
        return "interrupted"
    # A step's last reply can stop the model too, as by costing more than was set aside.
    if (stops := sweep.stored().manifest.stops) or not status.complete:
        spent = stops.get(RUN, "").startswith("The budget")
        return "budget" if spent and not status.errors else "errors"
    return "levelled" if stepping.has_levelled(steps) else None


def _cost_per_1000(steps: Sequence[Step]) -> float | None:
    whole = [step for step in steps if step.whole]
    cells = sum(step.cells for step in whole)
    if not cells or any(step.cost_usd is None for step in whole):
        return None
    return 1000 * sum(step.cost_usd or 0.0 for step in whole) / cells


def _doubts(step: Step, watch: Stopwatch) -> Iterator[str]:
    """Why a figure is missing, or may not be the server's own."""
    at = f"At concurrency {step.concurrency},"
    asked = [call for call in watch.calls.values() if call.role is Role.TARGET]
    served = [call for call in asked if call.served]
    streamed = [call for call in served if call.ttft_s is not None]
    if served and not streamed:
        yield "No tokens were streamed, so there is no time to the first token or between tokens."
    elif len(streamed) < len(served):
        yield "Some replies streamed no token. They are left out of the times of tokens."
    elif any(call.first_answer_s is None for call in streamed):
        yield "Some replies ended while thinking, so have no answer to time. Raise --max-tokens."
    if any(call.usage is None for call in served):
        yield "The server did not count its tokens, so figures that need the count are missing."
    elif streamed and step.inter_token_p50_ms is None and not step.failed:
        yield "Replies came in one piece, or with hidden tokens, so no time between tokens is seen."
    if any(call.role is Role.TARGET for call in watch.asked_again):
        yield f"{at} replies were asked for again with more room. --max-tokens prevents that."
    if empty := sum(call.outcome is Outcome.EMPTY for call in asked):
        yield f"{at} {empty:,} of the replies were empty. They count as failed."
    if step.blocked:
        yield "Some calls were blocked by the provider. They are not timed, and are no goodput."
    if step.whole and not step.throttled and step.peak_in_flight < step.concurrency * 3 / 4:
        yield (
            f"{at} at most {step.peak_in_flight} calls were in flight. "
            "A rate limit, or what was left of the budget, may have held them back."
        )
    duration_s = len(served) / step.calls_per_s if step.calls_per_s else 0
    if duration_s > 1 and watch.cpu_s > _BUSY * duration_s:
        yield f"{at} demur itself kept a core busy, so the server may be faster than it seems."
