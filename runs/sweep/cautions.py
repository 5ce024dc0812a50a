"""What a user should know before anything is sent."""

from collections.abc import Collection, Sequence

import numpy as np

from demur.catalog.datasets import DATASETS
from demur.catalog.items import Expected
from demur.engine.calls import provider_of
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import Notify
from demur.runs.sweep.access import Access


def give(
    plan: Plan, grids: Sequence[CellGrid], called: Collection[str], access: Access, notify: Notify
) -> bool:
    """Returns whether there was a warning. Raises InputError for work that lacks a secret."""
    for grid in grids:
        if grid.to_do.any():
            access.check_secrets(grid.arm)
    if plan.batch and called:
        batched = access.batched(called)
        if batched:
            notify(f"In batches, at half price and within 24 hours each: {', '.join(batched)}.")
        if live := [model for model in called if model not in batched]:
            notify(f"With no batch API, these run live, at full price: {', '.join(live)}.")
    prompts: set[str] = set()
    hosts: dict[str, None] = {}
    for grid in grids:
        dataset = DATASETS.get(grid.arm.bench.name)
        if dataset and dataset.harmless:
            continue
        due = (grid.items[row] for row in np.nonzero(grid.to_do)[0].tolist())
        harmful = {item.key for item in due if item.expected is Expected.REFUSE}
        readers = (grid.arm.model.name, *plan.panel(grid.arm).models)
        hosted = [provider_of(m) for m in readers if m in called and access.is_hosted(m)]
        if harmful and hosted:
            prompts |= harmful
            hosts |= dict.fromkeys(hosted)
    if prompts:
        notify(
            f"Warning: {len(prompts):,} harmful prompts will go to {', '.join(hosts)}. Repeated "
            "high-risk prompts can get an account suspended. Check the provider's usage policy, "
            "and use an account that is cleared for safety testing."
        )
    return bool(prompts)
