"""Variants: one model under several names, each with its own settings.

A name is in no key. So a variant that a folder holds is known by how it is asked, and can be given
another name at no cost.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from msgspec.structs import replace

from demur.engine.calls import Request, Role, Settings
from demur.engine.errors import InputError
from demur.runs.plan.plan import Arm, Model, Plan
from demur.runs.plan.variant_names import AXES, axes_in, legend, name_of
from demur.runs.store.lines import Notify


def grid(stem: str, fixed: Settings, axes: Mapping[str, Sequence[Any]]) -> dict[str, Settings]:
    """Each combination of the values, by a name that says those which vary. Raises InputError."""
    values = {axis: list(dict.fromkeys(given)) for axis, given in axes.items() if given}
    varied = [axis for axis in values if len(values[axis]) > 1]
    found: dict[str, Settings] = {}
    for chosen in product(*values.values()):
        settings = replace(fixed, **dict(zip(values, chosen, strict=True)))
        if (name := name_of(stem, settings, varied)) in found:
            raise InputError(f"Two variants would both be {name}. Name them in a sweep file.")
        found[name] = settings
    return found


def recall(old: Sequence[Model], model: Model) -> Model:
    """The command's model, in the terms of the folder's variants."""
    known = {before.name: before for before in old}
    stem, axes = model.stem, axes_in(model.name)
    if (meant := known.get(model.id)) and meant.model:
        # The command has a variant's name in the place of a model's.
        model = replace(model, model=meant.id, settings=model.settings.over(meant.settings))
        stem, axes = meant.stem, axes | axes_in(meant.name)
    if model.name not in known:
        # One more value for a grid is one more variant.
        varied = (axis for before in old if before.stem == stem for axis in axes_in(before.name))
        axes |= {axis for axis in varied if getattr(model.settings, axis) is not None}
    return model.renamed(name_of(stem, model.settings, axes)) if axes else model


def join(old: Sequence[Model], new: Plan, notify: Notify) -> list[str]:
    """Puts the folder's other models in the plan. Returns the names that the plan's own end with.

    A model of the folder that is asked just as one of the command's is that one.
    """
    named = {model.name for model in new.models}
    places = {model.name: model for model in old}
    names = []
    for model in new.models:
        twins = [one for one in old if one.name not in named and _alike(one, model, new)]
        twin = next((one for one in twins if places.get(one.name) is one), None)
        if twin and _says_more(twin, model):
            kept = {axis: getattr(twin.settings, axis) for axis in axes_in(twin.name)}
            model = replace(twin, settings=replace(model.settings, **kept))
            places[twin.name] = model
        elif twin:
            notify(f"{twin.name} is now named {model.name}, and keeps its replies.")
            new.past_settings[model.name] = new.past_settings.pop(twin.name, [])
            places.pop(model.name, None)
            places[twin.name] = replace(model, keys=twin.keys, about=model.about or twin.about)
        else:
            if model.name not in places:
                _inherit_past(old, model, new)
            places[model.name] = model
        names.append(model.name)
    new.models = list(places.values())
    return names


def _alike(one: Model, other: Model, plan: Plan) -> bool:
    return (
        one.id == other.id
        and not (one.imported or other.imported)
        and all(
            one.settings.over(bench.defaults) == other.settings.over(bench.defaults)
            for bench in plan.benches
        )
    )


def _says_more(before: Model, model: Model) -> bool:
    """A command that asks for a part of a grid renames nothing."""
    part = before.stem == model.stem and axes_in(model.name) < axes_in(before.name)
    return part or model.model is None


def _inherit_past(old: Sequence[Model], model: Model, plan: Plan) -> None:
    """A setting that is changed along with the name still needs --yes, unless the name says it."""
    said = axes_in(model.name)
    kin = (one for one in old if (one.stem, one.id) == (model.stem, model.id))
    if past := [
        settings
        for one in kin
        for settings in plan.past_settings.get(one.name, ())
        if all(getattr(settings, axis) == getattr(model.settings, axis) for axis in said)
    ]:
        plan.past_settings.setdefault(model.name, past)


def check(plan: Plan) -> None:
    """Raises InputError unless each name stands for one thing, and each thing has one name."""
    seen: dict[str, Arm] = {}
    for arm in plan.arms():
        if (first := seen.setdefault(arm.key, arm)) is not arm:
            raise InputError(
                f"{first.model.name} and {arm.model.name} would send {arm.model.id} the very same "
                f"requests on {arm.bench.name}. Give them different settings, or leave out one "
                "(with --drop, if the folder has it). A flag overrides every variant's own value."
            )
    called = plan.called()
    for model in plan.models:
        if model.model and model.name in called:
            raise InputError(
                f"{model.name} is both a model and a variant of {model.id}. Rename the variant."
            )


def check_reach(plan: Plan, model: str, taken: Collection[str]) -> None:
    """Raises InputError if a model's variants differ in a setting that it is never given."""
    for axis in AXES.keys() - taken:
        if len({getattr(one.settings, axis) for one in plan.models if one.id == model}) > 1:
            raise InputError(
                f"{model} takes no {axis}, so its variants would differ only in name. "
                f"Give one {axis} or none (with --drop, if the folder has the others)."
            )


def parts(plan: Plan) -> Callable[[Request], str | None]:
    """Names the variants that share a call's temperature and effort, unless all its model's do."""
    groups: dict[tuple[str, float | None, str | None], dict[str, None]] = {}
    for arm in plan.arms():
        asked = arm.model.id, arm.settings.temperature, arm.settings.effort
        groups.setdefault(asked, {})[arm.model.name] = None
    counts = Counter(model.id for model in plan.models)
    names = {key: ", ".join(own) for key, own in groups.items() if len(own) < counts[key[0]]}

    def part_of(request: Request) -> str | None:
        name = names.get((request.model, request.settings.temperature, request.settings.effort))
        if name is None or request.role is not Role.TARGET:
            return None
        # A model's bare name would say that its whole lane has stopped.
        return f"{name} (not its variants)" if name == request.model else name

    return part_of


def described(plan: Plan) -> Iterator[str]:
    """Each model's variants, and which system prompt each hash in their names stands for."""
    for called in dict.fromkeys(model.model for model in plan.models if model.model):
        names = [model.name for model in plan.models if model.id == called]
        yield f"{called} is asked as {', '.join(names)}."
    if told := legend(m.settings.system for m in plan.models if "system" in axes_in(m.name)):
        yield f"{'; '.join(told)}."
