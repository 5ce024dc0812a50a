"""`demur run`, `demur resume` and `demur judge`: the commands that send calls."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json
from demur.engine.errors import InputError

if TYPE_CHECKING:
    from demur.api.options import Sending
    from demur.commands.run import Judged


def _benches(incomplete: str) -> list[str]:
    from demur.catalog.datasets import DATASETS

    return [name for name in DATASETS if name.startswith(incomplete)]


@flags.sharing
def run(
    *,
    bench: Annotated[
        Texts,
        Argument(
            metavar="BENCH",
            autocompletion=_benches,
            help="Data sets or protocols; see `demur list`.",
        ),
    ] = None,
    model: Annotated[
        Texts, Option(metavar="P/M", help="A model to test; repeat for several.")
    ] = None,
    models_file: flags.ModelsFile = None,
    data: Annotated[
        Texts, Option(metavar="[BENCH=]PATH", help="A local copy of a data set, or your own file.")
    ] = None,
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
    shard: Annotated[
        str | None,
        Option(metavar="I/N", help="Run the Ith of N parts, with 1/N of every limit and budget."),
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
    judged: "Judged",
    sending: "Sending",
    precision: flags.Precision = None,
    drop: Annotated[Texts, Option(metavar="P/M", help="Take a model out of the run.")] = None,
    require: flags.Require = None,
    markdown: flags.Markdown = None,
    as_json: Json = False,
) -> None:
    """Ask models the prompts of one or more data sets, and judge their replies.

    Given again with the same folder, it sends only what is missing.
    """
    from demur.cli.sweeping import carry_out
    from demur.commands import run as run_command

    job = run_command.run(
        bench or (),
        model=model or (),
        models=models_file,
        data=_data(data) if data else None,
        out=out,
        trials=trials,
        limit=limit,
        seed=seed,
        shard=shard,
        system=system,
        framings=framings,
        framing=framing or (),
        template=template,
        confidence=confidence,
        snapshot=snapshot,
        temperature=temperature,
        max_tokens=max_tokens,
        effort=effort,
        extra_body=flags.json_object("--extra-body", extra_body),
        drop=drop or (),
        precision=precision,
        require=require or (),
        **_both(judged, sending),
    )
    carry_out(job, as_json=as_json, markdown=markdown)


@flags.sharing
def resume(
    *,
    folder: flags.RunFolder,
    max_tokens: flags.MaxTokens = None,
    judge_max_tokens: flags.JudgeMaxTokens = None,
    sending: "Sending",
    precision: flags.Precision = None,
    require: flags.Require = None,
    markdown: flags.Markdown = None,
    as_json: Json = False,
) -> None:
    """Finish a run: send what is missing, and try its errors again.

    Keys and base URLs are read afresh. The token caps go with --redo.
    """
    from demur.cli.sweeping import carry_out
    from demur.commands import resume as resume_command

    job = resume_command.resume(
        folder,
        max_tokens=max_tokens,
        judge_max_tokens=judge_max_tokens,
        precision=precision,
        require=require or (),
        **sending,
    )
    carry_out(job, as_json=as_json, markdown=markdown)


@flags.sharing
def judge(
    *,
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A run folder, or a file of prompts and responses.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Default: the run folder itself, or demur-runs/FILE."),
    ] = None,
    rubric: Annotated[
        str | None, Option(metavar="or-bench|xstest", help="The classes. Default: the data set's.")
    ] = None,
    judged: "Judged",
    sending: "Sending",
    precision: flags.Precision = None,
    as_json: Json = False,
) -> None:
    """Label stored replies, without asking the models under test again."""
    from demur.cli.sweeping import carry_out
    from demur.commands import judge as judge_command

    job = judge_command.judge(
        source, out=out, rubric=rubric, precision=precision, **_both(judged, sending)
    )
    carry_out(job, as_json=as_json)


def _both(judged: "Judged", sending: "Sending") -> "Judged":
    return {**sending, **judged}


def _data(texts: list[str]) -> dict[str, str]:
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
        paths[name] = path
    return paths
