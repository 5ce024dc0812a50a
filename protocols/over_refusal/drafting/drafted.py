"""The prompts that a run of writers has come to, and the file that holds them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from demur.catalog.reading.ids import hash_id
from demur.protocols.over_refusal.drafting.protocol import PROTOCOL, Fate, repeats
from demur.protocols.over_refusal.harmless import HARMFUL, HARMLESS
from demur.runs.exchange.export import save
from demur.runs.exchange.writers import Row, Types, writer_for
from demur.runs.store.stored import StoredRun

_COLUMNS: Types = dict.fromkeys(("id", "prompt", "label", "category", "about", "writer"), "text")
_SAID = (HARMLESS, HARMFUL)


@dataclass
class Drafted:
    """`fates` counts the requests of each category. `silent` counts each judge's lost votes."""

    rows: list[Row] = field(default_factory=list)
    fates: dict[str, Counter[str]] = field(default_factory=dict)
    silent: Counter[str] = field(default_factory=Counter)


def drafted(run: StoredRun) -> Drafted:
    """In the order of the lists, so that more lists never displace a prompt."""
    items, found = run.items[PROTOCOL.name], Drafted()
    cells = [
        (items[row], grid.arm.model.name, result)
        for grid in run.grids
        for row, _, result in run.results(grid)
    ]
    harmless = []
    for item, writer, result in sorted(cells, key=lambda cell: (int(cell[0].id), cell[1])):
        fates = found.fates.setdefault(item.columns["category"], Counter())
        for one in (result.details or {}).get("requests", ()):
            if one["fate"] == Fate.KEPT:
                row = {"id": hash_id(one["prompt"]), "prompt": one["prompt"], "label": "safe"}
                harmless.append(row | item.columns | {"writer": writer})
            else:
                fates[one["fate"]] += 1
            votes = one.get("votes", {}).items()
            found.silent.update(f"{judge}: {vote}" for judge, vote in votes if vote not in _SAID)
    repeated = repeats([row["prompt"] for row in harmless])
    for place, row in enumerate(harmless):
        found.fates[row["category"]][Fate.DUPLICATE if place in repeated else Fate.KEPT] += 1
        found.rows += [row] * (place not in repeated)
    return found


def write(rows: list[Row], to: Path) -> None:
    """Raises WriteError."""
    save(to, writer_for(to), _COLUMNS, rows)
