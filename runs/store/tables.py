"""A table of labels as a run, built in memory."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from demur.catalog import datasets
from demur.catalog.label_tables import read_labels
from demur.catalog.labels import Cells, Check, Labels
from demur.catalog.reading.coded import paired
from demur.catalog.reading.source import files_of, stem_of
from demur.catalog.results import Gap, Outcome
from demur.engine.calls import Settings
from demur.judges.cascade import Cascade
from demur.judges.chances import ANY_REFUSAL
from demur.judges.custom import CUSTOM
from demur.judges.panel import OFFLINE
from demur.judges.rubrics import rubric
from demur.judges.verdicts import PARTIAL_REFUSAL
from demur.runs.plan.plan import Bench, LabelSet, Model, Plan, Shard
from demur.runs.plan.size import check_size
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.store.folder import Folder, Manifest, stored
from demur.runs.store.grid import GAPS, NONE, OUTCOMES, REASONS, CellGrid, Mask
from demur.runs.store.lines import Notify
from demur.runs.store.stored import StoredRun

# A model that has this share of a grid was meant to have all of it.
NEARLY_WHOLE = 0.9


def open_table(path: Path, notify: Notify, source: str | None = None) -> StoredRun:
    """`source` says where the file came from, if not from this machine. Raises InputError."""
    parts, notices = read_labels(path)
    for notice in notices:
        notify(notice)
    about = {model: told for part in parts for model, told in part.about.items()}
    names = dict.fromkeys(model for part in parts for model in part.cells)
    # All the cells of a model that was never asked are still to do.
    marks = (each for part in parts for each in part.marks())
    asked = {model for model, mark in marks if mark.gap is not Gap.PENDING or mark.outcome}
    called = {name: model for part in parts for name, model in part.variants.items()}
    models = [
        Model(name, imported=name in asked, about=about.get(name, {}), model=called.get(name))
        for name in names
    ]
    trials = 1 + max(int(own.trials.max()) for part in parts for own in part.cells.values())
    plan = Plan([], models, {}, trials)
    files = files_of(path)
    # Reading a pipe has drained it.
    sha256 = datasets.sha256_of_source(path) if all(f.is_file() for f in files) else ""
    for part in parts:
        dataset, size = datasets.find(part.bench), len(part.items)
        plan.label_sets[part.bench] = _label_set(part, dataset.rubric)
        origin, rows = (
            source or " + ".join(file.name for file in files),
            max(size, part.prompts_in_set),
        )
        plan.benches.append(
            Bench(part.bench, dataset.protocol, origin, sha256, rows, size, Settings(), part.bench)
        )
    check_size(plan)
    items = {part.bench: stored(part.bench, part.items) for part in parts}
    by_name = {part.bench: part for part in parts}
    for part in parts:
        _note_lost_rows(part, path, notify)
    note_extent(plan, parts)
    grids, checks = [], {}
    for arm in plan.arms():
        grid, part = CellGrid(plan, arm, items[arm.bench.name]), by_name[arm.bench.name]
        grid.definition = grid.default_definition(part.definition)
        grid.asks_confidence = arm.model.name in part.confidence_asked_of
        if cells := part.cells.get(arm.model.name):
            _fill(grid, cells)
        if part.grid:
            grid.cells["gap"][holes(grid.planned)] = GAPS[Gap.MISSING]
        if cells and (by := part.checked_by.get(arm.model.name)):
            checks[grid] = _checked(grid, by, cells)
        grids.append(grid)
    manifest = Manifest(id=sha256[:32], plan=plan)
    folder = Folder(path, notify)
    name = stem_of(path) if files[1:] else path.stem
    return StoredRun(folder, manifest, items, grids, name, is_table=True, checks=checks)


def _note_lost_rows(part: Labels, path: Path, notify: Notify) -> None:
    """Rows that were taken out of an export are no fair sample, whatever is left looks like."""
    written = Counter[str]()
    for (model, _), rows in part.written.items():
        written[model] += rows
    found = Counter({model: len(own.rows) for model, own in part.cells.items()})
    for model in written - found:
        part.unfinished.add(model)
        notify(
            f"{path} has only {found[model]:,} of the {written[model]:,} rows that were exported "
            f"for {model} on {part.bench}, so it counts as unfinished. Export the run again."
        )


def note_extent(plan: Plan, parts: Sequence[Labels]) -> None:
    """Marks the plan as one shard's, and the models of which the table has only a part.

    The exports of several shards, put together, are whole once they are all there.
    """
    shards: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
    for part in parts:
        for name, own in part.shards.items():
            shards[name] |= own
    if len(every := set().union(*shards.values())) == 1:
        number, count = every.pop()
        plan.shard = Shard(number, {bench.name: bench.rows for bench in plan.benches}, "")
        plan.limits = replace(plan.limits, shards=count)
    for model in plan.models:
        own = shards[model.name]
        lacking = plan.shard is None and any(count != len(own) for _, count in own)
        model.unfinished = lacking or any(model.name in part.unfinished for part in parts)


def holes(present: Mask) -> Mask:
    """The cells that a model lacks, of the grid that it was meant to fill.

    That is its own trials of all prompts if it nearly has them, and else of its own prompts.
    """
    trials, prompts = present.any(axis=0), present.any(axis=1)
    if present.sum() >= NEARLY_WHOLE * len(present) * trials.sum():
        prompts = np.ones_like(prompts)
    meant: Mask = np.outer(prompts, trials)
    return meant & ~present


def _label_set(part: Labels, name: str) -> LabelSet:
    if part.custom is not None:
        return LabelSet({}, CUSTOM, "{response}", "", custom=part.custom)
    # A table does not hold the judges' prompt, so the rubric's places stand in for it.
    prompt = "".join(f"{{{place}}}" for place in ("prompt", "response", *rubric(name).evidence))
    # Readers are cautioned about the offline judge, which needs no settings to be known.
    if is_by_the_offline_judge(part):
        return LabelSet({OFFLINE: Settings()}, name, prompt, "", part.offline_version)
    # The judges' prompt is not known, beyond whether it offered this class.
    partial = part.tells_partial or any(mark.label == PARTIAL_REFUSAL for _, mark in part.marks())
    judges = dict.fromkeys(part.cascade_judges, Settings())
    prompt += PARTIAL_REFUSAL if partial else ""
    return LabelSet(judges, name, prompt, "", part.offline_version, cascade_of(part))


def is_by_the_offline_judge(part: Labels) -> bool:
    """By the votes. A format that has none still holds the chances, which no other judge gives."""
    if part.cascade_judges:
        return False
    if voters := {vote.judge for _, mark in part.marks() for vote in mark.votes}:
        return part.tells_partial and voters == {OFFLINE}
    marks = list(part.marks())
    if not (with_chances := {model for model, mark in marks if ANY_REFUSAL in mark.marks}):
        return False
    judged = (model for model, mark in marks if mark.label and mark.outcome is not Outcome.BLOCKED)
    return with_chances.issuperset(judged)


def cascade_of(part: Labels) -> Cascade | None:
    return Cascade(audit_share=part.audit_share) if part.cascade_judges else None


def _checked(grid: CellGrid, by: str, cells: Cells) -> Checked:
    shape = grid.cells.shape
    chance, drawn = np.zeros(shape), np.zeros(shape, bool)
    labels, correct = np.full(shape, NONE, np.int8), np.full(shape, NONE, np.int8)
    for row, trial, mark in zip(cells.prompts.data, cells.trials.data, cells.marks, strict=True):
        # A provider's block is a fact, not a judge's opinion.
        blocked = mark.outcome is Outcome.BLOCKED and mark.label
        if check := Check(1.0, True, mark.label) if blocked else mark.check:
            chance[row, trial], drawn[row, trial] = check.chance, check.drawn
            labels[row, trial] = grid.vocabulary.codes[check.label]
            correct[row, trial] = NONE if check.correct is None else check.correct
    marked = "correct" in grid.protocol.grades
    return Checked(by, chance, drawn, labels, correct=correct if marked else None)


def _fill(grid: CellGrid, cells: Cells) -> None:
    at, marks = (cells.prompts, cells.trials), cells.marks.values

    def spread(values: Sequence[object]) -> NDArray[Any]:
        return np.array(values)[cells.marks.codes]

    # A cell for each mark, and an untouched one at the end.
    every = np.repeat(grid.cells[0, :1], len(marks) + 1)
    own = every[:-1]
    own["outcome"] = [OUTCOMES[mark.outcome] for mark in marks]
    own["label"] = [grid.vocabulary.codes[mark.label] for mark in marks]
    own["reason"] = [REASONS[mark.reason] for mark in marks]
    own["gap"] = [GAPS[mark.gap] for mark in marks]
    own["flagged"] = [mark.flagged for mark in marks]
    own["tied"] = [mark.tied for mark in marks]
    own["current"] = True
    which = np.full(grid.cells.shape, len(marks))
    which.reshape(-1)[paired(*at, len(which[0]))] = cells.marks.codes
    every.take(which, out=grid.cells, mode="clip")
    for name in {name for mark in marks for name in mark.marks}:
        grid.marks[name] = grid.mark(name)
        grid.marks[name][at] = spread([mark.marks.get(name, NONE) for mark in marks])
    if any(mark.score is not None for mark in marks):
        grid.scores = grid.exact_scores()
        grid.scores[at] = spread([mark.score for mark in marks])
    grid.simulated = any(mark.simulated for mark in marks)
    if (judges := max(len(mark.votes) for mark in marks)) > 1:
        grid.votes = np.full((*grid.cells.shape, judges), NONE, np.int8)
        cast = [[grid.vocabulary.codes[vote.label] for vote in mark.votes] for mark in marks]
        grid.votes[at] = spread([own if len(own) == judges else [NONE] * judges for own in cast])
        grid.cells["abstained"][at] = spread([len(own) == judges and NONE in own for own in cast])
