"""`demur judge`: a sweep that labels replies and asks no model under test."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from demur.catalog import datasets
from demur.catalog.reading.source import files_of, is_plain, stem_of
from demur.engine.errors import InputError
from demur.runs.exchange.replies import read_replies, refuse_bare_labels, store_replies
from demur.runs.plan import planning
from demur.runs.plan.plan import Plan, RedoKind
from demur.runs.plan.send_options import SendOptions
from demur.runs.plan.spec import DEFAULT_ROOT, Judging, check_judging
from demur.runs.plan.unsent import refuse_another_reading
from demur.runs.shards import sharding
from demur.runs.store.folder import (
    ALL_ITEMS,
    CALLS,
    ITEMS,
    MANIFEST,
    RESULTS,
    SPEND,
    Folder,
    replace_file,
)
from demur.runs.store.lines import Notify
from demur.runs.store.stored import open_run
from demur.runs.store.writer import writing
from demur.runs.sweep.commands import add_rounds, describe
from demur.runs.sweep.preflight import ask_consent, check_access, lookalike
from demur.runs.sweep.sweep import Sweep


@contextmanager
def judge(
    source: Path,
    judging: Judging,
    sending: SendOptions,
    notify: Notify,
    *,
    out: Path | None = None,
    redoing: Collection[RedoKind] = (),
) -> Iterator[Sweep]:
    """`source` is a run folder, which `out` copies first, or a file of prompts and responses."""
    check_judging(judging)
    if set(redoing) - {RedoKind.UNJUDGED}:
        raise InputError("`demur judge` asks no model under test. Use `demur resume --redo`.")
    origin = Folder(source, notify)
    if not is_plain(source) and (
        runs := [f for f in files_of(source) if Folder(f, notify).exists()]
    ):
        raise InputError(f"{runs[0]} is a run folder. Judge it by itself, and without --map.")
    # --redo unjudged keeps the folder's judges, unless the command names others.
    same_judges = bool(redoing) and origin.exists() and not (judging.judges or judging.rubric)
    replies = None
    if origin.exists():
        folder = Folder(out or source, notify)
        if folder.exists() and folder.manifest().id != origin.manifest().id:
            raise InputError(f"{folder.path} holds another run. Name another --out.")
        if folder.exists() and not _is_whole_copy(origin, folder):
            raise InputError(
                f"{source} has changed since it was copied to {folder.path}. Name another --out, "
                f"or carry on with the copy as it is: demur judge {folder.path}"
            )
        refuse_bare_labels(origin)
        plan = origin.manifest().plan
    else:
        folder = Folder(out or DEFAULT_ROOT / stem_of(source), notify)
        if folder.exists() and not all(m.imported for m in folder.manifest().plan.models):
            raise InputError(f"{folder.path} holds another run. Name another --out.")
        plan, items, replies = read_replies(source, judging, notify)
        if folder.exists():
            refuse_another_reading(folder, plan, items, "judge")
    _seat(plan, None if same_judges else judging, sending)
    for bench in () if same_judges else plan.benches:
        if (label_set := plan.label_sets[bench.label_set]).custom is not None:
            asked = (origin.items(plan) if replies is None else items)[bench.name]
            planning.check_items(label_set, asked, notify)
    with ExitStack() as stack:
        if sending.dry_run:
            # Replies from a file are stored before they can be counted, so this works on a copy.
            scratch = Folder(Path(stack.enter_context(TemporaryDirectory())), notify)
            if folder.exists():
                _copy(folder, scratch)
            folder = scratch
        if not folder.exists():
            check_access(plan, sending, plan.judges())
            if replies is None:
                _copy(origin, folder)
        writer = stack.enter_context(writing(folder))
        if replies is None:
            plan = folder.manifest().plan
            items = folder.items(plan)
            _seat(plan, None if same_judges else judging, sending)
        if writer.manifest:
            models = plan.models
            planning.carry_over(writer.manifest.plan, plan, redoing, notify)
            plan.models = models
            sending.apply(plan)
            ask_consent(lookalike(writer.manifest.plan, plan, (), writer.journal), sending, notify)
        if replies is not None:
            store_replies(writer, plan, items, replies)
            del replies  # and with them the scratch file of a large table
        if not same_judges:
            describe(plan, judging, notify)
        sweep = Sweep(writer, plan, items, sending, asking=False)
        if origin.exists() and not same_judges:
            # A newer offline judge could send a cascade's settled replies to judges that are paid.
            sweep.update_judge(wanted=judging.cascade is None or sending.yes)
        add_rounds(sweep, redoing, {}, judging.allowance(), notify)
        yield sweep


def _seat(plan: Plan, judging: Judging | None, sending: SendOptions) -> None:
    for bench in plan.benches:
        before = plan.label_sets.get(bench.label_set)
        stored = (before.custom or before.rubric) if before else datasets.fallback().rubric
        if judging is not None:
            label_set = planning.label_set_of(judging, judging.rubric or stored, bench.data_sha256)
            bench.label_set = planning.add_label_set(plan, label_set)
    sending.apply(plan)
    sharding.check_plan(plan)


def _is_whole_copy(origin: Folder, folder: Folder) -> bool:
    if origin.path.samefile(folder.path):
        return True
    theirs, ours = (open_run(each.path, each.notify).grids for each in (origin, folder))
    return len(theirs) == len(ours) and all(
        (a.arm.key, a.items) == (b.arm.key, b.items)
        and np.array_equal(a.cells["outcome"], b.cells["outcome"])
        for a, b in zip(theirs, ours, strict=True)
    )


def _copy(origin: Folder, folder: Folder) -> None:
    # Results are copied before calls, so that each rests on a copied reply even during a run,
    # and the manifest last, so that half a copy is no run folder.
    with writing(folder):
        for name in (ITEMS, ALL_ITEMS, RESULTS, CALLS, SPEND, MANIFEST):
            if (origin.path / name).exists():
                with (origin.path / name).open("rb") as file:
                    replace_file(folder.path / name, file)
