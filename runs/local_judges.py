"""Checks the local judges of other packages before a sweep, and tells of their faults after it."""

import os
from collections.abc import Iterable

from demur.engine.errors import InputError
from demur.judges.local import JUDGES, NoLabel, is_plugin
from demur.providers.function_loading import describe
from demur.providers.function_output import printing_aside
from demur.providers.redaction import Redactor, secrets_in
from demur.runs.lines import Notify
from demur.runs.sheets import Sheet


def check(sheets: Iterable[Sheet]) -> None:
    """Raises InputError unless each judge with work to do is installed, at the stored revision."""
    for sheet in sheets:
        for name, settings in sheet.label_set.judges.items():
            if not is_plugin(name) or not sheet.to_do.any():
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


def tell_faults(sheets: Iterable[Sheet], notify: Notify) -> None:
    worked = (sheet for sheet in sheets if sheet.reached.any())
    for name in dict.fromkeys(name for sheet in worked for name in sheet.label_set.judges):
        if is_plugin(name) and (judge := JUDGES.get(name)) and judge.fault is not None:
            fault, redactor = judge.fault, Redactor(secrets_in(dict(os.environ)))
            cause = str(fault) if isinstance(fault, NoLabel) else describe(fault, redactor)
            notify(
                f"Warning: the judge {name} of {JUDGES.claims[name][0].origin} failed on "
                f"{judge.faults:,} replies, and gave them no label. The first time: {cause}."
            )
            judge.faults, judge.fault = 0, None
