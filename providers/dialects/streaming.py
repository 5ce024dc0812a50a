"""What a streamed response amounts to: a whole reply, a block, or a broken stream. No I/O."""

from collections.abc import Mapping

from msgspec.structs import replace

from demur.engine import codec
from demur.engine.calls import MAX_REPLY_BYTES, Outcome, Reply, Usage
from demur.engine.seams import Action, Failure
from demur.providers.dialects.dialect import Dialect, Peer, Response
from demur.providers.dialects.events import AwsFrames, Damaged, Framing, ServerSent
from demur.providers.dialects.loose import Object, as_object, as_text
from demur.providers.dialects.replies import TOO_LONG

# Each token comes wrapped in some 250 bytes, so a stream is far longer than its reply.
MAX_STREAM_BYTES = 16 * MAX_REPLY_BYTES
_MEND = "If it persists, look for a gateway or proxy that cuts long responses."
# An error event comes after the 200. This is the status that a plain call would have had.
_STATUSES = {
    name: status
    for status, names in {
        400: ("invalid_request_error", "validationexception", "invalid_prompt"),
        401: ("authentication_error",),
        402: ("billing_error",),
        403: ("permission_error",),
        404: ("not_found_error",),
        408: ("modeltimeoutexception",),
        429: (
            "rate_limit_error",
            "rate_limit_exceeded",
            "insufficient_quota",
            "throttlingexception",
        ),
        503: ("serviceunavailableexception", "server_is_overloaded"),
        504: ("timeout_error",),
        529: ("overloaded_error",),
    }.items()
    for name in names
}


class Stream:
    """Feed it the body of a 2xx as it comes. One that holds no event is read as a plain body."""

    def __init__(self, dialect: Dialect, peer: Peer, headers: Mapping[str, str]) -> None:
        self.fold = dialect.fold()
        self._decode = dialect.decode
        self._peer = peer
        self._headers = headers
        self._is_aws = "amazon.eventstream" in headers.get("content-type", "")
        self._framing: Framing = AwsFrames() if self._is_aws else ServerSent()
        self._plain: bytearray | None = bytearray()
        self._size = 0
        self._error: Object | None = None
        self._damaged = self._too_long = False
        # Whether a server-sent event has been read, and nothing of the next.
        self._between = False
        # Whether nothing that may still come would be read.
        self.over = False

    def feed(self, chunk: bytes) -> None:
        """An empty chunk ends the stream."""
        if self.over:
            return
        self._size += len(chunk)
        if self._is_aws or not chunk:
            self._take(chunk)
            return
        whole = chunk.split(b"\n\n")
        rest, events = whole.pop(), iter(whole)
        while not self.over:
            event = self.fold.add_usual(events) if self._between else next(events, None)
            if event is None:
                break
            self._take(event + b"\n\n")
            self._between = self._plain is None
        if rest and not self.over:
            self._take(rest)
            self._between = False
        if self.fold.size > MAX_REPLY_BYTES or self._size > MAX_STREAM_BYTES:
            self.over = self._too_long = True

    def _take(self, chunk: bytes) -> None:
        if self._plain is not None:
            self._plain += chunk
        try:
            for name, event in self._framing.feed(chunk):
                self._plain = None
                self._error = _error_in(name, event)
                self.fold.add(name, {} if name == "error" else event)
                if self.fold.ended or self._error is not None:
                    self.over = True
                    break
        except Damaged:
            self._damaged, self._plain = True, None
        held = max(self.fold.size, self._framing.held, len(self._plain or b""))
        self._too_long = held > MAX_REPLY_BYTES or self._size > MAX_STREAM_BYTES
        self.over = self.over or self._damaged or self._too_long

    def conclude(self, cut: Failure | None = None) -> tuple[Reply | Failure, bytes]:
        """The result, and the body that it was read from. `cut` is how the connection broke."""
        self.feed(b"")
        if self._too_long:
            return TOO_LONG, b""
        if self._plain is not None:
            body = bytes(self._plain)
            return cut or self._read(body), body
        try:
            return self._folded(cut)
        except RecursionError:
            return _broken("an event of the stream is nested too deeply"), b""

    def _folded(self, cut: Failure | None) -> tuple[Reply | Failure, bytes]:
        fold, error = self.fold, self._error
        body = codec.encode(fold.body() | {"error": error})
        attempt = self._read(body)
        if isinstance(attempt, Reply) and attempt.outcome is Outcome.BLOCKED:
            if error and attempt.usage is None and not fold.size:
                # As for the error status with which a plain call is blocked.
                attempt.usage = Usage(0, 0)
            return attempt, body
        # A finished reply is whole and paid for, whatever became of the stream after it.
        whole = self._read(codec.encode(fold.body() | {"error": None})) if error else attempt
        if fold.finished and isinstance(whole, Reply):
            return whole, body
        if isinstance(attempt, Failure) and (error or fold.finished):
            # Anthropic counts the prompt's tokens in its first event, before there is any text.
            counted = bool(fold.body().get("usage"))
            worked = fold.size > 0 or counted or attempt.action is Action.RETRY
            return replace(attempt, billed=attempt.billed or worked), body
        if isinstance(attempt, Reply) and error and attempt.outcome is Outcome.TRUNCATED:
            # The error is that of the token cap.
            return attempt, body
        if self._damaged:
            return _broken("an event of the stream cannot be read"), body
        return cut or _broken("the stream ended before the reply did"), body

    def _read(self, body: bytes) -> Reply | Failure:
        return self._decode(Response(200, self._headers, body), self._peer)


def _broken(cause: str) -> Failure:
    return Failure(Action.RETRY, cause, _MEND, billed=True)


def _error_in(name: str, event: Object) -> Object | None:
    error = event.get("error") or as_object(event.get("response")).get("error")
    if not error and "error" not in (name, event.get("type"), event.get("object")):
        return None
    fields = as_object(error) or ({"message": error} if error else event)
    code, kind = as_text(fields.get("code")), as_text(fields.get("type"))
    if status := _STATUSES.get(code.lower()) or _STATUSES.get(kind.lower()):
        # Each of these three is read as a code, and a number in `code` as the status.
        return fields | {"code": status, "type": code or kind, "status": kind}
    return fields or {"message": "the stream ended with an error"}
