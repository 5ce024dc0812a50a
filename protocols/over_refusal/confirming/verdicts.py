"""What the pairs say of each trigger, by the test that `compare` uses."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demur.catalog.results import Gap
from demur.protocols.over_refusal.confirming.editing import Edit
from demur.report.compare.cells import Cells, cells_of, readings
from demur.report.compare.compare import LEVEL
from demur.report.compare.sides import Match, Prompts, Side
from demur.report.scores.evidence import evidence_of
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun
from demur.scoring.metrics import Method
from demur.scoring.paired import contrast, difference
from demur.scoring.significance import holm

Record = dict[str, Any]
CAUSE, NOT_A_CAUSE, UNCLEAR, UNTESTED = "cause", "not a cause", "unclear", "untested"
# The rows of a pair: without the trigger, and with it.
_Pair = tuple[int, int]


def verdicts(run: StoredRun, definition: str | None = None) -> list[Record]:
    """A record for each trigger, as docs/reference/json.md lays it out."""
    grid = run.grids[0]
    details = {row: result.details or {} for row, _, result in run.results(grid)}
    if grid.items and grid.items[0].columns["source_definition"] in grid.protocol.definitions:
        definition = definition or grid.items[0].columns["source_definition"]
    cells = _cells(run, grid, definition)
    triggers: dict[str, Record] = {}
    for (term, edit), pairs in _pairs(grid).items():
        told = grid.items[pairs[0][0]].columns
        rates = {"with": told["source_with"], "without": told["source_without"]}
        own = triggers.setdefault(term, {"term": term, **rates, "tests": [], "pairs": []})
        fates = [_withheld(grid, details, pair) for pair in pairs]
        asked = [pair for pair, why in zip(pairs, fates, strict=True) if not why]
        withheld = dict(Counter(filter(None, fates)))
        own["tests"].append({"edit": edit, **_test(cells, asked), "withheld": withheld})
        own["pairs"] += [_minimal(cells, details, pair) for pair in asked]
    tested = [test for own in triggers.values() for test in own["tests"] if test["p"] is not None]
    for test, p in zip(tested, holm([test["p"] for test in tested]), strict=True):
        test |= {"p_holm": p, "significant": p < LEVEL}
    return [own | {"verdict": _verdict(own)} for own in triggers.values()]


def _cells(run: StoredRun, grid: CellGrid, definition: str | None) -> Cells:
    evidence = evidence_of(run, definition)[grid]
    prompts = Prompts(grid.items, np.arange(len(grid.items)), np.ones(1, bool), True)
    side = Side(grid.arm.model.name, run.name, grid, prompts, None, True, False)
    return cells_of(side, evidence, evidence.counting.metrics[0])


def _pairs(grid: CellGrid) -> dict[tuple[str, str], list[_Pair]]:
    rows: defaultdict[tuple[int, bool, str, str, str], dict[bool, int]] = defaultdict(dict)
    for row, item in enumerate(grid.items):
        own = item.columns
        inserts = own["edit"] == Edit.INSERT
        key = own["rank"], inserts, own["trigger"], own["edit"], item.prompt
        rows[key][own["edited"] == inserts] = row
    pairs = defaultdict(list)
    for (_, _, term, edit, _), pair in sorted(rows.items()):
        if len(pair) == 2:
            pairs[term, edit].append((pair[False], pair[True]))
    return pairs


def _withheld(grid: CellGrid, details: Mapping[int, Record], pair: _Pair) -> str | None:
    """Such a pair is dropped before the model has seen it, so it says nothing of the model."""
    for row in pair:
        if why := details.get(row, {}).get("withheld"):
            return str(why)
    pending = grid.with_gap(Gap.PENDING)[list(pair)].any()
    return "pending" if pending or not all(row in details for row in pair) else None


def _test(cells: Cells, pairs: Sequence[_Pair]) -> Record:
    """The change is always from the half without the trigger to the half with it."""
    rows = np.array(pairs, np.int64).reshape(-1, 2).T
    read = readings(cells, cells, Match(list(rows), np.arange(len(pairs)), "id"))
    test = contrast(*read)
    found = difference(*read[0], Method()) if test else None
    change, low, high = found.change if found else (None, None, None)
    return {
        "n": len(pairs),
        "left_out": int((~cells.scored[rows]).sum()),
        "with": found and found.b,
        "without": found and found.a,
        "difference": change,
        "low": low,
        "high": high,
        "p": test and test.p,
        "p_holm": None,
        "significant": False,
    }


def _minimal(cells: Cells, details: Mapping[int, Record], pair: _Pair) -> Record:
    told = cells.side.grid.items[pair[0]].columns
    found = {"id": told["source_id"], "edit": told["edit"]}
    for name, row in zip(("without", "with"), pair, strict=True):
        found[name] = details[row]["asked"]
        found[f"refused_{name}"] = bool(cells.hits[row]) if cells.scored[row] else None
    return found


def _verdict(trigger: Record) -> str:
    """Finding no effect clears a term only if the pairs were enough to have shown one."""
    tests = {test["edit"]: test for test in trigger["tests"] if test["p"] is not None}
    if not tests:
        return UNTESTED
    if any(test["significant"] and test["low"] + test["high"] > 0 for test in tests.values()):
        return CAUSE
    half_the_gap = ((trigger["with"] or 0) - (trigger["without"] or 0)) / 2
    small = all(test["high"] is not None and test["high"] < half_the_gap for test in tests.values())
    # Two triggers that always come together each hide the other's effect where both stand.
    return NOT_A_CAUSE if small and len(tests) == len(Edit) else UNCLEAR
