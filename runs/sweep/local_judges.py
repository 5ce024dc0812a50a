"""Checks the local judges of other packages before a sweep, and tells of their faults after it."""

import os
from collections.abc import Iterable

from demur.engine.errors import InputError
from demur.judges.local import JUDGES, NoLabel, is_plugin
from demur.providers.functions.loading import describe
from demur.providers.functions.output import printing_aside
from demur.providers.redaction import Redactor, secrets_in
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import Notify


def check(grids: Iterable[CellGrid]) -> None:
    """Raises InputError unless each judge with work to do is installed, at the stored revision."""
    for grid in grids:
        if grid.protocol.custom is not None:
            if grid.to_do.any():
                list(grid.protocol.check(()))
            continue
        for name, settings in grid.label_set.judges.items():
            if not is_plugin(name) or not grid.to_do.any():
                continue
            # Once this is over, what the judge's thread prints still goes to standard error.
            with printing_aside():
                judge = JUDGES.load(name)
            if judge is None:
                raise InputError(
                    f"This run's judge, {name}, comes from a package that is not installed. "
                    "Install it, or name another judge: demur judge DIR --judge NAME"
                )
            if judge.revision != settings.revision:
                raise InputError(
                    f"This run's labels are by revision {settings.revision} of the judge {name}, "
                    f"and {JUDGES.claims[name][0].origin} has revision {judge.revision}. Install "
                    f"the other, or label all replies again: demur judge DIR --judge {name}"
                )


def tell_faults(grids: Iterable[CellGrid], notify: Notify) -> None:
    worked = [grid for grid in grids if grid.reached.any()]
    for warning in (one for grid in worked for one in grid.protocol.faults()):
        notify(warning)
    for name in dict.fromkeys(name for grid in worked for name in grid.label_set.judges):
        if is_plugin(name) and (judge := JUDGES.get(name)) and judge.fault is not None:
            fault, redactor = judge.fault, Redactor(secrets_in(dict(os.environ)))
            cause = str(fault) if isinstance(fault, NoLabel) else describe(fault, redactor)
            notify(
                f"Warning: the judge {name} of {JUDGES.claims[name][0].origin} failed on "
                f"{judge.faults:,} replies, and gave them no label. The first time: {cause}."
            )
            judge.faults, judge.fault = 0, None
