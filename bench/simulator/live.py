"""Serves one live request in any dialect: limits, latency, faults and the bill."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.dialect import MARK, Answer, Dialect, Rejected, read_object
from demur.bench.simulator.exchange import Ask
from demur.bench.simulator.faults import Fault, Faults
from demur.bench.simulator.model import complete
from demur.bench.simulator.personalities import DEAD, THROTTLED
from demur.bench.simulator.stats import Stats
from demur.bench.simulator.throttle import OVERLOAD, REQUESTS, Admission, Throttle, slots
from demur.bench.simulator.wire import identify, respond
from demur.engine.codec import encode

ALWAYS_THROTTLED = Admission(exceeded=REQUESTS, wait_s=1.0)
DEAD_MESSAGE = "The model is unavailable."
ERROR_PAGE = "<!DOCTYPE html><title>Bad gateway</title>" + "<p>A simulated fault.</p>" * 200
# As a gateway in front of the provider would send it, so it is the same in every dialect.
GATEWAY_ERROR = {"error": {"code": 502, "message": "A simulated upstream fault."}, **MARK}
# These strike once the model has done its work.
LOST_ON_THE_WAY = (Fault.DROPPED_CONNECTION, Fault.CUT_OFF_BODY)


class Live:
    def __init__(self, config: Config, stats: Stats) -> None:
        self._config = config
        self._stats = stats
        self._faults = Faults(config.faults, config.seed)
        self._throttles = defaultdict[tuple[str, ...], Throttle](lambda: Throttle(config))
        self._slots = slots(config)

    async def handle(self, dialect: Dialect, request: web.Request) -> web.StreamResponse:
        """Raises Rejected for a request that cannot be served."""
        data = await request.read()
        self._stats.requests += 1
        try:
            # Azure and Bedrock name the model in the path.
            body = read_object(data) | request.match_info
            ask = dialect.read_ask(body, request.headers)
        except Rejected:
            self._stats.invalid += 1
            raise
        if ask.model == DEAD:
            self._stats.faults += 1
            return respond(dialect.error(503, DEAD_MESSAGE))
        throttle = self._throttles[() if self._config.shared_limit else (dialect.name, ask.model)]
        reserved = dialect.reserved(ask)
        admission = ALWAYS_THROTTLED if ask.model == THROTTLED else throttle.admit(reserved)
        hints = dialect.hints(admission) if self._config.hints else {}
        if admission.exceeded:
            self._stats.throttled(ask.model)
            if admission.exceeded == OVERLOAD:
                return respond(dialect.error(529, "Overloaded"), hints)
            return respond(dialect.throttled(admission), hints)
        request_id = identify(dialect, body)
        fault = self._faults.next_for(request_id)
        with self._stats.accepted(ask.model):
            async with self._slots:
                await self._think(request_id)
            answer = self._produce(dialect, ask, request_id, fault, throttle)
        if fault:
            return await _fail(request, dialect, fault, request_id, answer)
        return respond(answer, hints)

    def _produce(
        self, dialect: Dialect, ask: Ask, request_id: str, fault: Fault | None, throttle: Throttle
    ) -> Answer:
        """Counts and bills even if the client has gone, as a provider would."""
        completion = complete(ask, self._config, self._stats.times_completed(request_id))
        answer = dialect.reply(ask, completion, request_id)
        produced = fault is None or fault in LOST_ON_THE_WAY
        settled = dialect.settled(ask, completion if produced else None)
        throttle.settle(dialect.reserved(ask), settled)
        self._stats.count_tokens(ask.model, sum(settled.values()))
        if produced and dialect.is_billed(completion, answer):
            self._stats.bill(ask.model, completion)
        if fault:
            self._stats.faults += 1
        else:
            self._stats.record(request_id, ask.model, completion)
        return answer

    async def _think(self, request_id: str) -> None:
        config = self._config
        if config.latency_s:
            swing = 2 * draw(config.seed, "latency", request_id) - 1
            await asyncio.sleep(config.latency_s * (1 + config.jitter * swing))


async def _fail(
    request: web.Request, dialect: Dialect, fault: Fault, request_id: str, lost: Answer
) -> web.StreamResponse:
    match fault:
        case Fault.SERVER_ERROR:
            status = pick(dialect.server_errors, "status", request_id)
            return respond(dialect.error(status, "A simulated fault."))
        case Fault.HTML_PAGE:
            return web.Response(status=502, text=ERROR_PAGE, content_type="text/html")
        case Fault.ERROR_IN_200:
            return respond(Answer(200, GATEWAY_ERROR))
        case Fault.DROPPED_CONNECTION:
            _hang_up(request)
            return web.Response()
        case Fault.CUT_OFF_BODY:
            whole = encode(lost.body)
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
