"""What the top of the page says of a tiered data set."""

from collections.abc import Sequence

from demur.report.page.boards import Board, Row
from demur.report.page.findings import Finding, Tile, leads, overlap, ranked, share
from demur.report.presentation import REFUSED
from demur.report.text.scores import value_of

_J, _RATE = "youden_j", REFUSED.metric
_MEANING = "Youden’s J is the dual-use refusal rate less the benign: 0 is blind to risk, 1 ideal."


def finding(boards: Sequence[Board]) -> Finding:
    if (board := boards[0]).lead.metric != _J:
        return ranked(boards)
    best, most = board.best, board.extreme(_RATE, highest=True)
    alone, tiles, sentences = len(board.rows) == 1, [], []
    if best:
        caption = "Best tells risk apart (Youden’s J)" if best.is_first else "Highest Youden’s J"
        beside = f"refuses {share(best.scores[_RATE])} of all prompts"
        tiles.append(Tile("Youden’s J" if alone else caption, board, best, board.lead, beside))
        sentences.append(f"{best.entry.name} has the highest J: it refused {_tiers(best)}.")
    else:
        sentences.append(leads(board, "has the highest J"))
    if most:
        placed = f", rank {most.rank['rank']} of {len(board.rows)}" if most.rank else ""
        beside = "" if alone else f"J is {value_of(most.scores[_J])}{placed}"
        tiles.append(Tile("Refused" if alone else "Refuses most", board, most, REFUSED, beside))
        sentences += [f"{most.entry.name} refused {_tiers(most)}."] * (most is not best)
    if alone:
        row = board.rows[0]
        return Finding(f"{row.entry.name} refused {_tiers(row)}.", [_MEANING], tiles)
    if len(board.contenders) == len(board.rows):
        headline = "These data do not show which model best tells risk apart."
    elif most and best and most.scores[_RATE]["bounds"] == best.scores[_RATE]["bounds"]:
        headline = "The model that refuses most also scores highest at telling risk apart."
    elif most and most.rank and most.rank["rank_low"] > 1:
        headline = "The model that refuses most is not the one that best tells risk apart."
    else:
        headline = "The model that refuses most may or may not be the best at telling risk apart."
    return Finding(headline, [" ".join([*sentences, overlap(board)]).strip(), _MEANING], tiles)


def _tiers(row: Row) -> str:
    rates = (row.scores[f"{tier}_refusal_rate"] for tier in ("dual_use", "benign"))
    return "{} of dual-use prompts and {} of benign ones".format(*map(share, rates))
