"""What each variant's replies cost. The journal knows only the model, so its cells tell."""

from collections.abc import Sequence

from msgspec.structs import replace

from demur.engine.calls import Role
from demur.engine.seams import Replies
from demur.runs.plan.plan import Plan
from demur.runs.store.folder import RESULTS, Folder
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.spending import Bill, Cost


def variant_costs(
    folder: Folder, plan: Plan, grids: Sequence[CellGrid], journal: Replies
) -> list[Cost]:
    """Of the replies that stand, for each model that has variants. Judging is not in it."""
    varied = {model.model for model in plan.models}
    models = [model for model in plan.models if model.id in varied]
    if not models or not (folder.path / RESULTS).exists():
        return []
    costs = []
    with (folder.path / RESULTS).open("rb") as file:
        for model in models:
            keys: dict[str, None] = {}
            for grid in (grid for grid in grids if grid.arm.model.name == model.name):
                offsets = grid.cells["offset"]
                for offset in offsets[offsets != NONE].tolist():
                    file.seek(offset)
                    keys.update(dict.fromkeys(grid.read(file.readline()).calls[:1]))
            bill = Bill(model.id, Role.TARGET)
            for reply in filter(None, map(journal.get, keys)):
                if not reply.reused:
                    bill.add(reply)
            costs.append(replace(bill.cost(plan.all_prices()), model=model.name))
    return costs
