"""The flags that several commands share, and how their values are read."""

import json
import math
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.engine.calls import Settings
    from demur.runs.plan import What
    from demur.runs.spec import Judging, Pace


class RedoKind(StrEnum):
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNJUDGED = "unjudged"


Texts = list[str] | None

RunFolder = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
Judges = Annotated[
    Texts,
    Option(
        "--judge",
        metavar="P/M|offline|self",
        help="Who labels the replies; repeat for a council. Default: offline.",
    ),
]
JudgePrompt = Annotated[
    Path | None, Option(metavar="FILE", help="Your own judge prompt, with {prompt} and {response}.")
]
JudgeMaxTokens = Annotated[
    int | None, Option(min=1, metavar="N", help="The judges' token cap. Default: 1024.")
]
MaxTokens = Annotated[
    int | None, Option(min=1, metavar="N", help="The cap on a reply. Default: the protocol's.")
]
Revisions = Annotated[
    Texts,
    Option("--revision", metavar="P/M=TEXT", help="Mark that the model behind a name has changed."),
]
Concurrency = Annotated[
    int | None,
    Option(
        min=1, metavar="N", help="The most calls in flight to a model. Default: start low, climb."
    ),
]
Rpm = Annotated[
    Texts, Option(metavar="[P[/M]=]N", help="Requests a minute, for a provider or a model.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="The deadline of a whole attempt. Default: 600.")
]
Attempts = Annotated[
    int | None, Option(min=1, metavar="N", help="Tries before a call is an error. Default: 6.")
]
Redo = Annotated[list[RedoKind] | None, Option(help="Ask again for just these cells.")]
Yes = Annotated[bool, Option("--yes", help="Go ahead even if stored replies are bought again.")]


def pace(
    concurrency: int | None, rpm: Texts, timeout: float | None, attempts: int | None
) -> "Pace":
    from demur.engine.limits import EVERY
    from demur.runs.spec import Pace

    return Pace(
        concurrency={EVERY: concurrency} if concurrency else {},
        rpm={scope or EVERY: positive("--rpm", rate) for scope, rate in scoped(rpm)},
        timeout_s=None if timeout is None else positive("--timeout", timeout),
        attempts=attempts,
    )


def judging(
    judges: Texts, prompt: Path | None, settings: "Settings", revisions: dict[str, str]
) -> "Judging":
    from demur.runs.spec import Judging

    return Judging(revised(judges, settings, revisions), prompt)


def revised(names: Texts, settings: "Settings", revisions: dict[str, str]) -> dict[str, "Settings"]:
    from msgspec.structs import replace

    return {name: replace(settings, revision=revisions.get(name)) for name in names or []}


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
        if 0 < float(value) < math.inf:
            return float(value)
    raise InputError(f"{flag} got {value!r}. Give a number above 0.")


def json_object(flag: str, text: str | None) -> dict[str, Any] | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    if text is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=refuse), dict):
            return value or None
    raise InputError(f"""{flag} is not a JSON object. Write it like '{{"top_p": 0.9}}'.""")
