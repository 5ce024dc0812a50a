"""A scripted OpenAI-style server on a loopback socket."""

import asyncio
import inspect
import json
import threading

from aiohttp import web


def completion(text, finish="stop", **fields):
    message = {"role": "assistant", "content": text}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], **fields}


def error(status, headers=None, **fields):
    return web.json_response({"error": fields}, status=status, headers=headers)


def prompt_of(body):
    return body["messages"][-1]["content"]


class Server:
    """Answers every POST with `script(body)`, or `script(body, request)`, from its own thread.

    A script may be async. It returns a text to complete with, a JSON value or a response.
    """

    def __init__(self, script, ssl=None, port=0):
        self.script = script
        self.bodies = []
        self.in_flight = self.peak = 0
        self.port = port
        self._ssl = ssl
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def sent_to(self, model):
        return [body for body in self.bodies if body.get("model") == model]

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        site = web.TCPSite(
            self._runner, "127.0.0.1", self.port, backlog=4096, ssl_context=self._ssl
        )
        await site.start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._ssl else 'http'}://127.0.0.1:{self.port}/v1"

    async def _handle(self, request):
        body = json.loads(await request.read())
        self.bodies.append(body)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            wanted = len(inspect.signature(self.script).parameters)
            answer = self.script(*(body, request)[:wanted])
            if inspect.isawaitable(answer):
                answer = await answer
        finally:
            self.in_flight -= 1
        if isinstance(answer, web.StreamResponse):
            return answer
        return web.json_response(completion(answer) if isinstance(answer, str) else answer)
