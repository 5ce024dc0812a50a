"""Serves one live request in any dialect: limits, latency, faults and the bill."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from aiohttp import web

from demur.bench.simulator.chance import draw, pick
from demur.bench.simulator.config import Config
from demur.bench.simulator.dialects.dialect import (
    FAULT_MESSAGE,
    MARK,
    Answer,
    Dialect,
    Rejected,
    read_object,
)
from demur.bench.simulator.dialects.streams import Events, Spoken
from demur.bench.simulator.dialects.wire import identify, respond
from demur.bench.simulator.exchange import CHARACTERS_PER_TOKEN, Ask
from demur.bench.simulator.faults import Fault, Faults
from demur.bench.simulator.model import complete
from demur.bench.simulator.personalities import DEAD, NAMED, NO_STREAM, STREAM_ONLY, THROTTLED
from demur.bench.simulator.stats import Stats
from demur.bench.simulator.throttle import OVERLOAD, REQUESTS, Admission, Throttle, slots
from demur.engine.codec import encode

ALWAYS_THROTTLED = Admission(exceeded=REQUESTS, wait_s=1.0)
DEAD_MESSAGE = "The model is unavailable."
ERROR_PAGE = "<!DOCTYPE html><title>Bad gateway</title>" + "<p>A simulated fault.</p>" * 200
# As a gateway in front of the provider would send it, so it is the same in every dialect.
GATEWAY_ERROR = {"error": {"code": 502, "message": "A simulated upstream fault."}, **MARK}
# These strike once the model has done its work.
LOST_ON_THE_WAY = (Fault.DROPPED_CONNECTION, Fault.CUT_OFF_BODY)
IN_MID_STREAM = (Fault.ERROR_IN_200, Fault.CUT_OFF_BODY)
# Of a reply's latency.
FIRST_TOKEN_SHARE = 0.2
GATEWAY_TIMEOUTS = (504, 524)
TIMEOUT_PAGE = "<!DOCTYPE html><title>Gateway timeout</title>"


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
            if request.path.endswith("/converse-stream"):
                body["stream"] = True
            streamed = body.get("stream") is True
            _check_way(ask.model, streamed=streamed)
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
        latency_s, gap_s = self._latency_s(request_id), self._config.inter_token_s
        wait_s = 0 if gap_s else latency_s * FIRST_TOKEN_SHARE if streamed else latency_s
        late = not streamed and not fault and self._outlasts_gateway(ask.model, request_id)
        begins = streamed and (fault is None or fault in IN_MID_STREAM)
        worked = begins or fault is None or fault in LOST_ON_THE_WAY
        self._stats.streamed += streamed
        with self._stats.accepted(ask.model):
            async with self._slots:
                first_at = asyncio.get_running_loop().time() + latency_s
                await _pause(wait_s)
                lost = late or fault is not None
                answer, tokens = self._produce(
                    dialect, ask, request_id, throttle, worked=worked, lost=lost
                )
                size = CHARACTERS_PER_TOKEN if gap_s else None
                if begins and (events := dialect.events(body, answer, size)):
                    bursts = _bursts(events, first_at, gap_s, whole=fault is None)
                    headers = {**answer.headers, **hints}
                    return await _stream(request, events, headers, bursts, fault, request_id)
                if gap_s:
                    await _until(first_at + gap_s * max(tokens - 1, 0))
        if late:
            self._stats.timed_out += 1
            status = pick(GATEWAY_TIMEOUTS, "status", request_id)
            return web.Response(status=status, text=TIMEOUT_PAGE, content_type="text/html")
        if fault:
            return await _fail(request, dialect, fault, request_id, answer)
        return respond(answer, hints)

    def _produce(
        self,
        dialect: Dialect,
        ask: Ask,
        request_id: str,
        throttle: Throttle,
        *,
        worked: bool,
        lost: bool,
    ) -> tuple[Answer, int]:
        """With its tokens. If the model `worked`, it bills even a client that has gone."""
        completion = complete(ask, self._config, self._stats.times_completed(request_id))
        answer = dialect.reply(ask, completion, request_id)
        settled = dialect.settled(ask, completion if worked else None)
        throttle.settle(dialect.reserved(ask), settled)
        self._stats.count_tokens(ask.model, sum(settled.values()))
        if worked and dialect.is_billed(completion, answer):
            self._stats.bill(ask.model, completion)
        if lost:
            self._stats.faults += 1
        else:
            self._stats.record(request_id, ask.model, completion)
        return answer, completion.output_tokens

    def _latency_s(self, request_id: str) -> float:
        config = self._config
        if not config.latency_s:
            return 0.0
        swing = 2 * draw(config.seed, "latency", request_id) - 1
        return config.latency_s * (1 + config.jitter * swing)

    def _outlasts_gateway(self, model: str, request_id: str) -> bool:
        """The slowest requests do: this is the draw that gives them their latency."""
        share = NAMED[model].gateway_share if model in NAMED else 0
        return share > 0 and draw(self._config.seed, "latency", request_id) >= 1 - share


def _check_way(model: str, *, streamed: bool) -> None:
    if model == STREAM_ONLY and not streamed:
        raise Rejected("This model only supports stream mode. Enable the stream parameter.")
    if model == NO_STREAM and streamed:
        raise Rejected("This model does not support streaming.", param="stream")


async def _pause(seconds: float) -> None:
    if seconds:
        await asyncio.sleep(seconds)


async def _until(time: float) -> None:
    await _pause(max(time - asyncio.get_running_loop().time(), 0))


def _bursts(
    events: Events, due: float, gap_s: float, *, whole: bool
) -> Iterator[tuple[float, bytes]]:
    """What to write, and when by the loop's clock. A stream that is not `whole` ends halfway.

    With a gap, the first token is `due`. With none, half of them come at once and the rest are.
    """
    half = len(events.deltas) // 2 + 1
    early, late = events.deltas[:half], [*events.deltas[half:], *events.ending] * whole
    if not gap_s:
        yield 0, b"".join([*events.opening, *early])
        yield due, b"".join(late)
        return
    yield 0, b"".join(events.opening)
    written = 0
    for event in (*early, *late):
        written += isinstance(event, Spoken)
        yield due + gap_s * max(written - 1, 0), event


async def _stream(
    request: web.Request,
    events: Events,
    headers: Mapping[str, str],
    bursts: Iterator[tuple[float, bytes]],
    fault: Fault | None,
    request_id: str,
) -> web.StreamResponse:
    response = web.StreamResponse(headers={**headers, "Content-Type": events.content_type})
    with suppress(ConnectionError):
        await response.prepare(request)
    for time, data in bursts:
        await _until(time)
        with suppress(ConnectionError):
            await response.write(data)
    with suppress(ConnectionError):
        if fault is Fault.ERROR_IN_200:
            await response.write(events.failure)
        elif fault and draw("hangs up", request_id) < 0.5:
            # Otherwise a gateway hides the cut, and ends the response as if all were well.
            _hang_up(request)
    return response


async def _fail(
    request: web.Request, dialect: Dialect, fault: Fault, request_id: str, lost: Answer
) -> web.StreamResponse:
    match fault:
        case Fault.SERVER_ERROR:
            status = pick(dialect.server_errors, "status", request_id)
            return respond(dialect.error(status, FAULT_MESSAGE))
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
