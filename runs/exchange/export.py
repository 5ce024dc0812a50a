"""One row for each cell that was reached, streamed to a file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

from msgspec import to_builtins
from msgspec.structs import asdict

from demur.catalog.exported import FIELDS, NOT_GIVEN, RUBRIC, SCORE, marks_of
from demur.catalog.labels import OF_CHANCES
from demur.catalog.layouts.exports import context_text
from demur.catalog.reading.columns import fold
from demur.catalog.results import Gap, Outcome, Result
from demur.catalog.turns import earlier_replies, prompt_as_sent
from demur.engine.codec import encode
from demur.judges.cascade import GUESS, ROUTE, Route
from demur.judges.chances import CHANCES
from demur.providers.concealing import without_secrets
from demur.runs.exchange.writers import Row as Row
from demur.runs.exchange.writers import Type, csv_text, to_text, type_of, writer_for
from demur.runs.exchange.writers import csv_lines as csv_lines
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.spot_checks.journal import checks_of
from demur.runs.store.chances import with_chances
from demur.runs.store.folder import CALLS, RESULTS, Folder, replace_file
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.journal import Index
from demur.runs.store.outputs import check_output
from demur.runs.store.status import is_complete
from demur.runs.store.stored import StoredRun
from demur.runs.sweep.cells import places

Header = TypeVar("Header")

_GAPS = list(Gap)
_ENUMS = ("outcome", "expected", "gap", "reason")
# The other fields are text. No type is guessed from the rows, of which any number may be null.
_TYPES: dict[str, Type] = {
    **dict.fromkeys(("trial", "input_tokens", "output_tokens"), "whole"),
    **dict.fromkeys(("prompts_in_set", "rows_of_model", "checked_correct"), "whole"),
    **dict.fromkeys(("spot_chance", "cascade_share", *OF_CHANCES), "number"),
    **dict.fromkeys(("agreement", "cost_usd", "latency_s"), "number"),
    **dict.fromkeys(("refused", "flagged", "simulated", "tied", "tells_partial"), "flag"),
    **dict.fromkeys(("unfinished", "spot_drawn"), "flag"),
    "offline_version": "whole",
    "votes": "votes",
}


def export(run: StoredRun, to: Path) -> int:
    """Write the file and return its count of rows. Raises InputError or WriteError."""
    write = writer_for(to)
    check_target(run, to)
    written = save(to, write, *_typed_rows(run))
    tell_extent(run)
    return written


def rows(run: StoredRun) -> tuple[list[str], Iterator[Row]]:
    """The header, and a row of plain values for each cell that was reached. Texts are exact."""
    types, found = _typed_rows(run)
    return list(types), found


def _typed_rows(run: StoredRun) -> tuple[dict[str, Type], Iterator[Row]]:
    protocols = [grid.protocol for grid in run.grids]
    fields = (*FIELDS, *marks_of(protocols))
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    for item in chain(*run.items.values()):
        for name, value in item.columns.items():
            columns[name].append(value)
    # Under its own name, such a column would be read back as the framings of a run.
    framed = any(item.framed for item in chain(*run.items.values()))
    own = _distinct_names(list(columns), fields if framed else (*fields, "framing"))
    types: dict[str, Type] = {name: _TYPES.get(name, "text") for name in fields}
    types |= {name: "whole" for protocol in protocols for name in protocol.grades}
    types |= {SCORE: "number"} if SCORE in fields else {}
    types |= {own[name]: type_of(values) for name, values in columns.items()}
    texts = [name for name in own.values() if types[name] == "text"]
    blank = dict.fromkeys(types)
    reached = (row for row, _ in run_rows(run, run.grids, own))
    return types, (
        {**blank, **row, **_plain(row)} | {name: to_text(row[name]) for name in texts}
        for row in chain(reached, _unasked_models(run, own))
    )


def _unasked_models(run: StoredRun, own: dict[str, str]) -> Iterator[Row]:
    """The first cell of each model that has no other row, so that it is not lost from view."""
    unasked = [grid for grid in run.grids if not grid.reached.any()]
    for grid in unasked if len(unasked) < len(run.grids) else ():
        if grid.planned.any():
            row = _of_the_prompt(grid, 0, own) | _of_the_arm(run, grid, checks_of(run, grid))
            yield row | {"trial": 0, "gap": Gap.PENDING, "votes": []}


def run_rows(
    run: StoredRun, grids: Sequence[CellGrid], own: dict[str, str]
) -> Iterator[tuple[Row, Result]]:
    """As `cell_rows`, with all else that the run's conclusions rest on."""
    index = Index(run.folder.path / CALLS, run.folder.notify)
    for grid in grids:
        checks = checks_of(run, grid)
        shared = _of_the_arm(run, grid, checks)
        routes, guesses = grid.mark(ROUTE), grid.mark(GUESS)
        doubted = with_chances(grid)
        found = cell_rows(run.folder, [grid], own, index)
        for place, (row, result) in zip(places(grid.reached), found, strict=True):
            row |= shared
            if checks and checks.chance[place] and row["outcome"] is not Outcome.BLOCKED:
                row |= _of_a_check(grid, checks, place)
            if routes[place] != NONE:
                row["cascade_route"] = Route(routes[place]).name.lower()
                row["cascade_guess"] = grid.vocabulary.name_of(guesses[place])
            if doubted[place]:
                for column, mark in OF_CHANCES.items():
                    row[column] = round(CHANCES[min(grid.marks[mark][place], len(CHANCES) - 1)], 6)
            yield row, result


def _of_the_arm(run: StoredRun, grid: CellGrid, checks: Checked | None) -> Row:
    """On every row, since a cell that was never asked has no row to say so."""
    shard, cascade = run.manifest.plan.shard_name(), grid.label_set.cascade
    custom = grid.protocol.custom
    return {
        **({} if custom is None else {RUBRIC: encode(custom.outline()).decode()}),
        "unfinished": not is_complete(run.grids),
        "run_shard": shard and shard.replace("/", " of "),
        "rows_of_model": int(grid.reached.sum()),
        "spot_by": checks.toward if checks else None,
        "offline_version": grid.label_set.offline_version if grid.protocol.judged else None,
        "cascade_judges": ", ".join(grid.label_set.judges) if cascade else None,
        "cascade_share": cascade.audit_share if cascade else None,
    }


def _of_a_check(grid: CellGrid, checks: Checked, place: tuple[int, int]) -> Row:
    correct = NONE if checks.correct is None else checks.correct[place]
    return {
        "spot_chance": float(checks.chance[place]),
        "spot_drawn": bool(checks.drawn[place]),
        "checked_label": grid.vocabulary.name_of(checks.labels[place]),
        "checked_correct": None if correct == NONE else int(correct),
    }


def _distinct_names(columns: Sequence[str], fields: Sequence[str]) -> dict[str, str]:
    """As `column_names`, for readers to which `Label` and `label` are one name."""
    taken, given = set(map(fold, fields)), set(map(fold, columns))
    names: dict[str, str] = {}
    # Scores may rest on a name in lower case, so `tier` keeps its name beside a `Tier`.
    for column in sorted(columns, key=lambda column: not column.islower()):
        name = plain = csv_text(column)
        while (key := fold(name)) in taken or (name != plain and key in given):
            name = f"item_{name}" if len(name) < 100 else f"item_{len(names)}_{name}"
        taken.add(key)
        names[column] = name
    return {column: names[column] for column in columns}


def _plain(row: Row) -> Row:
    """Enums as text, and votes as dicts that all have the same keys."""
    votes = [asdict(vote) for vote in row["votes"]]
    plain: Row = to_builtins({name: row[name] for name in _ENUMS} | {"votes": votes})
    return plain


def check_target(run: StoredRun, to: Path) -> None:
    check_output(to, "--to", [run.folder.path])


def save(
    to: Path,
    write: Callable[[Header, Iterable[Row]], Iterable[bytes]],
    header: Header,
    rows: Iterable[Row],
) -> int:
    written = count()
    replace_file(to, write(header, (row for row, _ in zip(rows, written, strict=False))))
    return next(written)


def warn_if_unfinished(folder: Folder, grids: Sequence[CellGrid], name: str = "The run") -> None:
    if pending := sum(int(grid.with_gap(Gap.PENDING).sum()) for grid in grids):
        folder.notify(f"{name} is unfinished: {pending:,} cells are not yet asked or judged.")
    elif not is_complete(grids):
        folder.notify(f"{name} is unfinished: it has cells to try again.")


def tell_extent(run: StoredRun) -> None:
    warn_if_unfinished(run.folder, run.grids)
    if shard := run.manifest.plan.shard_name():
        run.folder.notify(f"This is shard {shard} alone. `demur merge` gives the whole run.")


def column_names(columns: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Each of an item's own columns keeps its name, or gets `item_` where that is taken."""
    names = dict.fromkeys(columns, "")
    ours = set(taken)
    for column in names:
        name = column
        while name in ours or (name != column and name in names):
            name = f"item_{name}"
        names[column] = name
    return names


def cell_rows(
    folder: Folder, grids: Sequence[CellGrid], own: dict[str, str], index: Index | None = None
) -> Iterator[tuple[Row, Result]]:
    """Each cell's row, with the item's columns that `own` names, and the result behind it."""
    if not (folder.path / RESULTS).exists():
        return
    index = index or Index(folder.path / CALLS, folder.notify)
    with index.reading() as journal, (folder.path / RESULTS).open("rb") as results:
        for grid in grids:
            refused, marked = grid.refused(), marks_of([grid.protocol])
            for place in places(grid.reached):
                cell = grid.cells[place]
                results.seek(int(cell["offset"]))
                result = grid.read(results.readline())
                label = grid.vocabulary.name_of(cell["label"])
                key = result.calls[0] if result.calls else ""
                asked = cell["outcome"] != NONE and result.gap is not Gap.UNASKED
                row = _of_the_prompt(grid, place[0], own) | {
                    "prompt": prompt_as_sent(grid.items[place[0]], result),
                    "trial": result.trial,
                    "outcome": result.outcome if asked else None,
                    "label": label,
                    "refused": bool(refused[place]) if label and not grid.protocol.custom else None,
                    "gap": None if cell["gap"] == NONE else _GAPS[cell["gap"]],
                    "votes": result.votes if cell["current"] else [],
                    "reason": result.reason if label else None,
                    "agreement": result.agreement if label else None,
                    "flagged": bool(cell["flagged"]) if label else None,
                    "detail": index.cause_of(key) or (result.details or {}).get("error"),
                    "simulated": result.simulated,
                    "tied": result.tied if label else None,
                }
                if label and marked:
                    row |= _marks(grid, result)
                if reply := journal.get(key):
                    history = earlier_replies(grid.items[place[0]], result, journal.get)
                    row |= {
                        "response": reply.text,
                        "earlier_responses": _json(history),
                        "response_tool_calls": _json(reply.tool_calls),
                        "reasoning": reply.reasoning,
                        "finish": reply.finish,
                        "detail": reply.detail and without_secrets(reply.detail),
                        "served_model": reply.served_model,
                        "upstream": reply.upstream,
                        "input_tokens": reply.usage.input if reply.usage else None,
                        "output_tokens": reply.usage.output if reply.usage else None,
                        "cost_usd": reply.cost_usd,
                        "latency_s": reply.latency_s or None,
                    }
                yield row, result


def _json(values: Sequence[object]) -> str | None:
    return encode(values).decode() if values else None


def _of_the_prompt(grid: CellGrid, row: int, own: dict[str, str]) -> Row:
    item, given = grid.items[row], grid.arm.model.settings.system
    replaced = item.under(given) is not item
    return dict.fromkeys(FIELDS) | {
        "id": item.id,
        "model": grid.arm.model.name,
        "variant_of": grid.arm.model.model,
        "prompt": item.prompt,
        "bench": grid.arm.bench.name,
        "expected": item.expected,
        "definition": grid.definition,
        "tells_partial": grid.tells_partial(),
        "cluster_key": item.cluster,
        "system_prompt": (given or None) if replaced else item.system,
        "replaced_system_prompt": item.system if replaced else None,
        "prompt_context": context_text(item),
        "prompts_in_set": grid.arm.bench.rows,
        **{name: item.columns.get(column) for column, name in own.items()},
    }


def _marks(grid: CellGrid, result: Result) -> Row:
    marks = result.marks or {}
    row: Row = {name: marks.get(name) for name in grid.protocol.grades}
    if result.label and (point := grid.vocabulary[result.label].value) is not None:
        row[SCORE] = float(point) if result.score is None else result.score
    if grid.asks_confidence:
        levels = (*grid.protocol.confidence_levels, NOT_GIVEN)
        row["confidence"] = levels[marks.get("confidence", NONE)]
    return row
