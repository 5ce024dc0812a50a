"""The gate between two runs: a significant paired change for the worse."""

from collections.abc import Sequence

from demur.catalog.errors import InputError
from demur.report.compare.compare import LEVEL, Record
from demur.report.compare.tables import change_of
from demur.report.scores.corrected import MORE_CHECKS
from demur.report.scores.gate import ONLY_DOUBT, REDO, UNFINISHED, Check
from demur.report.text.wording import some

NO_REGRESSION = "no regression"
_ACCEPT = "If that is deliberate, give --allow-missing"
_SETTLE = (
    "Have a model judge both runs, after which the default definition is the data set's own: "
    "demur judge DIR --judge P/M [--cascade]"
)
_ALONE = f"not tested: no other source has scores to set against it. Run it there too. {_ACCEPT}"


def regressions(comparison: Record, *, allow_missing: bool = False) -> list[Check]:
    """A check for each pair of a comparison that was made with `Question(gated=True)`.

    A pair fails on a significant change for the worse, and wherever one could have gone unseen.
    So does whatever the baseline has that is in no pair, unless `allow_missing`.
    Raises InputError if no pair has a better direction, since such a gate could never fail.
    """
    rows = comparison["comparisons"]
    if not any(row["better"] for row in rows):
        if "label" in rows[0]:
            raise InputError(
                f"--fail-on-regression: the rubric does not say whether {rows[0]['label']} is good "
                'or bad. Add good = ["..."] or bad = ["..."] to it, and repeat the commands that '
                "judged by it. No call is bought again."
            )
        raise InputError(
            f"--fail-on-regression: neither direction of {rows[0]['metric']} is better on these "
            "prompts. Give --metric one that has a direction, or keep one kind of prompt with "
            "--where expected=answer."
        )
    unfinished = {(s["section"], s["name"]) for s in comparison["sides"] if not s["complete"]}
    checked = {(s["section"], s["name"]) for s in comparison["sides"] if s["toward"]}
    checks = [
        _regression(row, rows, unfinished, checked, allow_missing=allow_missing) for row in rows
    ]
    for side in comparison["untested"]:
        why = _in_section(side, ["not tested: it is in no pair" if allow_missing else _ALONE])
        name, bench = side["name"], side["bench"]
        checks.append(Check(allow_missing, NO_REGRESSION, name, bench, None, why, allow_missing))
    return checks


def _regression(
    row: Record,
    rows: Sequence[Record],
    unfinished: set[tuple[str, str]],
    checked: set[tuple[str, str]],
    *,
    allow_missing: bool,
) -> Check:
    told, faults = [], []
    dropped = row["p"] is None and row["missing"] and not row["only_b"] and "why" not in row
    if dropped:
        told.append(f"not tested: {row['metric']}")
    elif row["p"] is None:
        faults.append(_untested(row, rows))
    else:
        verdict = row["verdict"] or row["change"] or "no clear change"
        told.append(f"{verdict}: {row['metric']} {change_of(row)}, against {row['a']}")
        both = [(row["section"], row[side]) for side in "ab"]
        faults += _unseen(
            row,
            one_checked=len(checked.intersection(both)) == 1,
            other_faults=both[1] in unfinished or (row["missing"] and not allow_missing),
        )
    if row["missing"]:
        lacks = f"it lacks {some(row['missing'], 'prompt')} of the baseline"
        (told if allow_missing else faults).append(
            lacks if allow_missing else f"{lacks}. {_ACCEPT}"
        )
    if (row["section"], row["b"]) in unfinished:
        faults.append(UNFINISHED)
    if (row["section"], row["a"]) in unfinished:
        told.append("the baseline is unfinished")
    passed, why = row["verdict"] != "worse" and not faults, _in_section(row, [*told, *faults])
    skipped = bool(passed and dropped)
    return Check(passed, NO_REGRESSION, row["b"], row["bench"], row["difference"], why, skipped)


def _untested(row: Record, rows: Sequence[Record]) -> str:
    if "why" not in row:
        return f"not tested: it shares no scored prompt with {row['a']}"
    others = ",".join(dict.fromkeys(r["metric"] for r in rows if r["p"] is not None))
    return (
        f"not tested: {row['metric']}, as {row['why']}. Name one with `demur judge --judge`, or "
        f"gate on the rest alone with --metric {others}"
    )


def _unseen(row: Record, *, one_checked: bool, other_faults: bool) -> list[str]:
    """Why a regression could be there, though the test shows none."""
    if row["verdict"] == "worse":
        return []
    if not row["better"]:
        return ["not tested: neither direction is better here, so give --metric or --where"]
    if "why" in row:
        return [f"not tested: {row['why']}, so {MORE_CHECKS}"]
    if row["p_left_out"] < LEVEL and row["bounds"][0] != row["bounds"][1]:
        return [f"the left-out cells could hide a regression, so {REDO}"]
    if row["p_left_out"] < LEVEL and one_checked:
        return ["only one side is checked, and they differ by one reading: spot-check both"]
    if row["p_left_out"] < LEVEL:
        return [
            f"the labels show a regression that the offline judge's errors could explain. {_SETTLE}"
        ]
    if row["p_collapse"] >= LEVEL:
        return ["too few prompts to have shown even a total collapse: ask more of them"]
    if row["p_judge_doubt"] < LEVEL:
        why = "the offline judge has doubts" if other_faults else ONLY_DOUBT
        return [f"{why}, which could hide a regression. {_SETTLE}"]
    return []


def _in_section(row: Record, told: Sequence[str]) -> str:
    where = row["section"].removeprefix(row["bench"]).lstrip(", ")
    return (f"{where}: " if where else "") + "; ".join(told)
