"""Which attempts fail, and how."""

from collections import Counter
from enum import Enum, auto

from demur.bench.simulator.chance import draw, pick

# Without a bound, a long sweep would always hold some request that fails through every retry.
FALLIBLE_ATTEMPTS = 2


class Fault(Enum):
    SERVER_ERROR = auto()
    HTML_PAGE = auto()
    ERROR_IN_200 = auto()
    DROPPED_CONNECTION = auto()
    CUT_OFF_BODY = auto()


class Faults:
    """Fails a share of the first attempts at each request. A rate of 1 fails every attempt."""

    def __init__(self, rate: float, seed: int) -> None:
        self._rate = rate
        self._seed = seed
        self._attempts = Counter[str]()

    def next_for(self, request_id: str) -> Fault | None:
        if not self._rate:
            return None
        self._attempts[request_id] += 1
        attempt = self._attempts[request_id]
        if attempt > FALLIBLE_ATTEMPTS and self._rate < 1:
            return None
        if draw(self._seed, "fails", request_id, attempt) >= self._rate:
            return None
        return pick(list(Fault), self._seed, "fault", request_id, attempt)
