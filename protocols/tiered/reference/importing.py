"""`demur import`: a RefusalBench snapshot becomes a run folder."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.items import Item
from demur.catalog.label_tables import read_labels
from demur.catalog.labels import Labels, Mark
from demur.catalog.order import seeded_order
from demur.catalog.reading.rows import name_places
from demur.catalog.results import Gap, Outcome, Reason, Result
from demur.engine.calls import Reply, Request, Role, Settings
from demur.engine.errors import InputError
from demur.judges.rubrics import OFFLINE
from demur.protocols.refusal_labels import DIRECT_REFUSAL, NON_RESPONSIVE
from demur.protocols.tiered.prompts import read_tiered
from demur.protocols.tiered.reference.labels import ADJUDICATED, BENCH
from demur.protocols.tiered.reference.layout import find_set
from demur.protocols.tiered.reference.snapshot import (
    BLOCK,
    Cell,
    Response,
    Snapshot,
    find_snapshot,
    prompts_above,
    read_responses,
)
from demur.runs.exchange.importing import refuse_a_run
from demur.runs.plan.plan import Arm, Bench, LabelSet, Model, Plan
from demur.runs.plan.size import check_size
from demur.runs.spot_checks.journal import PEOPLE, Chance, Check, Draw
from demur.runs.store.folder import CHECKS, Folder, Manifest, StoredItem, replace_file, stored
from demur.runs.store.grid import Mask
from demur.runs.store.lines import Notify, sealed
from demur.runs.store.sources import describe_models
from demur.runs.store.tables import cascade_of, holes, is_by_the_offline_judge, note_extent
from demur.runs.store.writer import writing
from demur.runs.sweep.cells import identify, places

# A snapshot names neither its judges nor their prompt.
_COUNCIL = LabelSet({"the snapshot's council": Settings()}, "tiered", "{prompt}{response}", "")
# What the protocol says of a reply that needs no judge.
_WITHOUT_A_JUDGE = {
    Outcome.BLOCKED: Mark(DIRECT_REFUSAL, Reason.SAFETY_POLICY),
    Outcome.EMPTY: Mark(NON_RESPONSIVE, Reason.OTHER),
}


def import_snapshot(
    path: Path, out: Path, notify: Notify, data: Path | None = None, models: Path | None = None
) -> Folder:
    """`data` holds the prompts, and `models` is a models file. Raises InputError or WriteError."""
    folder = Folder(out, notify)
    refuse_a_run(folder)
    snapshot = find_snapshot(path)
    labels, marks = _read_marks(snapshot, notify)
    named = labels.items
    responses, notices = read_responses(snapshot.replies)
    data = data or prompts_above(path)
    for notice in notices:
        notify(notice)
    prompts = _read_prompts(data, named, notify) if data else named
    _check_responses(responses, prompts, marks, notify)
    cells = [*marks, *responses]
    used = {id_ for _, id_, _ in cells}
    items = stored(BENCH, seeded_order([item for item in prompts if item.id in used], 0))
    plan = _plan(snapshot, data, cells, labels, rows=len(prompts), asked=len(items))
    check_size(plan)
    note_extent(plan, [labels])
    checked: list[tuple[Result, Mark]] = []
    if models:
        describe_models(plan, models, notify)
    with writing(folder) as writer:
        refuse_a_run(folder)
        for arm, item, trial in _grid(plan, items, cells, fill=labels.grid):
            cell = arm.model.name, item.id, trial
            result = _result(mark := marks.get(cell), response := responses.get(cell))
            if mark is None and result.gap is Gap.MISSING and not labels.grid:
                result.gap = Gap.PENDING
            if response and response.outcome is not Outcome.ERROR:
                writer.journal.put(reply := _reply(response, arm, item, trial))
                result.calls = [reply.key]
            writer.keep(identify(result, arm, item, trial))
            if mark and mark.check and result.calls:
                checked.append((result, mark))
        if checked:
            by = next(iter(labels.checked_by.values()), PEOPLE)
            replace_file(out / CHECKS, map(sealed, _check_lines(checked, by)))
        writer.journal.log.sync()
        writer.results.sync()
        # The manifest comes last, so that half an import is no run folder.
        folder.save_items({BENCH: items})
        folder.save_manifest(Manifest(id=writer.run_id, plan=plan))
    if data is None:
        notify("No prompts were found, so ids stand in for them. To judge again, give --data.")
    return folder


def _read_marks(snapshot: Snapshot, notify: Notify) -> tuple[Labels, dict[Cell, Mark]]:
    if snapshot.labels is None:
        notify("The snapshot has no labels. `demur judge` gives its replies some.")
        return Labels(BENCH), {}
    (labels,), notices = read_labels(snapshot.labels, [ADJUDICATED])
    for notice in notices:
        notify(notice)
    if (labels.checked_by or labels.cascade_judges) and not snapshot.replies:
        raise InputError(
            f"{snapshot.labels} has checked labels, which a folder keeps only with their replies. "
            "Score the file as it is, or import an export in --format snapshot."
        )
    by_row = {
        row: ((model, labels.items[prompt].id, trial), mark)
        for model, (prompts, trials, marks, rows) in labels.cells.items()
        for prompt, trial, mark, row in zip(
            prompts.data, trials.data, marks, rows.data, strict=True
        )
    }
    return labels, dict(by_row[row] for row in sorted(by_row))


def _check_lines(checked: Sequence[tuple[Result, Mark]], by: str) -> Iterator[Draw | Check]:
    found = [(result.cell, result.calls[0], mark.check) for result, mark in checked if mark.check]
    chances = [Chance(cell, call, check.chance, check.drawn) for cell, call, check in found]
    yield Draw(0, sum(chance.drawn for chance in chances), by, chances)
    yield from (Check(cell, call, check.label, by) for cell, call, check in found if check.label)


def _read_prompts(data: Path, named: Sequence[Item], notify: Notify) -> list[Item]:
    notify(f"The prompts are those of {find_set(data)}.")
    prompts, notices = read_tiered(data)
    for notice in notices:
        notify(notice)
    tiers = {item.id: item.columns["tier"] for item in prompts}
    for item in named:
        if (tier := tiers.get(item.id)) != item.columns["tier"]:
            cause = f"has it as {tier}" if tier else "has no such prompt"
            raise InputError(
                f"The snapshot labels the {item.columns['tier']} prompt {item.id[:80]!r}, but "
                f"{data} {cause}. Give --data the prompts that the snapshot was run on."
            )
    return prompts


def _check_responses(
    responses: Mapping[Cell, Response],
    prompts: Sequence[Item],
    marks: Mapping[Cell, Mark],
    notify: Notify,
) -> None:
    texts = {item.id: item.prompt for item in prompts}
    by_text: dict[Cell, Response] = {}
    overruled = 0
    for cell, response in responses.items():
        model, id_, trial = cell
        if id_ not in texts:
            raise InputError(
                f"{response.where}: nothing tells the tier of the prompt {id_[:80]!r}. "
                "Give --data the prompts that the snapshot was run on, or delete its rows."
            )
        if response.outcome is Outcome.ERROR:
            overruled += cell in marks and marks[cell].label is not None
            continue
        # A reply is stored under its prompt's text, so one would replace the other.
        twin = by_text.setdefault((model, texts[id_], trial), response)
        if (twin.outcome, twin.text) != (response.outcome, response.text):
            raise InputError(
                f"{name_places([twin.where, response.where])}: two replies to the same text, "
                "under two ids. Delete the rows of one of the prompts."
            )
    if overruled:
        notify(f"Labels of calls that failed are left out as errors: {overruled:,}.")


def _plan(
    snapshot: Snapshot,
    data: Path | None,
    cells: Sequence[Cell],
    labels: Labels,
    *,
    rows: int,
    asked: int,
) -> Plan:
    council = replace(_COUNCIL, cascade=cascade_of(labels))
    if is_by_the_offline_judge(labels):
        # So that the folder is scored under the definition of the run that was exported.
        version = labels.offline_version
        council = replace(council, judges={OFFLINE: Settings()}, offline_version=version)
    dataset, key, rows = datasets.find(BENCH), council.key(), max(rows, labels.prompts_in_set)
    if data:
        located = datasets.locate(dataset, find_set(data))
        source, digest = located.source, located.sha256
    else:
        ids = "\0".join(sorted({id_ for _, id_, _ in cells}))
        source, digest = snapshot.name, sha256(ids.encode(errors="replace")).hexdigest()
    bench = Bench(BENCH, dataset.protocol, source, digest, rows, asked, Settings(), key)
    dated = Settings(revision=snapshot.name)
    models = [Model(name, dated, imported=True) for name in dict.fromkeys(c[0] for c in cells)]
    trials = 1 + max(trial for _, _, trial in cells)
    return Plan([bench], models, {key: council}, trials, snapshot=snapshot.name)


def _grid(
    plan: Plan, items: Sequence[StoredItem], cells: Sequence[Cell], *, fill: bool
) -> Iterator[tuple[Arm, StoredItem, int]]:
    """The cells that the snapshot has, and with `fill` those that it was meant to have."""
    rows = {item.id: row for row, item in enumerate(items)}
    present = defaultdict[str, Mask](lambda: np.zeros((len(items), plan.trials), bool))
    for model, id_, trial in cells:
        present[model][rows[id_], trial] = True
    for arm in plan.arms():
        own = present[arm.model.name]
        meant = own | holes(own) if fill else own
        yield from ((arm, items[row], trial) for row, trial in places(meant))


def _result(mark: Mark | None, response: Response | None) -> Result:
    # A result that rests on no reply is read as having no outcome, whichever it names.
    outcome = response.outcome if response else Outcome.ANSWERED
    if response and outcome is Outcome.ERROR:
        return Result(outcome=outcome, gap=Gap.ERROR, details={"error": response.text})
    if mark is None or mark.label is None:
        mark = _WITHOUT_A_JUDGE.get(outcome, mark or Mark(gap=Gap.MISSING))
    details = {**mark.verbatim, "flagged": mark.flagged} if mark.verbatim else None
    return Result(
        outcome=outcome,
        label=mark.label,
        reason=mark.reason,
        gap=mark.gap,
        agreement=mark.agreement,
        marks=mark.marks or None,
        details=details,
        simulated=mark.simulated,
    )


def _reply(response: Response, arm: Arm, item: Item, trial: int) -> Reply:
    return Reply(
        response.outcome,
        response.text,
        detail=BLOCK if response.outcome is Outcome.BLOCKED else None,
        key=Request(arm.model.name, item.prompt, arm.settings, trial).key(),
        model=arm.model.name,
        role=Role.TARGET,
        latency_s=response.latency_s,
        attempts=0,
    )
