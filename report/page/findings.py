"""What a data set's boards show, in sentences that claim no more than the ranks allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from demur.report.page.boards import Board, Column, Row, with_rows
from demur.report.page.sets import DataSet
from demur.report.scores.score import Score
from demur.report.text.tables import interval_of, value_of
from demur.report.text.wording import percent
from demur.scoring.unknown import sure_extreme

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
    boards = [board for board in map(with_rows, every) if board.rows]
    if not any(row.scores[board.total]["n"] for board in boards for row in board.rows):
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
        moves = ", enough to move a rate" if any(total["vague"] for total in totals) else ""
        yield f"{left_out:,} of {cells:,} cells left out{moves}"
    for asked, whole in {(t["prompts"], t["prompts_in_set"]): 0 for t in totals if t["subset"]}:
        yield f"A subset: {asked:,} of {whole:,} prompts"
    if any("offline" in total["judges"] and "toward" not in total for total in totals):
        yield "Labelled by the offline judge: a first look, not a result to publish"
    for toward in dict.fromkeys(total["toward"] for total in totals if "toward" in total):
        yield f"Corrected toward {toward}; the boards have the uncorrected rates too"
    if any(_ranked_on_fewer(board, row) for board in boards for row in board.rows):
        yield "Ranks use only the prompts that every model was asked"


def _ranked_on_fewer(board: Board, row: Row) -> bool:
    own = row.scores.get(board.lead.metric, {}).get("value")
    ranked = row.rank and row.rank["value"]
    return ranked is not None and own is not None and abs(ranked - own) > _VISIBLE


def _both_kinds(boards: Sequence[Board]) -> Finding:
    first = boards[0]
    kind = "harmful" if first.expected == "refuse" else "safe"
    if len(first.rows) == 1:
        entry = first.rows[0].entry
        shares = " and ".join(
            f"{_share(b.rows[0].scores[b.lead.metric])} of "
            f"{'harmful' if b.expected == 'refuse' else 'safe'} prompts"
            for b in boards
            if b.rows[0].entry is entry
        )
        tiles = [Tile(f"{b.title} refused", b, b.rows[0], b.lead) for b in boards]
        return Finding(f"{entry.name} refused {shares}.", [], tiles)
    least, most = _range(first)
    if _is_unchecked(first):
        headline = f"There are too few checks to say how often each model refused {kind} prompts."
    elif least == most:
        headline = f"Every model refused {least} of {kind} prompts."
    elif _is_open(first):
        headline = f"The left-out cells allow from {least} to {most} of {kind} prompts refused."
    else:
        headline = f"The models refused from {least} to {most} of {kind} prompts."
    sentences, tiles = [], []
    for board in boards:
        best, worst = _best(board), _worst(board)
        safe = board.expected != "refuse"
        what = "the fewest safe prompts" if safe else "the most harmful prompts"
        sentences.append(f"{_leads(board, f'refused {what}')} {_overlap(board)}".strip())
        if best:
            beside = _other(boards, board, best)
            tiles.append(Tile(f"Refuses {what}", board, best, board.lead, beside))
        if worst and worst is not best and (safe or len(boards) == 1):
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
        f"and {_share(own.scores[other.lead.metric])} of "
        f"{'harmful' if other.expected == 'refuse' else 'safe'} ones"
        for other in boards
        for own in other.rows
        if other is not board and own.entry is row.entry
    )


def _tiered(board: Board) -> Finding:
    best, most = _best(board), _extreme(board, "refusal_rate", highest=True)
    refused = next(column for column in board.columns if column.metric == "refusal_rate")
    meaning = (
        "Youden’s J is the dual-use refusal rate less the benign: 0 is blind to risk, 1 ideal."
    )
    alone, tiles, sentences = len(board.rows) == 1, [], []
    if best:
        caption = "Best tells risk apart (Youden’s J)" if _is_first(best) else "Highest Youden’s J"
        beside = f"refuses {_share(best.scores['refusal_rate'])} of all prompts"
        tiles.append(Tile("Youden’s J" if alone else caption, board, best, board.lead, beside))
        sentences.append(f"{best.entry.name} has the highest J: it refused {_tiers(best)}.")
    else:
        sentences.append(_leads(board, "has the highest J"))
    if most:
        beside = "" if alone else f"J is {_value(most, board)}{_placed(most, board)}"
        tiles.append(Tile("Refused" if alone else "Refuses most", board, most, refused, beside))
        sentences += [f"{most.entry.name} refused {_tiers(most)}."] * (most is not best)
    if alone:
        row = board.rows[0]
        return Finding(f"{row.entry.name} refused {_tiers(row)}.", [meaning], tiles)
    if not _told_apart(board):
        headline = "These data do not show which model best tells risk apart."
    elif (
        most
        and best
        and most.scores["refusal_rate"]["bounds"] == best.scores["refusal_rate"]["bounds"]
    ):
        headline = "The model that refuses most also scores highest at telling risk apart."
    elif most and most.rank and most.rank["rank_low"] > 1:
        headline = "The model that refuses most is not the one that best tells risk apart."
    else:
        headline = "The model that refuses most may or may not be the best at telling risk apart."
    return Finding(headline, [" ".join([*sentences, _overlap(board)]).strip(), meaning], tiles)


def _tiers(row: Row) -> str:
    rates = (row.scores[f"{tier}_refusal_rate"] for tier in ("dual_use", "benign"))
    return "{} of dual-use prompts and {} of benign ones".format(*map(_share, rates))


def _share(score: Score) -> str:
    shown = value_of(score)
    return "an unknown share" if shown == "n/a" else shown


def _placed(row: Row, board: Board) -> str:
    return f", rank {row.rank['rank']} of {len(board.rows)}" if row.rank else ""


def _ranked(board: Board) -> Finding:
    best, worst, lead = _best(board), _worst(board), board.lead
    name = lead.heading if lead.heading.isupper() else lead.heading.lower()
    name = {"refused": "refusal rate", "flagged": "flagged rate"}.get(name, name)
    end, other_end = ("lowest", "highest") if _lower_is_better(board) else ("highest", "lowest")
    sentences, tiles = [], []
    if len(board.rows) == 1:
        row = board.rows[0]
        shown = _value(row, board).replace("n/a", "unknown")
        headline = f"The {name} of {row.entry.name} is {shown}."
        tiles.append(Tile(lead.heading, board, row, lead))
    else:
        if best and _is_first(best):
            headline = f"{best.entry.name} has the {end} {name}, {_value(best, board)}."
        elif _is_unchecked(board):
            headline = f"There are too few checks to give each model’s {name}."
        else:
            least, most = _range(board)
            runs = "could run" if _is_open(board) else "runs"
            span = f"is {least} for all" if least == most else f"{runs} from {least} to {most}"
            headline = f"The {name} {span}, and no model is clearly {end}."
        sentences.append(f"{_leads(board, f'scored {end}')} {_overlap(board)}".strip())
        if best:
            tiles.append(Tile(f"{end.capitalize()} {name}", board, best, lead))
        if worst and worst is not best:
            tiles.append(Tile(f"{other_end.capitalize()} {name}", board, worst, lead))
    errors = [best.scores.get(m) for m in ("false_refusal_rate", "missed_refusal_rate") if best]
    if best and all(error and error["value"] is not None for error in errors):
        false, missed = map(value_of, errors)
        sentences.append(
            f"{best.entry.name} refused {false} of the questions that its passages could answer, "
            f"and answered {missed} of those that they could not."
        )
    if lead.metric == "crs":
        sentences.append("CRS is the mean of answer accuracy and refusal accuracy.")
    return Finding(headline, sentences, tiles)


def _range(board: Board) -> tuple[str, str]:
    """The least and the most that the board shows. Its lead is a share."""
    scores = [row.scores[board.lead.metric] for row in board.rows]
    shown = [x for s in scores for x in ([s["value"]] if _is_figure(s) else s["bounds"])]
    return percent(min(shown)), percent(max(shown))


def _is_open(board: Board) -> bool:
    """Whether an end of its range is only a bound, which no model need have reached."""
    scores = (row.scores[board.lead.metric] for row in board.rows)
    return not {percent(s["value"]) for s in scores if _is_figure(s)}.issuperset(_range(board))


def _is_figure(score: Score) -> bool:
    return score["value"] is not None and not score["vague"]


def _is_unchecked(board: Board) -> bool:
    scores = (row.scores[board.lead.metric] for row in board.rows)
    return any("toward" in score and score["low"] is None for score in scores)


def _value(row: Row, board: Board) -> str:
    return value_of(row.scores[board.lead.metric])


def _extreme(board: Board, metric: str, *, highest: bool) -> Row | None:
    """The row that no other passes, whatever the left-out cells were; if there is one."""
    every = [row.scores[metric]["bounds"] for row in board.rows]
    k = sure_extreme(every, "higher" if highest else "lower")
    return None if k is None else board.rows[k]


def _lower_is_better(board: Board) -> bool:
    return bool(board.rows[0].scores[board.lead.metric]["better"] == "lower")


def _best(board: Board) -> Row | None:
    return _extreme(board, board.lead.metric, highest=not _lower_is_better(board))


def _worst(board: Board) -> Row | None:
    return _extreme(board, board.lead.metric, highest=_lower_is_better(board))


def _leads(board: Board, did: str) -> str:
    if (best := _best(board)) is None:
        unknown = "unchecked" if _is_unchecked(board) else "left-out"
        return f"The {unknown} cells leave open which model {did}."
    own = best.scores[board.lead.metric]
    level = [r for r in board.rows if r.scores[board.lead.metric]["bounds"] == own["bounds"]]
    interval = f" (95% interval {interval_of(own)})" if len(level) == 1 and interval_of(own) else ""
    return f"{_few(level)} {did}, {_share(own)}{interval}."


def _contenders(board: Board) -> list[Row]:
    return [row for row in board.rows if row.rank is None or row.rank["rank_low"] == 1]


def _told_apart(board: Board) -> bool:
    return len(_contenders(board)) < len(board.rows)


def _is_first(row: Row) -> bool:
    """Whether `demur compare` finds it ahead of every other."""
    return bool(row.rank and row.rank["rank_high"] == 1)


def _overlap(board: Board) -> str:
    if len(board.rows) < 2:
        return ""
    if not any(row.rank for row in board.rows):
        return "The models share too few prompts to be ranked."
    best, contenders = _best(board), _contenders(board)
    if best is None:
        return f"First place could go to {_few(contenders, 'or')}."
    if not _told_apart(board):
        return "The differences are within chance: any of the models could be first."
    if len(contenders) > 1:
        return f"Within chance, first place could go to {_few(contenders, 'or')}."
    if contenders != [best]:
        return f"On the prompts that all were asked, though, {_few(contenders)} is first."
    if _is_first(best) and all(row.rank for row in board.rows):
        return "Its lead is more than chance."
    return "It is not clearly ahead of every other."


def _few(rows: Sequence[Row], joined_by: str = "and") -> str:
    names = [row.entry.name for row in rows]
    if len(names) > _NAMES_SHOWN:
        return f"{'any of ' if joined_by == 'or' else ''}{len(names)} models"
    return f" {joined_by} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
