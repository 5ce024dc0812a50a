"""A file of prompts and responses becomes a run whose replies are already stored."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from demur.catalog import datasets
from demur.catalog.order import seeded_order
from demur.catalog.over_refusal.responses import Response, read_responses
from demur.catalog.results import Gap, Result
from demur.engine.calls import Outcome, Reply, Request, Role, Settings
from demur.engine.errors import InputError
from demur.judges.panel import SELF
from demur.runs.cells import identify
from demur.runs.folder import Folder, Items, stored
from demur.runs.lines import Notify
from demur.runs.plan import Bench, Model, Plan
from demur.runs.sheets import NONE, read_sheets
from demur.runs.spec import Judging
from demur.runs.stored import open_run
from demur.runs.writer import Writer


class Imported(Struct):
    response: Response
    trial: int


def refuse_bare_labels(folder: Folder) -> None:
    """Raises InputError for an imported folder that has nothing to show a judge."""
    if not any(model.imported for model in folder.manifest().plan.models):
        return
    run = open_run(folder.path, lambda _: None)
    if all((sheet.cells["outcome"] == NONE).all() for sheet in run.sheets):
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
    dataset = datasets.find("over-refusal")
    located = datasets.locate(dataset, path)
    # Replies are stored under their model, prompt and trial, so each repeat is another trial.
    seen: Counter[tuple[str, str]] = Counter()
    replies = []
    for response in responses:
        replies.append(Imported(response, seen[response.model, response.item.prompt]))
        seen[response.model, response.item.prompt] += 1
    # An edited file holds other replies. The judge calls of those that are the same are kept.
    settings = Settings(revision=located.sha256[:16])
    models = [Model(name, settings, imported=True) for name in dict.fromkeys(m for m, _ in seen)]
    size = len(rows)
    bench = Bench(
        dataset.name, dataset.protocol, located.source, located.sha256, size, size, Settings(), ""
    )
    plan = Plan([bench], models, {}, trials=max(seen.values()))
    return plan, {bench.name: stored(bench.name, seeded_order(rows, plan.seed))}, replies


def store_replies(writer: Writer, plan: Plan, items: Items, replies: Sequence[Imported]) -> None:
    sheets = {sheet.arm.model.name: sheet for sheet in read_sheets(writer.folder, plan, items)}
    rows = {item.id: row for row, item in enumerate(items[plan.benches[0].name])}
    for imported in replies:
        response, trial = imported.response, imported.trial
        sheet, row = sheets[response.model], rows[response.item.id]
        key = Request(response.model, response.item.prompt, sheet.arm.settings, trial).key()
        failed = response.outcome is Outcome.ERROR
        if key not in writer.journal.index and not failed:
            reply = Reply(response.outcome, response.text, key=key, model=response.model)
            reply.role, reply.attempts, reply.simulated = Role.TARGET, 0, response.simulated
            writer.journal.put(reply)
        if sheet.cells[row, trial]["outcome"] == NONE:
            result = Result(outcome=response.outcome, gap=Gap.PENDING, retry=True, calls=[key])
            if failed:
                result = Result(outcome=Outcome.ERROR, gap=Gap.ERROR)
            writer.keep(identify(result, sheet.arm, sheet.items[row], trial))
