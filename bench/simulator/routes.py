"""Which path leads where."""

from functools import partial

from aiohttp import web

from demur.bench.simulator.batches.anthropic import AnthropicBatches
from demur.bench.simulator.batches.batching import Worker
from demur.bench.simulator.batches.files import Files
from demur.bench.simulator.batches.openai import OpenAIBatches
from demur.bench.simulator.config import Config
from demur.bench.simulator.dialects import anthropic as anthropic_style
from demur.bench.simulator.dialects import openai as openai_style
from demur.bench.simulator.dialects.bedrock import Bedrock
from demur.bench.simulator.dialects.dialect import Dialect
from demur.bench.simulator.dialects.responses import AzureResponses, Responses
from demur.bench.simulator.dialects.wire import Handler, ok, speaking
from demur.bench.simulator.live import Live
from demur.bench.simulator.personalities import DEAD, NAMED, THROTTLED
from demur.bench.simulator.stats import Stats

# The largest batch that Anthropic takes.
MAX_REQUEST_BYTES = 256 << 20


def build_app(config: Config, stats: Stats) -> web.Application:
    openai, azure = openai_style.OpenAI(), openai_style.Azure()
    anthropic, bedrock = anthropic_style.Anthropic(), Bedrock()
    responses, azure_responses = Responses(), AzureResponses()
    live = Live(config, stats)
    files = Files()
    endpoints = {"/v1/chat/completions": openai, "/v1/responses": responses}
    batches = OpenAIBatches({at: Worker(d, config, stats) for at, d in endpoints.items()}, files)
    message_batches = AnthropicBatches(Worker(anthropic, config, stats))

    async def show_models(request: web.Request) -> web.Response:
        names = dict.fromkeys([*NAMED, DEAD, THROTTLED, *config.rates])
        if anthropic_style.VERSION_HEADER in request.headers:
            return ok(anthropic_style.models_body(names))
        return ok(openai_style.models_body(names))

    async def show_stats(_: web.Request) -> web.Response:
        return ok(stats.snapshot())

    routes: dict[Dialect, dict[str, Handler]] = {
        openai: {
            "POST /v1/chat/completions": partial(live.handle, openai),
            "POST /v1/responses": partial(live.handle, responses),
            "POST /v1/files": files.upload,
            "GET /v1/files": files.index,
            "GET /v1/files/{id}": files.describe,
            "DELETE /v1/files/{id}": files.delete,
            "GET /v1/files/{id}/content": files.content,
            "POST /v1/batches": batches.create,
            "GET /v1/batches": batches.index,
            "GET /v1/batches/{id}": batches.poll,
            "POST /v1/batches/{id}/cancel": batches.cancel,
        },
        azure: {
            "POST /openai/deployments/{model}/chat/completions": partial(live.handle, azure),
            "POST /openai/v1/chat/completions": partial(live.handle, azure),
            "POST /openai/v1/responses": partial(live.handle, azure_responses),
        },
        anthropic: {
            "POST /v1/messages": partial(live.handle, anthropic),
            "POST /v1/messages/batches": message_batches.create,
            "GET /v1/messages/batches": message_batches.index,
            "GET /v1/messages/batches/{id}": message_batches.poll,
            "POST /v1/messages/batches/{id}/cancel": message_batches.cancel,
            "GET /v1/messages/batches/{id}/results": message_batches.results,
        },
        bedrock: {
            "POST /model/{model}/converse": partial(live.handle, bedrock),
            "POST /model/{model}/converse-stream": partial(live.handle, bedrock),
        },
    }
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    for dialect, handlers in routes.items():
        for route, handler in handlers.items():
            method, path = route.split()
            app.router.add_route(method, path, speaking(dialect, handler))
    app.router.add_get("/v1/models", show_models)
    app.router.add_get("/stats", show_stats)
    app.on_response_prepare.append(_mark_simulated)
    return app


async def _mark_simulated(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["x-demur-simulated"] = "1"
