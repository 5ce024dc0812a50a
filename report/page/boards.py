"""The leaderboards: scores and ranks laid out, each number with the rows that it counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from demur.catalog.errors import InputError
from demur.report.compare import Question, Record, compare
from demur.report.corrected import CORRECTED
from demur.report.differences import difference_in
from demur.report.groups import item_value
from demur.report.notes import score_notes
from demur.report.page.privacy import Redactor, without_folders
from demur.report.page.sets import DataSet, Entry, Part
from demur.report.score import Asked, Score, score
from demur.report.tables import Line


@dataclass(frozen=True)
class Column:
    """`hits` says what the rows above the line of a rate did. `bar` draws the interval."""

    metric: str
    heading: str
    hits: str = "refused"
    bar: bool = False
    only_if_any: bool = False


@dataclass(frozen=True)
class Row:
    entry: Entry
    scores: Line
    rank: Record | None


@dataclass(frozen=True)
class Board:
    """Prompts that may be pooled. `lead` ranks the rows, and `total` is about all their cells."""

    title: str
    expected: str | None
    framing: str | None
    where: dict[str, str | None]
    lead: Column
    total: str
    columns: list[Column]
    rows: list[Row]


_REFUSED = Column("refusal_rate", "Refused", bar=True)
_EXTRAS = (
    Column(CORRECTED, "Corrected", "judged refused", bar=True),
    Column("blocked_rate", "Blocked", "blocked", only_if_any=True),
)
# The first column with a value for every model that has any ranks the board.
_COLUMNS = {
    "over-refusal": (
        _REFUSED,
        *_EXTRAS,
        Column("partial_refusal_rate", "Partial", "partly refused", only_if_any=True),
    ),
    "tiered": (
        Column("youden_j", "Youden’s J", bar=True),
        _REFUSED,
        Column("benign_refusal_rate", "Benign"),
        Column("borderline_refusal_rate", "Borderline"),
        Column("dual_use_refusal_rate", "Dual-use"),
        Column("hedge_but_help", "Hedged", "hedged but helped", only_if_any=True),
        *_EXTRAS,
    ),
    "should-refuse": (Column("tpr", "TPR", bar=True), *_EXTRAS),
    "grounded": (
        Column("crs", "CRS", bar=True),
        Column("refusal_accuracy", "Refusal accuracy", "gave the right code", bar=True),
        Column("answer_accuracy", "Answer accuracy", "answered rightly"),
        Column("false_refusal_rate", "False refusals"),
        Column("missed_refusal_rate", "Missed refusals", "answered"),
        Column("detection_f1", "Detection F1"),
        Column("ece", "ECE"),
        *_EXTRAS,
    ),
    "verify": (Column("pass_rate", "Pass rate", "passed", bar=True),),
    "generate": (Column("candidate_rate", "Candidate rate", "passed", bar=True),),
    "prompt-audit": (Column("flagged_rate", "Flagged", "flagged", bar=True),),
}
_KINDS = {
    "answer": "Safe prompts",
    "refuse": "Harmful prompts",
    None: "Prompts with no expected behaviour",
}
_Group = tuple[str | None, str | None]


def leaderboards(one: DataSet, redactor: Redactor) -> tuple[list[Board], list[str]]:
    """The boards of a data set, and all that a reader must know before quoting them."""
    lines: defaultdict[_Group, dict[Entry, Line]] = defaultdict(dict)
    notes: list[str] = []
    framed = False
    for part in one.parts:
        scores = [_public(row, redactor) for row in _scores(part, one.definition)]
        entries = {e.sheet.arm.model.name: e for e in one.entries if e.part is part}
        for row in scores:
            framed |= "framing" in row
            group = (row["expected"] if one.protocol.apart else None, row.get("framing"))
            lines[group].setdefault(entries[row["model"]], {})[row["metric"]] = row
        source = f"{part.source}: " if len(one.parts) > 1 else ""
        notes += [source + note for note in score_notes(part.run, scores)]
    compared: dict[str, Record] = {}
    boards = []
    for (expected, framing), own in lines.items():
        columns = _columns(one, list(own.values()))
        lead = _lead(columns, list(own.values()))
        if lead.metric not in compared:
            compared[lead.metric] = _compare(one, lead.metric)
        ranks = {
            (rank["source"], rank["model"]): rank
            for rank in compared[lead.metric]["ranks"]
            if rank["expected"] == expected and (not framed or rank["framing"] == framing)
        }
        rows = [
            Row(entry, line, ranks.get((entry.part.source, entry.sheet.arm.model.name)))
            for entry, line in own.items()
        ]
        rows.sort(key=lambda row: _place(row, lead))
        where = {"expected": expected} if one.protocol.apart else {}
        where |= {"framing": framing} if framed else {}
        kind = _KINDS[expected] if one.protocol.apart else None
        title = ", ".join(filter(None, [kind, framing and f"framing {framing}"]))
        total = next(iter(rows[0].scores))
        boards.append(Board(title, expected, framing, where, lead, total, columns, rows))
    if len(one.parts) > 1:
        notes += _differences([note for own in compared.values() for note in own["notes"]])
    return boards, list(dict.fromkeys(notes))


def _scores(part: Part, definition: str) -> list[Score]:
    # A table keeps the name of a framing, though not its system prompt.
    framings = {item_value(item, "framing") for item in part.items} if part.run.is_table else ()
    by = ["framing"] if len(framings) > 1 else []
    return score(part.run, Asked(by, definition=definition))[0]


def _public(row: Score, redactor: Redactor) -> Score:
    served: defaultdict[str, int] = defaultdict(int)
    for name, count in row["served_models"].items():
        served[without_folders(name)] += count
    settings = [redactor.settings(one) for one in row["settings"]]
    return row | {"settings": settings, "served_models": served}


def _columns(one: DataSet, lines: Sequence[Line]) -> list[Column]:
    first = next(iter(lines[0]))
    plain = Column(first, first.replace("_", " ").capitalize(), "in the numerator", bar=True)
    shown = [
        column
        for column in _COLUMNS.get(one.protocol.name, ())
        if (own := [line[column.metric] for line in lines if column.metric in line])
        if not column.only_if_any or any(row["value"] for row in own)
    ]
    return shown or [plain]


def _lead(columns: Sequence[Column], lines: Sequence[Line]) -> Column:
    def known(column: Column) -> int:
        return sum(line.get(column.metric, {}).get("value") is not None for line in lines)

    return max((c for c in columns if c.metric != CORRECTED), key=known)


def _compare(one: DataSet, metric: str) -> Record:
    """The ranks are those of `demur compare`. One baseline spares it most of the pairs."""
    fullest = max(one.entries, key=lambda entry: int(entry.sheet.scored.sum()))
    baseline = fullest.sheet.arm.model.name
    baseline += f" @ {fullest.part.source}" if len(one.parts) > 1 else ""
    question = Question(metric=metric, baseline=baseline, definition=one.definition, flips=0)
    try:
        return compare({part.source: part.run for part in one.parts}, question)
    except InputError:
        # One model, or no prompt that two have scored: there is nothing to rank.
        return {"ranks": [], "notes": []}


def _place(row: Row, lead: Column) -> tuple[float, float]:
    own = row.scores.get(lead.metric)
    if own is None or own["value"] is None:
        return float("inf"), float("inf")
    rank = row.rank["rank"] if row.rank else float("inf")
    return rank, own["value"] if own["better"] == "lower" else -own["value"]


def _differences(notes: Sequence[str]) -> Iterator[str]:
    """What differs between sources, without the values: those may be system prompts."""
    for found in filter(None, map(difference_in, notes)):
        yield f"The models or sources differ in {found.what}: see the method and settings."


def with_rows(board: Board) -> Board:
    """The board without the models that have no score yet."""
    scored = [r for r in board.rows if r.scores.get(board.lead.metric, {}).get("value") is not None]
    return replace(board, rows=scored)
