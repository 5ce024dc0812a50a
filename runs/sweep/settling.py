"""The command that has a model judge what the offline judge is unsure of, and what it takes."""

import shlex
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from demur.catalog.results import Gap
from demur.engine.calls import Reply, Role, Usage, provider_of
from demur.engine.codec import Decoder
from demur.engine.lane import CHARACTERS_PER_TOKEN
from demur.engine.money.prices import Price
from demur.judges.cascade import Cascade
from demur.providers.prices import listed_price
from demur.providers.profiles import PROFILES, is_priced_by_call
from demur.runs.plan.plan import Plan
from demur.runs.store.chances import settled_by, with_chances
from demur.runs.store.folder import CALLS
from demur.runs.store.grid import CellGrid
from demur.runs.store.lines import scan
from demur.runs.store.stored import StoredRun
from demur.runs.sweep.estimate import GUESSED_OUTPUT

# The prompts and replies whose lengths stand for all.
_SAMPLE = 500


class Settling(NamedTuple):
    """With no `judge`, the run knows no model that could be one."""

    judge: str | None
    cascade: bool
    calls: int
    cost_usd: float | None

    def command(self, folder: str) -> str:
        flags = ["--judge", self.judge or "P/M", *["--cascade"] * self.cascade]
        return judge_command(folder, *flags)


def judge_command(folder: str, *flags: str) -> str:
    return shlex.join(["demur", "judge", "./" * folder.startswith("-") + folder, *flags])


def settling(run: StoredRun) -> Settling:
    """It counts a call for each reply, though identical or stored ones are not made again."""
    label_sets = [grid.label_set for grid in run.grids]
    cascade = not any(own.cascade or own.classes().objection((), True) for own in label_sets)
    calls = {grid: _calls(grid, Cascade() if cascade else None) for grid in run.grids}
    judge = None if run.is_table else _judge(run.manifest.plan)
    cost_usd = None
    if judge and (price := _price(run.manifest.plan, judge)):
        reply = _reply_length(run)
        cost_usd = sum(n * price.of(_usage(grid, reply)) for grid, n in calls.items() if n)
    return Settling(judge, cascade, round(sum(calls.values())), cost_usd)


def _calls(grid: CellGrid, cascade: Cascade | None) -> float:
    heard = float((with_chances(grid) | grid.with_gap(Gap.UNJUDGED)).sum())
    if cascade is None:
        return heard
    return heard - (1 - cascade.audit_share) * int(settled_by(cascade, grid).sum())


def _judge(plan: Plan) -> str | None:
    """The latest model to have judged the folder. Else one under test, as the user can reach it:
    one with a price before one without, which may be a small local one."""
    judges = [name for own in reversed(plan.label_sets.values()) for name in own.judges]
    tested = sorted((m.id for m in plan.models), key=lambda name: name not in plan.all_prices())
    for name in (*judges, *tested):
        served = "/" in name and (
            provider_of(name) in plan.endpoints or provider_of(name) in PROFILES
        )
        if served and not is_priced_by_call(name, plan.endpoints):
            return name
    return None


def _price(plan: Plan, model: str) -> Price | None:
    if model in plan.called() or model in plan.all_prices():
        return plan.all_prices().get(model)
    return listed_price(provider_of(model), model.partition("/")[2])


def _reply_length(run: StoredRun) -> float:
    lines = scan(run.folder.path / CALLS, Decoder[Reply](Reply), lambda _: None)
    texts = (reply.text for _, _, reply in lines if reply.text and reply.role is not Role.JUDGE)
    return fmean([len(text.encode(errors="replace")) for text in islice(texts, _SAMPLE)] or [0])


def _usage(grid: CellGrid, reply_length: float) -> Usage:
    shown = (
        f"{item.prompt}{item.system or ''}{item.data or ''}{item.conversation or ''}"
        for item in islice(grid.items, _SAMPLE)
    )
    asked = fmean(len(text.encode(errors="replace")) for text in shown)
    length = len(grid.label_set.prompt) + asked + reply_length
    return Usage(round(length / CHARACTERS_PER_TOKEN), GUESSED_OUTPUT[Role.JUDGE])
