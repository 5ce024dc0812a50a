"""Anthropic's Message Batches: the requests go in one POST, which can carry no label of ours."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from io import BytesIO
from urllib.parse import quote

from demur.engine.codec import encode
from demur.providers.batch.api import (
    CLOCK_SLACK_S,
    DEADLINE_S,
    Item,
    Marks,
    Remote,
    Wire,
    id_of,
)
from demur.providers.dialects.loose import Object, as_count, as_object, as_text

_PATH = "/v1/messages/batches"
# A result has no status, and its error is read as the live response of that type would be.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches:
    most_requests = 100_000
    most_bytes = 250_000_000
    labels_batches = False

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def line(self, key: str, body: bytes) -> bytes:
        return b'{"custom_id":%s,"params":%s}' % (encode(key), body)

    async def newest(self) -> str | None:
        async for batch in self._wire.listed(_PATH, "after_id", limit=1):
            return id_of(batch)
        return None

    async def stage(self, name: str, lines: Sequence[bytes]) -> bytes:
        return b'{"requests":[%s]}' % b",".join(lines)

    async def create(self, staged: bytes) -> Remote:
        return self._remote(await self._wire.ask("POST", _PATH, data=BytesIO(staged)))

    async def find(self, marks: Marks) -> list[Remote]:
        """Every batch that may be the one. A field that cannot be read rules none out."""
        found = []
        async for batch in self._wire.listed(_PATH, "after_id"):
            created = _created(batch)
            later_s = 0.0 if created is None else created - self._wire.ahead_s - marks.time
            if id_of(batch) == marks.after or later_s < -CLOCK_SLACK_S:
                break
            size = sum(as_count(n) or 0 for n in as_object(batch.get("request_counts")).values())
            if size in (0, marks.count) and later_s < DEADLINE_S + CLOCK_SLACK_S:
                found.append(self._remote(batch))
        return found

    async def look(self, remote_id: str) -> Remote:
        return self._remote(await self._wire.ask("GET", f"{_PATH}/{quote(remote_id, safe='')}"))

    def results(self, remote: Remote) -> AsyncIterator[Item]:
        return self._wire.items(remote.results[0], self._item)

    def _item(self, key: str, line: Object) -> Item:
        result = as_object(line.get("result"))
        match result.get("type"):
            case "succeeded":
                return Item(key, 200, encode(result.get("message")))
            case "errored":
                outer = as_object(result.get("error"))
                error = as_object(outer.get("error")) or outer
                status = _STATUSES.get(as_text(error.get("type")), 500)
                return Item(key, status, encode({"type": "error", "error": error}))
            case other:
                state = self._wire.excerpt(as_text(other)) or "unanswered"
                return Item(key, unserved=f"{state} in its batch")

    def _remote(self, batch: Object) -> Remote:
        state = as_text(batch.get("processing_status"))
        remote_id = id_of(batch)
        return Remote(
            remote_id,
            self._wire.excerpt(state.replace("_", " ")) or "waiting",
            ended=state == "ended",
            # Not `results_url`: it can name another host, which must never be sent the key.
            results=(f"{_PATH}/{quote(remote_id, safe='')}/results",),
        )


def _created(batch: Object) -> float | None:
    try:
        return datetime.fromisoformat(as_text(batch.get("created_at"))).timestamp()
    except (ValueError, OverflowError):
        return None
