"""Turns a command into a plan, by the rules for a folder that has one already."""

from collections.abc import Collection, Container, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from demur.catalog import datasets
from demur.catalog.datasets import Dataset
from demur.catalog.framings import read_framings
from demur.catalog.items import Item
from demur.catalog.protocols import PROTOCOLS, protocol_of
from demur.catalog.reading.text import read_text
from demur.engine.calls import Settings
from demur.engine.errors import InputError, suggest
from demur.judges.custom import CUSTOM, CustomRubric, rubric_of
from demur.judges.local import JUDGES, NO_JUDGE, OFFLINE, TELLS_PARTIAL, is_local
from demur.judges.offline import judge as offline
from demur.judges.rubrics import Rubric, rubric
from demur.providers.profiles import is_users_function
from demur.runs.plan import redo, variants
from demur.runs.plan.plan import JUDGE_DEFAULTS, Bench, LabelSet, Model, Plan, RedoKind, arm_of
from demur.runs.plan.spec import Given, Judging, Spec
from demur.runs.store.folder import Items, drawn
from demur.runs.store.lines import Notify


def draft(spec: Spec, notify: Notify) -> tuple[Plan, Items]:
    """The plan that the command would have in a new folder. Raises InputError."""
    chosen = list({dataset.name: dataset for dataset in map(datasets.find, spec.benches)}.values())
    paths = _paths(chosen, spec.data)
    # A snapshot is the model as it was on a date, so another date is another revision.
    dated = Settings(revision=spec.snapshot)
    models = [Model(n, s.over(dated), model=spec.variants.get(n)) for n, s in spec.models.items()]
    for model in models:
        model.about = spec.about.get(model.id, {})
    plan = Plan([], models, {}, spec.trials, spec.seed, spec.snapshot)
    framings = _framings(spec, notify)
    options = _options(spec, chosen, notify)
    if spec.judging.cascade and spec.sending.dry_run:
        notify(
            "A reply that is not in yet is counted as going to the judges; the cascade saves some."
        )
    items = {}
    for dataset in chosen:
        protocol, defaults = protocol_of(dataset.protocol), dataset.settings
        if (given := spec.given.get(dataset.name)) is None:
            located = datasets.locate(dataset, paths.get(dataset.name))
            read, notices = protocol.read(located.path, dataset)
            for notice in (*located.notices, *notices):
                notify(notice)
            given = Given(read, located.source, located.sha256)
            defaults = defaults if framings else _defaults(dataset, located.path, notify)
        rows, defaults = given.items, given.defaults or defaults
        defaults = options.get(protocol.name, Settings()).over(defaults)
        judged_by = spec.judging.rubric or protocol.rubric_for(rows) or dataset.rubric
        label_set = label_set_of(spec.judging, judged_by, given.sha256)
        check_items(label_set, rows, notify)
        labels = add_label_set(plan, label_set)
        size = len(rows)
        asked = drawn(dataset.name, rows, spec.seed, spec.limit, framings)
        items[dataset.name] = asked
        plan.benches.append(
            Bench(
                name=dataset.name,
                protocol=dataset.protocol,
                source=given.source,
                data_sha256=given.sha256,
                rows=size * max(len(framings), 1),
                asked=len(asked),
                defaults=defaults,
                label_set=labels,
            )
        )
    return plan, items


def _options(spec: Spec, chosen: Sequence[Dataset], notify: Notify) -> dict[str, Settings]:
    """`--template` and `--confidence` as settings, for each protocol that takes them."""
    flag = "--template" if spec.template else "--confidence" if spec.confidence else None
    if flag is None:
        return {}
    taken = {d.protocol: own for d in chosen if (own := protocol_of(d.protocol).options)}
    if not taken:
        uses = (
            f"{p.options.purpose}, as in `demur run {p.name}`" for p in PROTOCOLS.own() if p.options
        )
        raise InputError(f"{flag} is for {', or '.join(uses)}. Leave it out.")
    if functions := [n for n in spec.models if is_users_function(spec.variants.get(n, n))]:
        notify(
            f"{flag} does not change what {', '.join(functions)} is given: the query and passages."
        )
    return {
        name: Settings(options=own.read(spec.template, spec.confidence))
        for name, own in taken.items()
    }


def _framings(spec: Spec, notify: Notify) -> dict[str, str]:
    if spec.framings is None:
        if spec.framing_ids:
            raise InputError("--framing chooses from a file of them. Name it with --framings.")
        return {}
    if any(settings.system for settings in spec.models.values()):
        raise InputError("--framings and --system both set the system prompt. Leave out one.")
    framings, notices = read_framings(spec.framings, spec.framing_ids)
    for notice in notices:
        notify(notice)
    return framings


def _defaults(dataset: Dataset, path: Path, notify: Notify) -> Settings:
    if (found := protocol_of(dataset.protocol).system_prompt(path)) is None:
        return dataset.settings
    notify(f"Unless --system is given, the system prompt is the set's own: {found}")
    return Settings(system=read_text(found).strip() or None).over(dataset.settings)


def label_set_of(judging: Judging, by: str | CustomRubric, data_sha256: str = "") -> LabelSet:
    """`by` is the rubric. Raises InputError, also where no verdict could come of it."""
    if isinstance(by, CustomRubric) or by == CUSTOM:
        return _custom(judging, by if isinstance(by, CustomRubric) else CustomRubric(), data_sha256)
    template = read_text(judging.prompt).replace("\r\n", "\n") if judging.prompt else None
    named = judging.judges or {OFFLINE: Settings()}
    _check_judges(rubric(by), named, judging)
    try:
        prompt = rubric(by, judging.inherited or template).delimited()
        # A function may give its verdicts whatever it is asked.
        for name in named if template else ():
            if not is_local(name) and not is_users_function(name):
                rubric(by).check_asks(f"{named[name].system or ''}\n{template}")
    except InputError as error:
        raise InputError(f"{judging.prompt}: {error}") from None
    return _label_set(judging, named, by, prompt)


def _custom(judging: Judging, given: CustomRubric, data_sha256: str) -> LabelSet:
    named = judging.judges
    if judging.prompt:
        raise InputError("--judge-prompt is for the built-in rubrics. Put yours in the --rubric.")
    if given.code:
        if named or judging.cascade:
            raise InputError(f"These replies are scored by {given.code}. Leave out the judges.")
        named = {given.code: Settings()}
    elif given.prompt:
        _check_judges(rubric_of(given), named or [OFFLINE], judging)
    elif NO_JUDGE not in named:
        raise InputError(
            "Say how to score the replies: --rubric FILE.toml with a --judge, --scorer "
            "MODULE:FUNCTION, or --match COLUMN. --judge none only collects them."
        )
    classes = rubric_of(given)
    label_set = _label_set(judging, {} if given.code else named, CUSTOM, classes.delimited())
    custom = replace(given, data_sha256=data_sha256 if given.code or classes.evidence else None)
    judges = label_set.judges or named
    return replace(label_set, judges=judges, prompt_sha256=given.question(), custom=custom)


def check_items(label_set: LabelSet, items: Sequence[Item], notify: Notify) -> None:
    """Raises InputError if they lack what the user's own rubric needs of them."""
    if label_set.custom is not None:
        for notice in protocol_of(CUSTOM, label_set.custom).check(items):
            notify(notice)


def _check_judges(classes: Rubric, named: Collection[str], judging: Judging) -> None:
    local = [name for name in named if is_local(name) and name != NO_JUDGE]
    if objection := classes.objection(local, judging.cascade is not None):
        raise InputError(objection)


def _label_set(
    judging: Judging, named: Mapping[str, Settings], rubric_name: str, prompt: str
) -> LabelSet:
    judges = {
        name: _of_local(name) if is_local(name) else settings.over(JUDGE_DEFAULTS)
        for name, settings in sorted(named.items())
    }
    version = offline.VERSION if OFFLINE in judges or judging.cascade else None
    prompt_sha256 = sha256(prompt.encode()).hexdigest()
    capped = sorted(
        n for n, s in judging.judges.items() if s.max_tokens == JUDGE_DEFAULTS.max_tokens
    )
    return LabelSet(judges, rubric_name, prompt, prompt_sha256, version, judging.cascade, capped)


def _of_local(name: str) -> Settings:
    """What sets a local judge's labels apart. The offline judge's version has its own field."""
    if name in (OFFLINE, NO_JUDGE):
        return Settings()
    judge = JUDGES[name]
    options = {TELLS_PARTIAL: True} if judge.tells_partial else None
    return Settings(revision=judge.revision, options=options)


def add_label_set(plan: Plan, label_set: LabelSet) -> str:
    # Format 1 made a label set's key from any secret in it, so the stored key may be another.
    same = (key for key, own in plan.label_sets.items() if own.key() == label_set.key())
    plan.label_sets[key := next(same, label_set.key())] = label_set
    return key


def carry_over(
    old: Plan, new: Plan, redoing: Collection[RedoKind], notify: Notify, dropped: Sequence[str] = ()
) -> dict[str, str]:
    """Models, label sets, prices, endpoints and rounds of `--redo` accumulate, and a budget stays.

    All else is the new command's. Returns the name that each of the command's models has now.
    """
    new.budget_usd, new.prices, new.list_prices = old.budget_usd, old.prices, dict(old.list_prices)
    if not new.models:
        new.snapshot = new.snapshot or old.snapshot
    new.endpoints, new.withheld = old.endpoints, old.withheld
    new.merged, new.inputs = old.merged, old.inputs
    new.past_settings = {name: list(past) for name, past in old.past_settings.items()}
    for arm in old.arms():
        if arm.settings not in (past := new.past_settings.setdefault(arm.model.name, [])):
            past.append(arm.settings)

    kept = [model for model in old.models if model.name not in dropped]
    recalled = {model.name: variants.recall(kept, model) for model in new.models}
    named = {model.name: model for model in recalled.values()}
    for before in kept:
        if before.name in named and named[before.name].id == before.id and not before.imported:
            keys = [arm_of(bench, before).key for bench in old.benches]
            wanted = named[before.name].settings
            asking = RedoKind.TRUNCATED in redoing or RedoKind.EMPTY in redoing
            settings = redo.first_settings(old, keys, before.settings, wanted, redoing=asking)
            about = named[before.name].about or before.about
            named[before.name] = replace(before, settings=settings, about=about)
    new.models = list(named.values())
    names = dict(zip(named, variants.join(kept, new, notify), strict=True))

    wanted_sets, new.label_sets, new.redos = new.label_sets, dict(old.label_sets), list(old.redos)
    benches = {bench.name: bench for bench in old.benches}
    for bench in new.benches:
        label_set = wanted_sets[bench.label_set]
        if earlier := benches.pop(bench.name, None):
            label_set = _as_first_asked(old, earlier.label_set, label_set, redoing)
            was = old.label_sets[earlier.label_set]
            if protocol_of(bench.protocol).judged:
                label_set = _as_labelled(label_set, [was, *reversed(old.label_sets.values())])
            else:
                label_set = replace(label_set, offline_version=was.offline_version)
        bench.label_set = add_label_set(new, label_set)
    for name in benches:
        notify(f"{name} is no longer in this run. Its replies are kept, should you name it again.")
    return {given: names[model.name] for given, model in recalled.items()}


def _as_labelled(wanted: LabelSet, stored: Sequence[LabelSet]) -> LabelSet:
    """A folder keeps the labels of these judges, whichever version of the offline one gave them."""
    for own in stored:
        if (same := replace(wanted, offline_version=own.offline_version)).key() == own.key():
            return same
    return wanted


def drop(
    plan: Plan, models: Sequence[str], once_asked: Container[str], named: Container[str]
) -> None:
    """A model's own name stands for all its variants, but for those that the command has named."""
    names = dict.fromkeys(n for model in plan.models for n in (model.name, model.stem, model.id))
    for name in models:
        if name in named:
            raise InputError(f"{name} is named by both --model and --drop. Leave out one.")
        if name not in names and name not in once_asked:
            raise InputError(f"--drop {name}: this run has no such model. {suggest(name, names)}")
    plan.models = [
        model
        for model in plan.models
        if model.name in named or {model.stem, model.id}.isdisjoint(models)
    ]


def _as_first_asked(
    old: Plan, key: str, wanted: LabelSet, redoing: Collection[RedoKind]
) -> LabelSet:
    before = old.label_sets[key].judges
    judges = {
        name: redo.first_settings(
            old, [key], before.get(name, settings), settings, redoing=RedoKind.UNJUDGED in redoing
        )
        for name, settings in wanted.judges.items()
    }
    return replace(wanted, judges=judges)


def _paths(chosen: Sequence[Dataset], data: Mapping[str, Path]) -> dict[str, Path]:
    names = [dataset.name for dataset in chosen]
    paths = {datasets.find(name).name: path for name, path in data.items() if name}
    for name in paths.keys() - names:
        raise InputError(f"--data names {name}, which is not run. {suggest(name, names)}")
    if "" in data:
        free = [dataset for dataset in chosen if dataset.name not in paths]
        bare = [dataset for dataset in free if dataset.origin is None]
        if len(free) != 1 and len(bare) != 1:
            raise InputError(
                f"It is not clear which data set --data {data['']} is for. "
                f"Name it, as in --data {names[0]}={data['']}"
            )
        paths[(bare or free)[0].name] = data[""]
    return paths
