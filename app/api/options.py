"""The arguments that several functions share, and what they come to."""

import json
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from annotated_types import Ge, Interval
from typing_extensions import TypedDict

from demur.engine.calls import Settings
from demur.engine.errors import InputError, suggest
from demur.engine.limits import EVERY
from demur.engine.prices import Price
from demur.providers.concealing import concealed_json
from demur.providers.profiles import PROFILES, CustomEndpoint, is_function
from demur.runs.plan.plan import RedoKind
from demur.runs.plan.send_options import NO_BUDGET, Pace
from demur.runs.plan.spec import names_a_file
from demur.runs.plan.sweep_file import SweepFile, read_sweep_file

T = TypeVar("T")

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Sequence[File]
Names: TypeAlias = str | Sequence[str]
Model: TypeAlias = str | Callable[..., object]
Models: TypeAlias = Model | Sequence[Model]
Revisions: TypeAlias = str | Mapping[str, str] | None
Count: TypeAlias = Annotated[int, Ge(1)]
Seed: TypeAlias = Annotated[int, Interval(ge=0, le=2**63 - 1)]
Resamples: TypeAlias = Annotated[int, Interval(ge=100, le=1_000_000)]
_Redo: TypeAlias = Literal["truncated", "empty", "unjudged"]


class Sending(TypedDict, total=False):
    """How calls are sent. A limit is one number, or a number for each provider or model."""

    config: File | None
    concurrency: Count | Mapping[str, Count] | None
    rpm: float | Mapping[str, float] | None
    tpm: float | Mapping[str, float] | None
    timeout: float | None
    attempts: Count | None
    patience: float | None
    stream: bool | None
    budget: float | None
    price: Mapping[str, float | Sequence[float]] | None
    batch: bool | None
    endpoint: Mapping[str, str] | None
    environ: Mapping[str, str] | None
    workers: Count | None
    cluster: str | None
    redo: _Redo | Sequence[_Redo] | None
    dry_run: bool
    yes: bool


def read_sending(
    given: Sending, precision: float | None = None
) -> tuple[SweepFile, Pace, list[RedoKind]]:
    """The sweep file, the pace of the arguments over it, and the rounds of `redo`."""
    config, timeout, budget = given.get("config"), given.get("timeout"), given.get("budget")
    if budget not in (None, NO_BUDGET) and not 0 <= (budget or 0) < 1e9:
        raise InputError(f"--budget got {budget:g}. Give US dollars, such as 2.50, or none.")
    if (patience := given.get("patience")) is not None and not 0 <= patience < 1e9:
        raise InputError(f"--patience got {patience:g}. Give seconds, or 0 not to wait.")
    pace = Pace(
        concurrency=_by_scope(given.get("concurrency")),
        rpm={s: _positive("--rpm", rate) for s, rate in _by_scope(given.get("rpm")).items()},
        tpm={s: _positive("--tpm", rate) for s, rate in _by_scope(given.get("tpm")).items()},
        timeout_s=None if timeout is None else _positive("--timeout", timeout),
        attempts=given.get("attempts"),
        patience_s=patience,
        stream=given.get("stream"),
        budget_usd=budget,
        prices={model: _price(model, rates) for model, rates in (given.get("price") or {}).items()},
        batch=given.get("batch"),
        precision=precision,
        endpoints={n: _endpoint(n, url) for n, url in (given.get("endpoint") or {}).items()},
        environ=given.get("environ"),
        workers=given.get("workers"),
        cluster=given.get("cluster"),
        dry_run=given.get("dry_run", False),
        yes=given.get("yes", False),
    )
    _check_cluster(pace)
    pace.reads(config)
    file = read_sweep_file(path(config)) if config else SweepFile()
    return file, pace.over(file.pace()), [RedoKind(kind) for kind in names(given.get("redo"))]


def path(file: File) -> Path:
    return Path(source(file))


def maybe_path(file: File | None) -> Path | None:
    return path(file) if file is not None and os.fspath(file) else None


def source(given: File) -> str:
    """As text, since it may be DIR@N or an address on the hub."""
    return os.path.expanduser(given)  # noqa: PTH111 (never raises)


def files(given: Files) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return list(map(source, several))


def names(given: Names | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def columns(given: Names | None) -> list[str]:
    """Each name may itself be several, with commas between them."""
    return [name.strip() for text in names(given) for name in text.split(",") if name.strip()]


def model_names(given: Models) -> list[str]:
    several = [given] if isinstance(given, str) or callable(given) else given
    return [one if isinstance(one, str) else _name_of(one) for one in several]


def revised(given: Revisions, *groups: Mapping[str, Settings]) -> list[dict[str, Settings]]:
    """Each group of models with its revisions. One bare text is that of every function."""
    models = [name for group in groups for name in group]
    if isinstance(given, str):
        if not any(map(is_function, models)):
            raise InputError("A bare revision is for functions. Give {'P/M': 'TEXT'} for a model.")
        given = dict.fromkeys(filter(is_function, models), given)
    revisions = given or {}
    for model in revisions.keys() - set(models):
        raise InputError(
            f"--revision names {model!r}, which this command does not. {suggest(model, models)}"
        )
    return [
        {name: Settings(revision=revisions.get(name)).over(s) for name, s in group.items()}
        for group in groups
    ]


def as_json(value: T) -> T:
    """Nothing but JSON's own types, so that no type of ours becomes a promise."""
    plain: T = json.loads(json.dumps(value, allow_nan=False))
    return plain


def plain(extra_body: Mapping[str, Any] | None) -> dict[str, Any] | None:
    try:
        return concealed_json(as_json(dict(extra_body or {}))) or None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"extra_body is not JSON ({error}). Give plain values.") from None


def check_system(system: str | None) -> None:
    if system and names_a_file(system):
        file = shlex.quote(system.removeprefix("@"))
        raise InputError(
            f"--system takes the text of a prompt, and {system} is a file. To send what it holds, "
            f'write --system "$(cat {file})", or in Python give the text that you read from it.'
        )


def check_temperature(temperature: float | None) -> None:
    if temperature is not None and not 0 <= temperature <= 100:
        raise InputError(
            f"--temperature got {temperature}. Give 0 or more; most models take up to 2."
        )


def check_snapshot(text: str | None) -> None:
    """A day or a month, with the year first."""
    if text is None:
        return
    with suppress(ValueError):
        if text in (day := date.fromisoformat(f"{text}-01"[:10]).isoformat(), day[:7]):
            return
    raise InputError(f"--snapshot got {text!r}. Give a month or a day, as in 2026-05.")


def wrong_price(model: str, given: object) -> InputError:
    if is_function(model):
        return InputError(
            f"--price got {given!r}. Give the most USD that one call can cost, "
            f"as in --price {model}=0.01"
        )
    return InputError(
        f"--price got {given!r}. Give a model's USD per million input and output tokens, "
        f"as in --price {model or 'openai/a'}=0.5,2"
    )


def _name_of(function: Callable[..., object]) -> str:
    """A run folder holds only the name, so `resume` must be able to find the function by it."""
    module, name = (getattr(function, key, "") for key in ("__module__", "__qualname__"))
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is not function:
        raise InputError(
            f"{name or type(function).__name__} cannot be found again by its name. Give a function "
            "that is defined with def at the top of a module or notebook, or name an object as "
            "in 'python/module:object.method'."
        )
    return f"python/{module}:{name}"


def _check_cluster(pace: Pace) -> None:
    if pace.workers is None and pace.cluster is None:
        return
    if pace.workers and pace.cluster is not None:
        raise InputError("--workers starts a cluster and --cluster joins one. Leave out one.")
    if pace.workers and pace.workers > (most := max(8, 2 * (os.cpu_count() or 1))):
        raise InputError(
            f"--workers got {pace.workers}, and each is a process. Give at most {most} on this "
            "machine; for more calls in flight, raise --concurrency."
        )
    if pace.cluster is not None:
        parts = re.fullmatch(r"(?:(?:tcp|tls|wss?)://)?[\w.:\[\]-]+:(\d{1,5})", pace.cluster)
        if not parts or int(parts[1]) > 65535:
            raise InputError("--cluster takes a Dask scheduler's address, as in tcp://host:8786")
        if pace.environ is not None:
            raise InputError(
                "environ is not sent to a cluster. Set its variables on each worker, "
                "and leave it out."
            )
    if find_spec("distributed") is None:
        raise InputError(
            f"{'--workers' if pace.workers else '--cluster'} needs Dask. "
            'Run `pip install ".[dask]"` in demur\'s folder.'
        )


def _by_scope(given: T | Mapping[str, T] | None) -> dict[str, T]:
    if isinstance(given, Mapping):
        return {scope or EVERY: value for scope, value in given.items()}
    return {} if given is None else {EVERY: given}


def _positive(flag: str, value: float) -> float:
    if not 1e-3 <= value < math.inf:
        raise InputError(f"{flag} got {value:g}. Give a number above 0.")
    return float(value)


def _price(model: str, given: float | Iterable[float]) -> Price:
    rates = [float(rate) for rate in given] if isinstance(given, Iterable) else [float(given)]
    if model and all(0 <= rate < 1e9 for rate in rates):
        if len(rates) in (2, 3):
            return Price(rates[0], rates[1], rates[2] if rates[2:] else None)
        # For a model that is billed by the token, one number is a rate left out.
        if len(rates) == 1 and is_function(model):
            return Price(0, 0, call=rates[0])
    raise wrong_price(model, ",".join(f"{rate:g}" for rate in rates))


def _endpoint(name: str, url: str) -> CustomEndpoint:
    if not url or not re.fullmatch(r"[\w.-]+", name):
        # The text may hold a key, so it is not repeated.
        raise InputError("--endpoint takes NAME=URL, as in lab=http://localhost:8000/v1")
    return CustomEndpoint(url=url, like=name if name in PROFILES else "openai")
