"""A scripted server with the batch APIs of OpenAI and Anthropic."""

import json
import time
from datetime import UTC, datetime

from aiohttp import web

from support.server import completion, error

KEY = "sk-made-up-0123456789"


class Vendor:
    """One account. `answer(prompt)` gives a text, (status, type, message), "expire" or None.

    `faults[step]` lists what to do in place of that step's next requests: an async function of
    the request and of the step's own work.
    """

    def __init__(self, name):
        self.name, self.model = name, f"{name}/m"
        self.answer = lambda prompt: f"About {prompt}."
        self.queue = 1000
        self.running = False
        self.ahead_s = 0
        self.batches, self.files, self.faults, self.steps = {}, {}, {}, []

    @property
    def asked(self):
        return [batch["prompts"] for batch in self.batches.values()]

    def add(self, items, metadata=None):
        name = f"b{len(self.batches)}"
        prompts = [body["messages"][-1]["content"] for _, body in items]
        over = len(items) > self.queue
        self.batches[name] = {
            "prompts": prompts,
            "metadata": metadata,
            "time": time.time() + self.ahead_s,
            "over": over,
        }
        self.files[f"{name}-o"] = self.files[f"{name}-e"] = b""
        for (key, _), prompt in reversed([] if over else list(zip(items, prompts, strict=True))):
            if (answer := self.answer(prompt)) is not None:
                failed = self.name == "openai" and (answer == "expire" or isinstance(answer, tuple))
                line = json.dumps({"custom_id": key, **self._result(answer)}, ensure_ascii=False)
                self.files[f"{name}-{'e' if failed else 'o'}"] += line.encode() + b"\n"
        return name

    def _result(self, answer):
        status, kind, words = answer if isinstance(answer, tuple) else (200, None, None)
        problem = {"error": {"type": kind, "message": words}}
        if self.name == "openai":
            if answer == "expire":
                return {"response": None, "error": {"code": "batch_expired"}}
            usage = {"prompt_tokens": 7, "completion_tokens": 3}
            body = problem if kind else completion(answer, usage=usage)
            return {"response": {"status_code": status, "body": body}, "error": None}
        if answer == "expire":
            return {"result": {"type": "expired"}}
        if kind:
            return {"result": {"type": "errored", "error": {"type": "error", **problem}}}
        message = {
            "type": "message",
            "content": [{"type": "text", "text": answer}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 7, "output_tokens": 3},
        }
        return {"result": {"type": "succeeded", "message": message}}

    def _shown(self, name):
        batch = self.batches[name]
        if self.name == "anthropic":
            return {
                "id": name,
                "processing_status": "in_progress" if self.running else "ended",
                "created_at": datetime.fromtimestamp(batch["time"], UTC).isoformat(),
                "request_counts": {"processing": len(batch["prompts"])},
                "results_url": f"{self.url}/elsewhere",
            }
        shown = {"id": name, "metadata": batch["metadata"], "created_at": int(batch["time"])}
        if batch["over"]:
            errors = {"data": [{"code": "token_limit_exceeded"}]}
            return shown | {"status": "failed", "errors": errors}
        if self.running:
            return shown | {"status": "in_progress"}
        status = "expired" if b"batch_expired" in self.files[f"{name}-e"] else "completed"
        return shown | {
            "status": status,
            "output_file_id": f"{name}-o",
            "error_file_id": f"{name}-e",
        }

    async def handle(self, request):
        path = request.path
        if request.method == "POST":
            step = "upload" if path == "/v1/files" else "create"
        elif path.endswith(("/content", "/results")):
            step = "results"
        else:
            step = "list" if path.endswith("/batches") else "look"
        self.steps.append(path)

        async def work():
            response = await getattr(self, f"_{step}")(request)
            now = datetime.fromtimestamp(time.time() + self.ahead_s, UTC)
            response.headers["Date"] = now.strftime("%a, %d %b %Y %H:%M:%S GMT")
            return response

        return await (self.faults[step].pop(0)(request, work) if self.faults.get(step) else work())

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        name = f"f{len(self.files)}"
        self.files[name] = form["file"].file.read()
        return web.json_response({"id": name})

    async def _create(self, request):
        body = await request.json()
        if self.name == "anthropic":
            items = [(item["custom_id"], item["params"]) for item in body["requests"]]
        else:
            rows = map(json.loads, self.files[body["input_file_id"]].splitlines())
            items = [(row["custom_id"], row["body"]) for row in rows]
        return web.json_response(self._shown(self.add(items, body.get("metadata"))))

    async def _list(self, request):
        names = list(reversed(self.batches))
        if after := request.query.get("after" if self.name == "openai" else "after_id"):
            names = names[names.index(after) + 1 :]
        page = [self._shown(name) for name in names[:1]]
        return web.json_response({"data": page, "has_more": len(names) > 1})

    async def _look(self, request):
        name = request.path.split("/")[-1]
        return web.json_response(self._shown(name)) if name in self.batches else error(404)

    async def _results(self, request):
        name = request.path.split("/")[-2] + ("-o" if self.name == "anthropic" else "")
        return web.Response(body=self.files[name]) if name in self.files else error(404)


def fails(status, *, worked=False, **fields):
    async def fault(_, work):
        if worked:
            await work()
        return error(status, **fields)

    return fault


def drops(*, worked):
    async def fault(request, work):
        if worked:
            await work()
        request.transport.abort()
        return web.Response()

    return fault
