"""Which failed calls get another round of attempts before the run ends."""

from collections.abc import Mapping

from demur.engine.calls import Reply
from demur.engine.lane import Lane
from demur.engine.retry import SLOW_ATTEMPTS


class Closing:
    """An error that may pass is tried again in one later pass. Any other stands for now."""

    def __init__(self) -> None:
        self.standing: dict[str, Reply] = {}
        # For each call that has had a round: its attempts that were given up on for slowness.
        self.slow: dict[str, int] = {}
        # Models that are expected back, though they may not have answered this command.
        self.waited_for: set[str] = set()
        self._due: set[str] = set()

    def failed(self, error: Reply, *, slow: int, may_pass: bool, excused: bool) -> None:
        """A round that is `excused` fell within an outage, and so is not the call's last."""
        if may_pass and slow < SLOW_ATTEMPTS and (excused or error.key not in self.slow):
            self._due.add(error.model)
            self.slow[error.key] = slow
        else:
            self.standing[error.key] = error

    def is_due(self, lanes: Mapping[str, Lane]) -> bool:
        """Whether the pass just ended left an error of a model that answers, or is waited for."""
        due, self._due = self._due, set()
        hopeful = (model for model in due if lanes[model].replies or model in self.waited_for)
        return any(not lanes[model].stopped for model in hopeful)
