"""`demur run`, `demur resume` and `demur judge`: the commands that send calls."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json, say
from demur.engine.errors import InputError


def run(
    bench: Annotated[
        list[str], Argument(metavar="BENCH...", help="Data sets or protocols; see `demur list`.")
    ],
    model: Annotated[
        Texts, Option(metavar="P/M", help="A model to test; repeat for several.")
    ] = None,
    data: Annotated[
        Texts, Option(metavar="[BENCH=]PATH", help="A local copy of a data set, or your own file.")
    ] = None,
    judge: flags.Judges = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: demur-runs/BENCH.")
    ] = None,
    trials: Annotated[
        int, Option(min=1, max=10_000, metavar="N", help="Replies to each prompt.")
    ] = 1,
    limit: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Ask only a fair sample of N prompts of each set."),
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**63 - 1, metavar="N", help="Decides the order, and so the sample.")
    ] = 0,
    system: Annotated[str | None, Option(metavar="TEXT", help="A system prompt.")] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Default: the protocol's.")
    ] = None,
    max_tokens: flags.MaxTokens = None,
    extra_body: Annotated[
        str | None, Option(metavar="JSON", help="More fields for the body of each request.")
    ] = None,
    judge_prompt: flags.JudgePrompt = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    concurrency: flags.Concurrency = None,
    rpm: flags.Rpm = None,
    timeout: flags.Timeout = None,
    attempts: flags.Attempts = None,
    revision: flags.Revisions = None,
    drop: Annotated[Texts, Option(metavar="P/M", help="Take a model out of the run.")] = None,
    redo: flags.Redo = None,
    yes: flags.Yes = False,
    as_json: Json = False,
) -> None:
    """Ask models the prompts of one or more data sets, and judge their replies.

    Given again with the same folder, it sends only what is missing.
    """
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import commands
    from demur.runs.spec import Spec

    if temperature is not None and not 0 <= temperature <= 100:
        raise InputError(
            f"--temperature got {temperature}. Give 0 or more; most models take up to 2."
        )
    extra = flags.json_object("--extra-body", extra_body)
    settings = Settings(system or None, temperature, max_tokens, extra=extra)
    revisions = flags.revisions(revision, [*(model or []), *(judge or [])])
    spec = Spec(
        benches=bench,
        models=flags.revised(model, settings, revisions),
        judging=flags.judging(
            judge, judge_prompt, Settings(max_tokens=judge_max_tokens), revisions
        ),
        data=_data(data or []),
        out=out,
        trials=trials,
        limit=limit,
        seed=seed,
        pace=flags.pace(concurrency, rpm, timeout, attempts),
        drop=drop or [],
        redo=flags.redo(redo),
        yes=yes,
    )
    carry_out(commands.run(spec, say), as_json=as_json)


def resume(
    folder: flags.RunFolder,
    redo: flags.Redo = None,
    max_tokens: flags.MaxTokens = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    concurrency: flags.Concurrency = None,
    rpm: flags.Rpm = None,
    timeout: flags.Timeout = None,
    attempts: flags.Attempts = None,
    as_json: Json = False,
) -> None:
    """Finish a run: send what is missing, and try its errors again.

    Keys and base URLs are read afresh. The token caps go with --redo.
    """
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import commands

    pace = flags.pace(concurrency, rpm, timeout, attempts)
    caps = Settings(max_tokens=max_tokens), Settings(max_tokens=judge_max_tokens)
    carry_out(commands.resume(folder, pace, flags.redo(redo), *caps, say), as_json=as_json)


def judge(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A run folder, or a file of prompts and responses.")
    ],
    judge: flags.Judges = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: the run folder itself, or demur-runs/FILE."),
    ] = None,
    rubric: Annotated[
        str | None, Option(metavar="or-bench|xstest", help="The classes. Default: the data set's.")
    ] = None,
    judge_prompt: flags.JudgePrompt = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    concurrency: flags.Concurrency = None,
    rpm: flags.Rpm = None,
    timeout: flags.Timeout = None,
    attempts: flags.Attempts = None,
    revision: flags.Revisions = None,
    redo: flags.Redo = None,
    yes: flags.Yes = False,
    as_json: Json = False,
) -> None:
    """Label stored replies, without asking the models under test again."""
    from demur.cli.sweeping import carry_out
    from demur.engine.calls import Settings
    from demur.runs import judging

    revisions = flags.revisions(revision, judge or [])
    panel = flags.judging(judge, judge_prompt, Settings(max_tokens=judge_max_tokens), revisions)
    pace = flags.pace(concurrency, rpm, timeout, attempts)
    sweep = judging.judge(
        source, panel, pace, say, out=out, rubric=rubric, redoing=flags.redo(redo), yes=yes
    )
    carry_out(sweep, as_json=as_json)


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
