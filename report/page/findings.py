"""What a data set's boards show, in sentences that claim no more than the ranks allow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from demur.report.page.boards import Board, Row
from demur.report.page.sets import DataSet
from demur.report.presentation import Column
from demur.report.scores.doubt import DOUBT, is_large
from demur.report.scores.score import Score
from demur.report.text.scores import interval_of, value_of

_NAMES_SHOWN = 4
# Half a point: less than this between a score and the one that was ranked is not worth a word.
_VISIBLE = 0.005


@dataclass(frozen=True)
class Tile:
    """One number to take away."""

    caption: str
    board: Board
    row: Row
    column: Column
    beside: str = ""

    @property
    def ties(self) -> int:
        """How many other models have the very same value."""
        values = [row.scores.get(self.column.metric, {}).get("bounds") for row in self.board.rows]
        return values.count(self.row.scores[self.column.metric]["bounds"]) - 1


@dataclass(frozen=True)
class Finding:
    headline: str
    sentences: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)


def finding(one: DataSet, every: Sequence[Board]) -> Finding:
    boards = [board for board in map(Board.scored, every) if board.rows]
    if not any(row.scores[board.total]["n"] for board in boards for row in board.rows):
        return Finding("Nothing is scored yet.")
    framing = boards[0].framing
    own = [board for board in boards if board.framing == framing]
    found = one.shown.finding(own)
    if len(own) < len(boards):
        found.sentences.append(f"This is under the framing {framing}; each has a board of its own.")
    return found


def cautions(boards: Sequence[Board], *, named: bool = False) -> Iterator[str]:
    """The few caveats that belong beside the finding. The rest are under the boards.

    With `named`, an unfinished source is told by its name.
    """
    by_source: defaultdict[str, list[Score]] = defaultdict(list)
    for board in boards:
        for row in board.rows:
            if board.total in row.scores:
                by_source[row.entry.part.source].append(row.scores[board.total])
    for source, own in by_source.items():
        unfinished = f"{source} is unfinished" if named else "Unfinished"
        if pending := sum(total["pending"] for total in own):
            yield f"{unfinished}: {pending:,} of {_cells(own):,} cells are pending"
        elif not all(total["complete"] for total in own):
            yield f"{unfinished}: the run has cells still to do"
    totals = [total for own in by_source.values() for total in own]
    if left_out := sum(total["left_out"] for total in totals):
        moves = ", enough to move a rate" if any(total["vague"] for total in totals) else ""
        yield f"{left_out:,} of {_cells(totals):,} cells left out{moves}"
    for asked, whole in {(t["prompts"], t["prompts_in_set"]): 0 for t in totals if t["subset"]}:
        yield f"A subset: {asked:,} of {whole:,} prompts"
    if offline := [t for t in totals if t["judges"] == ["offline"] and "toward" not in t]:
        yield f"Labelled by the offline judge, {_of_its_doubt(offline)}"
    for toward in dict.fromkeys(total["toward"] for total in totals if "toward" in total):
        yield f"Corrected toward {toward}; the boards have the uncorrected rates too"
    if any(_ranked_on_fewer(board, row) for board in boards for row in board.rows):
        yield "Ranks use only the prompts that every model was asked"


def _cells(totals: Sequence[Score]) -> int:
    return int(sum(total["n"] + total["left_out"] + total["pending"] for total in totals))


def _of_its_doubt(totals: Sequence[Score]) -> str:
    if any(map(is_large, totals)):
        return "whose doubt is large here: the notes give the command that settles it"
    if any(DOUBT in total for total in totals):
        return "whose doubt is in the intervals"
    return "whose error is not in the intervals"


def _ranked_on_fewer(board: Board, row: Row) -> bool:
    own = row.scores.get(board.lead.metric, {}).get("value")
    ranked = row.rank and row.rank["value"]
    return ranked is not None and own is not None and abs(ranked - own) > _VISIBLE


def ranked(boards: Sequence[Board]) -> Finding:
    """The plain finding: which model leads the first board, and whether that may be chance."""
    board = boards[0]
    best, worst, lead, name = board.best, board.worst, board.lead, board.lead.name
    end, other_end = ("lowest", "highest") if board.lower_is_better else ("highest", "lowest")
    sentences, tiles = [], []
    if len(board.rows) == 1:
        row = board.rows[0]
        shown = value_of(board.leads[0]).replace("n/a", "unknown")
        headline = f"The {name} of {row.entry.name} is {shown}."
        tiles.append(Tile(lead.title, board, row, lead))
    else:
        if best and best.is_first:
            headline = (
                f"{best.entry.name} has the {end} {name}, {value_of(best.scores[lead.metric])}."
            )
        elif board.is_unchecked:
            headline = f"There are too few checks to give each model’s {name}."
        else:
            least, most = board.range
            runs = "could run" if board.is_open else "runs"
            span = f"is {least} for all" if least == most else f"{runs} from {least} to {most}"
            headline = f"The {name} {span}, and no model is clearly {end}."
        sentences.append(f"{leads(board, f'scored {end}')} {overlap(board)}".strip())
        if best:
            tiles.append(Tile(f"{end.capitalize()} {name}", board, best, lead))
        if worst and worst is not best:
            tiles.append(Tile(f"{other_end.capitalize()} {name}", board, worst, lead))
    if boards[1:]:
        sentences.append(f"This is of the {board.title.lower()}; the others have boards too.")
    return Finding(headline, sentences, tiles)


def share(score: Score) -> str:
    shown = value_of(score)
    return "an unknown share" if shown == "n/a" else shown


def leads(board: Board, did: str) -> str:
    """A sentence on the best model, which `did` something, such as "scored highest"."""
    if (best := board.best) is None:
        unknown = "unchecked" if board.is_unchecked else "left-out"
        return f"The {unknown} cells leave open which model {did}."
    own = best.scores[board.lead.metric]
    level = [r for r in board.rows if r.scores[board.lead.metric]["bounds"] == own["bounds"]]
    interval = f" (95% interval {interval_of(own)})" if len(level) == 1 and interval_of(own) else ""
    return f"{_few(level)} {did}, {share(own)}{interval}."


def overlap(board: Board) -> str:
    """A sentence on whether the best model's lead may be chance."""
    if len(board.rows) < 2:
        return ""
    if not any(row.rank for row in board.rows):
        return "The models share too few prompts to be ranked."
    best, contenders = board.best, board.contenders
    if best is None:
        return f"First place could go to {_few(contenders, 'or')}."
    if len(contenders) == len(board.rows):
        return "The differences are within chance: any of the models could be first."
    if len(contenders) > 1:
        return f"Within chance, first place could go to {_few(contenders, 'or')}."
    if contenders != [best]:
        return f"On the prompts that all were asked, though, {_few(contenders)} is first."
    if best.is_first and all(row.rank for row in board.rows):
        return "Its lead is more than chance."
    return "It is not clearly ahead of every other."


def _few(rows: Sequence[Row], joined_by: str = "and") -> str:
    names = [row.entry.name for row in rows]
    if len(names) > _NAMES_SHOWN:
        return f"{'any of ' if joined_by == 'or' else ''}{len(names)} models"
    return f" {joined_by} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
