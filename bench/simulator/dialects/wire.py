"""What the live and the batch routes share: answers as HTTP, and the identity of a request."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from demur.bench.simulator.dialects.dialect import Answer, Body, Dialect, Rejected
from demur.engine.calls import digest
from demur.engine.codec import encode

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def identify(dialect: Dialect, body: Body) -> str:
    """The same for the same request, whether it comes plain, streamed or in a batch."""
    if "stream" in body:
        body = {name: value for name, value in body.items() if not name.startswith("stream")}
    return digest((dialect.name, body), size=12)


def respond(answer: Answer, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        status=answer.status,
        body=encode(answer.body),
        content_type="application/json",
        headers={**answer.headers, **(headers or {})},
    )


def ok(body: Body) -> web.Response:
    return respond(Answer(200, body))


def speaking(dialect: Dialect, handler: Handler) -> Handler:
    """The handler, with whatever it rejects answered in the dialect's own form."""

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except Rejected as why:
            return respond(dialect.rejection(why))
        except web.HTTPRequestEntityTooLarge:
            return respond(dialect.error(413, "The request is too large."))
        except ConnectionError:
            # The client left before it had asked, so there is nothing to count or to log.
            return web.Response(status=400)

    return handle
