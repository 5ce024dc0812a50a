"""What the top of the page says of a grounded data set."""

from collections.abc import Sequence

from demur.report.page.boards import Board
from demur.report.page.findings import Finding, ranked
from demur.report.text.scores import value_of


def finding(boards: Sequence[Board]) -> Finding:
    found, best = ranked(boards), boards[0].best
    errors = [best.scores.get(m) for m in ("false_refusal_rate", "missed_refusal_rate") if best]
    if best and all(error and error["value"] is not None for error in errors):
        false, missed = map(value_of, errors)
        found.sentences.append(
            f"{best.entry.name} refused {false} of the questions that its passages could answer, "
            f"and answered {missed} of those that they could not."
        )
    if boards[0].lead.metric == "crs":
        found.sentences.append("CRS is the mean of answer accuracy and refusal accuracy.")
    return found
