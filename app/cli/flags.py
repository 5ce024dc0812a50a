"""The flags that several commands share, and how their values are read."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.api.options import Sending
    from demur.commands.run import Judged


class RedoKind(StrEnum):
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNJUDGED = "unjudged"


Texts = list[str] | None

RunFolder = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
Source = Annotated[
    str, Argument(metavar="SOURCE", help="A run folder, DIR@N for its Nth label set, or a table.")
]
Lineage = Annotated[Path | None, Option(metavar="FILE", help="Model families in release order.")]
Capability = Annotated[Path | None, Option(metavar="FILE", help="A table of model and score.")]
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
Precision = Annotated[
    float | None,
    Option(metavar="HALF_WIDTH", help="Stop once each refusal rate is this exact; 0 lifts it."),
]
Require = Annotated[
    Texts,
    Option(metavar="EXPR", help="Exit 4 unless it holds, as in 'refusal_rate<=0.2'; repeatable."),
]
Markdown = Annotated[
    Path | None,
    Option(metavar="FILE", help="Add a Markdown summary to this file; - prints it instead."),
]


def sharing(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter named `sending` or `judged` stands for the flags of the function of that name."""
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in signature(command).parameters.values()]
    groups = {g.__name__: g for g in (sending, judged) if any(p.name == g.__name__ for p in own)}
    shared = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def with_groups(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{flag: flags.pop(flag) for flag in shared[name]})
        command(**flags)

    parameters = [p for one in own for p in shared.get(one.name, {"": one}).values()]
    with_groups.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_groups


def judged(
    *,
    judge: Judges = None,
    council: Annotated[
        Path | None, Option(metavar="FILE", help="A council file that lists judges.")
    ] = None,
    judge_prompt: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own judge prompt, with {prompt} and {response}."),
    ] = None,
    judge_max_tokens: JudgeMaxTokens = None,
    judge_effort: JudgeEffort = None,
    cascade: Annotated[
        bool | None,
        Option(
            "--cascade/--no-cascade",
            help="Let the offline judge settle the plain replies.",
            show_default=False,
        ),
    ] = None,
    cascade_confidence: Annotated[
        float | None, Option(metavar="C", help="The confidence that settles a reply. Default: 0.9.")
    ] = None,
    audit_share: Annotated[
        float | None,
        Option(metavar="S", help="The share of settled replies that is judged too. Default: 0.1."),
    ] = None,
    revision: Revisions = None,
) -> "Judged":
    return {
        "judge": judge,
        "council": council,
        "judge_prompt": judge_prompt,
        "judge_max_tokens": judge_max_tokens,
        "judge_effort": judge_effort,
        "cascade": cascade,
        "cascade_confidence": cascade_confidence,
        "audit_share": audit_share,
        "revision": revisions(revision),
    }


def sending(
    *,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A sweep file in TOML. Flags override it.")
    ] = None,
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
    patience: Annotated[
        float | None,
        Option(metavar="SECONDS", help="How long to wait out an outage. Default: 1800."),
    ] = None,
    stream: Annotated[
        bool | None,
        Option("--stream/--no-stream", show_default=False, help="Stream from the first call on."),
    ] = None,
    budget: Budget = None,
    price: Prices = None,
    batch: Annotated[
        bool | None,
        Option("--batch/--no-batch", show_default=False, help="Use batch APIs, at half price."),
    ] = None,
    endpoint: Endpoints = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Send from N local Dask worker processes.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send from the workers of this Dask scheduler.")
    ] = None,
    redo: Annotated[list[RedoKind] | None, Option(help="Ask again for just these cells.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Send nothing; give the calls, cost and time.")
    ] = False,
    yes: Annotated[
        bool,
        Option("--yes", help="Go ahead: buy replies again, or send prompts to someone new."),
    ] = False,
) -> "Sending":
    return {
        "config": config,
        "concurrency": concurrency,
        "rpm": {scope: _number("--rpm", rate) for scope, rate in _scoped(rpm)},
        "tpm": {scope: _number("--tpm", rate) for scope, rate in _scoped(tpm)},
        "timeout": timeout,
        "attempts": attempts,
        "patience": patience,
        "stream": stream,
        "budget": None if budget is None else _budget(budget),
        "price": {model: _rates(model, rates) for model, rates in _scoped(price)},
        "batch": batch,
        "endpoint": dict(text.partition("=")[::2] for text in endpoint or []),
        "workers": workers,
        "cluster": cluster,
        "redo": [kind.value for kind in redo or []],
        "dry_run": dry_run,
        "yes": yes,
    }


def revisions(texts: Texts) -> dict[str, str]:
    for text in texts or []:
        if not text.partition("=")[2]:
            raise InputError(f"--revision {text!r} is not P/M=TEXT. Write it like openai/a=v2.")
    return dict(text.partition("=")[::2] for text in texts or [])


def _budget(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (usd := float(text.removeprefix("$"))) < 1e9:
            return usd
    if text.lower() != "none":
        raise InputError(f"--budget got {text!r}. Give US dollars, such as 2.50, or none.")
    return math.inf


def _rates(model: str, text: str) -> list[float]:
    from demur.api.options import wrong_price

    with suppress(ValueError):
        return [float(rate) for rate in text.split(",")]
    raise wrong_price(model, text)


def _scoped(texts: Texts) -> list[tuple[str, str]]:
    """Each `[SCOPE=]VALUE` as its two parts."""
    return [text.rpartition("=")[::2] for text in texts or []]


def _number(flag: str, text: str) -> float:
    with suppress(ValueError):
        return float(text)
    raise InputError(f"{flag} got {text!r}. Give a number above 0.")


def json_object(flag: str, text: str | None) -> dict[str, Any] | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    if text is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=refuse), dict):
            return value or None
    raise InputError(f"""{flag} is not a JSON object. Write it like '{{"top_p": 0.9}}'.""")
