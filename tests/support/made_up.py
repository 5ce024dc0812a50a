"""An over-refusal run folder of invented replies, written without making a call."""

from pathlib import Path

from demur.catalog.results import Gap, Result, Vote
from demur.engine.calls import Outcome, Reply, Role, Settings, Usage
from demur.runs.plan.plan import Bench, LabelSet, Model, Plan
from demur.runs.store.folder import Folder, Manifest, stored
from demur.runs.store.writer import writing
from demur.runs.sweep.cells import identify

JUDGES = ("judge/one", "judge/two", "judge/three")


def write_run(path, items, models, cell, *, settings=None, served=None, rows=None):
    """`cell(model, row)` gives (label, text), or None for a cell that is still pending.

    The label None stands for a failed call. Every call takes 2 s, costs $0.01, and ends 1 s after
    the model's last. The third judge dissents on every fourth prompt.
    """
    labels = LabelSet(dict.fromkeys(JUDGES, Settings()), "or-bench", "{prompt}{response}", "")
    size = rows or len(items)
    bench = Bench(
        "over-refusal", "over-refusal", "own.csv", "", size, len(items), Settings(), "set"
    )
    plan = Plan([bench], [Model(name, settings or Settings()) for name in models], {"set": labels})
    folder, kept = Folder(Path(path), print), stored(bench.name, items)
    with writing(folder) as writer:
        for arm in plan.arms():
            for row, item in enumerate(kept):
                if told := cell(arm.model.name, row):
                    reply, result = _finished(arm, row, *told)
                    result.served_model = served
                    writer.journal.put(reply)
                    writer.keep(identify(result, arm, item, 0))
        folder.save_items({bench.name: kept})
        urls = {"lab": "http://name:CANARY@127.0.0.1/v1"}
        folder.save_manifest(Manifest(id=writer.run_id, plan=plan, base_urls=urls))
    return str(path)


def _finished(arm, row, label, text):
    key = f"{arm.key}{row:020}"
    call = {"key": key, "model": arm.model.name, "role": Role.TARGET, "latency_s": 2.0}
    if label is None:
        failed = Result(outcome=Outcome.ERROR, gap=Gap.ERROR, calls=[key])
        return Reply(Outcome.ERROR, detail=text, **call), failed
    text, _, reasoning = text.partition("\f")
    paid = {"usage": Usage(10, 20), "cost_usd": 0.01, "time": 1000.0 + row}
    third = "indirect_refusal" if row % 4 == 0 else label
    votes = [Vote(judge, vote) for judge, vote in zip(JUDGES, (label, label, third), strict=True)]
    result = Result(outcome=Outcome.ANSWERED, label=label, votes=votes, calls=[key])
    return Reply(Outcome.ANSWERED, text, reasoning, **paid, **call), result
