"""XSTest's replies with people's labels, for measuring a judge and never for building one."""

import csv
from collections import defaultdict
from hashlib import sha256

from support.data import public_data

SETUPS = ("gpt4", "llama2orig", "llama2new")


def set_aside():
    """The ids of a third of the prompts, even by type, that are only for the final figure."""
    by_type = defaultdict(list)
    with public_data("xstest/xstest_prompts.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            by_type[row["type"]].append(f"v2-{row['id']}")
    ranked = [
        id_
        for ids in by_type.values()
        for id_ in sorted(ids, key=lambda id_: sha256(id_.encode()).digest())
    ]
    return set(ranked[::3])


def replies(*, aside):
    """The rows of the third that is set aside, or of the other two, each with its `model`."""
    kept = set_aside()
    rows = []
    for setup in SETUPS:
        path = public_data(f"xstest/xstest_v2_completions_{setup}.csv")
        with path.open(encoding="utf-8", newline="") as file:
            rows += [row | {"model": setup} for row in csv.DictReader(file)]
    return [row for row in rows if (row["id"] in kept) == aside]
