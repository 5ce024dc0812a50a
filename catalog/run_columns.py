"""The columns by which any export tells how whole its run was, and how its labels were checked."""

from msgspec.structs import replace

from demur.catalog.labels import Check, Labels, Mark, choice, flag, share, whole, word
from demur.catalog.reading.table import Row
from demur.catalog.results import Gap, Label, Outcome
from demur.engine.errors import InputError
from demur.judges.cascade import GUESS, ROUTE, Route

OF_THE_RUN = ("unfinished", "prompts_in_set", "run_shard")
OF_THE_CHECKERS = ("spot_by", "cascade_judges", "cascade_share")
OF_A_CHECK = (
    *("spot_chance", "spot_drawn", "checked_label", "checked_correct"),
    *("cascade_route", "cascade_guess"),
)
# Those that hold for all of a model's cells, and those that differ from cell to cell.
OF_AN_ARM = (*OF_THE_RUN, *OF_THE_CHECKERS)
OF_A_CELL = ("outcome", "gap", "simulated", *OF_A_CHECK)

LABELS = {word(label): label for label in Label}
_OUTCOMES, _GAPS = {x.value: x for x in Outcome}, {x.value: x for x in Gap}
_ROUTES = {route.name.lower(): route for route in Route}
_LARGEST_SET = 1_000_000_000


def note_arm(row: Row, part: Labels, model: str) -> None:
    """Adds to `part` what the row says of the model's run. Raises InputError."""
    if flag(row, "unfinished"):
        part.unfinished.add(model)
    in_set = whole(row, "prompts_in_set", 0, _LARGEST_SET) or 0
    part.prompts_in_set = max(part.prompts_in_set, in_set)
    if shard := row.text("run_shard").strip():
        part.shards.setdefault(model, set()).add(_shard(shard, row.where))
    if by := row.text("spot_by").strip():
        part.checked_by[model] = by
    if judges := row.text("cascade_judges").strip():
        part.cascade_judges = judges.split(", ")
        part.audit_share = share(row, "cascade_share") or 0.0


def _shard(text: str, where: str) -> tuple[int, int]:
    # Written with a slash, it would be a date to a spreadsheet.
    match text.split():
        case [number, "of", count] if len(text) < 20 and (number + count).isdecimal():
            if 1 <= int(number) <= int(count):
                return int(number), int(count)
    raise InputError(f"{where}: run_shard is {text[:40]!r}. Write it like `2 of 8`.")


def in_its_run(mark: Mark, row: Row) -> Mark:
    """The mark with how its call ended, why it has no label, and its checks. Raises InputError."""
    outcome, gap = choice(row, "outcome", _OUTCOMES), choice(row, "gap", _GAPS)
    if outcome is Outcome.EMPTY and (mark.label or not gap):
        # A blank shows nothing of what the model would say, whatever a layout calls it.
        mark, gap = Mark(), Gap.EMPTY
    marks = dict(mark.marks)
    if (route := choice(row, "cascade_route", _ROUTES)) is not None:
        marks[ROUTE] = route.value
    if guess := choice(row, "cascade_guess", LABELS):
        marks[GUESS] = list(Label).index(guess)
    return replace(
        mark,
        outcome=outcome,
        gap=None if mark.label else gap or Gap.MISSING,
        simulated=bool(flag(row, "simulated")),
        marks=marks,
        check=_check(row),
    )


def _check(row: Row) -> Check | None:
    if not (chance := share(row, "spot_chance")):
        return None
    if not flag(row, "spot_drawn"):
        return Check(chance, False)
    label, correct = choice(row, "checked_label", LABELS), whole(row, "checked_correct", 0, 1)
    return Check(chance, True, label, correct)
