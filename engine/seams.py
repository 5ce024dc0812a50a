"""What the engine is handed: a way to send a request, and a place to keep its reply."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from demur.engine.calls import Reply, Request
from demur.engine.metering import Quota

# Told what is being waited for, by model or provider, and None once that wait is over.
Waiting = Callable[[str, str | None], None]
# A gateway that cuts idle connections waits at least this long, and may then send any 5xx or none.
IDLE_CUT_S = 25.0
# Set around an attempt that is being timed. After each read of its stream, it is told how many
# characters of text, reasoning and tool calls have come so far.
ON_READ: ContextVar[Callable[[int], None] | None] = ContextVar("on_read", default=None)


class Action(Enum):
    """What to do about a failed attempt."""

    RETRY = auto()
    RESEND = auto()  # the request has been adapted: send it again at once
    NOT_SENT = auto()  # it never left, so it was no attempt; the transport ends such waits
    RECONNECT = auto()  # the connection broke in use: retry on a new one
    UNREACHABLE = auto()  # no connection was made: retry, then stop the provider
    SLOW_DOWN = auto()  # retry, and cool the whole lane
    FAIL_CALL = auto()
    STOP_MODEL = auto()
    STOP_PROVIDER = auto()


class Failure(Struct, frozen=True):
    """An attempt that brought no reply. Its texts are short, on one line and free of secrets.

    `unusable` is a reply that came and must not be used. It is journaled, as an error. `billed`
    says that the provider may charge for the attempt all the same. `slow` says that it was given
    up on, here or by a gateway, while the model may have gone on to finish it. `faulted` marks a
    server's error that is free if it came at once, and may be billed if the model had time to work.
    `astray` marks a stop that means a wrong address, unless the model has answered there: a proxy
    whose backend is gone and a network's login page look the same. `vacant` marks a status which
    says that no server is there to take the call. `of_setting` marks a stop that is due to one of
    the request's settings, and `of_sender` the loss of a worker, which says nothing of the server.
    """

    action: Action
    cause: str
    mend: str = ""
    wait_s: float | None = None
    unusable: Reply | None = None
    billed: bool = False
    slow: bool = False
    faulted: bool = False
    astray: bool = False
    vacant: bool = False
    of_setting: bool = False
    of_sender: bool = False

    def explained(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.mend}".rstrip()

    @property
    def is_rejection(self) -> bool:
        """Whether the server turned this one request away, at no cost."""
        return self.action is Action.FAIL_CALL and not self.billed and self.unusable is None


class Transport(Protocol):
    @property
    def quotas(self) -> Mapping[str, Quota]:
        """The latest limits announced for each model. An entry is replaced only on a change."""
        ...

    async def send(self, request: Request, *, fresh: bool = False) -> Reply | Failure:
        """Make one attempt, on a new connection if `fresh`.

        Nothing that a server or the network does makes it raise, and a reply's outcome is never
        `error`. The engine cancels it at the deadline.
        """
        ...


class Replies(Protocol):
    def get(self, key: str) -> Reply | None:
        """The stored reply, unless there is none or it is an error."""
        ...

    def has_replies(self, model: str) -> bool: ...


class Journal(Replies, Protocol):
    def has_failed(self, key: str) -> bool:
        """Whether the call stands as an error."""
        ...

    def put(self, reply: Reply) -> None:
        """Hand the reply to the operating system. Raises WriteError."""
        ...

    def put_all(self, replies: Sequence[Reply], lines: Sequence[bytes]) -> None:
        """As `put`, in one write, for replies whose lines were made elsewhere."""
        ...


class Ledger(Protocol):
    def note(self, key: str, nano_usd: int, free: bool = False) -> None:
        """Record money that may be spent on a call, or take such a note back. Raises WriteError.

        It is taken back because the cost is in the journal, or else because the attempt was `free`.
        """
        ...

    def note_all(self, amounts: Sequence[tuple[str, int]]) -> None:
        """As `note`, in one write, for calls that are in no batch."""
        ...


class Spool(Protocol):
    """Where calls wait for a batch API. Their cells are replayed once the batch is back."""

    def takes(self, model: str) -> bool: ...

    def given_up(self, key: str) -> Reply | None:
        """The error of a call that this command's batches have failed for good."""
        ...

    def has(self, key: str) -> bool: ...

    def add(self, key: str, request: Request) -> None: ...
