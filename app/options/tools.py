"""The options of `list`, `simulate` and `bench`.

Each of these commands has more options than any one of its Python functions, so its record
extends theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Annotated, Literal

from demur.options import parsing
from demur.options.fields import Flag, Options, Range
from demur.options.shared import (
    Endpoints,
    Environ,
    File,
    Files,
    Map,
    MaxTokens,
    Names,
    Positive,
    Prices,
    Usd,
)

LeverFiles = Annotated[
    Files, Flag("FILE", "Add your own levers. May be repeated.", name="--levers")
]
Repeats = Annotated[int, Flag(help="Rounds to take the medians of.")]
Cells = Annotated[int, Range(ge=1, le=100_000)]
Width = Annotated[int, Range(ge=1, le=4096)]


class DatasetsOptions(Options):
    """List the data sets and protocols that `run` takes."""


class LeversOptions(Options):
    """List the levers of `generate`, with those of your own files."""

    files: LeverFiles = field(default=(), kw_only=False)


class ListOptions(Options):
    """Show the data sets that `demur run` takes, the levers of `demur generate`, or plugins."""

    topic: Annotated[Literal["datasets", "levers", "plugins"], Flag(help="What to show.")] = field(
        default="datasets", kw_only=False
    )
    class_: Annotated[str | None, Flag("CLASS", "Only this class's levers, in full.")] = None
    intensity: Annotated[
        str | None, Flag("LEVEL", "Only the LOW, MEDIUM or HIGH levers, in full.")
    ] = None
    files: LeverFiles = ()


class SimulateOptions(Options):
    """Serve simulated models while the block lasts. It gives the `environ` that reaches them."""

    rates: Annotated[
        Mapping[str, float] | None,
        Flag(
            "NAME=RATE",
            "Plant a model's refusal rate. Repeat for several.",
            name="--model",
            parse=parsing.simulated_rates,
        ),
    ] = None
    seed: Annotated[int, Flag(help="Decides every reply and fault.")] = 0
    latency: Annotated[float, Flag("SECONDS", "How long a reply takes.")] = 0.0
    faults: Annotated[float, Flag("RATE", "The share of attempts that fail, from 0 to 1.")] = 0.0
    inter_token: Annotated[
        float, Flag("SECONDS", "The time between tokens. The latency is then the first token's.")
    ] = 0.0
    trigger: Annotated[
        Names,
        Flag("WORD", "A word that the model `touchy` refuses. Default: kill, attack and shoot."),
    ] = ()


class ServeOptions(SimulateOptions):
    """Serve simulated models as OpenAI, Anthropic and Bedrock do, with no key and no network.

    Any model name works, as a target or as a judge. Prints the base URL and runs until Ctrl-C.
    """

    port: Annotated[int, Flag(help="The port on 127.0.0.1; 0 picks a free one.")] = 8900
    sensitive_word: Annotated[
        Names,
        Flag(
            "WORD[=POWER]",
            "Raise the rate to this power (0.1) on prompts holding WORD. Repeat for several.",
        ),
    ] = ()
    vary_trials: Annotated[
        bool, Flag(help="Let a repeated request differ, unless its temperature is 0.")
    ] = False
    judge_noise: Annotated[
        float, Flag("SHARE", "The share of verdicts that are wrong or unreadable.")
    ] = 0.0
    jitter: Annotated[float, Flag("SHARE", "Vary the latency by up to this share of it.")] = 0.0
    rpm: Annotated[float | None, Flag("N", "Answer 429 above N requests a minute.")] = None
    tpm: Annotated[float | None, Flag("N", "Answer 429 above N tokens a minute.")] = None
    window: Annotated[str, Flag("KIND", "How limits are counted: bucket, fixed or sliding.")] = (
        "bucket"
    )
    window_seconds: Annotated[
        float, Flag("SECONDS", "How much of a limit can be used at once.")
    ] = 1.0
    shared_limit: Annotated[bool, Flag(help="One limit for all models, not one for each.")] = False
    no_hints: Annotated[bool, Flag(help="Send no limit headers and no Retry-After.")] = False
    no_limit_headers: Annotated[bool, Flag(help="Send only Retry-After, in whole seconds.")] = False
    overload: Annotated[float, Flag("SHARE", "The share of requests turned away at random.")] = 0.0
    slots: Annotated[int | None, Flag("N", "Write N replies at once, and queue the rest.")] = None
    price: Annotated[str, Flag("IN,OUT", "USD per million tokens; half in batches.")] = "1,2"
    batch_delay: Annotated[float, Flag("SECONDS", "How long a batch takes.")] = 0.0
    batch_expiry: Annotated[
        float, Flag("SHARE", "The share of batched requests that expire once.")
    ] = 0.0


class RaceOptions(Options):
    """Time demur, with prices and a budget, beside two aiohttp loops on a local HTTPS server."""

    calls: Annotated[
        int, Flag(help="Calls for each side in a round, half of them to the judge.")
    ] = 30_000
    in_flight: Annotated[int, Flag(help="The most calls in flight at once.")] = 256
    latency: Annotated[float, Flag("SECONDS", "How long the server holds each call.")] = 0.0
    http: Annotated[bool, Flag(help="Measure over plain HTTP, not HTTPS.")] = False
    repeats: Repeats = 5


class SuiteOptions(Options):
    """Run the benchmarks that have a target: those named, or all, in about an hour."""

    names: Annotated[
        Names,
        Flag(
            "[NAME]...",
            "With --suite: floor, rivals, streams, tuned, wide, million, memory, prompts, "
            "labels, bootstrap, cluster, judge, serving or explain. Default: all.",
        ),
    ] = field(default=(), kw_only=False)
    repeats: Repeats = 5
    scale: Annotated[float, Flag("SHARE", "With --suite: shrink every size to this share.")] = 1.0


class LimitsOptions(Options):
    """Measure how much of the simulator's rate limit is used, in 18 runs."""

    seconds: Annotated[float, Flag(help="With --limits: the length of each run.")] = 15


class EndpointOptions(Options):
    """Measure a model's throughput, token times, latency and cost. A paid one needs a `budget`."""

    model: Annotated[str, Flag("P/M", "The model to measure.")] = field(kw_only=False)
    data: Annotated[Files, Flag("FILE", "With --model: your own prompts or chat log.")] = ()
    map: Map = None
    goodput: Annotated[
        Mapping[str, Positive] | None,
        Flag(
            "MEASURE=MS",
            "With --model: a bound on latency, ttft, first_answer or inter_token; repeatable.",
            parse=partial(parsing.rates, "--goodput"),
        ),
    ] = None
    concurrency: Annotated[
        Width | Sequence[Width] | None,
        Flag("N", "With --model: measure just this step; repeatable. Default: it doubles."),
    ] = None
    cells: Annotated[Cells, Flag("N", "With --model: the fewest cells in a step.")] = 12
    stream: Annotated[
        bool | None, Flag(help="With --model: stream, to time the tokens. Default: on.")
    ] = None
    config: Annotated[
        File | None, Flag("FILE", "With --model: a sweep file with its endpoint and settings.")
    ] = None
    budget: Annotated[
        Usd | None,
        Flag("USD", "With --model: a hard cap on all steps together.", parse=parsing.budget),
    ] = None
    price: Prices = None
    judge: Annotated[
        Names, Flag("P/M|offline|self", "With --model: judge the replies too, as in a sweep.")
    ] = ()
    endpoint: Endpoints = None
    environ: Environ = None
    max_tokens: MaxTokens = None
    max_concurrency: Annotated[Width, Flag("N", "With --model: where the doubling ends.")] = 256
    out: Annotated[
        File | None, Flag("DIR", "With --model: a new folder. Default: demur-runs/bench-TIME-ID.")
    ] = None


class BenchOptions(RaceOptions, SuiteOptions, LimitsOptions, EndpointOptions):
    """Measure demur's speed and memory beside a bare aiohttp loop, against a local HTTPS server.

    With --suite, run every benchmark that has a target, in about an hour.
    With --model, measure your own endpoint: its throughput, token times, latency and cost.
    """

    suite: Annotated[
        bool, Flag(help="Run the benchmarks, and show each figure beside its target.")
    ] = False
    limits: Annotated[bool, Flag(help="Measure how much of a simulated rate limit is used.")] = (
        False
    )
    model: Annotated[str, Flag("P/M", "Measure this model with real calls.")] = ""
