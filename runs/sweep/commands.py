"""The ways into a sweep: run and resume. Each holds the folder while its block lasts."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from demur.catalog.datasets import DATASETS
from demur.engine.calls import Settings, provider_of
from demur.engine.errors import InputError
from demur.judges.local import JUDGES, SELF, is_local
from demur.providers.profiles import PROFILES, is_users_function, own_api_of
from demur.runs.plan import own_apis, planning, redo, variants
from demur.runs.plan.plan import Model, Plan, RedoKind
from demur.runs.plan.send_options import SendOptions, mark_of
from demur.runs.plan.size import check_size
from demur.runs.plan.spec import (
    DEFAULT_ROOT,
    Judging,
    Spec,
    check_judging,
    check_models,
    check_settings,
)
from demur.runs.plan.unsent import as_begun, has_own_systems
from demur.runs.plan.variant_names import axes_in, name_of
from demur.runs.shards import sharding
from demur.runs.store.folder import FILES, Folder
from demur.runs.store.lines import Notify
from demur.runs.store.writer import reading, writing
from demur.runs.sweep.preflight import ask_consent, check_access, lookalike, objection
from demur.runs.sweep.sweep import Sweep


@contextmanager
def run(spec: Spec, notify: Notify) -> Iterator[Sweep]:
    check_settings([*spec.models.values(), *spec.judging.judges.values()])
    check_judging(spec.judging)
    plan, whole = planning.draft(_with_dated_judges(spec), notify)
    name = "-".join(filter(None, ("+".join(sorted(whole)), spec.snapshot)))
    path = spec.out or sharding.beside(DEFAULT_ROOT / name, spec.shard)
    if (begun := Folder(path, notify)).exists():
        whole = as_begun(begun, plan, whole)
    if not any(map(has_own_systems, whole.values())):
        spec = _with_nothing_to_remove(spec, plan)
    items = sharding.take(plan, whole, *spec.shard) if spec.shard else whole
    folder = sharding.ShardFolder(path, notify, whole) if spec.shard else Folder(path, notify)
    for own in (path / name for name in FILES):
        if mark_of(own) in spec.sending.inputs:
            raise InputError(
                f"{own} is an input, and the run would write to it. Name another --out."
            )
    if folder.exists():
        # Ahead of the lock, which another shard that was given the same --out may hold.
        sharding.check_folder(path, folder.manifest().plan, plan)
    else:
        # A command that cannot work leaves no folder behind.
        planning.drop(plan, spec.drop, (), spec.models)
        _finish(plan, spec.sending)
        check_access(plan, spec.sending, plan.called())
    with (reading if spec.sending.dry_run else writing)(folder) as journals:
        names = {name: name for name in spec.models}
        if journals.manifest:
            if any(model.imported for model in journals.manifest.plan.models):
                raise InputError(f"{folder.path} holds imported replies. Name another --out.")
            sharding.check_folder(path, journals.manifest.plan, plan)
            if not spec.sending.yes:
                sharding.refuse_to_move(folder, journals.manifest.plan, plan, whole, items)
            # So that the folder's variants are known again by their settings.
            own_apis.stamp_models(plan, journals.manifest.plan.endpoints)
            names = planning.carry_over(journals.manifest.plan, plan, spec.redo, notify, spec.drop)
            once_asked = {*journals.journal.index.simulated, *plan.past_settings}
            planning.drop(plan, spec.drop, once_asked, {*names.values()})
            _finish(plan, spec.sending)
            named = {now for given, now in names.items() if given not in spec.unnamed}
            if not spec.sending.yes:
                old = journals.manifest.plan
                ask_consent(lookalike(old, plan, named, journals.journal), spec.sending, notify)
                ask_consent(objection(folder, old, plan, items, named), spec.sending, notify)
            if (before := journals.manifest.plan.precision) and spec.sending.precision is None:
                notify(f"This command has no --precision {before:g}, so every prompt is asked.")
        describe(plan, spec.judging, notify)
        for caution in own_apis.cautions(
            journals.manifest.plan if journals.manifest else None, plan
        ):
            notify(caution)
        sweep = Sweep(journals, plan, items, spec.sending)
        models = {names[name]: settings for name, settings in spec.models.items()}
        models = models or {model.name: Settings() for model in plan.models}
        add_rounds(sweep, spec.redo, models, spec.judging.allowance(), notify)
        yield sweep


@contextmanager
def resume(
    path: Path,
    sending: SendOptions,
    redoing: Collection[RedoKind],
    target: Settings,
    judge: Settings,
    notify: Notify,
) -> Iterator[Sweep]:
    """`target` and `judge` hold the cap and effort for a round of `--redo`."""
    if target != Settings() and not set(redoing) - {RedoKind.UNJUDGED}:
        raise InputError(
            "On resume, --max-tokens goes with --redo truncated or --redo empty. "
            "The judges' cap is --judge-max-tokens."
        )
    if judge != Settings() and RedoKind.UNJUDGED not in redoing:
        raise InputError("On resume, --judge-max-tokens goes with --redo unjudged. Add that.")
    folder = Folder(path, notify)
    folder.manifest()
    with (reading if sending.dry_run else writing)(folder) as journals:
        plan = deepcopy(folder.manifest().plan)
        sending.apply(plan)
        sharding.check_plan(plan)
        sharding.describe(plan, notify)
        sweep = Sweep(journals, plan, folder.items(plan), sending)
        add_rounds(sweep, redoing, {model.name: target for model in plan.models}, judge, notify)
        yield sweep


def _with_dated_judges(spec: Spec) -> Spec:
    """A snapshot stands in for the revision of a function that judges, as of one that is tested."""
    dated = Settings(revision=spec.snapshot)
    judges = {
        n: s.over(dated) if is_users_function(n) else s for n, s in spec.judging.judges.items()
    }
    return dataclasses.replace(spec, judging=dataclasses.replace(spec.judging, judges=judges))


def _with_nothing_to_remove(spec: Spec, plan: Plan) -> Spec:
    """Where no row has a system prompt, an empty one is the default, in the plan as in the spec."""
    models, called = {}, dict[str, str]()
    for at, model in enumerate(plan.models):
        settings = spec.models[model.name]
        if settings.system == "":
            settings = replace(settings, system=None)
            name = name_of(model.stem, settings, axes_in(model.name))
            model = replace(model.renamed(name), settings=replace(model.settings, system=None))
        plan.models[at], models[model.name] = model, settings
        called |= {model.name: model.model} if model.model else {}
    return dataclasses.replace(spec, models=models, variants=called)


def _finish(plan: Plan, sending: SendOptions) -> None:
    if not plan.models:
        raise InputError("There is no model to ask. Name one, as in --model openai/gpt-6-sol.")
    check_models(model.id for model in plan.models)
    variants.check(plan)
    check_size(plan)
    sending.apply(plan)
    for model in plan.called():
        if own_api_of(model, plan.endpoints):
            variants.check_reach(plan, model, ["system"])
    sharding.check_plan(plan)


def describe(plan: Plan, judging: Judging, notify: Notify) -> None:
    in_use = (plan.label_sets[bench.label_set] for bench in plan.benches)
    if not judging.judges and any(own.custom is None for own in in_use):
        notify("No --judge was named, so the offline judge labels the replies.")
    for message in variants.described(plan):
        notify(message)
    plain = (model for model in plan.models if model.model is None)
    if len({repr(replace(model.settings, revision=None)) for model in plain}) > 1:
        notify("The models are not all asked with the same settings; the scores will say how.")
    for judge in (name for name in judging.judges if name != SELF and not is_local(name)):
        maker = next((m for m in plan.models if m.id == judge), Model(judge)).organisation()
        if kin := [model.name for model in plan.models if maker and model.organisation() == maker]:
            notify(
                f"Warning: the judge {judge} shares its organisation, {maker}, with "
                f"{', '.join(kin)}, and may favour such replies."
            )
    for message in (
        *(
            m
            for name in dict.fromkeys(map(provider_of, plan.called()))
            for m in PROFILES.passed_over(name)
        ),
        *(m for name in judging.judges for m in JUDGES.passed_over(name)),
        *(m for bench in plan.benches for m in DATASETS.passed_over(bench.name)),
    ):
        notify(f"Warning: {message}")
    for bench in plan.benches:
        asked = plan.shard.all_asked[bench.name] if plan.shard else bench.asked
        if asked < bench.rows:
            notify(f"{bench.name}: {asked:,} of {bench.rows:,} prompts, seed {plan.seed}.")
    sharding.describe(plan, notify)


def add_rounds(
    sweep: Sweep,
    redoing: Collection[RedoKind],
    models: Mapping[str, Settings],
    judge: Settings,
    notify: Notify,
) -> None:
    add_round = sharding.add_round if sweep.plan.shard else redo.add_round
    for what in dict.fromkeys(redoing):
        every = {model.name: judge for model in sweep.plan.models}
        chosen = every if what is RedoKind.UNJUDGED else models
        add_round(sweep.plan, sweep.grids, what, chosen, notify)
        sweep.update_judge()
        sweep.import_functions()
