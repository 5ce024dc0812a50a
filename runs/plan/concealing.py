"""The secrets that a plan stands in for: where they are taken out, and where they are needed."""

from msgspec.structs import replace

from demur.engine.calls import Call, Reply, Request
from demur.providers.concealing import concealed, concealed_url, revealed
from demur.runs.plan.plan import Arm, Plan, arm_of


def conceal(plan: Plan) -> None:
    """A plan of format 1 may hold secrets. Its arms keep the keys that were made from them."""
    for model in plan.models:
        if (settings := concealed(model.settings)) != model.settings:
            keys = [arm_of(bench, model).key for bench in plan.benches]
            model.settings = settings
            model.keys = {arm_of(b, model).key: k for b, k in zip(plan.benches, keys, strict=True)}
    for labels in plan.label_sets.values():
        labels.judges = {name: concealed(own) for name, own in labels.judges.items()}
    plan.past_settings = {n: list(map(concealed, past)) for n, past in plan.past_settings.items()}
    plan.endpoints = {n: replace(e, url=concealed_url(e.url)) for n, e in plan.endpoints.items()}


def extras_of(plan: Plan, arm: Arm) -> list[tuple[str, object]]:
    """The extra body of an arm's model, and of each of its judges."""
    judges = plan.label_sets[arm.bench.label_set].judges
    return [(name, own.extra) for name, own in ((arm.model.id, arm.settings), *judges.items())]


async def with_secrets(call: Call, request: Request) -> Reply:
    """The secret is part of the call's key, as of its body."""
    asked = request.settings
    return await call(replace(request, settings=replace(asked, extra=revealed(asked.extra))))
