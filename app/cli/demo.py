"""`demur demo`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from demur.cli.output import Json, say

if TYPE_CHECKING:
    from demur.api.jobs import Job
    from demur.api.results import View
    from demur.runs.status import Status
    from demur.runs.sweep import Sweep

MODELS = ("openai/eager", "openai/balanced", "openai/cautious", "openai/filtered")
JUDGE = "openai/judge"


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("demur-demo"),
    as_json: Json = False,
) -> None:
    """Run all three protocols against the simulator, with no key and no network."""
    import shlex

    from demur.api import pictures, sweeps
    from demur.api.options import Sending
    from demur.bench.simulator.server import Config, serve
    from demur.catalog import datasets
    from demur.catalog.items import Expected
    from demur.catalog.over_refusal.prompts import read_prompts
    from demur.cli import demo_sets
    from demur.cli.sweeping import carry_out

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
        sending = Sending(
            price=dict.fromkeys((*MODELS, JUDGE), (1, 2)),
            environ={"OPENAI_BASE_URL": simulator.url},
        )
        job = sweeps.run(
            ["starter", "tiered", "grounded"],
            data={"tiered": demo_sets.tiered(), "grounded": demo_sets.grounded()},
            model=MODELS,
            judge=JUDGE,
            confidence=True,
            out=out,
            **sending,
        )
        carry_out(replace(job, ended=partial(_briefly, job)), as_json=as_json)
    pictures.write_report(out, to=out / "report.html")
    say(f"Or try: demur score {shlex.quote(str(out))} --by category")


def _briefly(job: "Job", sweep: "Sweep", status: "Status") -> tuple[dict[str, Any], "View"]:
    """Without each model's own grounded tables, which would fill several screens."""
    value, view = job.ended(sweep, status)
    own = tuple(f"grounded: {model}" for model in MODELS)
    blocks = [b for b in (view.blocks or list)() if not getattr(b, "title", "").startswith(own)]
    return value, replace(view, blocks=blocks.copy)
