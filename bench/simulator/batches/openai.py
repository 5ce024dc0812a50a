"""OpenAI's batch API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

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
from demur.bench.simulator.batches.files import Files
from demur.bench.simulator.dialects.dialect import (
    MARK,
    Answer,
    Body,
    Name,
    Rejected,
    read_as,
    read_object,
)
from demur.bench.simulator.dialects.wire import ok
from demur.engine.codec import encode

MAX_REQUESTS = 50_000

_Metadata = Annotated[
    dict[Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]],
    Meta(max_length=16),
]
_UNSERVED = {
    Unserved.EXPIRED: {"code": "batch_expired", "message": "The completion window ran out."},
    Unserved.CANCELLED: {"code": "batch_cancelled", "message": "The batch was cancelled."},
}


class _Order(Struct):
    input_file_id: str
    endpoint: Literal["/v1/chat/completions", "/v1/responses"]
    completion_window: Literal["24h"]
    metadata: _Metadata | None = None


class _Line(Struct):
    custom_id: Name
    method: Literal["POST"]
    url: str
    body: Body


@dataclass(slots=True)
class _Job:
    """`flaw` is why the input file is invalid. `files` holds the ids of the result files."""

    batch: Batch
    order: _Order
    flaw: Body | None
    files: dict[str, str] = field(default_factory=dict)


class OpenAIBatches:
    def __init__(self, workers: Mapping[str, Worker], files: Files) -> None:
        """`workers` are by endpoint."""
        self._workers = workers
        self._files = files
        self._jobs: dict[str, _Job] = {}

    async def create(self, request: web.Request) -> web.Response:
        order = read_as(_Order, read_object(await request.read()))
        bodies, flaw = _read_file(find(self._files.by_id, order.input_file_id).data, order.endpoint)
        job = _Job(Batch(new_id("batch_"), len(bodies)), order, flaw)
        self._jobs[job.batch.id] = job
        self._workers[order.endpoint].start(job.batch, bodies, {}, lambda: self._write_files(job))
        # Even an invalid file is accepted: the batch fails afterwards.
        return ok(_show(job) | {"status": "validating"})

    async def poll(self, request: web.Request) -> web.Response:
        return ok(_show(find(self._jobs, request.match_info["id"])))

    async def index(self, request: web.Request) -> web.Response:
        query = request.query
        found = page(
            self._jobs, _show, limit=query.get("limit"), most=100, after=query.get("after")
        )
        return ok({"object": "list", **found})

    async def cancel(self, request: web.Request) -> web.Response:
        job = find(self._jobs, request.match_info["id"])
        if job.batch.ended_at and not job.batch.cancelled_at:
            raise Rejected(f"Cannot cancel a batch with status '{_status(job)}'.", status=409)
        job.batch.cancel()
        return ok(_show(job))

    def _write_files(self, job: _Job) -> None:
        lines: dict[str, list[bytes]] = {}
        for custom_id, result in job.batch.results.items():
            kind = "output" if _succeeded(result) else "error"
            lines.setdefault(kind, []).append(encode(_result_line(custom_id, result)) + b"\n")
        for kind, found in lines.items():
            name = f"{job.batch.id}_{kind}.jsonl"
            job.files[kind] = self._files.add(name, "batch_output", b"".join(found)).id


def _read_file(data: bytes, endpoint: str) -> tuple[dict[str, Body], Body | None]:
    """The bodies by custom id; or none, and the first flaw."""
    bodies: dict[str, Body] = {}
    model = None
    for number, text in enumerate(data.split(b"\n"), 1):
        if not text.strip():
            continue
        try:
            line = read_as(_Line, read_object(text))
        except Rejected as why:
            return {}, _flaw("invalid_json_line", str(why), number)
        if line.url != endpoint:
            return {}, _flaw("invalid_url", "Each url must be the batch's endpoint.", number)
        if line.custom_id in bodies:
            return {}, _flaw("duplicate_custom_id", "Each custom_id must be unique.", number)
        if bodies and line.body.get("model") != model:
            return {}, _flaw("mismatched_model", "A batch takes only one model.", number)
        if len(bodies) == MAX_REQUESTS:
            return {}, _flaw("too_many_tasks", f"A batch takes {MAX_REQUESTS} requests.", number)
        model = line.body.get("model")
        bodies[line.custom_id] = line.body
    return bodies, None if bodies else _flaw("empty_file", "The input file is empty.", None)


def _flaw(code: str, message: str, line: int | None) -> Body:
    return {"code": code, "message": message, "param": None, "line": line}


def _succeeded(result: Answer | Unserved) -> bool:
    return isinstance(result, Answer) and result.status == 200


def _result_line(custom_id: str, result: Answer | Unserved) -> Body:
    line = {"id": new_id("batch_req_"), "custom_id": custom_id}
    if isinstance(result, Unserved):
        return {**line, "response": None, "error": _UNSERVED[result]}
    response = {"status_code": result.status, "request_id": new_id("req_"), "body": result.body}
    return {**line, "response": response, "error": None}


def _status(job: _Job) -> str:
    batch = job.batch
    if not batch.ended_at:
        return "cancelling" if batch.cancelled_at else "in_progress"
    if job.flaw:
        return "failed"
    if batch.cancelled_at:
        return "cancelled"
    return "expired" if Unserved.EXPIRED in batch.results.values() else "completed"


def _show(job: _Job) -> Body:
    batch, status = job.batch, _status(job)
    completed = sum(map(_succeeded, batch.results.values()))
    endings = ("completed", "failed", "expired", "cancelled")
    times = {
        "created_at": batch.created_at,
        "in_progress_at": None if job.flaw else batch.created_at,
        "expires_at": batch.created_at + WINDOW_S,
        "cancelling_at": batch.cancelled_at,
        **{f"{ending}_at": batch.ended_at if ending == status else None for ending in endings},
    }
    return {
        "id": batch.id,
        "object": "batch",
        "endpoint": job.order.endpoint,
        "input_file_id": job.order.input_file_id,
        "completion_window": job.order.completion_window,
        "metadata": job.order.metadata,
        "status": status,
        "errors": {"object": "list", "data": [job.flaw]} if status == "failed" else None,
        "output_file_id": job.files.get("output"),
        "error_file_id": job.files.get("error"),
        "request_counts": {
            "total": batch.size,
            "completed": completed,
            "failed": len(batch.results) - completed,
        },
        **{name: at and int(at) for name, at in times.items()},
        **MARK,
    }
