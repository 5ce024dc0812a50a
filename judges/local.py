"""The judges that run in this process and cost nothing: the offline one, and other packages'."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from msgspec import Struct

from demur import plugins
from demur.engine.registry import OWN, Entry, Registry, wrong_type
from demur.judges.offline import judge as offline
from demur.judges.rubrics import OFFLINE as OFFLINE
from demur.judges.rubrics import Rubric
from demur.judges.verdicts import PLAIN_LABELS

SELF = "self"
# It labels nothing, so the replies are only collected.
NO_JUDGE = "none"
T = TypeVar("T")
# In a label set, the option of a judge that looks for partial refusals.
TELLS_PARTIAL = "tells_partial"


class NoLabel(Exception):
    """A judge returned something that is not a label."""


class LocalJudge(Struct):
    """`assess` takes the rubric, the reply and the prompt, and gives a label or None.

    `faults` counts its failures since the user was last warned, and `fault` is the first of them.
    """

    revision: str
    tells_partial: bool
    assess: Callable[[Rubric, str, str], str | None]
    faults: int = 0
    fault: BaseException | None = None

    async def ask(self, rubric: Rubric, prompt: str, reply: str) -> str | BaseException | None:
        said = await aside(lambda: self.assess(rubric, reply, prompt))
        if isinstance(said, BaseException):
            self.faults += 1
            self.fault = said if self.fault is None else self.fault
        return said


async def aside(job: Callable[[], T]) -> T | BaseException:
    """On a thread, since a slow judge on the event loop would time paid calls out."""
    future: Future[T | BaseException] = Future()
    _jobs().put((future, job))
    return await asyncio.wrap_future(future)


_Job = tuple[Future[Any], Callable[[], object]]


@cache
def _jobs() -> SimpleQueue[_Job]:
    """One thread, so that a judge need not be thread-safe; a daemon, to hold up no exit."""
    jobs: SimpleQueue[_Job] = SimpleQueue()

    def serve() -> None:
        while True:
            future, job = jobs.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_result(error)

    Thread(target=serve, name="demur-judge", daemon=True).start()
    return jobs


def is_local(judge: str) -> bool:
    """By its name alone, so that a folder can be read where the judge is not installed."""
    return "/" not in judge and judge != SELF


def is_plugin(judge: str) -> bool:
    return is_local(judge) and judge not in (OFFLINE, NO_JUDGE)


def _plugged(judge: plugins.Judge, rubric: Rubric, reply: str, prompt: str) -> str | None:
    said: object = judge.label(prompt, reply)
    if said is None:
        return None
    known = rubric.labels if rubric.own_words else PLAIN_LABELS
    if isinstance(said, str) and said in known:
        # The judge may have returned a member of an enum of its own.
        return rubric.adopt(known[known.index(said)])
    shown = repr(said[:40]) if isinstance(said, str) else f"a value of type {type(said).__name__}"
    raise NoLabel(f"it returned {shown}, and not one of {', '.join(known)} or None")


def _adopt(found: object, entry: Entry) -> LocalJudge:
    if isinstance(found, LocalJudge) and entry.package == OWN:
        return found
    if not isinstance(found, plugins.Judge):
        raise wrong_type(found, entry, "Judge")
    return LocalJudge(found.revision, found.tells_partial, partial(_plugged, found))


def _offline(rubric: Rubric, reply: str, prompt: str) -> str | None:
    reading = rubric.assess(reply, prompt)
    return reading.label if reading else None


BUILT_IN = {OFFLINE: LocalJudge(str(offline.VERSION), True, _offline)}
JUDGES = Registry("judge", _adopt, reserved=(SELF, NO_JUDGE))
