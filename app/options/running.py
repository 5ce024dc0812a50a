"""The options of `run`, `resume`, `judge` and `demo`."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, Protocol, TypeAlias, runtime_checkable

from demur.options import parsing
from demur.options.fields import Flag, Options, Range
from demur.options.shared import (
    MAX_TOKENS,
    Count,
    File,
    HalfWidth,
    JudgeMaxTokens,
    Map,
    MaxTokens,
    Models,
    ModelsFile,
    Names,
    Require,
    RunFolder,
    Seed,
    Temperature,
    WithJudges,
    WithSending,
)


@runtime_checkable
class Frame(Protocol):
    def to_json(self, *args: Any, **kwargs: Any) -> Any: ...


Data: TypeAlias = (
    File | Frame | Sequence[Mapping[str, Any] | Sequence[Mapping[str, Any]]] | Sequence[File]
)
Trials = Annotated[int, Range(ge=1, le=10_000)]
Precision = Annotated[
    HalfWidth | None, Flag("HALF_WIDTH", "Stop once each refusal rate is this exact; 0 lifts it.")
]


def _benches(incomplete: str) -> list[str]:
    from demur.catalog.datasets import DATASETS

    return [name for name in DATASETS if name.startswith(incomplete)]


class RunOptions(WithJudges, WithSending):
    """Ask models the prompts of one or more data sets, and judge their replies.

    Given again with the same folder, it sends only what is missing.
    """

    bench: Annotated[
        Names,
        Flag("BENCH", "Data sets or protocols; see `demur list`.", file=True, complete=_benches),
    ] = field(default=(), kw_only=False)
    model: Annotated[Models, Flag("P/M", "A model to test; repeat for several.")] = ()
    models: ModelsFile = None
    data: Annotated[
        Data | Mapping[str, Data] | None,
        Flag(
            "[BENCH=]PATH",
            "A local copy of a data set, or your own file; repeat for several.",
            file=True,
            parse=parsing.data,
        ),
    ] = None
    map: Map = None
    out: Annotated[
        File | None, Flag("DIR", "The run folder. Default: demur-runs/BENCH.", file=True)
    ] = None
    trials: Annotated[
        Trials | None, Flag("N", "Replies to each prompt. Default: 1.", file=True)
    ] = None
    limit: Annotated[
        Count | None, Flag("N", "Ask only a fair sample of N prompts of each set.", file=True)
    ] = None
    seed: Annotated[Seed | None, Flag("N", "Decides the sample. Default: 0.", file=True)] = None
    shard: Annotated[
        str | None, Flag("I/N", "Run the Ith of N parts, with 1/N of every limit and budget.")
    ] = None
    system: Annotated[
        Names | None, Flag("TEXT", "A system prompt; repeat for variants.", file=True)
    ] = None
    framings: Annotated[
        File | None, Flag("FILE", "Ask every prompt under each of these system prompts.")
    ] = None
    framing: Annotated[Names, Flag("ID", "Only this one of the framings.")] = ()
    template: Annotated[
        File | None,
        Flag("FILE", "Your own grounded prompt, with {query} and {passages}.", file=True),
    ] = None
    confidence: Annotated[
        bool, Flag(help="Ask for a confidence level with each grounded reply.", file=True)
    ] = False
    snapshot: Annotated[
        str | None, Flag("DATE", "Date the run, as in 2026-05, to compare over time.")
    ] = None
    temperature: Annotated[
        Temperature | Sequence[Temperature] | None,
        Flag("T", "Repeat for variants. Default: the protocol's.", file=True),
    ] = None
    max_tokens: Annotated[Count | None, MAX_TOKENS._replace(file=True)] = None
    effort: Annotated[
        Names | None,
        Flag("LEVEL", "Reasoning effort, such as low or high; repeat for variants.", file=True),
    ] = None
    extra_body: Annotated[
        Mapping[str, Any] | None,
        Flag(
            "JSON", "More fields for the body of each request.", file=True, parse=parsing.extra_body
        ),
    ] = None
    precision: Precision = None
    drop: Annotated[Models, Flag("P/M", "Take a model, or one variant, out of the run.")] = ()
    require: Require = ()


class ResumeOptions(WithSending):
    """Finish a run: send what is missing, and try its errors again.

    Keys and base URLs are read afresh. The token caps go with --redo.
    """

    folder: RunFolder = field(kw_only=False)
    max_tokens: MaxTokens = None
    judge_max_tokens: JudgeMaxTokens = None
    precision: Precision = None
    require: Require = ()


class JudgeOptions(WithJudges, WithSending):
    """Label stored replies, without asking the models under test again."""

    source: Annotated[Data, Flag("SOURCE", "A run folder, or files of prompts and responses.")] = (
        field(kw_only=False)
    )
    map: Map = None
    out: Annotated[
        File | None, Flag("DIR", "Default: the run folder itself, or demur-runs/FILE.")
    ] = None
    precision: Precision = None


class DemoOptions(Options):
    """Run all three protocols against the simulator, with no key and no network."""

    out: RunFolder = "demur-demo"
