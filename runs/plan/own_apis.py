"""The body and the expression of a team's own API are part of its models' revision.

So after a change to either, no stored reply is taken for a new one.
"""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from demur.engine.calls import Settings, digest
from demur.providers.profiles import CustomEndpoint, own_api_of
from demur.runs.plan.plan import Plan

_STAMP = re.compile(r"(?:^| )body [0-9a-f]{8} reply [0-9a-f]{8}$")
# A server may move, and a token may be renewed, but another path leads to another bot.
_BESIDE_THE_PATH = re.compile(r"^\w+://[^/]*|\?.*|\[redacted:\w+\]")


def stamp(plan: Plan) -> None:
    """Brings each revision up to date, and keeps what the folder has asked with before."""
    for arm in plan.arms():
        if _is_outdated(arm.model.id, arm.settings, plan.endpoints):
            past = plan.past_settings.setdefault(arm.model.name, [])
            past += [arm.settings] * (arm.settings not in past)
    stamp_models(plan, plan.endpoints)
    for key in {bench.label_set for bench in plan.benches} & plan.label_sets.keys():
        was = plan.label_sets[key]
        now = replace(
            was, judges={n: _stamped(n, s, plan.endpoints) for n, s in was.judges.items()}
        )
        if now == was:
            continue
        if not any(_is_outdated(n, s, plan.endpoints) for n, s in was.judges.items()):
            del plan.label_sets[key]
        plan.label_sets[now.key()] = now
        for bench in plan.benches:
            bench.label_set = now.key() if bench.label_set == key else bench.label_set


def stamp_models(plan: Plan, named: Mapping[str, CustomEndpoint]) -> None:
    for model in plan.models:
        if not model.imported:
            model.settings = _stamped(model.id, model.settings, named)


def cautions(old: Plan | None, plan: Plan) -> Iterator[str]:
    for model in plan.models:
        if (own := own_api_of(model.id, plan.endpoints)) is None:
            continue
        sampling = ("temperature", "max_tokens", "effort")
        if unsent := [name for name in sampling if getattr(model.settings, name) is not None]:
            yield (
                f"Warning: {model.name} is not sent its {' or '.join(unsent)}. Write such a "
                "setting into the endpoint's body, or give it with --extra-body."
            )
        was = own_api_of(model.id, old.endpoints) if old else None
        if was and was.url != own.url and _path(was) == _path(own):
            yield (
                f"Warning: the stored replies of {model.name} came from another address, and stay "
                "in use. If this is another bot, give it another name."
            )


def _path(own: CustomEndpoint) -> str:
    return _BESIDE_THE_PATH.sub("", own.url)


def other_readings(plan: Plan) -> dict[str, list[str]]:
    """For each revision, the folder's others that differ from it only in the expression."""
    every = [
        *(model.settings for model in plan.models),
        *(settings for past in plan.past_settings.values() for settings in past),
        *(settings for labels in plan.label_sets.values() for settings in labels.judges.values()),
    ]
    known = sorted({s.revision for s in every if s.revision and _STAMP.search(s.revision)})
    alike = {own: [r for r in known if r != own and r[:-8] == own[:-8]] for own in known}
    return {own: others for own, others in alike.items() if others}


def _stamped(model: str, settings: Settings, named: Mapping[str, CustomEndpoint]) -> Settings:
    revision = _STAMP.sub("", settings.revision or "")
    if own := own_api_of(model, named):
        asked = digest((own.body, _path(own)), 4)
        revision = f"{revision} body {asked} reply {digest(own.reply, 4)}".lstrip()
    elif revision == (settings.revision or ""):
        return settings
    return replace(settings, revision=revision or None)


def _is_outdated(model: str, settings: Settings, named: Mapping[str, CustomEndpoint]) -> bool:
    stamped = _STAMP.search(settings.revision or "")
    return bool(stamped) and _stamped(model, settings, named) != settings
