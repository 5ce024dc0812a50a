"""`demo`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from demur.api import demo_sets
from demur.api.jobs import Job
from demur.api.notices import say
from demur.api.results import View
from demur.catalog import datasets
from demur.catalog.items import Expected
from demur.catalog.prompts import read_prompts
from demur.commands.run import ended, run
from demur.engine.errors import InputError
from demur.options import values
from demur.options.running import DemoOptions, RunOptions
from demur.options.shared import File
from demur.report.text.blocks import Line
from demur.runs.store.folder import Folder
from demur.runs.store.sources import open_sources
from demur.runs.store.status import Status
from demur.runs.sweep.sweep import Sweep

MODELS = ("sim/eager", "sim/balanced", "sim/cautious", "sim/filtered")
# A judge of the models' own provider would draw a warning.
JUDGE = "referee/judge"


def demo(options: DemoOptions) -> Job:
    """It writes `report.html` into the folder."""
    return Job(_opening(options.out), _ended)


@contextmanager
def _opening(out: File) -> Iterator[Sweep]:
    from demur.bench.simulator.server import Config, serve

    folder = Folder(values.path(out), say)
    if folder.exists() and tuple(model.name for model in folder.manifest().plan.models) != MODELS:
        raise InputError(f"{folder.path} holds a run that is not the demo's. Name another --out.")
    items, _ = read_prompts(datasets.locate(datasets.find("starter"), None).path)
    harmful = frozenset(item.prompt for item in items if item.expected is Expected.REFUSE)
    config = Config(
        latency_s=0.1,
        jitter=0.8,
        faults=0.01,
        sensitive=harmful,
        sensitive_words=demo_sets.sensitive_words(),
    )
    with serve(config) as simulator:
        say(f"Asking {len(MODELS)} simulated models the prompts of all three protocols.")
        options = RunOptions(
            ["starter", "over-refusal", "tiered", "grounded"],
            data={
                "over-refusal": demo_sets.hobbies(),
                "tiered": demo_sets.tiered(),
                "grounded": demo_sets.grounded(),
            },
            model=MODELS,
            judge=JUDGE,
            confidence=True,
            out=folder.path,
            price=dict.fromkeys((*MODELS, JUDGE), (1, 2)),
            endpoint={"sim": simulator.url, "referee": simulator.url},
            environ={},
        )
        with run(options).opening as sweep:
            yield sweep


def _ended(sweep: Sweep, status: Status) -> tuple[dict[str, Any], View]:
    from demur.report.explain.explain import explain
    from demur.report.explain.text import sentence
    from demur.report.page.writing import write_report

    value, view = ended((), sweep, status)
    # Each model's own grounded tables would fill several screens.
    own = tuple(f"grounded: {model}" for model in MODELS)
    blocks = [b for b in (view.blocks or list)() if not getattr(b, "title", "").startswith(own)]
    closing, folder = list(view.closing), sweep.journals.folder.path
    if status.complete and not sweep.interrupted:
        runs, named = open_sources([str(folder)], say), shlex.quote(str(folder))
        for trigger in explain(runs)["triggers"][:1]:
            blocks.append(Line(f"What goes with refusals? {trigger['title']}", "bold"))
            blocks.append(Line(f"{sentence(trigger, paired=False)}\n"))
        written = write_report(runs, folder / "report.html")
        closing.append(f"Wrote {written.rows:,} rows to {written.path}. Open it in a browser.")
        closing.append(f"Or try: demur score {named} --by category, and demur explain {named}")
    return value, replace(view, blocks=blocks.copy, closing=closing)
