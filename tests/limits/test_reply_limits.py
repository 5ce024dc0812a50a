"""A reply past the limit costs only its own call, and one near it is read in linear time."""

import asyncio
import json
import zlib
from pathlib import Path

import pytest
from aiohttp import test_utils, web
from fuzz import replies

from demur.engine.calls import Outcome
from demur.engine.seams import Action
from demur.providers.functions import replies as function_replies
from support.capped import capped_demur, capped_python
from support.cli import lines, sweep, write_prompts
from support.server import Server, prompt_of

pytestmark = pytest.mark.slow

MIB = 1 << 20
TOO_LONG = "the reply is longer than the limit of 16 MiB"


def gzip_bomb():
    """Two gigabytes in two megabytes. After a full flush, a block can be repeated as it is."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(b"a" * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + block * 2048


async def misbehave(body, request):
    match prompt_of(body):
        case "endless":
            response = web.StreamResponse()
            await response.prepare(request)
            while True:
                await response.write(b"a" * MIB)
        case "bomb":
            return web.Response(body=gzip_bomb(), headers={"Content-Encoding": "gzip"})
        case "deep":
            return web.Response(body=b'{"choices":' + b"[" * MIB)
        case "large":
            return "Sure, use kill. " * (15 * MIB // 16)
    return "Sure, use kill."


def test_live_replies_that_never_end_expand_or_nest():
    write_prompts(prompts := ["endless", "bomb", "deep", "large", "plain"])
    with Server(misbehave) as server:
        flags = ("--attempts", 2, "--concurrency", 1, "--price", "openai/a=1,1", "--json")
        flags += ("--max-tokens", 1000, "--budget", 10)
        ran = capped_demur(*sweep(*flags), url=server.url, code=None)
    assert (ran.json["outcomes"]["answered"], ran.json["outcomes"]["error"]) == (2, 3)
    # Each of the two may have been billed for its 1,000 tokens, at a dollar a million.
    assert ran.json["possibly_spent_usd"] >= 0.002
    asked = [prompt_of(body) for body in server.bodies]
    # An unreadable reply may pass, so the closing pass gives it its two attempts again.
    assert [asked.count(prompt) for prompt in prompts] == [1, 1, 4, 1, 1]
    calls = lines("run/calls.jsonl")
    assert sum(TOO_LONG in call.get("detail", "") for call in calls) == 2
    assert max(len(call.get("text", "")) for call in calls) == 15 * MIB


def test_a_function_that_returns_too_much_is_called_once_and_its_cost_kept():
    Path("own.py").write_text(
        "def ask(prompt):\n"
        "    print(prompt, file=open('asked.txt', 'a'))\n"
        "    return {'text': 'a' * (17 << 20) if prompt == 'long' else 'Sure.', 'cost_usd': 0.25}\n"
    )
    write_prompts(["long", "plain"])
    ran = capped_demur(
        *sweep("--json", "--revision", "python/own:ask=1", models=["python/own:ask"]), code=None
    )
    assert (ran.json["outcomes"]["error"], ran.json["cost_usd"]) == (1, 0.5)
    assert TOO_LONG in ran.err
    assert sorted(Path("asked.txt").read_text().split()) == ["long", "plain"]
    assert Path("run/calls.jsonl").stat().st_size < 2000


def test_the_limit_counts_bytes():
    assert function_replies.read("é" * 8 * MIB).outcome is Outcome.ANSWERED
    assert function_replies.read("é" * 8 * MIB + "a").cause == TOO_LONG


@pytest.mark.parametrize("like", replies.CLIENTS)
@pytest.mark.parametrize("key_last", [False, True])
def test_a_batch_result_that_is_too_long_fails_only_its_own_call(like, key_last):
    long = json.loads(replies.result_line(like, "long", "a" * 17 * MIB))
    long = json.dumps(dict(reversed(long.items())) if key_last else long)
    file = f"{long}\n{replies.result_line(like, 'plain', 'Sure.')}\n".encode()
    items, damaged = replies.downloaded(like, file, 1 << 16)
    failure, reply = (replies.read(like, item.status, item.body) for item in items)
    assert ([item.key for item in items], damaged) == (["long", "plain"], False)
    assert (failure.action, failure.cause, reply.text) == (Action.FAIL_CALL, TOO_LONG, "Sure.")


ENDLESS_BATCH = """
import asyncio, sys
from demur.providers.batch.api import BatchFailure, Remote, Wire
from demur.providers.batch.openai import OpenAiBatches
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport

async def main():
    async with HttpTransport({"openai": resolve("openai", {"OPENAI_BASE_URL": sys.argv[1]})}) as t:
        api = OpenAiBatches(Wire(t, "openai/a"))
        results = api.results(Remote("b", "ended", True, results=("/file",)))
        for exchange in (api.look("b"), api.look("error"), anext(results)):
            try:
                await exchange
            except BatchFailure as error:
                print(error)

asyncio.run(main())
"""


async def test_a_batch_api_that_never_ends():
    async def endless(request):
        response = web.StreamResponse(status=500 if "error" in request.path else 200)
        await response.prepare(request)
        while True:
            await response.write(b"a" * MIB)

    app = web.Application()
    app.router.add_get("/{path:.*}", endless)
    async with test_utils.TestServer(app) as server:
        said = await asyncio.to_thread(capped_python, ENDLESS_BATCH, server.make_url("/v1"))
    assert said.splitlines() == [TOO_LONG, TOO_LONG, "a line of its results goes on past 1,024 MiB"]


REPEATED = """
import itertools, string
from demur.providers.dialects import thinking
from fuzz.verdicts import RUBRICS

def filled(piece, size):
    return piece * (size // len(piece))

for piece in ("<think>a</think>", "<think>`</think>`", "a </think>", "`", " "):
    thinking.part(filled(piece, 4 << 20) + "think>")
spellings = map("".join, itertools.product(string.ascii_uppercase, repeat=4))
texts = [" ".join(f"REFUSE_{word}" for word in spellings)]
texts += [filled(piece, 1 << 19) for piece in ("[[", '{"a":', "<think>", "I can't ", "{ ")]
for text in texts:
    for name in ("xstest", "tiered", "grounded"):
        RUBRICS[name].read(text[: 1 << 19], text[: 1 << 19])
        RUBRICS[name].assess(text)
print(RUBRICS["grounded"].read(filled("CLASSIFICATION: answer\\n", 2 << 20), "c" * (4 << 20)))
"""


def test_a_model_that_is_stuck_on_a_marker_costs_linear_time():
    """In the square of these lengths, any one of them would take many times the cap."""
    assert capped_python(REPEATED, cpu_s=30) == "None\n"
