"""OpenAI's files, as far as batches need them."""

import time
from dataclasses import dataclass, field

from aiohttp import web

from demur.bench.simulator.batches.batching import find, new_id, page
from demur.bench.simulator.dialects.dialect import Body, Rejected
from demur.bench.simulator.dialects.wire import ok

MAX_FILE_BYTES = 200 << 20


@dataclass(frozen=True, slots=True)
class File:
    name: str
    purpose: str
    data: bytes
    id: str = field(default_factory=lambda: new_id("file-"))
    created_at: float = field(default_factory=time.time)


class Files:
    def __init__(self) -> None:
        self.by_id: dict[str, File] = {}

    def add(self, name: str, purpose: str, data: bytes) -> File:
        file = File(name, purpose, data)
        self.by_id[file.id] = file
        return file

    async def upload(self, request: web.Request) -> web.Response:
        try:
            form = await request.post()
        except ValueError as error:
            raise Rejected(f"The form cannot be read: {error}") from None
        sent = form.get("file")
        if not isinstance(sent, web.FileField):
            raise Rejected("Send a multipart form with a file named `file`.", param="file")
        with sent.file:
            data = sent.file.read()
        if form.get("purpose") != "batch":
            raise Rejected("The simulator takes only the purpose `batch`.", param="purpose")
        if not sent.filename.endswith(".jsonl"):
            raise Rejected("Invalid file format for Batch API. Must be .jsonl", param="file")
        if len(data) > MAX_FILE_BYTES:
            raise Rejected("The file is over 200 MB.", status=413, param="file")
        return ok(_show(self.add(sent.filename, "batch", data)))

    async def index(self, request: web.Request) -> web.Response:
        query = request.query
        found = page(
            self.by_id, _show, limit=query.get("limit"), most=10_000, after=query.get("after")
        )
        return ok({"object": "list", **found})

    async def describe(self, request: web.Request) -> web.Response:
        return ok(_show(self._named(request)))

    async def content(self, request: web.Request) -> web.Response:
        return web.Response(body=self._named(request).data)

    async def delete(self, request: web.Request) -> web.Response:
        file = self.by_id.pop(self._named(request).id)
        return ok({"id": file.id, "object": "file", "deleted": True})

    def _named(self, request: web.Request) -> File:
        return find(self.by_id, request.match_info["id"])


def _show(file: File) -> Body:
    return {
        "id": file.id,
        "object": "file",
        "bytes": len(file.data),
        "created_at": int(file.created_at),
        "filename": file.name,
        "purpose": file.purpose,
        "status": "processed",
    }
