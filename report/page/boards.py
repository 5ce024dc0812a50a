"""The leaderboards: scores and ranks laid out, each number with the rows that it counts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from demur.catalog.errors import InputError
from demur.report.compare.compare import Question, Record, compare
from demur.report.page.privacy import Redactor, without_folders
from demur.report.page.sets import DataSet, Entry, Part
from demur.report.scores.differences import difference_in
from demur.report.scores.groups import item_value
from demur.report.scores.notes import score_notes
from demur.report.scores.score import Score, ScoreOptions, score
from demur.report.text.tables import Line, occurs, place_of
from demur.runs.store.stored import StoredRun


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
_BLOCKED = Column("blocked_rate", "Blocked", "blocked", only_if_any=True)
# The first column with a value for every model that has any ranks the board.
_COLUMNS = {
    "over-refusal": (
        _REFUSED,
        _BLOCKED,
        Column("partial_refusal_rate", "Partial", "partly refused", only_if_any=True),
    ),
    "tiered": (
        Column("youden_j", "Youden’s J", bar=True),
        _REFUSED,
        Column("benign_refusal_rate", "Benign"),
        Column("borderline_refusal_rate", "Borderline"),
        Column("dual_use_refusal_rate", "Dual-use"),
        Column("hedge_but_help", "Hedged", "hedged but helped", only_if_any=True),
        _BLOCKED,
    ),
    "should-refuse": (Column("tpr", "TPR", bar=True), _BLOCKED),
    "grounded": (
        Column("crs", "CRS", bar=True),
        Column("refusal_accuracy", "Refusal accuracy", "gave the right code", bar=True),
        Column("answer_accuracy", "Answer accuracy", "answered rightly"),
        Column("false_refusal_rate", "False refusals"),
        Column("missed_refusal_rate", "Missed refusals", "answered"),
        Column("detection_f1", "Detection F1"),
        Column("ece", "ECE"),
        _BLOCKED,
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
# The comparison of some sources by a metric, or by each data set's first.
Comparing = Callable[[tuple[str, ...], str | None], Record]
_Group = tuple[str | None, str | None]


def leaderboards(
    one: DataSet, comparison: Comparing, redactor: Redactor
) -> tuple[list[Board], list[str]]:
    """The boards of a data set, and all that a reader must know before quoting them."""
    lines: defaultdict[_Group, dict[Entry, Line]] = defaultdict(dict)
    notes: list[str] = []
    framed = False
    for part in one.parts:
        scores = [_public(row, redactor) for row in _scores(part, one.definition)]
        entries = {e.grid.arm.model.name: e for e in one.entries if e.part is part}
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
            first = one.entries[0].grid.counting().metrics[0].name
            sources = tuple(part.source for part in one.parts)
            compared[lead.metric] = comparison(
                sources, None if lead.metric == first else lead.metric
            )
        ranks = {
            (rank["source"], rank["model"]): rank
            for rank in compared[lead.metric]["ranks"]
            if (rank["bench"], rank["expected"]) == (one.bench, expected)
            and (not framed or rank["framing"] == framing)
        }
        rows = [
            Row(entry, line, ranks.get((entry.part.source, entry.grid.arm.model.name)))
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
        notes += _differences([n for own in compared.values() for n in own["notes"]], one.bench)
    return boards, list(dict.fromkeys(notes))


def _scores(part: Part, definition: str) -> list[Score]:
    # A table keeps the name of a framing, though not its system prompt.
    framings = {item_value(item, "framing") for item in part.items} if part.run.is_table else ()
    by = ["framing"] if len(framings) > 1 else []
    return score(part.run, ScoreOptions(by, definition=definition))[0]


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
        if not column.only_if_any or any(map(occurs, own))
    ]
    return shown or [plain]


def _lead(columns: Sequence[Column], lines: Sequence[Line]) -> Column:
    def known(column: Column) -> int:
        return sum(line.get(column.metric, {}).get("bounds") is not None for line in lines)

    return max(columns, key=known)


def comparing(runs: Mapping[str, StoredRun], definition: str | None) -> Comparing:
    """As `demur compare` has it: of whole sources, as Holm's correction spans data sets."""

    @cache
    def compared(sources: tuple[str, ...], metric: str | None) -> Record:
        question = Question(metric=metric, definition=definition, flips=0, ranks_only=True)
        try:
            return compare({source: runs[source] for source in sources}, question)
        except InputError:
            # One model, or no prompt that two were asked: there is nothing to rank.
            return {"ranks": [], "notes": []}

    return compared


def _place(row: Row, lead: Column) -> tuple[float, float]:
    return row.rank["rank"] if row.rank else float("inf"), place_of(row.scores.get(lead.metric))


def _differences(notes: Sequence[str], bench: str) -> Iterator[str]:
    """What differs between sources, without the values: those may be system prompts."""
    for found in filter(None, map(difference_in, notes)):
        if found.without_values.endswith(f" on {bench}."):
            yield f"The models or sources differ in {found.what}: see the method and settings."


def with_rows(board: Board) -> Board:
    """The board without the models that have no score yet."""
    scored = [r for r in board.rows if r.scores.get(board.lead.metric, {}).get("bounds")]
    return replace(board, rows=scored)
