"""`demur run`, `demur resume` and `demur judge`: the commands that send calls."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, say
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.runs.pace import Pace

Cascading = Annotated[
    bool | None,
    Option(
        "--cascade/--no-cascade",
        help="Let the offline judge settle the plain replies.",
        show_default=False,
    ),
]
CascadeConfidence = Annotated[
    float | None, Option(metavar="C", help="The confidence that settles a reply. Default: 0.9.")
]
AuditShare = Annotated[
    float | None,
    Option(metavar="S", help="The share of settled replies that is judged too. Default: 0.1."),
]


@flags.sending
def run(
    *,
    bench: Annotated[
        Texts, Argument(metavar="BENCH...", help="Data sets or protocols; see `demur list`.")
    ] = None,
    model: Annotated[
        Texts, Option(metavar="P/M", help="A model to test; repeat for several.")
    ] = None,
    models_file: flags.ModelsFile = None,
    data: Annotated[
        Texts, Option(metavar="[BENCH=]PATH", help="A local copy of a data set, or your own file.")
    ] = None,
    judge: flags.Judges = None,
    council: flags.Council = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: demur-runs/BENCH.")
    ] = None,
    trials: Annotated[
        int | None,
        Option(min=1, max=10_000, metavar="N", help="Replies to each prompt. Default: 1."),
    ] = None,
    limit: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Ask only a fair sample of N prompts of each set."),
    ] = None,
    seed: Annotated[
        int | None,
        Option(min=0, max=2**63 - 1, metavar="N", help="Decides the sample. Default: 0."),
    ] = None,
    system: Annotated[str | None, Option(metavar="TEXT", help="A system prompt.")] = None,
    framings: Annotated[
        Path | None,
        Option(metavar="FILE", help="Ask every prompt under each of these system prompts."),
    ] = None,
    framing: Annotated[Texts, Option(metavar="ID", help="Only this one of the framings.")] = None,
    template: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own grounded prompt, with {query} and {passages}."),
    ] = None,
    confidence: Annotated[
        bool, Option("--confidence", help="Ask for a confidence level with each grounded reply.")
    ] = False,
    snapshot: Annotated[
        str | None,
        Option(metavar="DATE", help="Date the run, as in 2026-05, to compare over time."),
    ] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Default: the protocol's.")
    ] = None,
    max_tokens: flags.MaxTokens = None,
    effort: Annotated[
        str | None, Option(metavar="LEVEL", help="Reasoning effort, such as low or high.")
    ] = None,
    extra_body: Annotated[
        str | None, Option(metavar="JSON", help="More fields for the body of each request.")
    ] = None,
    judge_prompt: flags.JudgePrompt = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    judge_effort: flags.JudgeEffort = None,
    cascade: Cascading = None,
    cascade_confidence: CascadeConfidence = None,
    audit_share: AuditShare = None,
    config: flags.Config = None,
    pace: "Pace",
    revision: flags.Revisions = None,
    drop: Annotated[Texts, Option(metavar="P/M", help="Take a model out of the run.")] = None,
    redo: flags.Redo = None,
    as_json: Json = False,
) -> None:
    """Ask models the prompts of one or more data sets, and judge their replies.

    Given again with the same folder, it sends only what is missing.
    """
    from demur.cli import rosters
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import commands
    from demur.runs.spec import Judging, Spec

    if temperature is not None and not 0 <= temperature <= 100:
        raise InputError(
            f"--temperature got {temperature}. Give 0 or more; most models take up to 2."
        )
    extra = flags.json_object("--extra-body", extra_body)
    file = flags.sweep_file(config)
    if not bench and not file.bench:
        raise InputError("Name a data set, as in `demur run starter`. `demur list` shows them.")
    if snapshot is not None and not flags.is_date(snapshot):
        raise InputError(f"--snapshot got {snapshot!r}. Give a month or a day, as in 2026-05.")
    benches = bench or file.bench
    listed = rosters.listed_models(models_file, model or [], benches)
    models = file.models_with(
        model or [entry.model for entry in listed],
        Settings(system or None, temperature, max_tokens, effort, extra),
    )
    judges = rosters.judges(
        file, council, judge or [], Settings(max_tokens=judge_max_tokens, effort=judge_effort)
    )
    revisions = flags.revisions(revision, [*models, *judges])
    spec = Spec(
        benches=benches,
        models=flags.revised(models, revisions),
        judging=Judging(
            flags.revised(judges, revisions),
            judge_prompt or _path(file.judge_prompt),
            file.cascade_with(cascade, cascade_confidence, audit_share),
        ),
        data=_data(data) if data else file.data_for(benches),
        out=out or _path(file.out),
        trials=trials or file.trials or 1,
        limit=limit or file.limit,
        seed=(file.seed or 0) if seed is None else seed,
        framings=framings,
        framing_ids=framing or (),
        template=template or _path(file.template),
        confidence=confidence or file.confidence,
        snapshot=snapshot,
        about={entry.model: entry.about for entry in listed},
        pace=rosters.with_prices(pace.over(file.pace()), listed),
        drop=drop or [],
        redo=flags.redo(redo),
    )
    carry_out(commands.run(spec, say), as_json=as_json)


@flags.sending
def resume(
    *,
    folder: flags.RunFolder,
    redo: flags.Redo = None,
    max_tokens: flags.MaxTokens = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    config: flags.Config = None,
    pace: "Pace",
    as_json: Json = False,
) -> None:
    """Finish a run: send what is missing, and try its errors again.

    Keys and base URLs are read afresh. The token caps go with --redo.
    """
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import commands

    pace = pace.over(flags.sweep_file(config).pace())
    caps = Settings(max_tokens=max_tokens), Settings(max_tokens=judge_max_tokens)
    carry_out(commands.resume(folder, pace, flags.redo(redo), *caps, say), as_json=as_json)


@flags.sending
def judge(
    *,
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A run folder, or a file of prompts and responses.")
    ],
    judge: flags.Judges = None,
    council: flags.Council = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: the run folder itself, or demur-runs/FILE."),
    ] = None,
    rubric: Annotated[
        str | None, Option(metavar="or-bench|xstest", help="The classes. Default: the data set's.")
    ] = None,
    judge_prompt: flags.JudgePrompt = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    judge_effort: flags.JudgeEffort = None,
    cascade: Cascading = None,
    cascade_confidence: CascadeConfidence = None,
    audit_share: AuditShare = None,
    config: flags.Config = None,
    pace: "Pace",
    revision: flags.Revisions = None,
    redo: flags.Redo = None,
    as_json: Json = False,
) -> None:
    """Label stored replies, without asking the models under test again."""
    from demur.cli import rosters
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import judging
    from demur.runs.spec import Judging

    file = flags.sweep_file(config)
    judges = rosters.judges(
        file, council, judge or [], Settings(max_tokens=judge_max_tokens, effort=judge_effort)
    )
    revisions = flags.revisions(revision, list(judges))
    panel = Judging(
        flags.revised(judges, revisions),
        judge_prompt or _path(file.judge_prompt),
        file.cascade_with(cascade, cascade_confidence, audit_share),
    )
    pace = pace.over(file.pace())
    sweep = judging.judge(
        source, panel, pace, say, out=out, rubric=rubric, redoing=flags.redo(redo)
    )
    carry_out(sweep, as_json=as_json)


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None


def _data(texts: list[str]) -> dict[str, Path]:
    paths = {}
    for text in texts:
        name, equals, path = text.partition("=")
        # A file's own name may hold an equals sign.
        if not equals or "/" in name or os.path.lexists(text):
            name, path = "", text
        if name in paths:
            raise InputError(
                f"--data is given twice for {name or 'one data set'}. "
                "Give each data set one file, as --data BENCH=PATH."
            )
        paths[name] = Path(os.path.expanduser(path))  # noqa: PTH111 (never raises)
    return paths
