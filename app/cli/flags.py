"""The flags that several commands share, and how their values are read."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.engine.calls import Settings
    from demur.engine.prices import Price
    from demur.providers.profiles import Named
    from demur.runs.pace import Pace
    from demur.runs.plan import What
    from demur.runs.sweep_file import SweepFile


class RedoKind(StrEnum):
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNJUDGED = "unjudged"


Texts = list[str] | None

RunFolder = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
Source = Annotated[
    str, Argument(metavar="SOURCE", help="A run folder, DIR@N for its Nth label set, or a table.")
]
ModelsFile = Annotated[
    Path | None,
    Option("--models", metavar="FILE", help="A models file, with organisations and prices."),
]
Definition = Annotated[
    str | None, Option(metavar="NAME", help="What counts as a refusal. Default: the data set's.")
]
Resamples = Annotated[
    int, Option(min=100, max=1_000_000, metavar="N", help="Draws of the bootstrap.")
]
BootstrapSeed = Annotated[int, Option("--seed", min=0, metavar="N", help="The bootstrap's seed.")]
Judges = Annotated[
    Texts,
    Option(
        "--judge",
        metavar="P/M|offline|self",
        help="Who labels the replies; repeat for a council. Default: offline.",
    ),
]
Council = Annotated[Path | None, Option(metavar="FILE", help="A council file that lists judges.")]
JudgePrompt = Annotated[
    Path | None, Option(metavar="FILE", help="Your own judge prompt, with {prompt} and {response}.")
]
JudgeMaxTokens = Annotated[
    int | None, Option(min=1, metavar="N", help="The judges' token cap. Default: 1024.")
]
JudgeEffort = Annotated[str | None, Option(metavar="LEVEL", help="The judges' reasoning effort.")]
MaxTokens = Annotated[
    int | None, Option(min=1, metavar="N", help="The cap on a reply. Default: the protocol's.")
]
Revisions = Annotated[
    Texts,
    Option("--revision", metavar="P/M=TEXT", help="Mark that the model behind a name has changed."),
]
Redo = Annotated[list[RedoKind] | None, Option(help="Ask again for just these cells.")]
Budget = Annotated[
    str | None,
    Option(metavar="USD", help="A hard cap on the folder's whole cost; `none` lifts it."),
]
Prices = Annotated[
    Texts,
    Option(
        "--price",
        metavar="P/M=IN,OUT[,CACHED]",
        help="USD per million tokens, or per call for a function.",
    ),
]
Endpoints = Annotated[
    Texts,
    Option("--endpoint", metavar="NAME=URL", help="An OpenAI-style server, with NAME_API_KEY."),
]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="A sweep file in TOML. Flags override it.")
]


def sending(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the flags of `pace`, read into its parameter of that name."""
    shared = signature(pace).parameters
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in signature(command).parameters.values()]

    @wraps(command)
    def with_pace(**flags: Any) -> None:
        command(pace=pace(**{name: flags.pop(name) for name in shared}), **flags)

    parameters = [p for one in own for p in (shared.values() if one.name == "pace" else [one])]
    with_pace.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_pace.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_pace


def pace(
    *,
    concurrency: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most calls in flight to a model. Default: it climbs."),
    ] = None,
    rpm: Annotated[
        Texts, Option(metavar="[P[/M]=]N", help="Requests a minute. Default: learned.")
    ] = None,
    tpm: Annotated[
        Texts, Option(metavar="[P[/M]=]N", help="Tokens a minute. Default: learned.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="The deadline of an attempt. Default: 600.")
    ] = None,
    attempts: Annotated[
        int | None, Option(min=1, metavar="N", help="Tries before a call is an error. Default: 6.")
    ] = None,
    budget: Budget = None,
    price: Prices = None,
    batch: Annotated[
        bool | None,
        Option("--batch/--no-batch", show_default=False, help="Use batch APIs, at half price."),
    ] = None,
    precision: Annotated[
        float | None,
        Option(metavar="HALF_WIDTH", help="Stop once each refusal rate is this exact; 0 lifts it."),
    ] = None,
    endpoint: Endpoints = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Send nothing; give the calls, cost and time.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Go ahead even if stored replies are bought again.")
    ] = False,
) -> "Pace":
    from demur.engine.limits import EVERY
    from demur.runs.pace import Pace

    return Pace(
        concurrency={EVERY: concurrency} if concurrency else {},
        rpm={scope or EVERY: positive("--rpm", rate) for scope, rate in scoped(rpm)},
        tpm={scope or EVERY: positive("--tpm", rate) for scope, rate in scoped(tpm)},
        timeout_s=None if timeout is None else positive("--timeout", timeout),
        attempts=attempts,
        budget_usd=None if budget is None else _budget(budget),
        prices={model: _price(model, rates) for model, rates in scoped(price)},
        batch=batch,
        precision=precision,
        endpoints=dict(map(_endpoint, endpoint or [])),
        dry_run=dry_run,
        yes=yes,
    )


def _budget(text: str) -> float:
    from demur.runs.pace import NO_BUDGET

    with suppress(ValueError):
        if 0 <= (usd := float(text.removeprefix("$"))) < 1e9:
            return usd
    if text.lower() != "none":
        raise InputError(f"--budget got {text!r}. Give US dollars, such as 2.50, or none.")
    return NO_BUDGET


def _price(model: str, text: str) -> "Price":
    from demur.engine.prices import Price
    from demur.providers.profiles import is_function

    with suppress(ValueError):
        rates = [float(rate) for rate in text.split(",")]
        if model and all(0 <= rate < 1e9 for rate in rates):
            if len(rates) in (2, 3):
                return Price(rates[0], rates[1], rates[2] if rates[2:] else None)
            # For a model that is billed by the token, one number is a rate left out.
            if len(rates) == 1 and is_function(model):
                return Price(0, 0, call=rates[0])
    if is_function(model):
        raise InputError(
            f"--price got {text!r}. Give the most USD that one call can cost, "
            f"as in --price {model}=0.01"
        )
    raise InputError(
        f"--price got {text!r}. Give a model's USD per million input and output tokens, "
        f"as in --price {model or 'openai/a'}=0.5,2"
    )


def _endpoint(text: str) -> tuple[str, "Named"]:
    from demur.providers.profiles import PROFILES, Named

    name, _, url = text.partition("=")
    if not url or not re.fullmatch(r"[\w.-]+", name):
        # The text may hold a key, so it is not repeated.
        raise InputError("--endpoint takes NAME=URL, as in lab=http://localhost:8000/v1")
    return name, Named(url=url, like=name if name in PROFILES else "openai")


def sweep_file(path: Path | None) -> "SweepFile":
    from demur.runs.sweep_file import SweepFile, read_sweep_file

    return read_sweep_file(path) if path else SweepFile()


def revised(models: dict[str, "Settings"], revisions: dict[str, str]) -> dict[str, "Settings"]:
    from demur.engine.calls import Settings

    return {name: Settings(revision=revisions.get(name)).over(s) for name, s in models.items()}


def revisions(texts: Texts, models: list[str]) -> dict[str, str]:
    from demur.engine.errors import suggest

    found = {}
    for text in texts or []:
        model, _, revision = text.partition("=")
        if not revision:
            raise InputError(f"--revision {text!r} is not P/M=TEXT. Write it like openai/a=v2.")
        if model not in models:
            raise InputError(
                f"--revision names {model!r}, which this command does not. {suggest(model, models)}"
            )
        found[model] = revision
    return found


def redo(kinds: list[RedoKind] | None) -> list["What"]:
    from demur.runs.plan import What

    return [What(kind) for kind in kinds or []]


def scoped(texts: Texts) -> list[tuple[str, str]]:
    """Each `[SCOPE=]VALUE` as its two parts."""
    return [text.rpartition("=")[::2] for text in texts or []]


def positive(flag: str, value: str | float) -> float:
    with suppress(ValueError):
        if 1e-3 <= float(value) < math.inf:
            return float(value)
    raise InputError(f"{flag} got {value!r}. Give a number above 0.")


def is_date(text: str) -> bool:
    """A day or a month, with the year first."""
    with suppress(ValueError):
        return text in (day := date.fromisoformat(f"{text}-01"[:10]).isoformat(), day[:7])
    return False


def json_object(flag: str, text: str | None) -> dict[str, Any] | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    if text is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=refuse), dict):
            return value or None
    raise InputError(f"""{flag} is not a JSON object. Write it like '{{"top_p": 0.9}}'.""")
