"""OpenAI's batch API: a file of requests goes up, and two files of results come back."""

import json
from collections.abc import AsyncIterator, Sequence
from io import BytesIO
from urllib.parse import quote

import aiohttp

from demur.engine.codec import encode
from demur.providers.batch.api import CLOCK_SLACK_S, Item, Marks, Remote, Wire, id_of
from demur.providers.dialects import openai_responses
from demur.providers.dialects.loose import Object, as_amount, as_count, as_list, as_object, as_text

_LABEL = "demur_batch"
_FINAL = ("completed", "failed", "expired", "cancelled")


class OpenAiBatches:
    most_requests = 50_000
    most_bytes = 195_000_000
    labels_batches = True

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def line(self, key: str, body: bytes) -> bytes:
        url = "/v1/responses" if openai_responses.composed(body) else "/v1/chat/completions"
        head = encode({"custom_id": key, "method": "POST", "url": url})
        return b'%s,"body":%s}\n' % (head[:-1], body)

    async def newest(self) -> str | None:
        return None

    async def stage(self, name: str, lines: Sequence[bytes]) -> bytes:
        form = aiohttp.FormData({"purpose": "batch"})
        file = BytesIO(b"".join(lines))
        form.add_field("file", file, filename=f"{name}.jsonl", content_type="application/jsonl")
        uploaded = await self._wire.ask("POST", "/files", data=form)
        return encode(
            {
                "input_file_id": id_of(uploaded),
                "endpoint": json.loads(lines[0])["url"],
                "completion_window": "24h",
                "metadata": {_LABEL: name},
            }
        )

    async def create(self, staged: bytes) -> Remote:
        return self._remote(await self._wire.ask("POST", "/batches", data=staged))

    async def find(self, marks: Marks) -> list[Remote]:
        async for batch in self._wire.listed("/batches", "after"):
            if as_object(batch.get("metadata")).get(_LABEL) == marks.name:
                return [self._remote(batch)]
            created = as_amount(batch.get("created_at"))
            if created and created < marks.time + self._wire.ahead_s - CLOCK_SLACK_S:
                break
        return []

    async def look(self, remote_id: str) -> Remote:
        return self._remote(await self._wire.ask("GET", f"/batches/{quote(remote_id, safe='')}"))

    async def results(self, remote: Remote) -> AsyncIterator[Item]:
        for path in remote.results:
            async for item in self._wire.items(path, self._item):
                yield item

    def _item(self, key: str, line: Object) -> Item:
        response = as_object(line.get("response"))
        if status := as_count(response.get("status_code")):
            return Item(key, status, encode(response.get("body") or {"error": line.get("error")}))
        why = self._words(as_object(line.get("error"))) or "the batch did not answer it"
        return Item(key, unserved=why)

    def _remote(self, batch: Object) -> Remote:
        state = as_text(batch.get("status"))
        counts = as_object(batch.get("request_counts"))
        files = [as_text(batch.get(name)) for name in ("output_file_id", "error_file_id")]
        errors = [as_object(e) for e in as_list(as_object(batch.get("errors")).get("data"))]
        rejection = None
        if state == "failed":
            rejection = next(filter(None, map(self._words, errors)), "no reason was given")
        return Remote(
            id_of(batch),
            self._wire.excerpt(state.replace("_", " ")) or "waiting",
            ended=state in _FINAL,
            done=sum(as_count(counts.get(name)) or 0 for name in ("completed", "failed")),
            results=tuple(f"/files/{quote(file, safe='')}/content" for file in files if file),
            over_queue=any(error.get("code") == "token_limit_exceeded" for error in errors),
            rejection=rejection,
        )

    def _words(self, error: Object) -> str:
        words = (as_text(error.get(name)) for name in ("code", "message"))
        return self._wire.excerpt(": ".join(filter(None, words)))
