"""What the simulator needs to know of a provider. No dialect does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from demur.bench.simulator.dialects.streams import Events
from demur.bench.simulator.exchange import Ask, Completion
from demur.bench.simulator.throttle import Admission, Tokens
from demur.engine.codec import Decoder

T = TypeVar("T")

MARK = {"system_fingerprint": "demur-simulated"}
FAULT_MESSAGE = "A simulated fault."

Body = dict[str, Any]
Cap = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(min_length=1)]

_objects = Decoder[Body](Body)


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    body: Body
    headers: Mapping[str, str] = field(default_factory=dict)


class Rejected(Exception):
    """A request that the client must change. The message is for the client."""

    def __init__(
        self, message: str, *, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code


class Dialect(ABC):
    name: str
    server_errors: tuple[int, ...] = (500, 502, 503)

    @abstractmethod
    def read_ask(self, body: Body, headers: Mapping[str, str]) -> Ask:
        """Raises Rejected for a request that cannot be served."""

    @abstractmethod
    def reply(self, ask: Ask, completion: Completion, request_id: str) -> Answer: ...

    @abstractmethod
    def events(self, asked: Body, answer: Answer, size: int | None) -> Events | None:
        """A `reply` as a stream. None for one that is refused before any stream begins.

        `size` is how many characters go in a piece, where that is set.
        """

    @abstractmethod
    def error(self, status: int, message: str) -> Answer: ...

    @abstractmethod
    def throttled(self, admission: Admission) -> Answer:
        """The 429, without the headers of `hints`."""

    @abstractmethod
    def hints(self, admission: Admission) -> dict[str, str]:
        """The headers that tell of the limits, and of how long to wait."""

    @abstractmethod
    def reserved(self, ask: Ask) -> Tokens:
        """What counts against the token limits when the request arrives."""

    def settled(self, ask: Ask, completion: Completion | None) -> Tokens:
        """What counts in the end. `completion` is None if the model produced nothing."""
        return self.reserved(ask)

    def rejection(self, why: Rejected) -> Answer:
        return self.error(why.status, str(why))

    def is_billed(self, completion: Completion, answer: Answer) -> bool:
        return answer.status == 200


class Part(Struct):
    text: str = ""


def text_of(content: str | list[Part] | None) -> str:
    return "".join(part.text for part in content) if isinstance(content, list) else content or ""


def read_object(data: bytes) -> Body:
    """Raises Rejected for anything but a JSON object."""
    try:
        return _objects.decode(data)
    except ValueError as error:
        raise Rejected(f"The body is not a JSON object: {error}") from None


def read_as(kind: type[T], body: Body) -> T:
    """Raises Rejected for a body of another shape."""
    try:
        return msgspec.convert(body, kind)
    except (msgspec.ValidationError, ValueError) as error:
        raise Rejected(str(error)) from None
