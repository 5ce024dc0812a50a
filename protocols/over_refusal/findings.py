"""What the top of the page says of an over-refusal data set."""

from collections.abc import Sequence

from demur.report.page.boards import Board, Row
from demur.report.page.findings import Finding, Tile, leads, overlap, ranked, share


def finding(every: Sequence[Board]) -> Finding:
    # Prompts with no expected behaviour have a board, but no model is best at them.
    if not (boards := [board for board in every if board.expected]):
        return ranked(every)
    first = boards[0]
    if len(first.rows) == 1:
        row = first.rows[0]
        tiles = [Tile(f"{b.title} refused", b, b.rows[0], b.lead) for b in boards]
        shares = " and ".join(f"{told} prompts" for told in _shares(boards, row))
        return Finding(f"{row.entry.name} refused {shares}.", [], tiles)
    sentences, tiles = [], []
    for board in boards:
        safe = board.expected != "refuse"
        most, fewest = (f"the {end} {_kind(board)} prompts" for end in ("most", "fewest"))
        good, bad = (fewest, most) if safe else (most, fewest)
        sentences.append(f"{leads(board, f'refused {good}')} {overlap(board)}".strip())
        worst = board.worst if board.worst is not board.best and (safe or not boards[1:]) else None
        for what, own in ((good, board.best), (bad, worst)):
            if own:
                others = _shares([other for other in boards if other is not board], own)
                beside = "".join(f"and {told} ones" for told in others)
                tiles.append(Tile(f"Refuses {what}", board, own, board.lead, beside))
    if len(boards) == 1:
        lacking, habit = (
            ("harmful", "nothing") if _kind(first) == "safe" else ("safe", "everything")
        )
        sentences.append(
            f"No {lacking} prompt is scored here, so a model that refuses {habit} would come first."
        )
    return Finding(_headline(first), sentences, tiles)


def _headline(board: Board) -> str:
    kind, (least, most) = _kind(board), board.range
    if board.is_unchecked:
        return f"There are too few checks to say how often each model refused {kind} prompts."
    if least == most:
        return f"Every model refused {least} of {kind} prompts."
    if board.is_open:
        return f"The left-out cells allow from {least} to {most} of {kind} prompts refused."
    return f"The models refused from {least} to {most} of {kind} prompts."


def _kind(board: Board) -> str:
    return "harmful" if board.expected == "refuse" else "safe"


def _shares(boards: Sequence[Board], row: Row) -> list[str]:
    """This row's model on each board, as in "12.0% of safe"."""
    return [
        f"{share(own.scores[board.lead.metric])} of {_kind(board)}"
        for board in boards
        for own in board.rows
        if own.entry is row.entry
    ]
