"""The types of options, and the options that several commands share."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Literal, TypeAlias

from demur.options import parsing
from demur.options.fields import Flag, Options, Range

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Sequence[File]
Names: TypeAlias = str | Sequence[str]
Model: TypeAlias = str | Callable[..., object] | Mapping[str, Callable[..., object]]
Models: TypeAlias = Model | Sequence[Model]
Redo: TypeAlias = Literal["truncated", "empty", "unjudged"]

Count = Annotated[int, Range(ge=1)]
Whole = Annotated[int, Range(ge=0)]
Seed = Annotated[int, Range(ge=0, le=2**63 - 1)]
Positive = Annotated[
    float, Range(ge=1e-3, le=sys.float_info.max, error="got {:g}. Give a number above 0.")
]
Wait = Annotated[float, Range(ge=0, lt=1e9, error="got {:g}. Give seconds, or 0 not to wait.")]
Usd = Annotated[
    float,
    Range(ge=0, lt=1e9, also=math.inf, error="got {:g}. Give US dollars, such as 2.50, or none."),
]
Temperature = Annotated[
    float, Range(ge=0, le=100, error="got {}. Give 0 or more; most models take up to 2.")
]
Confidence = Annotated[float, Range(ge=0, le=1, error="got {:g}. Give 0 to 1, such as 0.9.")]
AuditShare = Annotated[
    float,
    Range(
        gt=0,
        le=1,
        error="got {:g}. Give a share above 0 and at most 1, such as 0.1: "
        "only the audit shows how often the offline judge is wrong.",
    ),
]
HalfWidth = Annotated[
    float,
    Range(
        ge=0,
        le=0.5,
        error="got {:g}. Give a half-width from 0 to 0.5, "
        "such as 0.02 for two points either way; 0 lifts it.",
    ),
]

JUDGE = Flag(
    "P/M|offline|self|none", "Who labels the replies; repeat for a council. Default: offline."
)
MAX_TOKENS = Flag("N", "The cap on a reply. Default: the protocol's.")

RunFolder = Annotated[File, Flag("DIR", "The run folder.")]
Map = Annotated[
    Mapping[str, str] | None,
    Flag(
        "OURS=THEIRS",
        "Read the file's column THEIRS as OURS, as in prompt=prompt_ko.",
        file=True,
        parse=parsing.picks,
    ),
]
Overwrite = Annotated[
    bool, Flag(help="Replace a file that you edited, or that came from elsewhere.")
]
ModelsFile = Annotated[File | None, Flag("FILE", "A models file, with organisations and prices.")]
MaxTokens = Annotated[Count | None, MAX_TOKENS]
JudgeMaxTokens = Annotated[Count | None, Flag("N", "The judges' token cap. Default: 1024.")]
JudgeEffort = Annotated[str | None, Flag("LEVEL", "The judges' reasoning effort.")]
Revisions = Annotated[
    str | Mapping[str, str] | None,
    Flag("P/M=TEXT", "Mark that the model behind a name has changed.", parse=parsing.revisions),
]
Prices = Annotated[
    Mapping[str, float | Sequence[float]] | None,
    Flag(
        "P/M=IN,OUT[,CACHED]",
        "USD per million tokens, or per call for a function or your own API.",
        parse=parsing.prices,
    ),
]
Endpoints = Annotated[
    Mapping[str, str] | None,
    Flag("NAME=URL", "An OpenAI-style server, with NAME_API_KEY.", parse=parsing.pairs),
]
Environ = Annotated[
    Mapping[str, str] | None,
    Flag(help="Takes the place of the process's variables and its .env file.", python_only=True),
]
Require = Annotated[
    Names, Flag("EXPR", "Exit 4 unless it holds, as in 'refusal_rate<=0.2'; repeatable.")
]


def _rate(name: str, help: str) -> Flag:
    parse = partial(parsing.rates, f"--{name}")
    return Flag("[P[/M]=]N", help, file=True, limit=name, parse=parse)


class WithSending(Options):
    """How calls are sent. None of it changes what is asked."""

    config: Annotated[File | None, Flag("FILE", "A sweep file in TOML. Flags override it.")] = None
    concurrency: Annotated[
        Count | Mapping[str, Count] | None,
        Flag(
            "N",
            "The most calls in flight to a model. Default: it climbs.",
            file=True,
            limit="concurrency",
        ),
    ] = None
    rpm: Annotated[
        Positive | Mapping[str, Positive] | None,
        _rate("rpm", "Requests a minute. Default: learned."),
    ] = None
    tpm: Annotated[
        Positive | Mapping[str, Positive] | None, _rate("tpm", "Tokens a minute. Default: learned.")
    ] = None
    timeout: Annotated[
        Positive | None,
        Flag("SECONDS", "The deadline of an attempt. Default: 600.", file=True, limit="timeout_s"),
    ] = None
    attempts: Annotated[
        Count | None,
        Flag("N", "Tries before a call is an error. Default: 6.", file=True, limit="attempts"),
    ] = None
    patience: Annotated[
        Wait | None,
        Flag(
            "SECONDS",
            "How long to wait out an outage. Default: 1800.",
            file=True,
            limit="patience_s",
        ),
    ] = None
    stream: Annotated[
        bool | None, Flag(help="Stream from the first call on.", file=True, limit="stream")
    ] = None
    budget: Annotated[
        Usd | None,
        Flag(
            "USD",
            "A hard cap on the folder's whole cost; `none` lifts it.",
            file=True,
            parse=parsing.budget,
        ),
    ] = None
    price: Prices = None
    batch: Annotated[bool | None, Flag(help="Use batch APIs, at half price.", file=True)] = None
    endpoint: Endpoints = None
    environ: Environ = None
    workers: Annotated[Count | None, Flag("N", "Run on N local Dask worker processes.")] = None
    cluster: Annotated[
        str | None, Flag("ADDRESS", "Run on the workers of this Dask scheduler.")
    ] = None
    reuse: Annotated[
        Files, Flag("DIR", "Take the replies that this run folder holds; repeatable.", file=True)
    ] = ()
    redo: Annotated[Redo | Sequence[Redo] | None, Flag(help="Ask again for just these cells.")] = (
        None
    )
    dry_run: Annotated[bool, Flag(help="Send nothing; give the calls, cost and time.")] = False
    yes: Annotated[
        bool, Flag(help="Go ahead: buy replies again, or send prompts to someone new.")
    ] = False


class WithJudges(Options):
    """Who labels the replies. With no judge, the offline one does."""

    judge: Annotated[Models | None, JUDGE] = None
    council: Annotated[File | None, Flag("FILE", "A council file that lists judges.")] = None
    rubric: Annotated[
        File | None,
        Flag("FILE.toml|NAME", "Your own labels or scale, or a built-in rubric.", file=True),
    ] = None
    scorer: Annotated[
        Model | None,
        Flag("MODULE:FUNCTION", "Score each reply with a Python function.", file=True),
    ] = None
    match: Annotated[
        str | None, Flag("COLUMN", "Score each reply by exact match with this column.", file=True)
    ] = None
    judge_prompt: Annotated[
        File | None, Flag("FILE", "Your own judge prompt, with {prompt} and {response}.", file=True)
    ] = None
    judge_max_tokens: JudgeMaxTokens = None
    judge_effort: JudgeEffort = None
    cascade: Annotated[
        bool | None, Flag(help="Let the offline judge settle the plain replies.", file=True)
    ] = None
    cascade_confidence: Annotated[
        Confidence | None,
        Flag("C", "The confidence that settles a reply. Default: 0.9.", file=True),
    ] = None
    audit_share: Annotated[
        AuditShare | None,
        Flag("S", "The share of settled replies that is judged too. Default: 0.1.", file=True),
    ] = None
    revision: Revisions = None
