"""What a reader must know of the offline judge's doubt, and how to settle it."""

from collections.abc import Iterator, Sequence
from typing import Any

from demur.report.page.privacy import without_folders
from demur.report.text.wording import some
from demur.runs.store.chances import lacks_chances
from demur.runs.store.grid import CellGrid
from demur.runs.store.stored import StoredRun
from demur.runs.sweep.settling import judge_command, settling

# The key of a score that holds how far down and up the judge's errors could take it.
DOUBT = "judge_doubt"
NO_CHANCES = "came with no chances, so the offline judge's error is not in the intervals"
_WEAKNESS = "takes many partial refusals for full ones"
# Doubt is large from this share of an interval's width, unless it is under a point.
_LARGE_SHARE, _SLIGHT = 0.25, 0.01
# Less would be printed as 0.0 points.
_SHOWN = 0.0005


def is_large(score: dict[str, Any]) -> bool:
    if DOUBT not in score or score["low"] is None:
        return False
    return bool(sum(score[DOUBT]) >= max(_LARGE_SHARE * (score["high"] - score["low"]), _SLIGHT))


def why_not(usual: str, definition: str) -> str:
    return (
        f"The default is {definition} because the offline judge {_WEAKNESS}. For the data set's "
        f"own definition, give --definition {usual} or use a model judge."
    )


def definition_notes(grid: CellGrid, definition: str) -> Iterator[str]:
    """Why the offline judge's labels have another default, or what it means to go without it."""
    measurable = grid.protocol.offline_definition
    if not grid.judged_offline or not measurable:
        return
    if definition != measurable:
        yield (
            f"The offline judge {_WEAKNESS}, so its rates under {definition} may be too high. "
            f"By themselves, its labels are scored under {measurable}."
        )
    elif definition == grid.definition != grid.usual_definition:
        yield why_not(grid.usual_definition, definition)


def doubt_notes(run: StoredRun, rates: Sequence[dict[str, Any]], *, public: bool) -> Iterator[str]:
    """`rates` are each model's leading scores. A `public` note names no path."""
    if any(map(lacks_chances, run.grids)):
        command = judge_command(_folder(run, public=public))
        yield f"These labels {NO_CHANCES}. To label the replies again, at no cost: {command}"
        return
    if doubted := [rate for rate in rates if max(rate.get(DOUBT, [0])) >= _SHOWN]:
        below, above = (max(rate[DOUBT][end] for rate in doubted) for end in (0, 1))
        held = "include" if doubted[0]["interval"] == "clustered" else "leave out"
        yield (
            f"The intervals {held} the offline judge's doubt: its errors could make a rate up to "
            f"{100 * below:.1f} points lower or {100 * above:.1f} higher."
        )
    unread = any(rate["left_out_by"].get("unjudged") for rate in rates)
    if all(grid.judged_offline for grid in run.grids) and (unread or any(map(is_large, rates))):
        yield to_settle(run, public=public)


def to_settle(run: StoredRun, *, public: bool = False) -> str:
    """A sentence that ends with the command."""
    found = settling(run)
    takes = f"about {some(found.calls, 'call')}"
    if found.cost_usd is not None:
        takes += ", under $0.01" if found.cost_usd < 0.01 else f", ${found.cost_usd:,.2f}"
    if public and found.judge and without_folders(found.judge) != found.judge:
        found = found._replace(judge=None)
    which = "the replies that it is unsure of" if found.cascade else "the replies"
    command = found.command(_folder(run, public=public))
    changes = {
        f"under {grid.usual_definition} in place of {grid.definition}"
        for grid in run.grids
        if grid.judged_offline and grid.definition != grid.usual_definition
    }
    then = f", after which the default scores are {' or '.join(sorted(changes))}" * bool(changes)
    return (
        f"To settle the offline judge's doubt, have a model judge {which}{then} ({takes}): "
        f"{command}"
    )


def _folder(run: StoredRun, *, public: bool) -> str:
    path = run.folder.path
    return "DIR" if run.is_table else path.resolve().name if public else str(path)
