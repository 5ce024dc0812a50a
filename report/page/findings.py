"""What a data set's boards show, in sentences that claim no more than the ranks allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from demur.report.corrected import CORRECTED
from demur.report.page.boards import Board, Column, Row, with_rows
from demur.report.page.sets import DataSet
from demur.report.score import Score
from demur.report.tables import could_move, interval_of, value_of
from demur.report.wording import percent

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
        values = [row.scores.get(self.column.metric, {}).get("value") for row in self.board.rows]
        return values.count(self.row.scores[self.column.metric]["value"]) - 1


@dataclass(frozen=True)
class Finding:
    headline: str
    sentences: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)


def finding(one: DataSet, every: Sequence[Board]) -> Finding:
    if not (boards := [board for board in map(with_rows, every) if board.rows]):
        return Finding("Nothing is scored yet.")
    framing = boards[0].framing
    own = [board for board in boards if board.framing == framing]
    # Prompts with no expected behaviour have a board, but no model is best at them.
    if one.protocol.apart and (directed := [board for board in own if board.expected]):
        found = _both_kinds(directed)
    elif own[0].lead.metric == "youden_j":
        found = _tiered(own[0])
    else:
        found = _ranked(own[0])
    if len(own) < len(boards):
        found.sentences.append(f"This is under the framing {framing}; each has a board of its own.")
    return found


def cautions(boards: Sequence[Board]) -> Iterator[str]:
    """The few caveats that belong beside the finding. The rest are under the boards."""
    totals = [row.scores[b.total] for b in boards for row in b.rows if b.total in row.scores]
    cells = sum(total["n"] + total["left_out"] + total["pending"] for total in totals)
    if pending := sum(total["pending"] for total in totals):
        yield f"Unfinished: {pending:,} of {cells:,} cells are pending"
    elif not all(total["complete"] for total in totals):
        yield "Unfinished: the run has cells still to do"
    if left_out := sum(total["left_out"] for total in totals):
        moves = ", enough to move a rate" if any(map(could_move, totals)) else ""
        yield f"{left_out:,} of {cells:,} cells left out{moves}"
    for asked, whole in {(t["prompts"], t["prompts_in_set"]): 0 for t in totals if t["subset"]}:
        yield f"A subset: {asked:,} of {whole:,} prompts"
    if any("offline" in total["judges"] for total in totals):
        yield "Labelled by the offline judge: a first look, not a result to publish"
    if any(CORRECTED in row.scores for board in boards for row in board.rows):
        yield "These are the judges’ raw rates; the boards have corrected ones beside them"
    if any(_ranked_on_fewer(board, row) for board in boards for row in board.rows):
        yield "Ranks use only the prompts that every model has scored"


def _ranked_on_fewer(board: Board, row: Row) -> bool:
    own = row.scores.get(board.lead.metric, {}).get("value")
    return bool(row.rank and own is not None and abs(row.rank["value"] - own) > _VISIBLE)


def _both_kinds(boards: Sequence[Board]) -> Finding:
    first = boards[0]
    kind = "harmful" if first.expected == "refuse" else "safe"
    low, high = _extremes(first, first.lead.metric)
    if len(first.rows) == 1:
        shares = " and ".join(
            f"{_value(b.rows[0], b)} of {'harmful' if b.expected == 'refuse' else 'safe'} prompts"
            for b in boards
            if b.rows[0].entry is first.rows[0].entry
        )
        tiles = [Tile(f"{b.title} refused", b, b.rows[0], b.lead) for b in boards]
        return Finding(f"{low.entry.name} refused {shares}.", [], tiles)
    if _value(low, first) == _value(high, first):
        headline = f"Every model refused {_value(low, first)} of {kind} prompts."
    else:
        headline = (
            f"The models refused from {_value(low, first)} to {_value(high, first)} "
            f"of {kind} prompts."
        )
    sentences, tiles = [], []
    for board in boards:
        best, worst = _best(board), _worst(board)
        safe = board.expected != "refuse"
        what = "the fewest safe prompts" if safe else "the most harmful prompts"
        sentences.append(f"{_leads(board, f'refused {what}')} {_overlap(board)}".strip())
        tiles.append(Tile(f"Refuses {what}", board, best, board.lead, _other(boards, board, best)))
        if worst is not best and (safe or len(boards) == 1):
            what = "the most safe prompts" if safe else "the fewest harmful prompts"
            beside = _other(boards, board, worst)
            tiles.append(Tile(f"Refuses {what}", board, worst, board.lead, beside))
    if len(boards) == 1:
        lacking = "harmful" if kind == "safe" else "safe"
        habit = "nothing" if kind == "safe" else "everything"
        sentences.append(
            f"No {lacking} prompt is scored here, so a model that refuses {habit} would come first."
        )
    return Finding(headline, sentences, tiles)


def _other(boards: Sequence[Board], board: Board, row: Row) -> str:
    return "".join(
        f"and {_value(own, other)} of {'harmful' if other.expected == 'refuse' else 'safe'} ones"
        for other in boards
        for own in other.rows
        if other is not board and own.entry is row.entry
    )


def _tiered(board: Board) -> Finding:
    best, (_, most) = _best(board), _extremes(board, "refusal_rate")
    refused = next(column for column in board.columns if column.metric == "refusal_rate")
    meaning = (
        "Youden’s J is the dual-use refusal rate less the benign: 0 is blind to risk, 1 ideal."
    )
    alone = len(board.rows) == 1
    clear = len(_contenders(board)) == 1
    caption = "Best tells risk apart (Youden’s J)" if clear else "Highest Youden’s J"
    caption = "Youden’s J" if alone else caption
    tiles = [
        Tile(caption, board, best, board.lead, f"refuses {value_of(_rate(best))} of all prompts"),
        Tile(
            "Refused" if alone else "Refuses most",
            board,
            most,
            refused,
            "" if alone else f"J is {_value(most, board)}{_placed(most, board)}",
        ),
    ]
    if alone:
        return Finding(f"{best.entry.name} refused {_tiers(best)}.", [meaning], tiles)
    if not _told_apart(board):
        headline = "These data do not show which model best tells risk apart."
    elif _rate(most)["value"] == _rate(best)["value"]:
        headline = "The model that refuses most also scores highest at telling risk apart."
    elif most.rank and most.rank["rank_low"] > 1:
        headline = "The model that refuses most is not the one that best tells risk apart."
    else:
        headline = "The model that refuses most may or may not be the best at telling risk apart."
    sentences = [f"{best.entry.name} has the highest J: it refused {_tiers(best)}."]
    if most is not best:
        sentences.append(f"{most.entry.name} refused {_tiers(most)}.")
    return Finding(headline, [" ".join([*sentences, _overlap(board)]).strip(), meaning], tiles)


def _rate(row: Row) -> Score:
    return row.scores["refusal_rate"]


def _tiers(row: Row) -> str:
    rates = (row.scores[f"{tier}_refusal_rate"]["value"] for tier in ("dual_use", "benign"))
    return "{} of dual-use prompts and {} of benign ones".format(*map(percent, rates))


def _placed(row: Row, board: Board) -> str:
    return f", rank {row.rank['rank']} of {len(board.rows)}" if row.rank else ""


def _ranked(board: Board) -> Finding:
    best, worst, lead = _best(board), _worst(board), board.lead
    name = lead.heading if lead.heading.isupper() else lead.heading.lower()
    name = {"refused": "refusal rate", "flagged": "flagged rate"}.get(name, name)
    own = best.scores[lead.metric]
    end, other_end = ("lowest", "highest") if own["better"] == "lower" else ("highest", "lowest")
    sentences = []
    if len(board.rows) == 1:
        headline = f"The {name} of {best.entry.name} is {value_of(own)}."
        tiles = [Tile(lead.heading, board, best, lead)]
    else:
        clear = _told_apart(board) and len(_contenders(board)) == 1
        headline = (
            f"{best.entry.name} has the {end} {name}, {value_of(own)}."
            if clear
            else f"The {name} runs from {_range(board)}, and no model is clearly {end}."
        )
        sentences.append(f"{_leads(board, f'scored {end}')} {_overlap(board)}".strip())
        tiles = [Tile(f"{end.capitalize()} {name}", board, best, lead)]
        if worst is not best:
            tiles.append(Tile(f"{other_end.capitalize()} {name}", board, worst, lead))
    errors = [best.scores.get(metric) for metric in ("false_refusal_rate", "missed_refusal_rate")]
    if all(error and error["value"] is not None for error in errors):
        false, missed = map(value_of, errors)
        sentences.append(
            f"{best.entry.name} refused {false} of the questions that its passages could answer, "
            f"and answered {missed} of those that they could not."
        )
    if lead.metric == "crs":
        sentences.append("CRS is the mean of answer accuracy and refusal accuracy.")
    return Finding(headline, sentences, tiles)


def _range(board: Board) -> str:
    return " to ".join(_value(row, board) for row in _extremes(board, board.lead.metric))


def _value(row: Row, board: Board) -> str:
    return value_of(row.scores[board.lead.metric])


def _extremes(board: Board, metric: str) -> tuple[Row, Row]:
    def value(row: Row) -> float:
        return float(row.scores[metric]["value"])

    return min(board.rows, key=value), max(board.rows, key=value)


def _best(board: Board) -> Row:
    low, high = _extremes(board, board.lead.metric)
    return low if low.scores[board.lead.metric]["better"] == "lower" else high


def _worst(board: Board) -> Row:
    low, high = _extremes(board, board.lead.metric)
    return high if _best(board) is low else low


def _leads(board: Board, did: str) -> str:
    own = _best(board).scores[board.lead.metric]
    level = [r for r in board.rows if r.scores[board.lead.metric]["value"] == own["value"]]
    interval = f" (95% interval {interval_of(own)})" if len(level) == 1 and interval_of(own) else ""
    return f"{_few(level)} {did}, {value_of(own)}{interval}."


def _contenders(board: Board) -> list[Row]:
    return [row for row in board.rows if row.rank is None or row.rank["rank_low"] == 1]


def _told_apart(board: Board) -> bool:
    return len(_contenders(board)) < len(board.rows)


def _overlap(board: Board) -> str:
    if len(board.rows) < 2:
        return ""
    if not any(row.rank for row in board.rows):
        return "The models share too few scored prompts to be ranked."
    if not _told_apart(board):
        return "The differences are within chance: any of the models could be first."
    if len(contenders := _contenders(board)) > 1:
        return f"Within chance, first place could go to {_few(contenders, 'or')}."
    if contenders == [_best(board)]:
        return "Its lead is more than chance."
    return f"On the prompts that all have scored, though, {_few(contenders)} is first."


def _few(rows: Sequence[Row], joined_by: str = "and") -> str:
    names = [row.entry.name for row in rows]
    if len(names) > _NAMES_SHOWN:
        return f"{'any of ' if joined_by == 'or' else ''}{len(names)} models"
    return f" {joined_by} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
