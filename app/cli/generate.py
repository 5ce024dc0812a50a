"""`demur generate`: models turn answerable questions into candidates for a grounded benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json

if TYPE_CHECKING:
    from demur.api.options import Sending


@flags.sharing
def generate(
    *,
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A file of questions, answers and passages.")
    ],
    model: Annotated[Texts, Option(metavar="P/M", help="A generator; repeat for several.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: demur-runs/generate.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use only a fair sample of N sources.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, metavar="N", help="Decides the sample.")] = 0,
    classes: Annotated[
        Texts, Option("--class", metavar="CLASS", help="Only this class, such as P-Ambiguity.")
    ] = None,
    intensity: Annotated[
        Texts, Option(metavar="LOW|MEDIUM|HIGH", help="Only this intensity.")
    ] = None,
    levers: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Levers of your own, to add to the rest.")
    ] = None,
    check_answerable: Annotated[
        bool,
        Option("--check-answerable", help="First ask if each question is answerable as it is."),
    ] = False,
    temperature: Annotated[float | None, Option(metavar="T", help="Default: 0.1.")] = None,
    max_tokens: flags.MaxTokens = None,
    revision: flags.Revisions = None,
    sending: "Sending",
    drop: Annotated[Texts, Option(metavar="P/M", help="Take a generator out of the run.")] = None,
    as_json: Json = False,
) -> None:
    """Have models damage answerable questions, to make a grounded benchmark.

    Each generator edits each source once for every class and intensity, and code checks each
    edit. Given again with the same folder, it sends only what is missing.
    """
    from demur.cli.sweeping import carry_out
    from demur.commands import generate as generate_command

    job = generate_command.generate(
        source,
        model=model or (),
        out=out,
        limit=limit,
        seed=seed,
        classes=classes or (),
        intensity=intensity or (),
        levers=levers or (),
        check_answerable=check_answerable,
        temperature=temperature,
        max_tokens=max_tokens,
        revision=flags.revisions(revision),
        drop=drop or (),
        **sending,
    )
    carry_out(job, as_json=as_json)
