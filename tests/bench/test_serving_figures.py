"""The arithmetic of `bench --model`, with given clocks."""

import asyncio

import pytest
from pytest import approx

from demur.bench.serving.steps import Sent, best, has_levelled, summarise
from demur.bench.serving.stopwatch import Piece, Stopwatch, Timed, timed
from demur.engine.calls import Outcome, Reply, Request, Role, Usage
from demur.engine.conversation import ToolCall
from demur.engine.seams import ON_READ, Action, Failure

ANSWERED = Outcome.ANSWERED


def step_of(calls, concurrency=1, bounds=None, whole=True):
    watch = Stopwatch()
    watch.calls = dict(enumerate(calls))
    return summarise(concurrency, watch, Sent(), bounds or {}, whole=whole)


def waves(concurrency, latency_s, role=Role.TARGET, count=4, began=100):
    """Calls from slots that are each refilled at once."""
    starts = [began + latency_s * wave for wave in range(count)] * concurrency
    return [Timed(at, at + latency_s, ANSWERED, role, Usage(10, 50)) for at in starts]


def times_of(reply, *pieces):
    call = timed(reply, Role.TARGET, 0, 99, [Piece(*piece) for piece in pieces])
    return call.ttft_s, call.first_answer_s, call.inter_token_s, call.latency_s


def said(text, tokens, reasoning="", reasoning_tokens=0, **more):
    usage = tokens and Usage(9, tokens, reasoning=reasoning_tokens)
    return Reply(ANSWERED, text, reasoning, usage=usage, **more)


@pytest.mark.parametrize(
    ("reply", "pieces", "expected"),
    [
        pytest.param(
            said("Photosynthesis is a", 3), [(2, 14), (3, 17), (4, 19)], (2, 2, 1, 4), id="plain"
        ),
        pytest.param(
            said("x" * 48, 12), [(2, 16), (6, 32), (10, 48)], (2, 2, 1, 10), id="four to a chunk"
        ),
        pytest.param(said("x" * 48, 12), [(5, 48)], (5, 5, None, 5), id="held back by a gateway"),
        pytest.param(said("abcd", None), [(2, 2), (3, 4)], (2, 2, None, 3), id="no usage"),
        pytest.param(said("abcd", 2), [], (None, None, None, 99), id="not streamed"),
        pytest.param(
            said("abcd", 4, "hmmm"),
            [(1, 2), (2, 4), (3, 6), (4, 8)],
            (1, 3, 1, 4),
            id="thoughts apart",
        ),
        pytest.param(
            said("ab", 4, "hm"),
            [(1, 7), (2, 9), (3, 17), (4, 19)],
            (1, 4, 1, 4),
            id="thoughts in tags",
        ),
        pytest.param(
            said("abcdef", 503, "", 500),
            [(20, 2), (21, 4), (22, 6)],
            (20, 20, 1, 22),
            id="hidden thoughts",
        ),
        pytest.param(
            said("abcdef", 503, "In short", 500),
            [(9, 8), (20, 10), (21, 12), (22, 14)],
            (9, 20, 1, 22),
            id="summed-up thoughts",
        ),
        pytest.param(
            said("abcdef", 503), [(20, 2), (22, 6)], (20, 20, None, 22), id="uncounted thoughts"
        ),
        pytest.param(
            said("", 2, "hmmm", 2), [(1, 2), (2, 4)], (1, None, 1, 2), id="cut off while thinking"
        ),
        pytest.param(
            said("", 3, "hm", tool_calls=(ToolCall("1", "f", "{}"),)),
            [(1, 2), (2, 4), (3, 6)],
            (1, 2, 1, 3),
            id="a tool call",
        ),
    ],
)
def test_a_replys_first_token_first_answer_gap_and_latency(reply, pieces, expected):
    assert times_of(reply, *pieces) == expected


class Scripted:
    """Each attempt is a result, and the size of its stream after each second."""

    quotas = None

    def __init__(self, *attempts):
        self.now, self.attempts = 0, list(attempts)

    async def send(self, request, *, fresh=False):
        result, *sizes = self.attempts.pop(0)
        for size in sizes:
            self.now += 1
            ON_READ.get()(size)
        if isinstance(result, BaseException):
            raise result
        return result


async def watched(*attempts):
    server = Scripted(*attempts)
    watch = Stopwatch(lambda: server.now).around(server)
    while server.attempts:
        await watch.send(Request("openai/a", "Hello"))
    assert ON_READ.get() is None
    return watch


# A role alone, two tokens, and then the usage.
GOOD = (said("ab", 2), 0, 1, 2, 2)


@pytest.mark.parametrize(
    ("before", "ttft_s"),
    [
        ([], 2),
        ([(Failure(Action.RETRY, "cut"), 5, 9, 9)], 5),
        ([(Reply(Outcome.EMPTY), 0), (Failure(Action.SLOW_DOWN, "429"), 0)], 4),
        ([(Failure(Action.RESEND, "no temperature"), 0, 0)], 2),
    ],
)
async def test_a_call_is_timed_from_its_first_attempt_that_was_rightly_asked(before, ttft_s):
    [call] = (await watched(*before, GOOD)).calls.values()
    assert (call.ttft_s, call.inter_token_s, call.latency_s) == (ttft_s, 1, ttft_s + 1)


async def test_a_call_that_is_given_up_on_has_failed():
    server = Scripted((asyncio.CancelledError(), 1, 2))
    watch = Stopwatch(lambda: server.now).around(server)
    with pytest.raises(asyncio.CancelledError):
        await watch.send(Request("openai/a", "Hello"))

    found = summarise(1, watch, Sent(), {"latency": 9e9}, whole=False)
    assert (found.failed, found.latency_p50_ms, found.goodput_per_s) == (1, None, 0)


async def test_a_reply_that_is_asked_for_again_is_no_cell_but_its_tokens_were_written():
    cut_off = (Reply(Outcome.TRUNCATED, "", "abc", usage=Usage(1, 3)), 1, 3)
    found = summarise(1, await watched(cut_off, GOOD), Sent(), {}, whole=True)
    assert (found.cells, found.latency_p50_ms, found.output_tokens_per_s) == (1, 3000, 1)


def test_only_the_rate_of_cells_leaves_out_the_last_straggler():
    calls = [*waves(4, 2.0)[:-1], Timed(106, 164, ANSWERED, usage=Usage(10, 50))]

    found = step_of(calls, 4)

    assert (found.cells, found.cells_per_s) == (16, 2)
    assert (found.calls_per_s, found.output_tokens_per_s) == (16 / 64, 800 / 64)
    assert (found.latency_p50_ms, found.latency_p99_ms) == (2000, 58_000)
    assert found.too_few_for_p99


def test_slots_that_are_out_of_step_have_the_same_rate_of_cells():
    calls = [call for slot in range(4) for call in waves(1, 2.0, count=6, began=slot / 2)]
    assert step_of(calls, 4).cells_per_s == 2


def test_a_slow_judge_sets_the_rate():
    assert step_of(waves(4, 1.0) + waves(4, 8.0, Role.JUDGE, began=101), 4).cells_per_s == 0.5


def test_quick_failures_and_blocks_flatter_no_percentile_and_no_goodput():
    served = [Timed(0, n, ANSWERED, ttft_s=n / 10) for n in range(1, 96)]
    failed = [Timed(0, 0.01), Timed(0, 0.01, Outcome.EMPTY), *[Timed(0, 0.01)] * 3]
    blocked = [Timed(0, 0.01, Outcome.BLOCKED)] * 100

    found = step_of(served + failed + blocked, bounds={"latency": 60_000, "ttft": 3800})

    assert [found.ms("latency", p) for p in (50, 90, 99)] == [50_000, 90_000, None]
    assert [found.ms("ttft", p) for p in (50, 90, 99)] == [5000, 9000, None]
    assert (found.failed, found.blocked, found.too_few_for_p99) == (5, 100, False)
    assert (found.goodput_per_s, found.good_share) == (approx(0.4), 0.19)


def test_what_was_not_measured_has_no_figure():
    found = step_of([*waves(1, 1.0), Timed(104, 105, ANSWERED)], bounds={"ttft": 5000})
    unknown = (found.ttft_p50_ms, found.output_tokens_per_s, found.goodput_per_s, found.good_share)
    assert unknown == (None,) * 4


def test_the_best_setting_is_the_lowest_near_the_top_rate():
    def step(concurrency, rate, whole=True):
        calls = waves(concurrency, concurrency / rate)
        return step_of(calls, concurrency, {"latency": 102}, whole)

    steps = [step(1, 10), step(2, 20), step(4, 38), step(8, 40), step(16, 39)]

    assert (best(steps).concurrency, best(steps, "goodput_per_s").concurrency) == (4, 2)
    assert [has_levelled(steps[:n]) for n in (3, 4, 5)] == [False, False, True]
    assert best([*steps, step(32, 90, whole=False)]).concurrency == 4
