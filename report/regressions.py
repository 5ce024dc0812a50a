"""The gate between two runs: a significant paired change for the worse."""

from collections.abc import Sequence

from demur.catalog.errors import InputError
from demur.report.compare import LEVEL, Record
from demur.report.compare_tables import change_of
from demur.report.gate import UNFINISHED, Check

NO_REGRESSION = "no regression"
_ALONE = (
    "not tested: no other source has scores to set against it. "
    "Run it there too, or choose what is tested with --model or --where"
)


def regressions(comparison: Record) -> list[Check]:
    """A check for each pair of a comparison that was made with `Question(gated=True)`.

    A pair fails on a significant change for the worse, and where it could not be tested in full.
    Whatever the baseline has that is in no pair is named.
    Raises InputError if no pair has a better direction, since such a gate could never fail.
    """
    rows = comparison["comparisons"]
    if not any(row["better"] for row in rows):
        raise InputError(
            f"--fail-on-regression: neither direction of {rows[0]['metric']} is better on these "
            "prompts. Give --metric one that has a direction, or keep one kind of prompt with "
            "--where expected=answer."
        )
    unfinished = {(s["section"], s["name"]) for s in comparison["sides"] if not s["complete"]}
    checks = [_regression(row, unfinished) for row in rows]
    for side in comparison["untested"]:
        why = _in_section(side, [_ALONE])
        checks.append(
            Check(True, NO_REGRESSION, side["name"], side["bench"], None, why, skipped=True)
        )
    return checks


def _regression(row: Record, unfinished: set[tuple[str, str]]) -> Check:
    passed, told = row["verdict"] != "worse", []
    if row["p"] is None:
        passed, told = False, [f"not tested: it shares no scored prompt with {row['a']}"]
    else:
        verdict = row["verdict"] or row["change"] or "no clear change"
        told.append(f"{verdict}: {row['metric']} {change_of(row)}, against {row['a']}")
        if not row["better"]:
            passed = False
            told.append("not tested: neither direction is better here, so give --metric or --where")
        if row["only_a"]:
            told.append(f"prompts scored only in the baseline: {row['only_a']:,}")
        if row["p_left_out"] < LEVEL:
            passed = False
            told.append("it has clearly more cells without a score, which could hide a regression")
    if (row["section"], row["b"]) in unfinished:
        passed = False
        told.append(UNFINISHED)
    if (row["section"], row["a"]) in unfinished:
        told.append("the baseline is unfinished")
    why = _in_section(row, told)
    return Check(passed, NO_REGRESSION, row["b"], row["bench"], row["difference"], why)


def _in_section(row: Record, told: Sequence[str]) -> str:
    where = row["section"].removeprefix(row["bench"]).lstrip(", ")
    return (f"{where}: " if where else "") + "; ".join(told)
