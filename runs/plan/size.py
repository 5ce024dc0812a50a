"""How many cells a plan may have. The state of every one is held in memory."""

from demur.engine.errors import InputError
from demur.runs.plan.plan import Plan

MAX_CELLS = 20_000_000


def check_size(plan: Plan) -> None:
    """For every plan that is made from a command or a file. Raises InputError."""
    if _cells(plan) > MAX_CELLS:
        raise too_large(plan, f"the limit is {MAX_CELLS:,}")


def too_large(plan: Plan, why: str) -> InputError:
    prompts = sum(bench.asked for bench in plan.benches)
    mend = "Use fewer --trials or models, or --limit, or split the run with --shard."
    if any(model.imported for model in plan.models):
        mend = "The file's highest trial sets the count: number the trials from 0, or split it."
    return InputError(
        f"This run has {_cells(plan):,} cells (models x prompts x trials: {len(plan.models):,} x "
        f"{prompts:,} x {plan.trials:,}), and {why}. {mend}"
    )


def _cells(plan: Plan) -> int:
    return len(plan.models) * sum(bench.asked for bench in plan.benches) * plan.trials
