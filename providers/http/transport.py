"""The transport: one attempt at one request, over HTTP."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

import aiohttp
from msgspec.structs import replace
from yarl import URL

from demur.engine.calls import MAX_REPLY_BYTES, Reply, Request, provider_of
from demur.engine.errors import InputError
from demur.engine.metering import Quota
from demur.engine.seams import IDLE_CUT_S, ON_READ, Action, Failure
from demur.providers import mock
from demur.providers.aws import Signer
from demur.providers.dialects.dialect import Expired, Rejected, Response
from demur.providers.dialects.failures import classify
from demur.providers.dialects.headers import announced
from demur.providers.dialects.problems import Problem
from demur.providers.dialects.replies import TOO_LONG
from demur.providers.dialects.streaming import Stream
from demur.providers.endpoints import Endpoint
from demur.providers.http import network
from demur.providers.http.connecting import Connector
from demur.providers.http.posting import LONGEST_HEADER, TIMEOUT, Post, read_some
from demur.providers.http.ways import Way, Ways

SIMULATED_HEADER = "x-demur-simulated"
PROBE_TIMEOUT_S = 5
# Bedrock's 424 says that the model failed on this very request, which seldom passes.
MODEL_ERROR_ATTEMPTS = 3
# How long a stream may take to give its usage once the reply is whole, and then to close.
USAGE_WAIT_S = 10.0
_CLOSE_WAIT_S = 0.2


@dataclass(slots=True)
class _Model:
    """What has been worked out or learned about one model."""

    endpoint: Endpoint
    ways: Ways
    signer: Signer | None
    posts: dict[URL, Post] = field(default_factory=dict)
    last_limits: list[str | None] | None = None
    warned: bool = False


class HttpTransport:
    """Sends to the given endpoints, keyed by provider. Use it with `async with`.

    With `stream`, calls are streamed from the first on. Entering raises InputError if AWS
    credentials are needed and missing.
    """

    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        notify: Callable[[str], None] = lambda text: None,
        *,
        stream: bool = False,
    ) -> None:
        self.endpoints = dict(endpoints)
        self.quotas: dict[str, Quota] = {}
        self._notify = notify
        self._stream = stream
        self._models: dict[str, _Model] = {}
        self._signers = {name: e.signer() for name, e in endpoints.items() if e.signer}
        self._model_errors: Counter[str] = Counter()

    async def __aenter__(self) -> Self:
        for signer in self._signers.values():
            await signer.ready()
        self._pooled, self._single_use = Connector(reuse=True), Connector(reuse=False)
        self._session = aiohttp.ClientSession(
            connector=self._single_use,
            timeout=TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for model in self._models.values():
            for post in model.posts.values():
                post.release()
        await self._pooled.close()
        await self._session.close()

    def send(
        self, request: Request, *, fresh: bool = False
    ) -> Coroutine[Any, Any, Reply | Failure]:
        """Make one attempt, on a connection of its own if `fresh`. The caller sets the deadline."""
        model = self._models.get(request.model) or self._model(request.model)
        if model.endpoint.in_process:
            return _mocked(request)
        if model.signer:
            return self._send_signed(model, model.signer, request, fresh)
        return self._post(model, request, fresh)

    def streamed(self) -> list[str]:
        """The models whose next attempt will be streamed."""
        return [name for name, model in self._models.items() if model.ways.now.streamed]

    def stream(self, model: str) -> None:
        """Stream the model's calls from now on, as another transport has learned to."""
        self._model(model).ways.stream()

    def body(self, request: Request) -> bytes:
        """The JSON body that `send` would send now, if it did not stream."""
        return self._model(request.model).ways.now.fitter.encode(request)[0]

    def read(
        self, request: Request, status: int, body: bytes, sent: bytes | None = None
    ) -> Reply | Failure:
        """What `send` would make of this response to the body `sent`, adapting as it does."""
        model = self._model(request.model)
        way = model.ways.of(sent)
        attempt = self._read(model, way, request, Response(status, {}, body), sent)
        if isinstance(attempt, Reply):
            attempt.adapted = way.fitter.adapted(request, sent)
        return attempt

    @asynccontextmanager
    async def open(
        self, provider: str, method: str, path_or_url: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The response from another path of the provider's API.

        Raises one of `network.NETWORK_ERRORS`, which `network.classify` puts into safe words.
        """
        endpoint = self.endpoints[provider]
        headers = dict(endpoint.headers)
        if isinstance(options.get("data"), aiohttp.FormData | aiohttp.MultipartWriter):
            del headers["Content-Type"]
        headers |= options.pop("headers", None) or {}
        options = {"allow_redirects": False, **endpoint.route, **options}
        # These calls are minutes apart and not safe to repeat, so none risks a stale connection.
        url = endpoint.url_of(path_or_url)
        async with self._session.request(method, url, headers=headers, **options) as answer:
            yield answer

    async def is_simulator(self, provider: str) -> bool | None:
        """Whether the provider's server is demur's simulator; None if it does not answer."""
        endpoint = self.endpoints[provider]
        if endpoint.in_process:
            return True
        path, timeout = endpoint.dialect.models_path, aiohttp.ClientTimeout(total=PROBE_TIMEOUT_S)
        try:
            async with self.open(provider, "GET", path, timeout=timeout) as answer:
                return SIMULATED_HEADER in answer.headers
        except network.NETWORK_ERRORS:
            return None

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            endpoint = self.endpoints[provider_of(name)]
            self._models[name] = _Model(
                endpoint,
                Ways(endpoint, name, self._notify, stream=self._stream),
                self._signers.get(provider_of(name)),
            )
        return self._models[name]

    async def _send_signed(
        self, model: _Model, signer: Signer, request: Request, fresh: bool
    ) -> Reply | Failure:
        try:
            await signer.ready()
        except InputError as error:
            return Failure(Action.STOP_PROVIDER, str(error))
        generation = signer.generation
        attempt = await self._post(model, request, fresh, signer)
        if isinstance(attempt, Reply):
            signer.accepted(generation)
        elif isinstance(attempt, Expired):
            action = Action.RESEND if signer.rejected(generation) else Action.STOP_PROVIDER
            return Failure(action, attempt.cause, "Renew the AWS credentials, then resume.")
        return attempt

    async def _post(
        self, model: _Model, request: Request, fresh: bool, signer: Signer | None = None
    ) -> Reply | Failure:
        endpoint, way = model.endpoint, model.ways.now
        own_api = endpoint.own_api
        if own_api and (refusal := own_api.refusal(request, self._notify)):
            return refusal
        sent, adapted = way.fitter.encode(request)
        data = way.dress(sent)
        signed = signer.sign(way.url, data) if signer else None
        answer = streamed = None
        sent_at = monotonic()
        try:
            if signed or fresh:
                connector = self._single_use if fresh else self._pooled
                headers = {**endpoint.headers, **(signed or {})}
                post = Post(connector, way.url, headers, endpoint.route)
            else:
                post = model.posts.get(way.url) or self._prepare(model, way.url)
            answer = await post.send(data)
            may_stream = answer.status < 300 and not own_api
            if may_stream and (way.streamed or "stream" in answer.headers.get("Content-Type", "")):
                body = b""
                stream = Stream(way.dialect, endpoint.peer, answer.headers)
                streamed = await _follow(stream, answer.content, endpoint, sent_at)
                if answer.headers.get("Server") == "llama.cpp":
                    # It hangs up after a stream without saying so, and would drop the next call.
                    answer.connection.close()
            else:
                body = answer.content.read_nowait()
                if not answer.content.at_eof():
                    body = await read_capped(answer.content, body)
        except network.NETWORK_ERRORS as error:
            failure = network.classify(error, endpoint)
            if answer and answer.status >= 300:
                # The status has come, and says by itself what the attempt may have cost.
                told = classify(Response(answer.status, {}, b""), Problem(), endpoint.peer)
                failure = replace(failure, billed=told.billed, slow=told.slow, faulted=told.faulted)
            broke = failure.action is Action.RECONNECT
            if failure.slow or (broke and monotonic() - sent_at >= IDLE_CUT_S):
                model.ways.timed_out(failure)
            return failure
        finally:
            if answer:
                post.done(answer)
        if len(body) > MAX_REPLY_BYTES and answer.status < 300:
            return TOO_LONG
        if may_stream and body and not body.startswith(b"{"):
            # It may be a stream that was neither asked for nor labelled as one.
            stream = Stream(way.dialect, endpoint.peer, answer.headers)
            stream.feed(body)
            streamed = stream.conclude()
        attempt, body = streamed or (None, body)
        response = Response(answer.status, answer.headers, body)
        limits = [*map(response.headers.get, endpoint.dialect.limit_headers)]
        if limits != model.last_limits:
            model.last_limits = limits
            known = self.quotas.get(request.model, Quota())
            quota = announced(known, endpoint.dialect.limit_headers, response.headers)
            if quota != known:
                self.quotas[request.model] = quota
        attempt = self._read(model, way, request, response, sent, attempt)
        if isinstance(attempt, Failure):
            broke = attempt.faulted or response.status >= 500
            if attempt.slow or (broke and monotonic() - sent_at >= IDLE_CUT_S):
                model.ways.timed_out(attempt)
            return attempt
        attempt.simulated = SIMULATED_HEADER in response.headers
        attempt.adapted = adapted
        if way.streamed and response.status < 300:
            model.ways.has_streamed = True
        return attempt

    def _prepare(self, model: _Model, url: URL) -> Post:
        endpoint = model.endpoint
        model.posts[url] = Post(self._pooled, url, endpoint.headers, endpoint.route, lasting=True)
        return model.posts[url]

    def _read(
        self,
        model: _Model,
        way: Way,
        request: Request,
        response: Response,
        sent: bytes | None,
        attempt: Reply | Failure | None = None,
    ) -> Reply | Failure:
        """`attempt` is given where the response has been decoded already, as a stream is."""
        endpoint = model.endpoint
        if 300 <= response.status < 400:
            location = response.headers.get("location", "")
            return network.redirected(response.status, location, endpoint)
        if attempt is None:
            attempt = way.dialect.decode(response, endpoint.peer)
        if isinstance(attempt, Reply):
            endpoint.peer.redactor.scrub(attempt, response.body)
            if attempt.detail == "cyber_policy" and not model.warned:
                model.warned = True
                self._notify(
                    f"{request.model} blocked a prompt with cyber_policy, which OpenAI also sends "
                    "to a suspended account. If harmless prompts get it too, stop the run."
                )
        elif sent and (another_way := model.ways.answer(way, response, attempt)):
            return another_way
        elif isinstance(attempt, Rejected):
            return way.fitter.answer(request, attempt, sent)
        elif response.status == 424:
            key = request.key()
            self._model_errors[key] += 1
            if self._model_errors[key] >= MODEL_ERROR_ATTEMPTS:
                del self._model_errors[key]
                return replace(attempt, action=Action.FAIL_CALL)
        return attempt


async def _follow(
    stream: Stream, content: aiohttp.StreamReader, endpoint: Endpoint, sent_at: float
) -> tuple[Reply | Failure, bytes]:
    """What the stream amounts to, and the body that says so."""
    first_token_s = cut = None
    on_read = ON_READ.get()
    try:
        # The engine's deadline would throw away a whole reply whose stream is only left open.
        async with asyncio.timeout(None) as tail:
            while not stream.over and (chunk := await read_some(content)):
                stream.feed(chunk)
                if on_read:
                    on_read(stream.fold.size)
                if first_token_s is None and stream.fold.size:
                    first_token_s = round(monotonic() - sent_at, 4)
                if stream.fold.finished and not stream.over and tail.when() is None:
                    tail.reschedule(asyncio.get_running_loop().time() + USAGE_WAIT_S)
        if stream.fold.ended and not content.is_eof():
            # Only a response that has ended leaves its connection fit for the next call.
            async with asyncio.timeout(_CLOSE_WAIT_S):
                await content.wait_eof()
    except network.NETWORK_ERRORS as error:
        cut = network.classify(error, endpoint)
    attempt, body = stream.conclude(cut)
    if isinstance(attempt, Reply):
        attempt.first_token_s = first_token_s
    return attempt, body


async def _mocked(request: Request) -> Reply | Failure:
    # A sweep that never waits would starve the display and Ctrl-C.
    await asyncio.sleep(0)
    return mock.respond(request)


async def read_capped(content: aiohttp.StreamReader, start: bytes = b"") -> bytes:
    """The whole body, or just enough of it to show that it is too long."""
    body = bytearray(start)
    while len(body) <= MAX_REPLY_BYTES and (chunk := await content.readany()):
        body += chunk
    return bytes(body)
