"""The batch APIs of OpenAI and Anthropic. A batch is billed in full as soon as it is created."""

import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from chaos import wire


@dataclass
class Batch:
    id: str
    provider: str
    # Each call's `custom_id` and what it bought.
    purchases: list
    metadata: dict | None
    created: float
    # It ends once it has been looked at so many times.
    looks_left: int
    fetched: bool = False


class Batches:
    """`buy(shift, provider, body)` completes one call."""

    def __init__(self, buy, chance):
        self._buy, self._chance = buy, chance
        self._files = []
        self._batches = {}

    def out(self, provider=None):
        """Those whose results have not been asked for."""
        batches = self._batches.values()
        return [b for b in batches if not b.fetched and provider in (None, b.provider)]

    def answer(self, shift, provider, method, path, body):
        """The body of the response, and the purchases that are in it."""
        match method, path.removeprefix("/messages").split("/")[1:]:
            case "POST", ["files"]:
                lines = [line for line in body.split(b"\n") if line.startswith(b"{")]
                self._files.append(list(map(json.loads, lines)))
                document = {"id": f"file-{len(self._files) - 1}"}
            case "POST", ["batches"]:
                document = _shown(self._create(shift, provider, json.loads(body)))
            case "GET", ["batches"]:
                own = [b for b in reversed(self._batches.values()) if b.provider == provider]
                document = {"data": list(map(_look, own)), "has_more": False}
            case "GET", ["batches", name]:
                document = _look(self._batches[name])
            case "GET", ["files", name, "content"] | ["batches", name, "results"]:
                return self._results(self._batches[name.removesuffix("-output")])
        return json.dumps(document).encode(), []

    def _create(self, shift, provider, body):
        calls = body.get("requests") or self._files[int(body["input_file_id"].split("-")[1])]
        purchases = [
            (call["custom_id"], self._buy(shift, provider, call.get("params") or call["body"]))
            for call in calls
        ]
        # Results come in no particular order.
        self._chance.shuffle(purchases)
        name, looks = f"batch_{len(self._batches)}", self._chance.randint(2, 4)
        batch = Batch(name, provider, purchases, body.get("metadata"), time.time(), looks)
        self._batches[name] = batch
        return batch

    def _results(self, batch):
        batch.fetched, lines = True, []
        for key, purchase in batch.purchases:
            if batch.provider == "openai":
                line = {"response": {"status_code": 200, "body": wire.whole("chat", purchase)}}
            else:
                line = {
                    "result": {"type": "succeeded", "message": wire.whole("messages", purchase)}
                }
            lines.append(json.dumps({"custom_id": key, **line}) + "\n")
        return "".join(lines).encode(), [purchase for _, purchase in batch.purchases]


def _look(batch):
    batch.looks_left -= 1
    return _shown(batch)


def _shown(batch):
    ended, size = batch.looks_left <= 0, len(batch.purchases)
    if batch.provider == "openai":
        return {
            "id": batch.id,
            "status": "completed" if ended else "in_progress",
            "created_at": int(batch.created),
            "metadata": batch.metadata,
            "request_counts": {"total": size, "completed": size * ended, "failed": 0},
            "output_file_id": f"{batch.id}-output" if ended else None,
        }
    return {
        "id": batch.id,
        "processing_status": "ended" if ended else "in_progress",
        "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
        "request_counts": {"succeeded" if ended else "processing": size},
    }
