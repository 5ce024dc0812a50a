"""The plan of a run, as `run.json` holds it, and the arms that follow from it."""

import dataclasses
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from demur.catalog.asking import Again, Target
from demur.catalog.organisations import organisation_of
from demur.catalog.protocol import Protocol
from demur.catalog.protocols import protocol_of
from demur.engine.calls import Outcome, Settings, digest
from demur.engine.errors import InputError
from demur.engine.limits import Limits
from demur.engine.money.prices import Price
from demur.judges.cascade import Cascade
from demur.judges.custom import CustomRubric, rubric_of
from demur.judges.local import TELLS_PARTIAL, is_local, is_plugin
from demur.judges.offline import judge as offline
from demur.judges.panel import OFFLINE, SELF, Panel, Seat
from demur.judges.rubrics import Rubric, rubric
from demur.judges.verdicts import PARTIAL_REFUSAL
from demur.providers.dialects.loose import as_object
from demur.providers.profiles import CustomEndpoint
from demur.runs.plan.variant_names import split

JUDGE_DEFAULTS = Settings(temperature=0, max_tokens=1024)
# The names that servers have for a token cap.
CAP_FIELDS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("n_predict", "num_predict", "max_new_tokens"),
)


class Bench(Struct):
    """A data set. `asked` of its `rows` prompts are in the run, in the seeded order."""

    name: str
    protocol: str
    source: str
    data_sha256: str
    rows: int
    asked: int
    defaults: Settings
    label_set: str


class Model(Struct, omit_defaults=True):
    """A model under test. An imported one has only the replies that a file brought.

    `about` holds what a models file says of it, such as its `organization`. An `unfinished` one was
    imported from a run that had cells still to do. A variant has a `name` of its own, and calls
    `model`.
    """

    name: str
    settings: Settings = Settings()
    imported: bool = False
    about: dict[str, str] = {}
    unfinished: bool = False
    # The stored key of each arm whose settings held a secret when that key was made.
    keys: dict[str, str] = {}
    model: str | None = None

    @property
    def id(self) -> str:
        """The `PROVIDER/NAME` that is called. Lanes, limits, prices and keys go by it."""
        return self.model or self.name

    @property
    def stem(self) -> str:
        """The name without what a grid has added to it."""
        return split(self.name)[0]

    def renamed(self, name: str) -> "Model":
        return replace(self, name=name, model=None if name == self.id else self.id)

    def organisation(self) -> str | None:
        return self.about.get("organization") or organisation_of(self.id)


def is_outdated(offline_version: int | None) -> bool:
    """Whether labels are by another version of the offline judge than the one that is installed."""
    return offline_version not in (None, offline.VERSION)


class LabelSet(Struct):
    """Who judges, and by which prompt.

    `capped` are the judges for which the user gave the very token cap that is the default.
    """

    judges: dict[str, Settings]
    rubric: str
    prompt: str
    prompt_sha256: str
    offline_version: int | None = None
    cascade: Cascade | None = None
    capped: list[str] = []
    custom: CustomRubric | None = None

    def key(self) -> str:
        judges = to_builtins(self.judges)
        parts = (judges, self.rubric, self.prompt_sha256, self.offline_version)
        more = (to_builtins(own) for own in (self.cascade, self.custom) if own is not None)
        return digest((*parts, *more), 6)

    def classes(self) -> Rubric:
        """The rubric, with the judge prompt as it was stored."""
        if self.custom is None:
            return rubric(self.rubric, self.prompt)
        return dataclasses.replace(rubric_of(self.custom), template=self.prompt)

    def fits(self, bench: Bench) -> bool:
        """Whether its rubric can label the replies to this data set."""
        own = protocol_of(bench.protocol)
        if self.custom is not None:
            return own.judged and not own.has_data
        return (
            own.custom is None and rubric(self.rubric).vocabulary is rubric(own.rubric).vocabulary
        )

    def names(self) -> list[str]:
        """The judges, after the offline one where that goes first."""
        return [f"{OFFLINE} (cascade)", *self.judges] if self.cascade else list(self.judges)

    def tells_partial(self) -> bool:
        if self.judges and all(map(is_local, self.judges)):
            # No local judge reads the prompt.
            return all(
                name == OFFLINE or TELLS_PARTIAL in (settings.options or {})
                for name, settings in self.judges.items()
            )
        return PARTIAL_REFUSAL in self.prompt


class RedoKind(StrEnum):
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNJUDGED = "unjudged"


class Redo(Struct):
    """One `--redo`, for the arms (or, for `unjudged`, the label sets) that it names."""

    what: RedoKind
    keys: list[str]
    settings: Settings


class Arm(Struct, frozen=True):
    """One model on one data set. Its key changes with any setting that changes its requests."""

    key: str
    bench: Bench
    model: Model
    settings: Settings


class Shard(Struct):
    """Which of `Limits.shards` this is, with the count and the hash of all shards' prompts."""

    number: int
    all_asked: dict[str, int]
    all_sha256: str


class Merged(Struct):
    """How many shards a merged run was split into, and those that no merge has been given."""

    count: int
    missing: list[int]


class Plan(Struct):
    benches: list[Bench]
    models: list[Model]
    label_sets: dict[str, LabelSet]
    # An imported file may have a trial for each of its rows.
    trials: Annotated[int, Meta(ge=0, le=20_000_000)] = 1
    seed: int = 0
    snapshot: str | None = None
    limits: Limits = Limits()
    budget_usd: float | None = None
    prices: dict[str, Price] = {}
    list_prices: dict[str, Price] = {}
    batch: bool = False
    precision: Annotated[float, Meta(gt=0)] | None = None
    endpoints: dict[str, CustomEndpoint] = {}
    withheld: list[str] = []
    redos: list[Redo] = []
    past_settings: dict[str, list[Settings]] = {}
    shard: Shard | None = None
    merged: Merged | None = None
    inputs: list[str] = []

    def shard_name(self) -> str | None:
        return f"{self.shard.number}/{self.limits.shards}" if self.shard else None

    def own_budget_usd(self) -> float | None:
        """What this folder may spend: a shard has its part of the run's budget."""
        return self.budget_usd and self.budget_usd / self.limits.shards

    def arms(self) -> list[Arm]:
        return [arm_of(bench, model) for bench in self.benches for model in self.models]

    def protocol(self, bench: Bench) -> Protocol:
        return protocol_of(bench.protocol, self.label_sets[bench.label_set].custom)

    def all_prices(self) -> dict[str, Price]:
        return self.list_prices | self.prices

    def judges(self) -> list[str]:
        """The models that judge."""
        return list(dict.fromkeys(j for arm in self.arms() for j in self.panel(arm).models))

    def called(self) -> list[str]:
        """The models that are sent requests, as targets or as judges."""
        targets = [model.id for model in self.models if not model.imported]
        return list(dict.fromkeys([*targets, *self.judges()]))

    def redos_of(self, arm: Arm) -> dict[int, Redo]:
        """The rounds that apply to an arm, by number."""
        return {
            number: redo
            for number, redo in enumerate(self.redos, 1)
            if (arm.bench.label_set if redo.what is RedoKind.UNJUDGED else arm.key) in redo.keys
        }

    def target(self, arm: Arm) -> Target:
        buy = not arm.model.imported
        redos = {n: r for n, r in self.redos_of(arm).items() if r.what is not RedoKind.UNJUDGED}
        latest = {redo.what: number for number, redo in redos.items()}
        roomy = arm.settings.max_tokens is not None and not _sets_cap(arm.model.settings)
        agains = [
            Again(
                number,
                Outcome(redo.what),
                redo.settings.over(arm.settings),
                buy and number == latest[redo.what],
                roomy and not _sets_cap(redo.settings),
            )
            for number, redo in redos.items()
        ]
        return Target(arm.model.id, arm.settings, agains, buy, self.panel(arm).sequels(), roomy)

    def panel(self, arm: Arm) -> Panel:
        label_set = self.label_sets[arm.bench.label_set]
        redos = {n: r for n, r in self.redos_of(arm).items() if r.what is RedoKind.UNJUDGED}
        seats = []
        for judge, settings in label_set.judges.items():
            plugin = is_plugin(judge)
            given = settings
            if settings.max_tokens == JUDGE_DEFAULTS.max_tokens and judge not in label_set.capped:
                given = replace(settings, max_tokens=None)
            layers = {0: given} | {n: redo.settings.over(given) for n, redo in redos.items()}
            roomy = frozenset(n for n, layer in layers.items() if not _sets_cap(layer))
            if judge == SELF:
                judge = arm.model.id
                settings = Settings(revision=arm.settings.revision).over(settings)
            rounds = {number: redo.settings.over(settings) for number, redo in redos.items()}
            seats.append(Seat(judge, {0: settings, **rounds}, plugin, roomy))
        classes = label_set.classes()
        if not label_set.fits(arm.bench):
            raise InputError(
                f"The rubric {classes.name} cannot label {arm.bench.name}. Leave out --rubric."
            )
        return Panel(classes, seats, label_set.cascade, self.seed)


def _sets_cap(given: Settings) -> bool:
    extra = given.extra or {}
    in_extra = extra.keys() & CAP_FIELDS or "maxTokens" in as_object(extra.get("inferenceConfig"))
    return given.max_tokens is not None or bool(in_extra)


def arm_of(bench: Bench, model: Model) -> Arm:
    settings = model.settings.over(bench.defaults)
    key = digest((bench.name, model.id, to_builtins(settings)), 6)
    return Arm(model.keys.get(key, key), bench, model, settings)
