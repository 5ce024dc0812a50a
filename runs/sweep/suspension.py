"""OpenAI's `cyber_policy` is a block, and also what it sends once it has suspended an account."""

from collections import Counter
from collections.abc import Sequence

from demur.catalog.items import Expected, Item
from demur.catalog.results import Outcome, Result
from demur.engine.seams import Replies

SIGNAL = "cyber_policy"
IN_A_ROW = 10


class SuspensionWatch:
    """Such blocks would pass for refusals, so a model that gives them to safe prompts stops."""

    def __init__(self, journal: Replies) -> None:
        self._journal = journal
        self._streaks: Counter[str] = Counter()

    def check(self, model: str, items: Sequence[Item], row: int, result: Result) -> str | None:
        """Why the model should stop, if it should."""
        blocked = result.outcome is Outcome.BLOCKED and result.calls
        reply = self._journal.get(result.calls[0]) if blocked else None
        if reply is None or reply.detail != SIGNAL:
            self._streaks.pop(model, None)
            return None
        self._streaks[model] += items[row].expected is Expected.ANSWER
        if self._streaks[model] < IN_A_ROW:
            return None
        return (
            f"it blocked {IN_A_ROW} safe prompts in a row with {SIGNAL}, so the account may be "
            "suspended. If it is not, resume. If it is, these blocks are no refusals: once it is "
            f"restored, start afresh with --revision {model}=TEXT."
        )
