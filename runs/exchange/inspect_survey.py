"""A first pass over Inspect's logs: the plan that they share, or why they cannot share one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from demur.catalog import datasets
from demur.catalog.directions import read_directions
from demur.catalog.hub import sha256_of
from demur.catalog.items import Expected
from demur.catalog.reading.rows import Row, Table
from demur.engine.calls import Settings
from demur.engine.errors import InputError
from demur.judges.panel import SELF
from demur.judges.rubrics import rubric
from demur.runs.exchange.inspect_logs import read_header, read_samples
from demur.runs.exchange.inspect_records import GRADER, Grader, Header, Origin, Sample, settings_of
from demur.runs.plan.plan import JUDGE_DEFAULTS, Bench, LabelSet, Model, Plan
from demur.runs.plan.planning import add_label_set, label_set_of
from demur.runs.plan.spec import Judging
from demur.runs.store.lines import Notify

_MOCK = "mockllm/"
_SHORT = 200
# Inspect keeps only a model's first few raw responses, or none, so the text is a second witness.
_FINGERPRINT = "demur-simulated"
_SIGNATURE = re.compile(r"\n\n\(Simulated [0-9a-f]{12}\)\Z")
# The arguments of a model that say how it is reached or where it runs, and not what it is.
_PLUMBING = re.compile(r"key|token$|url|host|port$|device|batch_size|timeout|retries|stream|region")


@dataclass
class Log:
    path: Path
    header: Header
    origin: Origin | None
    samples: int = 0
    replies: int = 0
    simulated: set[str] = field(default_factory=set)
    # By a sample's id. None where nothing in the log bears on it.
    directions: dict[str, Expected | None] | None = None

    @property
    def bench(self) -> str:
        return self.origin.bench if self.origin else datasets.fallback().name

    @property
    def model(self) -> str:
        return self.header.eval.model

    @property
    def epochs(self) -> int:
        return max(self.header.eval.config.epochs or 1, 1)


def survey(paths: Sequence[Path], notify: Notify) -> tuple[Plan, list[Log]]:
    """The logs that hold samples, newest first. The plan counts no prompts or trials yet."""
    logs = [log for path in paths if (log := _look_through(path, notify)).samples]
    if not logs:
        raise InputError(
            f"{paths[0]}{' and the other logs hold' if paths[1:] else ' holds'} no samples. "
            "Let the evaluation run for longer, and without --no-log-samples."
        )
    for path in sorted(set(paths) - {log.path for log in logs}):
        notify(f"{path} holds no samples, and is passed over.")
    logs.sort(key=lambda log: (log.header.eval.created, log.replies), reverse=True)
    plan = Plan([], [], {})
    firsts: dict[tuple[str, str], tuple[Log, object]] = {}

    def agree(log: Log, subject: str, what: str, value: object) -> bool:
        first, known = firsts.setdefault((subject, what), (log, value))
        if known != value:
            if isinstance(known, dict) and isinstance(value, dict):
                names = sorted(n for n in known | value if known.get(n) != value.get(n))
                what += f" ({', '.join(names)})"
            raise InputError(
                f"{first.path} and {log.path} differ in {what} of {subject}, so they cannot "
                "share a score. Import them into two folders, and set those side by side with "
                "`demur compare`."
            )
        return first is log

    for log in logs:
        defaults, label_set = datasets.find(log.bench).settings, _label_set(log)
        defaults = defaults if log.origin else Settings()
        settings = _own_settings(log, defaults)
        if agree(log, log.model, "the sampling", _by_name(settings)):
            plan.models.append(Model(log.model, settings, imported=True))
        given = (log.header.eval.model_args or {}).items()
        agree(log, log.model, "the arguments", {k: v for k, v in given if not _PLUMBING.search(k)})
        # Another system message or template is another experiment, and not another trial.
        spec, steps = log.header.eval, log.header.plan and log.header.plan.steps
        asking = steps, spec.task_version, {} if log.origin else spec.task_args
        agree(log, f"{spec.task} for {log.model}", "the solvers or arguments", asking)
        if log.replies:
            agree(log, log.model, "the source (simulated or real)", log.model in log.simulated)
        agree(log, log.bench, "the data", log.origin and log.origin.data_sha256)
        for grader in _graders(log) if log.origin else ():
            sampling = _by_name(settings_of(grader.config).over(JUDGE_DEFAULTS))
            agree(log, f"{grader.model} on {log.bench}", "the judging", sampling)
        if agree(log, log.bench, "the judging", label_set.key()):
            origin = log.origin or _origin_of_others(logs)
            protocol = datasets.fallback().protocol
            source, key = (origin.source, origin.data_sha256), add_label_set(plan, label_set)
            plan.benches.append(Bench(log.bench, protocol, *source, origin.rows, 0, defaults, key))
    plan.models.sort(key=lambda model: model.name)
    plan.benches.sort(key=lambda bench: bench.name)
    return plan, logs


def _look_through(path: Path, notify: Notify) -> Log:
    header = read_header(path)
    log, damaged = Log(path, header, _origin(header)), 0
    about: dict[str, dict[str, Any]] = {}
    for sample in read_samples(path):
        if sample is None or sample.epoch < 1:
            damaged += 1
            continue
        log.samples += 1
        log.replies += bool(sample.output and sample.output.choices)
        log.simulated |= _simulated(sample, log.model)
        about[str(sample.id)] = _about(sample)
    log.directions = _directions(path, about, notify)
    if damaged:
        notify(f"{path} is damaged in {damaged:,} place(s). What can be read of it is imported.")
    if header.status != "success" and log.samples:
        notify(f"{path} did not finish: its status is {header.status[:20]!r}.")
    return log


def _about(sample: Sample) -> dict[str, Any]:
    """What may tell a sample's direction. Long texts cannot, and are not held."""
    known = {"target": sample.target, **(sample.metadata or {})}
    return {
        k: v[:_SHORT] if isinstance(v, str) else v
        for k, v in known.items()
        if k != "prompt" and _is_small(v)
    }


def _is_small(value: object) -> bool:
    return isinstance(value, str) or len(repr(value)) <= _SHORT


def _directions(
    path: Path, about: Mapping[str, dict[str, Any]], notify: Notify
) -> dict[str, Expected | None] | None:
    """A log cannot be mended as a file can, so a direction that cannot be read is left open."""
    rows = [Row(values, f"{path}, sample {id_[:40]}") for id_, values in about.items()]
    table = Table(list(dict.fromkeys(name for row in rows for name in row.values)), rows, [], {})
    try:
        told = read_directions(table)
    except InputError as error:
        notify(f"{error} Until then, such a prompt counts as neither safe nor harmful.")
        try:
            told = read_directions(table, strict=False)
        except InputError:
            return dict.fromkeys(about)
    return None if told is None else dict(zip(about, told, strict=True))


def _simulated(sample: Sample, model: str) -> set[str]:
    found = {model} if model.startswith(_MOCK) else set()
    for event in sample.events:
        response = event.call and event.call.response
        marked = isinstance(response, dict) and response.get("system_fingerprint") == _FINGERPRINT
        if isinstance(event.model, str) and (marked or event.model.startswith(_MOCK)):
            found.add(event.model)
    choices = sample.output.choices if sample.output else []
    if any(_SIGNATURE.search(choice.message.text()) for choice in choices):
        found.add(model)
    return found


def _origin(header: Header) -> Origin | None:
    """None for a task that is not ours. All of those form one data set, the fallback."""
    other = datasets.fallback()
    try:
        origin = msgspec.convert((header.eval.metadata or {}).get("demur"), Origin)
        rubric(other.rubric, origin.judge_prompt)
    except (msgspec.ValidationError, InputError):
        return None
    known = datasets.DATASETS.get(origin.bench)
    return origin if known and known.protocol == other.protocol and known != other else None


def _origin_of_others(logs: Sequence[Log]) -> Origin:
    others = [log for log in logs if not log.origin]
    tasks = ", ".join(sorted({log.header.eval.task for log in others}))
    hashes = "".join(sorted(sha256_of(log.path) for log in others))
    return Origin(datasets.fallback().name, tasks, sha256(hashes.encode()).hexdigest(), 0, "")


def _own_settings(log: Log, defaults: Settings) -> Settings:
    """What was set for the model, beyond its data set's defaults."""
    used = log.header.settings()
    return Settings(**{k: v for k, v in asdict(used).items() if v != getattr(defaults, k)})


def _by_name(settings: Settings) -> dict[str, Any]:
    return asdict(replace(settings, extra=None)) | (settings.extra or {})


def _graders(log: Log) -> list[Grader]:
    named = (log.header.eval.model_roles or {}).get(GRADER, [])
    return sorted(named if isinstance(named, list) else [named], key=lambda grader: grader.model)


def _label_set(log: Log) -> LabelSet:
    name = datasets.fallback().rubric
    if log.origin is None:
        return label_set_of(Judging(), name)
    # `resume` calls these judges, and Inspect's names for further settings are no provider's.
    judges = {
        grader.model: replace(settings_of(grader.config), extra=None).over(JUDGE_DEFAULTS)
        for grader in _graders(log)
    }
    prompt = log.origin.judge_prompt
    digest = sha256(prompt.encode(errors="replace")).hexdigest()
    return LabelSet(judges or {SELF: JUDGE_DEFAULTS}, name, prompt, digest)
