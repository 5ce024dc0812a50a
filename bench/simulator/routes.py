"""The simulator's HTTP routes: limits, latency and faults, around the model and its dialect."""

import asyncio
from contextlib import suppress
from hashlib import blake2b

from aiohttp import web

from demur.bench.simulator import openai_style
from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.faults import Fault, Faults
from demur.bench.simulator.model import complete
from demur.bench.simulator.personalities import NAMED
from demur.bench.simulator.stats import Stats
from demur.bench.simulator.throttle import Throttle
from demur.engine.codec import encode

MAX_REQUEST_BYTES = 64 << 20
ERROR_PAGE = "<!DOCTYPE html><title>Bad gateway</title>" + "<p>A simulated fault.</p>" * 200


def build_app(config: Config, stats: Stats) -> web.Application:
    routes = _Routes(config, stats)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/v1/chat/completions", routes.chat)
    app.router.add_get("/v1/models", routes.models)
    app.router.add_get("/stats", routes.stats)
    app.on_response_prepare.append(_mark_simulated)
    return app


class _Routes:
    def __init__(self, config: Config, stats: Stats) -> None:
        self._config = config
        self._stats = stats
        self._faults = Faults(config.faults, config.seed)
        self._throttle = Throttle(config.rpm) if config.rpm else None

    async def chat(self, request: web.Request) -> web.StreamResponse:
        try:
            data = await request.read()
        except ConnectionError:
            # The client left before it had asked, so there is nothing to count or to log.
            return web.Response(status=400)
        self._stats.requests += 1
        headers = {}
        if self._throttle:
            admission = self._throttle.admit()
            headers = openai_style.limit_headers(admission)
            if admission.wait_s:
                self._stats.throttled += 1
                body = openai_style.error_body(429, "Rate limit reached.", "rate_limit_exceeded")
                return _json(429, body, headers)
        with self._stats.in_flight():
            return await self._serve(request, data, headers)

    async def models(self, _: web.Request) -> web.Response:
        return _json(200, openai_style.models_body({**NAMED, **self._config.rates}))

    async def stats(self, _: web.Request) -> web.Response:
        return _json(200, self._stats.snapshot())

    async def _serve(
        self, request: web.Request, data: bytes, headers: dict[str, str]
    ) -> web.StreamResponse:
        try:
            ask = openai_style.read_ask(data)
        except ValueError as error:
            self._stats.invalid += 1
            return _json(400, openai_style.error_body(400, str(error)), headers)
        request_id = blake2b(data, digest_size=12).hexdigest()
        fault = self._faults.next_for(request_id)
        await self._think(request_id)
        completion = complete(ask, self._config)
        status, body = openai_style.completion_reply(ask, completion, request_id)
        if fault:
            self._stats.faults += 1
            return await _fail(request, fault, request_id, encode(body))
        # Counted even if the client has gone, as a provider would bill it.
        self._stats.record(request_id, ask.model, completion)
        return _json(status, body, headers)

    async def _think(self, request_id: str) -> None:
        config = self._config
        if config.latency_s:
            swing = 2 * draw(config.seed, "latency", request_id) - 1
            await asyncio.sleep(config.latency_s * (1 + config.jitter * swing))


async def _fail(
    request: web.Request, fault: Fault, request_id: str, whole: bytes
) -> web.StreamResponse:
    match fault:
        case Fault.SERVER_ERROR:
            status = pick((500, 502, 503), "status", request_id)
            return _json(status, openai_style.error_body(status, "A simulated fault."))
        case Fault.HTML_PAGE:
            return web.Response(status=502, text=ERROR_PAGE, content_type="text/html")
        case Fault.ERROR_IN_200:
            return _json(200, openai_style.error_body(502, "A simulated upstream fault.", 502))
        case Fault.DROPPED_CONNECTION:
            _hang_up(request)
            return web.Response()
        case Fault.CUT_OFF_BODY:
            response = web.StreamResponse(headers={"Content-Type": "application/json"})
            response.content_length = len(whole)
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write(whole[: len(whole) // 2])
            _hang_up(request)
            return response


def _hang_up(request: web.Request) -> None:
    if request.transport:
        request.transport.close()


def _json(status: int, body: object, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        status=status, body=encode(body), content_type="application/json", headers=headers
    )


async def _mark_simulated(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-demur-simulated"] = "1"
