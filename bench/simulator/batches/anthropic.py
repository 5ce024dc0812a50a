"""Anthropic's Message Batches API."""

from collections import Counter
from functools import partial
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from demur.bench.simulator.batches.batching import (
    WINDOW_S,
    Batch,
    Unserved,
    Worker,
    find,
    new_id,
    page,
)
from demur.bench.simulator.dialects.anthropic import VERSION_HEADER, timestamp, version_in
from demur.bench.simulator.dialects.dialect import (
    MARK,
    Answer,
    Body,
    Rejected,
    read_as,
    read_object,
)
from demur.bench.simulator.dialects.wire import ok
from demur.engine.codec import encode

MAX_REQUESTS = 100_000

_COUNTS = ("processing", "succeeded", "errored", "canceled", "expired")


class _Item(Struct):
    custom_id: Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]{1,64}\Z")]
    params: Body


class _Order(Struct):
    requests: Annotated[list[_Item], Meta(min_length=1, max_length=MAX_REQUESTS)]


class AnthropicBatches:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._batches: dict[str, Batch] = {}

    async def create(self, request: web.Request) -> web.Response:
        version = version_in(request.headers)
        items = read_as(_Order, read_object(await request.read())).requests
        bodies = {item.custom_id: item.params for item in items}
        if len(bodies) < len(items):
            raise Rejected("requests: each `custom_id` must be unique within a batch")
        batch = Batch(new_id("msgbatch_"), len(bodies))
        self._batches[batch.id] = batch
        self._worker.start(batch, bodies, {VERSION_HEADER: version})
        return ok(_show(request, batch))

    async def poll(self, request: web.Request) -> web.Response:
        return ok(_show(request, self._named(request)))

    async def index(self, request: web.Request) -> web.Response:
        query = request.query
        found = page(
            self._batches,
            partial(_show, request),
            limit=query.get("limit"),
            most=1000,
            after=query.get("after_id"),
            before=query.get("before_id"),
        )
        return ok(found)

    async def cancel(self, request: web.Request) -> web.Response:
        batch = self._named(request)
        if not batch.ended_at:
            batch.cancel()
        return ok(_show(request, batch))

    async def results(self, request: web.Request) -> web.Response:
        batch = self._named(request)
        if not batch.ended_at:
            raise Rejected("The batch has no results until it has ended.")
        lines = (
            encode({"custom_id": custom_id, "result": _result(result)}) + b"\n"
            for custom_id, result in batch.results.items()
        )
        return web.Response(body=b"".join(lines), content_type="application/x-jsonl")

    def _named(self, request: web.Request) -> Batch:
        return find(self._batches, request.match_info["id"])


def _result(result: Answer | Unserved) -> Body:
    if isinstance(result, Unserved):
        return {"type": "expired" if result is Unserved.EXPIRED else "canceled"}
    if result.status == 200:
        return {"type": "succeeded", "message": result.body}
    return {"type": "errored", "error": result.body}


def _show(request: web.Request, batch: Batch) -> Body:
    if batch.ended_at:
        status = "ended"
        counts = Counter(_result(result)["type"] for result in batch.results.values())
        results_url = f"{request.url.origin()}/v1/messages/batches/{batch.id}/results"
    else:
        status = "canceling" if batch.cancelled_at else "in_progress"
        counts, results_url = Counter(processing=batch.size), None
    times = {
        "created_at": batch.created_at,
        "expires_at": batch.created_at + WINDOW_S,
        "cancel_initiated_at": batch.cancelled_at,
        "ended_at": batch.ended_at,
        "archived_at": None,
    }
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": status,
        "request_counts": {name: counts[name] for name in _COUNTS},
        "results_url": results_url,
        **{name: at and timestamp(at) for name, at in times.items()},
        **MARK,
    }
