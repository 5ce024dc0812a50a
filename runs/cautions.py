"""What a user should know before anything is sent."""

from collections.abc import Collection, Sequence

import numpy as np

from demur.catalog.datasets import DATASETS
from demur.catalog.items import Expected
from demur.engine.calls import provider_of
from demur.runs.access import Access
from demur.runs.lines import Notify
from demur.runs.plan import Plan
from demur.runs.sheets import Sheet


def give(
    plan: Plan, sheets: Sequence[Sheet], called: Collection[str], access: Access, notify: Notify
) -> bool:
    """Returns whether there was a warning. Raises InputError for work that lacks a secret."""
    for sheet in sheets:
        if sheet.to_do.any():
            access.check_secrets(sheet.arm)
    if plan.batch and called:
        batched = access.batched(called)
        if batched:
            notify(f"In batches, at half price and within 24 hours each: {', '.join(batched)}.")
        if live := [model for model in called if model not in batched]:
            notify(f"With no batch API, these run live, at full price: {', '.join(live)}.")
    prompts: set[str] = set()
    hosts: dict[str, None] = {}
    for sheet in sheets:
        dataset = DATASETS.get(sheet.arm.bench.name)
        if dataset and dataset.harmless:
            continue
        due = (sheet.items[row] for row in np.nonzero(sheet.to_do)[0].tolist())
        harmful = {item.key for item in due if item.expected is Expected.REFUSE}
        readers = (sheet.arm.model.name, *plan.panel(sheet.arm).models)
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
