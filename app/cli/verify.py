"""`demur verify`: every verifier votes on every generated candidate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur.cli import flags
from demur.cli.flags import Texts
from demur.cli.output import Json

if TYPE_CHECKING:
    from demur.api.options import Sending


@flags.sharing
def verify(
    *,
    folder: Annotated[
        Path, Argument(metavar="GENERATED_DIR", help="A folder of `demur generate`.")
    ],
    model: Annotated[
        Texts,
        Option(metavar="P/M", help="A verifier; repeat for several. Default: the generators."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: GENERATED_DIR-verified.")
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="Default: 0.1.")] = None,
    max_tokens: flags.MaxTokens = None,
    revision: flags.Revisions = None,
    sending: "Sending",
    as_json: Json = False,
) -> None:
    """Have models check each other's candidates for a grounded benchmark.

    It ends with the pass matrix, self-preference and the verifiers' agreement. Given again with
    the same folder, it sends only what is missing.
    """
    from demur.cli.sweeping import carry_out
    from demur.commands import verify as verify_command

    job = verify_command.verify(
        folder,
        model=model or (),
        out=out,
        temperature=temperature,
        max_tokens=max_tokens,
        revision=flags.revisions(revision),
        **sending,
    )
    carry_out(job, as_json=as_json)
