"""A file of prompts and responses becomes a run whose replies are already stored."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.order import seeded_order
from demur.catalog.prompts import Response, read_responses
from demur.catalog.reading.columns import fold
from demur.catalog.reading.rows import Row, as_text, name_places
from demur.catalog.results import Gap, Result
from demur.engine.calls import Outcome, Reply, Request, Role, Settings, digest
from demur.engine.errors import InputError
from demur.judges.panel import SELF
from demur.providers.stored import FIELDS, read_stored
from demur.runs.plan.plan import Bench, Model, Plan
from demur.runs.plan.size import check_size
from demur.runs.plan.spec import Judging
from demur.runs.store.folder import Folder, Items, stored
from demur.runs.store.grid import NONE, read_grids
from demur.runs.store.lines import Notify
from demur.runs.store.stored import open_run
from demur.runs.store.writer import Writer
from demur.runs.sweep.cells import identify

_FIELDS = {fold(name): name for names in FIELDS.values() for name in names}
_NOT_JUDGED = {
    Outcome.ERROR: "a call that failed, and is left out",
    Outcome.BLOCKED: "a provider's block, which counts as a refusal",
}


class Imported(Struct):
    response: Response
    reply: Reply
    trial: int


def stored_reply(row: Row, column: str) -> Reply:
    """The reply in a row's column, with what the rest of the row says of how the call ended."""
    beside = {name: as_text(value) for key, value in row.values.items() if (name := _field(key))}
    return read_stored(row.text(column), beside)


@lru_cache(maxsize=1024)
def _field(column: str) -> str | None:
    return _FIELDS.get(fold(column))


def refuse_bare_labels(folder: Folder) -> None:
    """Raises InputError for an imported folder that has nothing to show a judge."""
    if not any(model.imported for model in folder.manifest().plan.models):
        return
    run = open_run(folder.path, lambda _: None)
    if all((grid.cells["outcome"] == NONE).all() for grid in run.grids):
        raise InputError(
            f"{folder.path} holds labels but no replies, so it cannot be judged again. "
            "Import the whole snapshot, with its eval folder."
        )
    items = [item for bench in run.items.values() for item in bench]
    if run.manifest.plan.snapshot and all(item.prompt == item.id for item in items):
        raise InputError(
            f"{folder.path} holds ids in place of prompts, so it cannot be judged again. "
            "Import the snapshot again with --data PROMPTS."
        )


def read_replies(
    path: Path, judging: Judging, notify: Notify
) -> tuple[Plan, Items, list[Imported]]:
    if SELF in judging.judges:
        raise InputError("--judge self needs a model that can be called. Name a judge instead.")
    rows, responses, notices = read_responses(path)
    for notice in notices:
        notify(notice)
    dataset = datasets.fallback()
    located = datasets.locate(dataset, path)
    # Replies are stored under their model, prompt and trial, so each repeat is another trial.
    seen: Counter[tuple[str, str, str]] = Counter()
    replies = []
    for response in responses:
        reply = stored_reply(response.row, response.column)
        item = response.item
        asked = response.model, item.prompt, item.id if item.logged else ""
        replies.append(Imported(response, reply, seen[asked]))
        seen[asked] += 1
    _tell(replies, notify)
    settings = Settings(revision=_revision(located.sha256, replies))
    models = [Model(name, settings, imported=True) for name in dict.fromkeys(m for m, *_ in seen)]
    size = len(rows)
    bench = Bench(
        dataset.name, dataset.protocol, located.source, located.sha256, size, size, Settings(), ""
    )
    plan = Plan([bench], models, {}, trials=max(seen.values()))
    check_size(plan)
    return plan, {bench.name: stored(bench.name, seeded_order(rows, plan.seed))}, replies


def _inferred(imported: Imported) -> bool:
    """Whether the reply is anything but the cell's text, or what an `outcome` column says."""
    reply, response = imported.reply, imported.response
    stated = response.row.text("outcome").strip().lower() == reply.outcome
    plain = stated or reply.outcome in (Outcome.ANSWERED, Outcome.EMPTY)
    return not plain or reply.text != response.text


def _tell(replies: Sequence[Imported], notify: Notify) -> None:
    for outcome, meaning in _NOT_JUDGED.items():
        own = [r.response.row.where for r in replies if r.reply.outcome is outcome and _inferred(r)]
        if own:
            notify(
                f"{name_places(own)}: read as {meaning}. If it is the model's own reply, "
                "put answered in a column named outcome."
            )


def _revision(sha256: str, replies: Sequence[Imported]) -> str:
    """A file that is edited, or read in another way, holds other replies than a folder has.

    The judge calls of those that are the same are kept.
    """
    read = [(n, r.reply.outcome.value, r.reply.text) for n, r in enumerate(replies) if _inferred(r)]
    first = replies[0].response
    passed_over = first.column not in ("response", "answer") and "answer" in first.row.values
    return digest((sha256, first.column, read), 8) if read or passed_over else sha256[:16]


def store_replies(writer: Writer, plan: Plan, items: Items, replies: Sequence[Imported]) -> None:
    grids = {grid.arm.model.name: grid for grid in read_grids(writer.folder, plan, items)}
    rows = {item.id: row for row, item in enumerate(items[plan.benches[0].name])}
    for imported in replies:
        response, reply, trial = imported.response, imported.reply, imported.trial
        grid, row = grids[response.model], rows[response.item.id]
        item = response.item
        settings = replace(item.filed_under(grid.arm.settings), system=item.system)
        around = item.conversation
        key = Request(response.model, item.prompt, settings, trial, conversation=around).key()
        failed = reply.outcome is Outcome.ERROR
        if key not in writer.journal.index and not failed:
            reply = replace(reply, key=key, model=response.model)
            reply.role, reply.attempts, reply.simulated = Role.TARGET, 0, response.simulated
            writer.journal.put(reply)
        if grid.cells[row, trial]["outcome"] == NONE:
            result = Result(outcome=reply.outcome, gap=Gap.PENDING, retry=True, calls=[key])
            if failed:
                result = Result(outcome=Outcome.ERROR, gap=Gap.ERROR)
            writer.keep(identify(result, grid.arm, grid.items[row], trial))
