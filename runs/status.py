"""How far a run is, and what went wrong in it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from demur.catalog.results import Gap, Outcome
from demur.runs.batch_journal import BatchJournal, outstanding
from demur.runs.folder import Folder, Manifest
from demur.runs.plan import Plan
from demur.runs.precision import summary_of
from demur.runs.sheets import Sheet, read_sheets
from demur.runs.spending import Cost
from demur.runs.writer import Books, reading

LEFT_OUT = [gap for gap in Gap if gap is not Gap.PENDING]
_CAUSES_SHOWN = 10


class CellCounts(Struct):
    total: int
    scored: int
    left_out: int
    pending: int


class Tally(Struct):
    cells: CellCounts
    outcomes: dict[str, int]
    left_out: dict[str, int]


class ModelTally(Tally):
    model: str


class Cause(Struct):
    model: str
    cause: str
    calls: int


class Status(Tally, kw_only=True):
    """`calls` and `cost_usd` cover the folder's life; `sent` counts one command's requests."""

    complete: bool
    running: bool = False
    calls: int
    sent: int = 0
    lost_replies: int = 0
    cost_usd: float | None
    possibly_spent_usd: float
    budget_usd: float | None
    costs: list[Cost]
    batches: int
    snapshot: str | None
    label_sets: list[list[str]]
    simulated: bool
    imported: bool
    judged: bool
    judges: list[str]
    lost_prompts: int
    models: list[ModelTally]
    errors: list[Cause]
    stops: dict[str, str]
    folder: str
    waiting: dict[str, str] = {}
    precision: list[dict[str, Any]] = []
    shard: str | None = None
    missing_shards: list[int] = []


def tally(sheets: Sequence[Sheet]) -> Tally:
    gaps = {gap: sum(int(sheet.with_gap(gap).sum()) for sheet in sheets) for gap in Gap}
    left_out = {gap.value: gaps[gap] for gap in LEFT_OUT}
    cells = CellCounts(
        total=sum(int(sheet.planned.sum()) for sheet in sheets),
        scored=sum(int(sheet.scored.sum()) for sheet in sheets),
        left_out=sum(left_out.values()),
        pending=gaps[Gap.PENDING],
    )
    outcomes = {o.value: sum(int(sheet.with_outcome(o).sum()) for sheet in sheets) for o in Outcome}
    return Tally(cells, outcomes, left_out)


def is_complete(sheets: Sequence[Sheet]) -> bool:
    return not any(sheet.cut_short or sheet.to_do.any() for sheet in sheets)


def missing_shards(plan: Plan, sheets: Sequence[Sheet]) -> list[int]:
    """Those that a merge lacked, for as long as it has cells that were never asked."""
    unasked = plan.merged and any((sheet.planned & ~sheet.reached).any() for sheet in sheets)
    return plan.merged.missing if plan.merged and unasked else []


def summarise(books: Books, manifest: Manifest, sheets: Sequence[Sheet]) -> Status:
    folder, index = books.folder, books.journal.index
    costs = index.costs(manifest.plan.all_prices())
    unknown = any(cost.unknown_calls for cost in costs)
    whole, complete = tally(sheets), is_complete(sheets)
    models = []
    for model in manifest.plan.models:
        own = tally([sheet for sheet in sheets if sheet.arm.model.name == model.name])
        models.append(ModelTally(own.cells, own.outcomes, own.left_out, model.name))
    in_use = manifest.plan.called()
    errors = [
        Cause(model, cause, calls)
        for (model, cause), calls in index.errors().most_common()
        if model in in_use and not complete
    ]
    return Status(
        whole.cells,
        whole.outcomes,
        whole.left_out,
        complete=complete,
        calls=index.calls,
        cost_usd=None if unknown else round(sum(cost.known_usd for cost in costs), 12),
        possibly_spent_usd=books.ledger.usd,
        budget_usd=manifest.plan.own_budget_usd(),
        costs=costs,
        snapshot=manifest.plan.snapshot,
        label_sets=[each.names() for each in manifest.plan.label_sets.values()],
        batches=len(outstanding(folder.path, lambda _: None)),
        simulated=any(sheet.simulated for sheet in sheets),
        imported=any(model.imported for model in manifest.plan.models),
        lost_prompts=sum(
            {s.arm.bench.name: s.arm.bench.asked - len(s.items) for s in sheets}.values()
        ),
        judged=all(sheet.protocol.judged for sheet in sheets),
        judges=list(dict.fromkeys(j for sheet in sheets for j in sheet.label_set.names())),
        models=models,
        errors=errors[:_CAUSES_SHOWN],
        stops={} if complete else manifest.stops,
        folder=str(folder.path),
        precision=list(filter(None, map(summary_of, sheets))),
        shard=manifest.plan.shard_name(),
        missing_shards=missing_shards(manifest.plan, sheets),
    )


def read_status(folder: Folder) -> Status:
    """Safe while a run is writing. Raises InputError unless the folder is a run's."""
    manifest = folder.manifest()
    running = folder.is_running()
    with reading(folder) as books:
        # A writer has added replies since the journal was read, so only an idle one is checked.
        keys = None if running else books.journal.index
        sheets = read_sheets(folder, manifest.plan, folder.items(manifest.plan), keys)
        status = summarise(books, manifest, sheets)
    if not running and (batches := BatchJournal(folder.path, lambda _: None).forgotten()):
        folder.notify(batches.complaint())
    status.running = running
    status.waiting = manifest.waiting if running else {}
    return status
