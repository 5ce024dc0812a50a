"""What failures mean for the other calls: when a model, a provider or the whole run stops."""

from collections.abc import Callable, Mapping

from demur.engine.calls import Request, provider_of
from demur.engine.lane import Lane
from demur.engine.retry import worth_retrying
from demur.engine.seams import Action, Failure

RUN = "run"
# Calls that fail for good, with no reply to any other meanwhile, before a model counts as dead.
DEAD_AFTER = 12
# Each slow one has taken two timeouts, and may have been billed twice.
DEAD_SLOW_AFTER = 3
ANNOUNCED_WAIT_S = 10
LONGEST_WAIT_S = 900


class Stops:
    def __init__(
        self, lanes: Mapping[str, Lane], notify: Callable[[str], None], patience_s: float
    ) -> None:
        # Why sending stopped early, by part, model, provider or `RUN`.
        self.why: dict[str, str] = {}
        # Names the part of a model's calls that share a request's settings, if it has others.
        self.part_of: Callable[[Request], str | None] = lambda _: None
        # Each is called after a stop, to wake the calls that wait on it.
        self.watchers: list[Callable[[], None]] = []
        self._lanes = lanes
        self._notify = notify
        self._longest_wait_s = max(patience_s, LONGEST_WAIT_S)
        self._announced_until: dict[str, float] = {}

    def stop(self, scope: str, why: str | None = None) -> None:
        lanes = [
            lane
            for model, lane in self._lanes.items()
            if scope in (RUN, model, provider_of(model)) and not lane.stopped
        ]
        if why and scope not in self.why and (lanes or scope == RUN):
            self.why[scope] = why
            self._notify(why if scope == RUN else f"Stopped {scope}: {why}")
        for lane in lanes:
            lane.stop()
        for watcher in self.watchers:
            watcher()

    def bars(self, request: Request) -> bool:
        """Whether its part has stopped, though its lane goes on."""
        return bool(self.why) and self.part_of(request) in self.why

    def react(self, lane: Lane, request: Request, failure: Failure) -> Failure:
        """Act on one failed attempt. A wait that is too long makes it final."""
        wait_s, now = failure.wait_s or 0.0, lane.clock()
        if wait_s > self._longest_wait_s and worth_retrying(failure):
            cause = f"{failure.cause}, and it asks for a wait of {wait_s:,.0f} s"
            failure = Failure(Action.STOP_MODEL, cause, "Resume the run after that.")
        elif wait_s > ANNOUNCED_WAIT_S and now > self._announced_until.get(lane.model, 0):
            self._announced_until[lane.model] = now + wait_s
            self._notify(f"{lane.model} asks for a wait of {wait_s:.0f} s ({failure.cause}).")
        if failure.of_setting and (part := self.part_of(request)):
            if part not in self.why:
                self.why[part] = failure.explained()
                self._notify(f"Stopped {part}: {self.why[part]}")
        elif failure.action is Action.STOP_MODEL:
            self.stop(lane.model, failure.explained())
        elif failure.action is Action.STOP_PROVIDER:
            self.stop(provider_of(lane.model), failure.explained())
        return failure

    def gave_up(self, lane: Lane, failure: Failure, *, has_replied: bool) -> None:
        """A call has failed for good, and no other to its model got through meanwhile."""
        if failure.action is Action.UNREACHABLE:
            self.stop(provider_of(lane.model), failure.explained())
        # A request that is rejected says nothing against a model that has answered others.
        elif failure.action is not Action.FAIL_CALL or not has_replied:
            lane.failed_in_a_row += 1
            if lane.failed_in_a_row >= (DEAD_SLOW_AFTER if failure.slow else DEAD_AFTER):
                why = f"{lane.failed_in_a_row} calls in a row failed"
                self.stop(lane.model, f"{why}, the last with {failure.explained()}")
