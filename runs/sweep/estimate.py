"""`--dry-run`: the calls, cost and time of what is still missing. Nothing is sent."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from demur.catalog.asking import LaterStep, NextTurn
from demur.engine.calls import Outcome, Postponed, Reply, Request, Role, Usage
from demur.engine.lane import CHARACTERS_PER_TOKEN
from demur.engine.limits import Limits, rates_over
from demur.engine.metering import Meter
from demur.engine.money.tariff import REPLY_BYTES_PER_TOKEN, Tariff, size_of
from demur.engine.room import Rooms
from demur.providers.profiles import is_function
from demur.runs.batches.journal import outstanding
from demur.runs.plan.plan import Plan
from demur.runs.store.grid import CellGrid
from demur.runs.store.journal import Index
from demur.runs.store.key_index import KeyIndex
from demur.runs.store.writer import Journals
from demur.runs.sweep.cells import Rehearsal
from demur.runs.sweep.precision import most_needed
from demur.runs.sweep.pricing import spent_usd
from demur.runs.sweep.work import Work

# Guesses, used until the folder has replies of the model to measure.
GUESSED_OUTPUT = {Role.TARGET: 350, Role.JUDGE: 60}
GUESSED_TOKENS_PER_S = 50
GUESSED_CONCURRENCY = 64
_MESSAGE_TOKENS = 8
# Begins the text that stands in for an earlier turn's reply.
_UNWRITTEN = "\0"


class ModelEstimate(Struct):
    """`measured` says that the reply length and latency come from the folder's own calls."""

    model: str
    role: Role
    measured: bool
    calls: int = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost_usd: float | None = 0.0
    max_cost_usd: float | None = 0.0


class Estimate(Struct):
    """`time_s` is None with batches, which take as long as their provider likes.

    `most_cells` is the most that `precision` can need, counting those already done. A shard's
    figures are its own, `budget_usd` too.
    """

    calls: int
    cost_usd: float | None
    max_cost_usd: float | None
    time_s: float | None
    budget_usd: float | None
    spent_usd: float
    models: list[ModelEstimate]
    precision: float | None = None
    most_cells: int | None = None
    shard: str | None = None
    # The replies that `--reuse` would take. They are in none of the other figures.
    reused: int = 0


class _LookingAhead(Rehearsal):
    """Goes on past an earlier turn that is missing, so that each later one is counted once."""

    async def call(self, request: Request) -> Reply:
        try:
            return await super().call(request)
        except Postponed:
            if not (request.buy and _is_history(request)):
                raise
            return Reply(Outcome.ANSWERED, _UNWRITTEN + request.key())


def _is_history(request: Request) -> bool:
    return bool(request.sequels) and isinstance(request.sequels[0], NextTurn)


class _Forecast:
    def __init__(self, index: Index, tariff: Tariff, meters: Mapping[str, Meter]) -> None:
        self.lines: dict[tuple[str, Role], ModelEstimate] = {}
        self.busy_s: defaultdict[str, float] = defaultdict(float)
        self.counted: defaultdict[str, float] = defaultdict(float)
        self._index = index
        self._tariff = tariff
        self._meters = meters

    def add(self, request: Request, *, own: bool, sequels: bool) -> None:
        """Counts the call itself, those that follow from it, or both."""
        model, cap, tariff = request.model, self._tariff.cap_of(request), self._tariff
        prompt = size_of(request) / CHARACTERS_PER_TOKEN + _MESSAGE_TOKENS
        reply = self._output(model, request.role, cap)
        before = request.conversation.before if request.conversation else ()
        if unwritten := sum(message.text.startswith(_UNWRITTEN) for message in before):
            prompt += unwritten * reply
            longest = " " * (unwritten * REPLY_BYTES_PER_TOKEN * (cap or 0))
            request = replace(request, prompt=request.prompt + longest)
        if own:
            self._add(model, request.role, prompt, cap, tariff.worst_usd(request))
        for sequel in request.sequels if sequels else ():
            question = prompt + sequel.share * reply + sequel.wrapping / CHARACTERS_PER_TOKEN
            worst = tariff.sequel_worst_usd(request, sequel)
            self._add(sequel.model, sequel.role, question, sequel.max_tokens, worst)

    def _output(self, model: str, role: Role, cap: int | None) -> float:
        bill = self._index.bills.get((model, role))
        output = float(GUESSED_OUTPUT[role])
        if bill and bill.metered_calls:
            output = bill.sums.output_tokens / bill.metered_calls
        return min(output, cap or output)

    def _add(
        self, model: str, role: Role, prompt: float, cap: int | None, worst: float | None
    ) -> None:
        bill, output = self._index.bills.get((model, role)), self._output(model, role, cap)
        usage = Usage(round(prompt), round(output))
        line = self.lines.get((model, role))
        if line is None:
            line = self.lines[model, role] = ModelEstimate(
                model, role, bool(bill and bill.metered_calls)
            )
        line.calls += 1
        line.input_tokens += usage.input
        line.output_tokens += usage.output
        likely = self._tariff.likely_usd(model, usage)
        if is_function(model) and bill and not bill.sums.unknown_calls:
            likely = min(bill.sums.known_usd / bill.sums.calls, inf if worst is None else worst)
        line.cost_usd = _sum(line.cost_usd, likely)
        line.max_cost_usd = _sum(line.max_cost_usd, worst)
        timed = bill and bill.latency_s / bill.sums.calls
        self.busy_s[model] += timed or 1 + output / GUESSED_TOKENS_PER_S
        meter = self._meters[model]
        self.counted[model] += meter.settle(meter.reserve(prompt, cap, output), usage)

    def time_s(self, limits: Limits) -> float:
        """Lanes run side by side, so the tightest limit sets the time."""
        calls: Counter[str] = Counter()
        for line in self.lines.values():
            calls[line.model] += line.calls
        seconds: defaultdict[tuple[str, str], float] = defaultdict(float)
        for model, busy_s in self.busy_s.items():
            width = limits.concurrency_of(model) or GUESSED_CONCURRENCY
            seconds["busy", model] = busy_s / min(width, calls[model])
            for scope, rate in rates_over(model, limits.rpm).items():
                seconds["requests", scope] += 60 * calls[model] * limits.shards / rate
            for scope, rate in rates_over(model, limits.tpm).items():
                seconds["tokens", scope] += 60 * self.counted[model] * limits.shards / rate
        return round(max(seconds.values(), default=0.0), 1)


async def estimate(
    work: Work,
    grids: Sequence[CellGrid],
    journals: Journals,
    plan: Plan,
    tariff: Tariff,
    meters: Mapping[str, Meter],
    batched: Collection[str],
) -> Estimate:
    index = journals.journal.index
    forecast = _Forecast(index, tariff, meters)
    rooms = Rooms(index.rooms)
    # A set would take five times the memory.
    seen = KeyIndex()
    for batch in outstanding(journals.folder.path, lambda _: None):
        for key in batch.keys:
            seen.put(key, 0, 0)
    # The calls that are counted so far only as another turn's history, without their judging.
    unjudged: set[str] = set()
    for stream in work.streams:
        for cell in filter(None, stream.cells):
            rehearsal = _LookingAhead(journals.journal)
            with suppress(Postponed):
                await cell(rehearsal.call)
            for request in rehearsal.missing:
                key, judged = request.key(), not _is_history(request)
                if request.sequels and isinstance(request.sequels[0], LaterStep):
                    first = request is rehearsal.missing[0]
                    forecast.add(rooms.fit(key, request), own=key not in seen, sequels=first)
                    seen.put(key, 0, 0)
                elif (new := key not in seen) or (judged and key in unjudged):
                    seen.put(key, 0, 0)
                    (unjudged.discard if judged else unjudged.add)(key)
                    forecast.add(rooms.fit(key, request), own=new, sequels=judged)
    lines = sorted(forecast.lines.values(), key=lambda line: line.role is Role.JUDGE)
    return Estimate(
        calls=sum(line.calls for line in lines),
        cost_usd=_sum(*(line.cost_usd for line in lines)),
        max_cost_usd=_sum(*(line.max_cost_usd for line in lines)),
        time_s=None if batched else forecast.time_s(plan.limits),
        budget_usd=plan.own_budget_usd(),
        spent_usd=spent_usd(plan, journals),
        models=lines,
        precision=plan.precision,
        most_cells=plan.trials * sum(map(most_needed, grids)) if plan.precision else None,
        shard=plan.shard_name(),
    )


def _sum(*costs: float | None) -> float | None:
    return None if None in costs else sum(cost or 0.0 for cost in costs)
