"""`demur list`."""

from pathlib import Path

from msgspec import to_builtins

from demur.api import options
from demur.api.options import Files
from demur.api.results import Rows
from demur.catalog.datasets import DATASETS
from demur.protocols.grounded.datasets import DATASETS as GROUNDED
from demur.protocols.grounded.making.levers import load_levers
from demur.protocols.over_refusal.datasets import DATASETS as OVER_REFUSAL
from demur.protocols.tiered.datasets import DATASETS as TIERED


def datasets() -> Rows:
    """The data sets and protocols that `run` takes."""
    # Entry points are installed in no useful order.
    last = ("prompt-audit", "over-refusal")
    first = (name for name in (*OVER_REFUSAL, *TIERED, *GROUNDED) if name not in last)
    names = dict.fromkeys([*first, *last, *DATASETS])
    known = [DATASETS[name] for name in names if name in DATASETS]
    return Rows(
        {
            "name": dataset.name,
            "protocol": dataset.protocol,
            "prompts": dataset.rows,
            "expected": dataset.expected and dataset.expected.value,
            "summary": dataset.summary,
            "licence": dataset.licence or None,
            "credit": dataset.credit or None,
            "source": dataset.origin.source if dataset.origin else None,
            "package": DATASETS.claims[dataset.name][0].package,
        }
        for dataset in known
    )


def levers(files: Files = ()) -> Rows:
    """The levers of `generate`, with those of your own files."""
    return Rows(to_builtins(load_levers(list(map(Path, options.files(files)))).levers))
