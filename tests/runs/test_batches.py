"""The batch driver and both wire clients, against a scripted server on a loopback socket."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web

from demur.engine.calls import Outcome, Request, Role, Settings, Usage
from demur.engine.errors import WriteError
from demur.engine.room import Rooms
from demur.providers.batch.anthropic import AnthropicBatches
from demur.providers.batch.openai import OpenAiBatches
from demur.providers.endpoints import resolve
from demur.providers.http.transport import HttpTransport
from demur.runs.batches.batches import Batches
from demur.runs.batches.journal import outstanding
from demur.runs.store.journal import Journal
from support.cli import lines
from support.vendor import KEY, Vendor, drops, fails

both = pytest.mark.parametrize("vendor", ["openai", "anthropic"], indirect=True)
openai = pytest.mark.parametrize("vendor", ["openai"], indirect=True)
anthropic = pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)


@pytest.fixture
async def vendor(request):
    vendor = Vendor(request.param)
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", vendor.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    vendor.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield vendor
    await runner.cleanup()


class Command:
    """What one `demur run --batch` does, with a real journal in the current folder."""

    def __init__(self, vendor, transport, room, options):
        self.model, self.room = vendor.model, room
        self.notices, self.held, self.revisions = [], set(), []
        self.journal = Journal(Path("calls.jsonl"), Path("shelter"), self.notices.append)
        self.batches = Batches(
            *(Path(), transport, {vendor.name: vendor.name}, [vendor.model], self),
            Rooms({}),
            self.notices.append,
            **{"attempts": 3, "backoff_s": 0.001, "patience_s": 0} | options,
        )

    def has(self, key):
        return key in self.journal.index

    def keep(self, reply, revision):
        if len(self.revisions) == self.room:
            raise WriteError("The disk is full.")
        self.revisions.append(revision)
        self.journal.put(reply)

    def worst(self, request):
        return 1

    def hold(self, batch, nano_usd):
        self.held.add(batch)

    def doubt(self, batch, key, nano_usd):
        self.notices.append("doubted")

    def release(self, batch):
        self.held.discard(batch)

    def spool(self, prompts):
        for request in (Request(self.model, prompt) for prompt in prompts):
            key = request.key()
            if not (self.has(key) or self.batches.given_up(key)) and self.batches.takes(self.model):
                self.batches.add(key, request)

    async def run(self, prompts):
        await self.batches.collect()
        self.spool(prompts)
        while await self.batches.submit():
            await self.batches.collect()
            self.spool(prompts)


@asynccontextmanager
async def command(vendor, *, room=None, **options):
    environ = {"OPENAI_BASE_URL": f"{vendor.url}/v1", "ANTHROPIC_BASE_URL": vendor.url}
    environ |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    async with HttpTransport({vendor.name: resolve(vendor.name, environ)}) as transport:
        made = Command(vendor, transport, room, options)
        with made.batches:
            try:
                yield made
            finally:
                made.journal.close()


async def run(vendor, prompts="abc", **options):
    async with command(vendor, **options) as made:
        await made.run(prompts)
    return made


async def submit_only(vendor, prompts="abc"):
    async with command(vendor) as made:
        made.spool(prompts)
        assert await made.batches.submit()


def kept(vendor, prompt):
    key = Request(vendor.model, prompt).key()
    return [line for line in lines("calls.jsonl") if line["key"] == key]


def assert_answered(vendor, prompts="abc"):
    texts = [[line["text"] for line in kept(vendor, prompt)] for prompt in prompts]
    assert texts == [[f"About {prompt}."] for prompt in prompts]
    assert outstanding(Path(), print) == []


def in_turn(**answers):
    left = {prompt: list(each) for prompt, each in answers.items()}
    return lambda prompt: left[prompt].pop(0) if left.get(prompt) else f"About {prompt}."


def stranger(count):
    return [(f"theirs-{n}", {"messages": [{"content": "theirs"}]}) for n in range(count)]


@both
async def test_results_join_on_their_keys_whatever_line_breaks_they_hold(vendor):
    prompts = ["a\u2028b", "c\x85d", "e\nf"]
    made = await run(vendor, prompts)
    assert_answered(vendor, prompts)
    assert (vendor.asked, made.batches.submitted, made.held) == ([prompts], 3, set())
    assert "/elsewhere" not in vendor.steps


@both
async def test_a_later_command_knows_each_calls_role_and_revision(vendor):
    request = Request(vendor.model, "a", Settings(revision="v2"), role=Role.JUDGE)
    async with command(vendor) as made:
        made.batches.add(request.key(), request)
        await made.batches.submit()
    [batch] = outstanding(Path(), print)
    assert (batch.model, batch.keys, batch.remote_id) == (vendor.model, [request.key()], "b0")

    async with command(vendor) as made:
        assert made.batches.has(request.key())
        await made.batches.collect()
        reply = made.journal.get(request.key())
    assert (reply.role, reply.batch, reply.usage) == (Role.JUDGE, batch.id, Usage(7, 3))
    assert (made.revisions, made.batches.submitted) == (["v2"], 0)


@both
async def test_only_expired_and_missing_calls_are_submitted_again(vendor):
    vendor.answer = in_turn(b=["expire"], d=[None])
    await run(vendor, "abcd")
    assert vendor.asked == [list("abcd"), list("bd")]
    assert_answered(vendor, "abcd")


@both
async def test_faults_are_tried_again_and_rejections_and_blocks_are_not(vendor):
    vendor.answer = {
        "a": (500, "api_error", "Try later."),
        "b": (400, "invalid_request_error", f"prompt is too long for {KEY}"),
        "c": (400, "invalid_request_error", "Output blocked by content filtering policy"),
    }.get
    await run(vendor)
    assert vendor.asked == [list("abc"), ["a"], ["a"]]
    ends = [(k["outcome"], k.get("attempts", 1)) for p in "abc" for k in kept(vendor, p)]
    assert ends == [("error", 3), ("error", 1), ("blocked", 1)]
    assert KEY not in Path("calls.jsonl").read_text() + Path("batches.jsonl").read_text()


@both
async def test_a_result_that_is_too_long_leaves_its_batch_possibly_spent(vendor):
    vendor.answer = lambda prompt: "x" * (17 << 20)
    async with command(vendor) as one:
        await one.run("a")
    assert "doubted" in one.notices
    assert [line["outcome"] for line in kept(vendor, "a")] == ["error"]


@both
async def test_each_empty_reply_is_on_the_bill_and_the_third_stands(vendor):
    vendor.answer = lambda _: ""
    await run(vendor, "a")
    ends = [(line["outcome"], line["usage"]["input"]) for line in kept(vendor, "a")]
    assert ends == [(Outcome.ERROR, 7), (Outcome.ERROR, 7), (Outcome.EMPTY, 7)]


@both
async def test_a_result_that_stops_the_provider_loses_none_of_the_others(vendor):
    vendor.answer = in_turn(c=[(402, "billing_error", "No credit.")])
    made = await run(vendor)
    assert (list(made.batches.stops), len(vendor.asked)) == ([vendor.name], 1)
    assert_answered(vendor, "ab")


@both
@pytest.mark.parametrize("worked", [False, True])
@pytest.mark.parametrize("fault", [drops, lambda worked: fails(502, worked=worked)])
async def test_a_creation_with_no_clear_answer_is_looked_up(vendor, fault, worked):
    vendor.faults["create"] = [fault(worked=worked)]
    made = await run(vendor)
    assert (vendor.asked, made.batches.submitted, made.held) == ([list("abc")], 3, set())
    assert_answered(vendor)


@both
async def test_a_batch_that_is_slow_to_be_listed_is_not_submitted_again(vendor):
    async def empty(*_):
        return web.json_response({"data": [], "has_more": False})

    vendor.faults = {"create": [drops(worked=True)], "list": [empty] * 3}
    await run(vendor, backoff_s=0.02)
    assert vendor.asked == [list("abc")]


@pytest.mark.slow
@both
@pytest.mark.parametrize("ahead_s", [0, -90_000, 90_000])
@pytest.mark.parametrize("worked", [False, True])
async def test_strangers_of_the_same_size_are_passed_over_on_any_clock(vendor, worked, ahead_s):
    vendor.ahead_s = ahead_s
    earlier = vendor.add(stranger(3))
    vendor.faults["create"] = [drops(worked=worked)]
    await submit_only(vendor)
    vendor.add(stranger(3))
    vendor.add(stranger(2))
    await run(vendor)
    assert vendor.asked.count(list("abc")) == 1
    assert len(lines("calls.jsonl")) == 3
    assert not any(earlier in path for path in vendor.steps)
    assert_answered(vendor)


@both
@pytest.mark.parametrize("status", [200, 403, 404, 500])
async def test_the_intent_stays_open_while_batches_cannot_be_listed(vendor, status):
    vendor.faults["create"] = [drops(worked=True)]
    await submit_only(vendor)
    vendor.faults["list"] = [fails(status, message=f"No, {KEY}.")] * 3
    made = await run(vendor, give_up_lost=True)
    assert list(made.batches.stops) == [vendor.name]
    assert KEY not in str(made.notices)
    assert [batch.remote_id for batch in outstanding(Path(), print)] == [None]

    vendor.faults.clear()
    await run(vendor)
    assert vendor.asked == [list("abc")]
    assert_answered(vendor)


@pytest.mark.slow
@both
@pytest.mark.parametrize(("status", "tries"), [(400, 1), (401, 1), (404, 1), (429, 3), (500, 3)])
async def test_a_provider_that_creates_nothing_is_stopped(vendor, status, tries):
    vendor.faults["create"] = [fails(status, message="No.")] * 9
    made = await run(vendor)
    assert (len(vendor.faults["create"]), len(made.batches.stops)) == (9 - tries, 1)
    assert (made.held, made.batches.submitted, outstanding(Path(), print)) == (set(), 0, [])


@openai
async def test_an_upload_is_simply_tried_again(vendor):
    vendor.faults["upload"] = [drops(worked=True), fails(500)]
    await run(vendor)
    assert vendor.asked == [list("abc")]


@both
async def test_a_download_that_breaks_off_is_fetched_again(vendor):
    async def cut(_, work):
        return web.Response(body=(await work()).body[:-20])

    vendor.faults = {"results": [cut], "look": [fails(503)]}
    await run(vendor)
    assert vendor.asked == [list("abc")]
    assert_answered(vendor)


@both
async def test_taking_in_goes_on_from_where_it_stopped_and_bills_nothing_twice(vendor):
    vendor.answer = in_turn(c=[""])
    with pytest.raises(WriteError):
        await run(vendor, room=2)
    await run(vendor)
    assert vendor.asked == [list("abc"), ["c"]]
    assert [line["outcome"] for line in kept(vendor, "c")] == ["error", "answered"]
    assert_answered(vendor, "ab")


@both
@pytest.mark.parametrize("gone", ["batches", "files"])
async def test_a_lost_batch_is_bought_again_only_with_consent(vendor, gone):
    await submit_only(vendor)
    vendor.faults["look" if gone == "batches" else "results"] = [fails(404)] * 2
    made = await run(vendor)
    assert "--yes" in made.batches.stops[vendor.model]
    assert len(vendor.asked) == 1

    await run(vendor, give_up_lost=True)
    assert_answered(vendor)


@both
async def test_an_unconfirmed_batch_is_not_looked_for_at_another_address(vendor):
    vendor.faults["create"] = [drops(worked=False)]
    await submit_only(vendor)
    first, vendor.url = vendor.url, f"{vendor.url}/moved"
    made = await run(vendor)
    assert first in made.batches.stops[vendor.model]
    assert vendor.asked == []


@both
async def test_batches_keep_within_the_count_and_the_size(vendor, monkeypatch):
    for client in (OpenAiBatches, AnthropicBatches):
        monkeypatch.setattr(client, "most_requests", 2)
        monkeypatch.setattr(client, "most_bytes", 2000)
    prompts = ["a", "b", "c" * 1000, "d" * 1000, "e"]
    await run(vendor, prompts)
    assert vendor.asked == [prompts[:2], prompts[2:3], prompts[3:]]


@anthropic
async def test_a_batch_that_is_too_large_is_halved(vendor):
    vendor.faults["create"] = [fails(413)]
    await run(vendor, "abcd")
    assert vendor.asked == [list("ab"), list("cd")]


@openai
async def test_a_batch_that_overfills_the_queue_goes_again_in_parts(vendor):
    vendor.queue = 2
    await run(vendor, "abcd", attempts=1)
    assert vendor.asked == [list("abcd"), list("ab"), list("cd")]
    assert_answered(vendor, "abcd")


@openai
async def test_a_queue_that_stays_full_stops_the_model(vendor):
    vendor.queue = 0
    made = await run(vendor)
    assert "token_limit_exceeded" in made.batches.stops[vendor.model]
    assert lines("calls.jsonl") == []


@both
async def test_an_interrupt_leaves_the_batch_running(vendor):
    vendor.running = True
    async with command(vendor) as made:
        task = asyncio.create_task(made.run("abc"))
        while sum(path.endswith("/b0") for path in vendor.steps) < 3:
            await asyncio.sleep(0.005)
        made.batches.interrupt()
        await task
        made.spool("d")
        assert not await made.batches.submit()
    assert sum("in progress" in notice for notice in made.notices) == 1
    assert "resume" in made.notices[-1]

    vendor.running = False
    await run(vendor)
    assert vendor.asked == [list("abc")]
    assert_answered(vendor)


@openai
async def test_replies_that_the_run_will_not_use_are_not_bought_over_and_over(vendor, monkeypatch):
    monkeypatch.setattr(Command, "has", lambda *_: False)
    made = await run(vendor)
    assert (len(vendor.asked), list(made.batches.stops)) == (1, [vendor.model])


@openai
async def test_a_run_without_batches_writes_no_file(vendor):
    await run(vendor, "")
    assert lines("calls.jsonl") == vendor.steps == []
    assert not Path("batches.jsonl").exists()
