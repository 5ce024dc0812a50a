"""What a batch API is to the rest of demur, and the HTTP that its clients share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any, Protocol

import aiohttp
from msgspec import Struct
from msgspec.structs import replace

from demur.engine.calls import MAX_REPLY_BYTES, Request, provider_of
from demur.engine.seams import Action, Failure
from demur.providers.batch.lines import ENDLESS_BYTES, Overlong, Splitter
from demur.providers.dialects.headers import asked_wait_s
from demur.providers.dialects.loose import (
    Object,
    as_list,
    as_object,
    as_text,
    body_text,
    parse_object,
)
from demur.providers.dialects.replies import TOO_LONG
from demur.providers.http import network
from demur.providers.http.transport import SIMULATED_HEADER, HttpTransport, read_capped

# For a whole exchange. A download of results may take longer, while it keeps moving.
DEADLINE_S = 600
# The most by which the provider's clock and ours are taken to drift apart, once aligned.
CLOCK_SLACK_S = 3600


class BatchFailure(Exception):
    """An exchange that failed. `status` is None if no error status came."""

    def __init__(self, failure: Failure, status: int | None = None) -> None:
        super().__init__(failure.cause)
        self.failure = failure
        self.status = status

    @property
    def turned_away(self) -> bool:
        """Whether the provider is sure not to have acted on the request."""
        if self.status is None:
            return self.failure.action in (Action.UNREACHABLE, Action.STOP_PROVIDER)
        return 400 <= self.status < 500 and self.status not in (408, 409, 499)


class DamagedResults(BatchFailure):
    """A file of results with a line that cannot be read. The other lines have been given."""


class Marks(Struct, frozen=True):
    """What tells a batch whose creation was never confirmed. `after` is the batch before it."""

    name: str
    time: float
    count: int
    after: str | None = None


class Remote(Struct, frozen=True):
    """A batch as its provider sees it. `results` holds paths under the base URL."""

    id: str
    state: str
    ended: bool
    done: int | None = None
    results: tuple[str, ...] = ()
    over_queue: bool = False
    rejection: str | None = None


class Item(Struct, frozen=True):
    """One result, as the response that a live call would have had; or else why it has none."""

    key: str
    status: int = 0
    body: bytes = b""
    unserved: str | None = None
    simulated: bool = False


class BatchApi(Protocol):
    """One model's way to a batch API. Every exchange may raise BatchFailure, and none retries."""

    most_requests: int
    most_bytes: int
    # Whether `find` returns only our own batch. If not, its results must confirm it.
    labels_batches: bool

    def line(self, key: str, body: bytes) -> bytes: ...

    async def newest(self) -> str | None:
        """The account's latest batch, where `find` needs it."""
        ...

    async def stage(self, name: str, lines: Sequence[bytes]) -> bytes:
        """The body for `create`. Nothing that this does is billed."""
        ...

    async def create(self, staged: bytes) -> Remote: ...

    async def find(self, marks: Marks) -> list[Remote]: ...

    async def look(self, remote_id: str) -> Remote: ...

    def results(self, remote: Remote) -> AsyncIterator[Item]: ...


class Wire:
    """Exchanges with one model's provider, whose failures are put as a live call's would be."""

    def __init__(self, transport: HttpTransport, model: str) -> None:
        self._transport = transport
        self._model = model
        self._endpoint = transport.endpoints[provider_of(model)]
        self.excerpt = self._endpoint.peer.redactor.excerpt
        # How far the provider's clock is ahead of ours, by its latest response.
        self.ahead_s = 0.0

    async def ask(self, method: str, path: str, **options: Any) -> Object:
        try:
            async with asyncio.timeout(DEADLINE_S), self._open(method, path, **options) as answer:
                document = parse_object(body_text(await _body(answer)))
        except TimeoutError:
            raise _retry(f"no complete reply within {DEADLINE_S} s") from None
        if document is None:
            raise unreadable()
        return document

    async def listed(self, path: str, cursor: str, limit: int = 100) -> AsyncIterator[Object]:
        """The account's batches, newest first. A list that cannot be read is never an empty one."""
        params = {"limit": str(limit)}
        while True:
            page = await self.ask("GET", path, params=params)
            if not isinstance(page.get("data"), list):
                raise unreadable()
            entries = [as_object(entry) for entry in as_list(page["data"])]
            for entry in entries:
                yield entry
            if not page.get("has_more"):
                return
            if not entries or id_of(entries[-1]) == params.get(cursor):
                raise unreadable()
            params[cursor] = id_of(entries[-1])

    async def items(self, path: str, read: Callable[[str, Object], Item]) -> AsyncIterator[Item]:
        """Each line of a file of results, as `read` makes it out from its key and its object."""
        timeout = aiohttp.ClientTimeout(connect=network.CONNECT_TIMEOUT_S, sock_read=DEADLINE_S)
        async with self._open("GET", path, timeout=timeout) as answer:
            simulated, damaged = SIMULATED_HEADER in answer.headers, False
            async for line in _lines(answer.content):
                if item := _item(line, read):
                    yield replace(item, simulated=simulated)
                else:
                    damaged = True
            if damaged:
                # Passing over a line would have its call bought again.
                raise DamagedResults(Failure(Action.RETRY, "its results are cut off or damaged"))

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint = self._endpoint
        try:
            async with self._transport.open(endpoint.provider, method, path, **options) as answer:
                self._align(answer.headers)
                if answer.status >= 300:
                    raise BatchFailure(await self._refusal(answer), answer.status)
                yield answer
        except network.NETWORK_ERRORS as error:
            raise BatchFailure(network.classify(error, endpoint)) from None

    async def _refusal(self, answer: aiohttp.ClientResponse) -> Failure:
        if answer.status < 400:
            location = answer.headers.get("location", "")
            return network.redirected(answer.status, location, self._endpoint)
        read = self._transport.read(Request(self._model, ""), answer.status, await _body(answer))
        if not isinstance(read, Failure):
            return Failure(Action.FAIL_CALL, f"HTTP {answer.status}: {read.detail or 'refused'}")
        return replace(read, wait_s=asked_wait_s(answer.headers) or read.wait_s)

    def _align(self, headers: Mapping[str, str]) -> None:
        with suppress(ValueError, OverflowError):
            self.ahead_s = parsedate_to_datetime(headers.get("date", "")).timestamp() - time()


def id_of(document: Object) -> str:
    if found := as_text(document.get("id")):
        return found
    raise unreadable()


def unreadable() -> BatchFailure:
    return _retry("the reply is not one of a batch API")


def _retry(cause: str) -> BatchFailure:
    return BatchFailure(Failure(Action.RETRY, cause))


async def _body(answer: aiohttp.ClientResponse) -> bytes:
    if len(body := await read_capped(answer.content)) > MAX_REPLY_BYTES:
        status = answer.status if answer.status >= 300 else None
        raise BatchFailure(Failure(Action.RETRY, TOO_LONG.cause), status)
    return body


async def _lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes | Overlong]:
    splitter = Splitter()
    async for block in content.iter_any():
        for line in splitter.feed(block):
            yield line
        if splitter.endless:
            cause = f"a line of its results goes on past {ENDLESS_BYTES >> 20:,} MiB"
            raise DamagedResults(Failure(Action.RETRY, cause))
    for line in splitter.flush():
        yield line


def _item(line: bytes | Overlong, read: Callable[[str, Object], Item]) -> Item | None:
    if isinstance(line, Overlong):
        # Its dialect refuses it by its length, as it would a live response.
        return Item(line.key, 200, line.start) if line.key else None
    result = parse_object(line.decode("utf-8-sig", "replace")) or {}
    if key := as_text(result.get("custom_id")):
        # What could just be parsed may be too deep to write out again.
        with suppress(RecursionError):
            return read(key, result)
    return None
