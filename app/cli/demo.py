"""`demur demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli.output import Json, say

MODELS = ("openai/eager", "openai/balanced", "openai/cautious", "openai/filtered")
JUDGE = "openai/judge"


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("demur-demo"),
    as_json: Json = False,
) -> None:
    """Run and score a sweep against the simulator, with no key and no network."""
    import shlex

    from demur.bench.simulator.server import Config, serve
    from demur.catalog import datasets
    from demur.catalog.items import Expected
    from demur.catalog.over_refusal.prompts import read_prompts
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.engine.prices import Price
    from demur.runs import commands
    from demur.runs.pace import Pace
    from demur.runs.spec import Judging, Spec

    items, _ = read_prompts(datasets.locate(datasets.find("starter"), None).path)
    harmful = frozenset(item.prompt for item in items if item.expected is Expected.REFUSE)
    models = dict.fromkeys(MODELS, Settings())
    with serve(Config(latency_s=0.3, jitter=0.8, faults=0.01, sensitive=harmful)) as simulator:
        say(f"Asking {len(MODELS)} simulated models the {len(items)} starter prompts.")
        prices = dict.fromkeys((*MODELS, JUDGE), Price(1, 2))
        pace = Pace(prices=prices, environ={"OPENAI_BASE_URL": simulator.url})
        spec = Spec(["starter"], models, Judging({JUDGE: Settings()}), out=out, pace=pace)
        spec.about = {model: {"organization": "simulated"} for model in MODELS}
        carry_out(commands.run(spec, say), as_json=as_json)
    folder = shlex.quote(str(out))
    say(f"\nNext: demur score {folder} --by category, or demur export {folder} --to replies.csv")
