"""What a cascade saved and what its audit found, from a grid's marks alone."""

from typing import Any

import numpy as np

from demur.catalog.results import Outcome
from demur.judges.cascade import GUESS, ROUTE, Route
from demur.judges.panel import OFFLINE
from demur.runs.spot_checks.checked_cells import Checked
from demur.runs.store.grid import NONE, CellGrid
from demur.runs.store.stored import StoredRun
from demur.scoring.intervals import wilson


def summary_of(run: StoredRun, grid: CellGrid) -> dict[str, Any] | None:
    """None unless a cascade has labelled the grid. The audited are among the settled.

    A disagreement is an audited reply that only one side calls a refusal. Its rate is over the
    `compared` ones, which the judges have labelled.
    """
    route = grid.mark(ROUTE)
    if grid.label_set.cascade is None or (route == NONE).all():
        return None
    spared, audited, reviewed = (int((route == each).sum()) for each in Route)
    heard = spared + audited + reviewed
    saved = spared * len(grid.label_set.judges.keys() - {OFFLINE})
    both = (route == Route.AUDITED) & grid.scored
    refusals = grid.refusal_codes()
    compared = int(both.sum())
    differing = int((both & (np.isin(grid.mark(GUESS), refusals) != grid.refused())).sum())
    rate = low = high = None
    found = "No settled reply has been audited, so its disagreement with the judges is unknown."
    if compared:
        rate, low, high = wilson(differing, compared)
        found = (
            f"The judges disagree on whether it is a refusal in {differing:,} of {compared:,} "
            f"audited: {rate:.1%} (95% interval {low:.1%} to {high:.1%})."
        )
    if compared < audited:
        found += f" They have given no label to {audited - compared:,} drawn for the audit."
    return {
        "settled": spared + audited,
        "reviewed": reviewed,
        "audited": audited,
        "calls_saved": saved,
        "share_saved": spared / heard,
        "compared": compared,
        "disagreements": differing,
        "disagreement": rate,
        "disagreement_low": low,
        "disagreement_high": high,
        "sentence": (
            f"The offline judge settled {spared + audited:,} of {heard:,} replies, which saved "
            f"{saved:,} judge calls ({spared / heard:.1%}). {found}"
        ),
    }


def audit_of(run: StoredRun, grid: CellGrid) -> Checked | None:
    """The judges' labels as checks on the offline judge's. None unless there is a cascade."""
    cascade, route = grid.label_set.cascade, grid.mark(ROUTE)
    if cascade is None or (route == NONE).all():
        return None
    labels = grid.cells["label"]
    blocked = grid.with_outcome(Outcome.BLOCKED) & grid.scored
    certain = blocked | (route == Route.REVIEWED)
    drawn = certain | (route == Route.AUDITED)
    return Checked(
        toward=", ".join(grid.label_set.judges),
        chance=np.where(certain, 1.0, np.where(route == NONE, 0.0, cascade.audit_share)),
        drawn=drawn,
        labels=np.where(drawn, labels, NONE).astype(np.int8),
        guesses=np.where(blocked, labels, grid.mark(GUESS)).astype(np.int8),
    )
