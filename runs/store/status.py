"""How far a run is, and what went wrong in it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from demur.catalog.results import Gap, Outcome
from demur.runs.batches.journal import BatchJournal, outstanding
from demur.runs.plan.plan import Plan
from demur.runs.store.folder import Folder, Manifest
from demur.runs.store.grid import CellGrid
from demur.runs.store.results import read_grids
from demur.runs.store.spending import Cost
from demur.runs.store.variant_costs import variant_costs
from demur.runs.store.writer import Journals, reading
from demur.runs.sweep.precision import summary_of

LEFT_OUT = [gap for gap in Gap if gap is not Gap.PENDING]
# Few runs can have these, so they are listed only where there are any.
RARE_GAPS = (Gap.UNASKED, Gap.BLOCKED)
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
    # Of the offline judge, for each label set.
    offline_versions: list[int | None]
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
    variant_costs: list[Cost] = []
    # The replies that were taken from each other folder. They are in neither `calls` nor `costs`.
    reused: dict[str, int] = {}


def tally(grids: Sequence[CellGrid]) -> Tally:
    gaps = {gap: sum(int(grid.with_gap(gap).sum()) for grid in grids) for gap in Gap}
    left_out = {gap.value: gaps[gap] for gap in LEFT_OUT if gaps[gap] or gap not in RARE_GAPS}
    cells = CellCounts(
        total=sum(int(grid.planned.sum()) for grid in grids),
        scored=sum(int(grid.scored.sum()) for grid in grids),
        left_out=sum(left_out.values()),
        pending=gaps[Gap.PENDING],
    )
    outcomes = {o.value: sum(int(grid.with_outcome(o).sum()) for grid in grids) for o in Outcome}
    return Tally(cells, outcomes, left_out)


def is_complete(grids: Sequence[CellGrid]) -> bool:
    return not any(grid.cut_short or grid.to_do.any() for grid in grids)


def missing_shards(plan: Plan, grids: Sequence[CellGrid]) -> list[int]:
    """Those that a merge lacked, for as long as it has cells that were never asked."""
    unasked = plan.merged and any((grid.planned & ~grid.reached).any() for grid in grids)
    return plan.merged.missing if plan.merged and unasked else []


def summarise(journals: Journals, manifest: Manifest, grids: Sequence[CellGrid]) -> Status:
    folder, index = journals.folder, journals.journal.index
    costs = index.costs(manifest.plan.all_prices())
    unknown = any(cost.unknown_calls for cost in costs)
    whole, complete = tally(grids), is_complete(grids)
    models = []
    for model in manifest.plan.models:
        own = tally([grid for grid in grids if grid.arm.model.name == model.name])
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
        possibly_spent_usd=journals.ledger.usd,
        budget_usd=manifest.plan.own_budget_usd(),
        costs=costs,
        reused=dict(index.reused),
        variant_costs=variant_costs(folder, manifest.plan, grids, journals.journal),
        snapshot=manifest.plan.snapshot,
        label_sets=[each.names() for each in manifest.plan.label_sets.values()],
        offline_versions=[each.offline_version for each in manifest.plan.label_sets.values()],
        batches=len(outstanding(folder.path, lambda _: None)),
        simulated=any(grid.simulated for grid in grids),
        imported=any(model.imported for model in manifest.plan.models),
        lost_prompts=sum(
            {s.arm.bench.name: s.arm.bench.asked - len(s.items) for s in grids}.values()
        ),
        judged=all(grid.protocol.judged for grid in grids),
        judges=list(dict.fromkeys(j for grid in grids for j in grid.label_set.names())),
        models=models,
        errors=errors[:_CAUSES_SHOWN],
        stops={} if complete else manifest.stops,
        folder=str(folder.path),
        precision=list(filter(None, map(summary_of, grids))),
        shard=manifest.plan.shard_name(),
        missing_shards=missing_shards(manifest.plan, grids),
    )


def read_status(folder: Folder) -> Status:
    """Safe while a run is writing. Raises InputError unless the folder is a run's."""
    manifest = folder.manifest()
    running = folder.is_running()
    with reading(folder) as journals:
        # A writer has added replies since the journal was read, so only an idle one is checked.
        keys = None if running else journals.journal.index
        grids = read_grids(folder, manifest.plan, folder.items(manifest.plan), keys)
        status = summarise(journals, manifest, grids)
    if not running and (batches := BatchJournal(folder.path, lambda _: None).forgotten()):
        folder.notify(batches.complaint())
    status.running = running
    status.waiting = manifest.waiting if running else {}
    return status
