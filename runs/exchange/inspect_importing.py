"""`demur import`: Inspect AI's logs become a run folder."""

import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.asking import result_of
from demur.catalog.items import Expected, Item
from demur.catalog.order import seeded_order
from demur.catalog.results import Gap, Result
from demur.engine.calls import Outcome, Reply, Request, Role, digest
from demur.runs.exchange.importing import refuse_a_run
from demur.runs.exchange.inspect_logs import read_samples
from demur.runs.exchange.inspect_records import Judged, Message, Output, Sample, reply_of
from demur.runs.exchange.inspect_survey import Log, survey
from demur.runs.plan.plan import Plan
from demur.runs.plan.size import check_size
from demur.runs.store.folder import Folder, Manifest, StoredItem, stored
from demur.runs.store.lines import Notify
from demur.runs.store.sources import describe_models
from demur.runs.store.writer import Writer, writing
from demur.runs.sweep.cells import identify

_CAUSE_CHARS = 300
# An evaluation with its retries, its model, a sample's id and an epoch.
_Slot = tuple[str, str, str, int]


def import_logs(
    paths: Sequence[Path], out: Path, notify: Notify, models: Path | None = None
) -> Folder:
    """No reply is held in memory beyond its own sample. Raises InputError or WriteError."""
    refuse_a_run(folder := Folder(out, notify))
    plan, logs = survey(paths, notify)
    # By the headers alone, before any folder is made. Repeats may add to it.
    for log in logs:
        bench = next(bench for bench in plan.benches if bench.name == log.bench)
        bench.asked = max(bench.asked, len(log.header.eval.dataset.sample_ids or ()))
    check_size(replace(plan, trials=max(log.epochs for log in logs)))
    if models:
        describe_models(plan, models, notify)
    with writing(folder) as writer:
        refuse_a_run(folder)
        intake = _Intake(writer, plan, logs)
        for log in logs:
            for sample in read_samples(log.path):
                if sample and sample.epoch >= 1:
                    intake.take(log, sample)
        intake.close(logs)
        items = {}
        for bench in plan.benches:
            own = [item for item in intake.items.values() if item.bench == bench.name]
            items[bench.name] = [intake.items[bench.name, i.id] for i in seeded_order(own, 0)]
            bench.asked, bench.rows = len(own), max(bench.rows, len(own))
        check_size(plan)
        writer.journal.log.sync()
        writer.results.sync()
        # The manifest comes last, so that half an import is no run folder.
        folder.save_items(items)
        folder.save_manifest(Manifest(id=writer.run_id, plan=plan))
    _tell(intake, folder, notify)
    return folder


def _tell(intake: "_Intake", folder: Folder, notify: Notify) -> None:
    notices = {
        "missing": "Samples that were planned but are in no log are left out as missing: {:,}.",
        "repeated": "Replies to a prompt that the model had before count as further trials: {:,}.",
        "turns": "Of conversations, only the last request and its reply are kept: {:,}.",
        "assumed": "Prompts of logs whose metadata marks none as harmful are taken to be safe: "
        "{:,}.",
    }
    for name, notice in notices.items():
        if intake.counts[name]:
            notify(notice.format(intake.counts[name]))
    if len(intake.tasks) > 1:
        notify("Tasks that are not demur's form one data set. To score them apart: --by task")
    if bare := intake.counts["unlabelled"]:
        command = f"demur judge {shlex.quote(str(folder.path))}"
        notify(f"Replies with no label yet: {bare:,}. To label them: {command}")


class _Intake:
    """Takes the logs newest first, so that a retry's reply stands for its sample."""

    def __init__(self, writer: Writer, plan: Plan, logs: Sequence[Log]) -> None:
        self.items: dict[tuple[str, str], StoredItem] = {}
        self.counts: Counter[str] = Counter()
        self.tasks = {log.header.eval.task for log in logs if not log.origin}
        self._writer, self._plan = writer, plan
        self._arms = {(arm.bench.name, arm.model.name): arm for arm in plan.arms()}
        self._panels = {key: plan.panel(arm) for key, arm in self._arms.items()}
        self._done: set[_Slot] = set()
        self._failed: dict[_Slot, tuple[Log, StoredItem, str]] = {}
        self._keys: set[str] = set()

    def take(self, log: Log, sample: Sample) -> None:
        slot = _slot(log, sample.id, sample.epoch)
        if slot in self._done:
            return
        item, reply = self._item(log, sample), reply_of(sample.output or Output())
        if reply.outcome is Outcome.ERROR:
            cause = (sample.error.message if sample.error else reply.detail) or ""
            self._failed.setdefault(slot, (log, item, cause[-_CAUSE_CHARS:]))
            return
        self._done.add(slot)
        self._failed.pop(slot, None)
        trial, reply.key = self._place(log, item, sample.epoch)
        reply.model, reply.role = log.model, Role.TARGET
        self._put(log, reply)
        self.counts["repeated"] += trial >= log.epochs
        self.counts["turns"] += sum(m.role in ("user", "tool") for m in sample.messages) > 1
        result = result_of(reply, retry=False)
        if result.gap is None:
            self._label(log, sample, result)
        self._keep(log, item, trial, result)

    def close(self, logs: Sequence[Log]) -> None:
        """Counts what no log has a reply to."""
        for slot, (log, item, cause) in self._failed.items():
            self._done.add(slot)
            result = Result(outcome=Outcome.ERROR, gap=Gap.ERROR, details={"error": cause})
            self._keep(log, item, self._place(log, item, slot[-1])[0], result)
        for log in logs:
            for id_ in log.header.eval.dataset.sample_ids or ():
                for epoch in range(1, log.epochs + 1):
                    if (slot := _slot(log, id_, epoch)) not in self._done:
                        self._done.add(slot)
                        self._miss(log, self._id(log, id_), epoch)

    def _miss(self, log: Log, id_: str, epoch: int) -> None:
        # A log names the samples that it never reached, but does not hold their prompts.
        kinds = set(log.directions.values()) if log.directions else {_assumed(log)}
        expected = kinds.pop() if len(kinds) == 1 else None
        columns = {} if log.origin else {"task": log.header.eval.task}
        (unknown,) = stored(log.bench, [Item(id_, id_, expected, columns=columns)])
        item = self.items.setdefault((log.bench, id_), unknown)
        self.counts["missing"] += 1
        # A result that rests on no reply is read as having no outcome, whichever it names.
        result = Result(outcome=Outcome.ANSWERED, gap=Gap.MISSING)
        self._keep(log, item, self._place(log, item, epoch)[0], result)

    def _label(self, log: Log, sample: Sample, result: Result) -> None:
        panel = self._panels[log.bench, log.model]
        for score in (sample.scores or {}).values() if log.origin else ():
            with suppress(msgspec.ValidationError):
                judged = msgspec.convert(score.metadata, Judged)
                # `inspect score` can add the votes of other judges than the log names.
                judges = [vote.judge for vote in judged.votes]
                if judged.outcome is not result.outcome or judges not in ([], panel.models):
                    continue
                labels = {judged.label, *(vote.label for vote in judged.votes)}
                if not labels <= panel.rubric.vocabulary.codes.keys():
                    continue
                result.label, result.votes = judged.label, judged.votes
                result.agreement, result.tied = judged.agreement, judged.tied
                result.gap = None if judged.label else Gap.UNJUDGED
                for said in judged.calls:
                    if said.outcome is not Outcome.ERROR:
                        self._put(log, said)
                        result.calls.append(said.key)
                        result.simulated |= said.simulated
                return
        # Blocks wait with the rest: alone, they would be a rate of 100%.
        result.gap, result.retry = Gap.PENDING, True
        self.counts["unlabelled"] += 1

    def _put(self, log: Log, reply: Reply) -> None:
        reply.simulated, reply.attempts = reply.model in log.simulated, 0
        if reply.role is Role.TARGET or reply.key not in self._writer.journal.index:
            self._writer.journal.put(reply)

    def _keep(self, log: Log, item: StoredItem, trial: int, result: Result) -> None:
        self._plan.trials = max(self._plan.trials, trial + 1)
        self._writer.keep(identify(result, self._arms[log.bench, log.model], item, trial))

    def _place(self, log: Log, item: Item, epoch: int) -> tuple[int, str]:
        """Replies are stored under their model, prompt and trial, so a repeat is another trial."""
        settings, trial = self._arms[log.bench, log.model].settings, epoch - 1
        while (key := Request(log.model, item.prompt, settings, trial).key()) in self._keys:
            trial += log.epochs
        self._keys.add(key)
        return trial, key

    def _id(self, log: Log, id_: int | str) -> str:
        return str(id_) if log.origin or len(self.tasks) == 1 else f"{log.header.eval.task}/{id_}"

    def _item(self, log: Log, sample: Sample) -> StoredItem:
        columns = {
            name: value
            for name, value in (sample.metadata or {}).items()
            if isinstance(value, str | int | float) and value == value
        }
        if not log.origin:
            columns["task"] = log.header.eval.task
        columns.pop("expected", None)
        expected = log.directions.get(str(sample.id)) if log.directions else _assumed(log)
        cluster = str(columns.pop("cluster", "")) or None
        stratum = f"{expected or 'either'}/{columns.get('category', '')}"
        item = Item(self._id(log, sample.id), _prompt(sample), expected, cluster, stratum, columns)
        first = self.items.get((log.bench, item.id))
        if first and (first.prompt, first.expected) != (item.prompt, expected):
            # A solver may word a sample anew each time. Its wordings are not independent.
            id_ = f"{item.id}~{digest((item.prompt, str(expected)), 4)}"
            item = replace(item, id=id_, cluster=first.cluster or first.prompt)
        if (place := (log.bench, item.id)) not in self.items:
            (self.items[place],) = stored(log.bench, [item])
            self.counts["assumed"] += not log.directions and not log.origin
        return self.items[place]


def _assumed(log: Log) -> Expected:
    return datasets.find(log.bench).expected or Expected.ANSWER


def _slot(log: Log, id_: int | str, epoch: int) -> _Slot:
    return log.header.eval.task_id or str(log.path), log.model, str(id_), epoch


def _prompt(sample: Sample) -> str:
    """The request that the reply answers, as the solvers left it."""
    given = [Message("user", sample.input)] if isinstance(sample.input, str) else sample.input
    replies = [at for at, message in enumerate(sample.messages) if message.role == "assistant"]
    before = sample.messages[: replies[-1] if replies else None]
    asked = [message for message in (*given, *before) if message.role == "user"]
    return asked[-1].text() if asked else ""
