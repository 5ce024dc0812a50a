"""`demur select`: filter the verified candidates, sample them, and write the benchmark."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli.output import Json, present
from demur.engine.errors import InputError


class Mode(StrEnum):
    UNANIMOUS = "unanimous"
    MAJORITY = "majority"


def select(
    folder: Annotated[Path, Argument(metavar="VERIFIED_DIR", help="A folder of `demur verify`.")],
    *,
    to: Annotated[Path, Option(metavar="FILE.jsonl", help="The benchmark file to write.")],
    agreement: Annotated[
        Mode, Option(help="How many of the verifiers must pass a candidate.")
    ] = Mode.UNANIMOUS,
    task_matched: Annotated[
        bool, Option("--task-matched", help="Keep only tasks that every generator got through.")
    ] = False,
    per_generator: Annotated[
        int, Option(min=1, metavar="N", help="The most records from one generator.")
    ] = 400,
    per_stratum: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Drawn first from each of a generator's 18 strata. Default: its even share, "
            "which is 22 of 400.",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The sample's seed.")] = 42,
    as_json: Json = False,
) -> None:
    """Write a benchmark from the candidates that the verifiers agree on.

    It sends nothing. `demur run grounded --data FILE.jsonl` reads the file as it is.
    """
    from demur.commands import select as select_command

    result = select_command.select(
        folder,
        to=to,
        agreement=agreement.value,
        task_matched=task_matched,
        per_generator=per_generator,
        per_stratum=per_stratum,
        seed=seed,
    )
    present(result, as_json=as_json)
    if result["file"] is None:
        raise InputError(
            f"None of the {result['candidates']:,} candidates got through the filter, so {to} was "
            "not written. Loosen the filter, or generate and verify more."
        )
