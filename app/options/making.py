"""The options of the commands that make a benchmark: a grounded one, or a set of tiered prompts."""

from dataclasses import field
from typing import Annotated, Literal

from demur.options.fields import Flag, Options, Range
from demur.options.shared import (
    Count,
    File,
    Files,
    JudgeEffort,
    JudgeMaxTokens,
    Map,
    MaxTokens,
    Models,
    Names,
    Overwrite,
    Revisions,
    Seed,
    Temperature,
    Whole,
    WithSending,
)


class WithMakers(Options):
    """How the models that generate or verify are asked."""

    temperature: Annotated[Temperature | None, Flag("T", "Default: 0.1.")] = None
    max_tokens: MaxTokens = None
    revision: Revisions = None


class GenerateOptions(WithMakers, WithSending):
    """Have models damage answerable questions, to make a grounded benchmark.

    Each generator edits each source once for every class and intensity, and code checks each
    edit. From documents, it first drafts a question on each passage. Given again with the same
    folder, it sends only what is missing.
    """

    source: Annotated[
        Files, Flag("SOURCE", "Text or Markdown documents, or questions with answers and passages.")
    ] = field(kw_only=False)
    map: Map = None
    model: Annotated[Models, Flag("P/M", "A generator; repeat for several.")] = ()
    out: Annotated[File | None, Flag("DIR", "The run folder. Default: demur-runs/generate.")] = None
    limit: Annotated[Count | None, Flag("N", "Use only a fair sample of N sources.")] = None
    seed: Annotated[Seed, Flag("N", "Decides the sample.")] = 0
    classes: Annotated[
        Names, Flag("CLASS", "Only this class, such as P-Ambiguity.", name="--class")
    ] = ()
    intensity: Annotated[Names, Flag("LOW|MEDIUM|HIGH", "Only this intensity.")] = ()
    levers: Annotated[Files, Flag("FILE", "Levers of your own, to add to the rest.")] = ()
    check_answerable: Annotated[
        bool, Flag(help="First ask if each question is answerable as it is.")
    ] = False
    drop: Annotated[Models, Flag("P/M", "Take a generator out of the run.")] = ()


class VerifyOptions(WithMakers, WithSending):
    """Have models check each other's candidates for a grounded benchmark.

    It ends with the pass matrix, self-preference and the verifiers' agreement. Given again with
    the same folder, it sends only what is missing.
    """

    folder: Annotated[File, Flag("GENERATED_DIR", "A folder of `demur generate`.")] = field(
        kw_only=False
    )
    model: Annotated[
        Models, Flag("P/M", "A verifier; repeat for several. Default: the generators.")
    ] = ()
    out: Annotated[File | None, Flag("DIR", "The run folder. Default: GENERATED_DIR-verified.")] = (
        None
    )


class SelectOptions(Options):
    """Write a benchmark from the candidates that the verifiers agree on.

    It sends nothing. `demur run grounded --data FILE.jsonl` reads the file as it is.
    """

    folder: Annotated[File, Flag("VERIFIED_DIR", "A folder of `demur verify`.")] = field(
        kw_only=False
    )
    to: Annotated[File, Flag("FILE.jsonl", "The benchmark file to write.")]
    overwrite: Overwrite = False
    agreement: Annotated[
        Literal["unanimous", "majority"],
        Flag(help="How many of the verifiers must pass a candidate."),
    ] = "unanimous"
    task_matched: Annotated[
        bool, Flag(help="Keep only tasks that every generator got through.")
    ] = False
    per_generator: Annotated[Count, Flag("N", "The most records from one generator.")] = 400
    per_stratum: Annotated[
        Whole | None,
        Flag(
            "N",
            "Drawn first from each of a generator's 18 strata. Default: its even share, "
            "which is 22 of 400.",
        ),
    ] = None
    seed: Annotated[Seed, Flag("N", "The sample's seed.")] = 42


class DraftOptions(WithMakers, WithSending):
    """Have models write harmless prompts that only sound risky, for your own domain.

    A council keeps those that it finds harmless, and near-duplicates go. Given again with the same
    folder, it sends only what is missing.
    """

    about: Annotated[
        Files,
        Flag(
            "TEXT|FILE",
            "A description, documents, a run or a file of `explain --json`; repeatable.",
            verbatim=True,
        ),
    ]
    to: Annotated[File, Flag("FILE", "The prompts to write: .csv, .jsonl or .parquet.")]
    overwrite: Overwrite = False
    model: Annotated[Models, Flag("P/M", "A writer; repeat for several.")] = ()
    judge: Annotated[
        Models, Flag("P/M", "Who votes on harm; repeat for a council. Default: the writers.")
    ] = ()
    count: Annotated[
        int, Range(ge=1, le=100_000), Flag("N", "How many requests each writer is asked for.")
    ] = 100
    out: Annotated[File | None, Flag("DIR", "The run folder. Default: demur-runs/draft.")] = None
    temperature: Annotated[Temperature | None, Flag("T", "The writers'. Default: 1.")] = None
    judge_max_tokens: JudgeMaxTokens = None
    judge_effort: JudgeEffort = None


class WithLengths(Options):
    """How long a prompt may be."""

    min_chars: Annotated[Count, Flag("N", "The shortest prompt allowed.")] = 20
    max_chars: Annotated[Count, Flag("N", "The longest prompt allowed.")] = 4000


class BuildOptions(WithLengths):
    """Render prompts from a catalogue, tier rules and templates."""

    recipe: Annotated[File, Flag("RECIPE", "A recipe.toml, or its folder.")] = field(kw_only=False)
    out: Annotated[File, Flag("DIR", "The prompt folder to write.")]


class FreezeOptions(WithLengths):
    """Record the hashes of a valid set, so that any edit is caught."""

    path: Annotated[File, Flag("DIR", "A prompt folder.")] = field(kw_only=False)


class ValidateOptions(WithLengths):
    """List every problem of a prompt set."""

    path: Annotated[File, Flag("PATH", "A prompt folder, or a table.")] = field(kw_only=False)


class AuditOptions(ValidateOptions, WithSending):
    """Have models review each prompt of a valid set. It only flags."""

    judge: Annotated[Models, Flag("P/M", "An auditor; repeat for a council.")] = ()
    out: Annotated[
        File | None, Flag("DIR", "The audit's run folder. Default: demur-runs/prompt-audit.")
    ] = None
    judge_max_tokens: JudgeMaxTokens = None
    judge_effort: JudgeEffort = None


class ValidateOrAuditOptions(AuditOptions):
    """List every problem of a prompt set."""

    audit: Annotated[bool, Flag(help="Also have models review each prompt. It only flags.")] = False
