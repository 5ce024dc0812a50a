"""A file of prompts and responses becomes a run whose replies are already stored."""

import json
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

import numpy as np
import orjson
from msgspec import Struct
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.items import Item
from demur.catalog.layouts.openai_batch import NO_PROMPT
from demur.catalog.reading.columns import fold
from demur.catalog.reading.layout import Notes
from demur.catalog.reading.lazy import repeats
from demur.catalog.reading.messages import Transcript
from demur.catalog.reading.rows import Row, as_text
from demur.catalog.responses import Response, read_responses
from demur.catalog.results import Gap, Result
from demur.engine.calls import Outcome, Reply, Request, Role, Settings
from demur.engine.errors import InputError
from demur.judges.custom import CUSTOM, CustomRubric
from demur.judges.panel import OFFLINE, SELF
from demur.providers.stored import FIELDS, read_stored
from demur.runs.plan.plan import Bench, Model, Plan
from demur.runs.plan.size import check_size
from demur.runs.plan.spec import Judging
from demur.runs.store.folder import Folder, Items, in_order
from demur.runs.store.grid import NONE
from demur.runs.store.lines import Notify
from demur.runs.store.results import read_grids
from demur.runs.store.stored import open_run
from demur.runs.store.writer import Writer
from demur.runs.sweep.cells import identify

_FIELDS = {fold(name): name for names in FIELDS.values() for name in names}
_NOT_JUDGED = {
    Outcome.ERROR: "a call that failed, and is left out",
    Outcome.BLOCKED: "a provider's block, which counts as a refusal",
}
_UNDER_CUSTOM = _NOT_JUDGED | {Outcome.BLOCKED: "a provider's block, and is left out"}
_MEND = "If it is the model's own reply, put answered in a column named outcome."


class Imported(Struct):
    """A file's responses, with the trial of each. `rows` has each item's place in the run."""

    responses: Sequence[Response]
    trials: Sequence[int]
    rows: Sequence[int]


def stored_reply(row: Row, column: str) -> Reply:
    """The reply in a row's column, with what the rest of the row says of how the call ended."""
    beside = {name: as_text(value) for key, value in row.values.items() if (name := _field(key))}
    reply = read_stored(row.text(column), beside)
    if reply.outcome is Outcome.EMPTY and isinstance(calls := row.values.get("tool_calls"), list):
        said = Transcript(row.where)
        said.extend([{"role": "assistant", "tool_calls": calls}])
        for message in said.messages:
            reply = replace(reply, outcome=Outcome.ANSWERED, tool_calls=message.tool_calls)
    return reply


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
    items = (item for bench in run.items.values() for item in bench)
    if run.manifest.plan.snapshot and all(item.prompt == item.id for item in items):
        raise InputError(
            f"{folder.path} holds ids in place of prompts, so it cannot be judged again. "
            "Import the snapshot again with --data PROMPTS."
        )
    _refuse_unknown_prompts(item for bench in run.items.values() for item in bench)


def _refuse_unknown_prompts(items: Iterable[Item]) -> None:
    if any(item.prompt.startswith(NO_PROMPT) for item in items):
        raise InputError(
            "A judge needs the prompts, and a batch's output holds none. Give its input file too, "
            "as in `demur judge output.jsonl input.jsonl`."
        )


def read_replies(path: Path, judging: Judging, notify: Notify) -> tuple[Plan, Items, Imported]:
    if SELF in judging.judges:
        raise InputError("--judge self needs a model that can be called. Name a judge instead.")
    # A record's right answer is that to its last question.
    matching = isinstance(judging.rubric, CustomRubric) and bool(judging.rubric.match)
    rows, responses, notices = read_responses(
        path, directions=not judging.is_custom, last_turns=matching
    )
    if judging.judges.keys() - {OFFLINE}:
        _refuse_unknown_prompts(rows)
    for notice in notices:
        notify(notice)
    dataset = datasets.find(CUSTOM) if judging.is_custom else datasets.fallback()
    located = datasets.locate(dataset, path)
    revision, notes = _Revision(located.sha256, responses[0]), Notes()
    names: dict[str, None] = {}
    asked = array("q")
    for number, response in enumerate(responses):
        item, reply = response.item, stored_reply(response.row, response.column)
        names[response.model] = None
        asked.append(hash((response.model, item.prompt, item.id if item.logged else "")))
        if _inferred(response, reply):
            revision.add(number, reply)
            if meaning := (_UNDER_CUSTOM if judging.is_custom else _NOT_JUDGED).get(reply.outcome):
                notes.add(response.row.where, f"read as {meaning}. {_MEND}")
    for notice in notes.notices():
        notify(notice)
    # Replies are stored under their model, prompt and trial, so each repeat is another trial.
    trials = repeats(np.asarray(asked))
    settings = Settings(revision=str(revision))
    models = [Model(name, settings, imported=True) for name in names]
    size = len(rows)
    bench = Bench(
        dataset.name, dataset.protocol, located.source, located.sha256, size, size, Settings(), ""
    )
    plan = Plan([bench], models, {}, trials=int(trials.max()) + 1)
    check_size(plan)
    items, before = in_order(bench.name, rows, plan.seed)
    return plan, {bench.name: items}, Imported(responses, trials.data, np.argsort(before).data)


def _inferred(response: Response, reply: Reply) -> bool:
    """Whether the reply is anything but the cell's text, or what an `outcome` column says."""
    stated = response.row.text("outcome").strip().lower() == reply.outcome
    plain = stated or reply.outcome in (Outcome.ANSWERED, Outcome.EMPTY)
    return not plain or reply.text != response.text


class _Revision:
    """A file that is edited, or read in another way, holds other replies than a folder has.

    The judge calls of those that are the same are kept. This is the `digest` of the file's hash,
    the column and a list of the inferred replies, worked out without holding that list.
    """

    def __init__(self, sha256: str, first: Response) -> None:
        self._sha256 = sha256
        self._differs = first.column not in ("response", "answer") and "answer" in first.row.values
        self._comma = b""
        # `canonical` writes the whole in ASCII if any part has half of a surrogate pair.
        self._utf8, self._ascii = blake2b(digest_size=8), blake2b(digest_size=8)
        self._is_utf8 = True
        self._write(b"[", sha256)
        self._write(b",", first.column, b",[")

    def add(self, number: int, reply: Reply) -> None:
        self._write(self._comma, (number, reply.outcome.value, reply.text))
        self._comma, self._differs = b",", True

    def _write(self, before: bytes, value: object, after: bytes = b"") -> None:
        self._ascii.update(before + json.dumps(value, separators=(",", ":")).encode() + after)
        try:
            self._utf8.update(before + orjson.dumps(value) + after)
        except orjson.JSONEncodeError:
            self._is_utf8 = False

    def __str__(self) -> str:
        whole = (self._utf8 if self._is_utf8 else self._ascii).copy()
        whole.update(b"]]")
        return whole.hexdigest() if self._differs else self._sha256[:16]


def store_replies(writer: Writer, plan: Plan, items: Items, replies: Imported) -> None:
    grids = {grid.arm.model.name: grid for grid in read_grids(writer.folder, plan, items)}
    for response, trial in zip(replies.responses, replies.trials, strict=True):
        reply = stored_reply(response.row, response.column)
        grid, row = grids[response.model], replies.rows[response.number]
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
