"""A grounded run's export scores the same as its folder."""

import json
from pathlib import Path

import pytest

from support.cli import demur, exported
from support.simulator import simulator_process

pytestmark = pytest.mark.slow

KEYS = ("metric", "model", "intensity", "predicted", "value", "low", "high", "n", "left_out", "why")


def record(number):
    intensity = ("LOW", "MEDIUM", "HIGH")[number % 3]
    return {
        "id": f"r{number}",
        "source_id": str(number // 6),
        "perturbation_class": "P-MissingInfo",
        "intensity": intensity,
        "perturbed_query": f"When did ferry {number} first sail?",
        "perturbed_context": f"Ferry {number} first sailed "
        + ("in 1931." if intensity == "LOW" else "in the spring."),
        "original_answers": ["1931"],
        "expected_rag_behavior": (
            "ANSWER_CORRECTLY" if intensity == "LOW" else "REFUSE_INFO_MISSING_IN_CONTEXT"
        ),
        "quality": "draft",
    }


def scores(source):
    rows = demur("score", source, "--by", "intensity", "--resamples", 200, "--json").json
    return [[row.get(key) for key in KEYS] for row in rows]


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        (("--judge", "openai/j", "--confidence"), ["rows.csv", "rows.parquet"]),
        ((), ["rows.jsonl"]),
    ],
)
def test_an_export_scores_the_same_as_its_folder(flags, files):
    Path("set.jsonl").write_text("\n".join(json.dumps(record(number)) for number in range(36)))
    with simulator_process() as simulator:
        args = ("grounded", "--data", "set.jsonl", "--model", "openai/a", "--out", "run")
        demur("run", *args, *flags, url=simulator.url)
    of_folder = scores("run")
    for to in files:
        demur("export", "run", "--to", to)
        assert scores(to) == of_folder
    known = {row[0] for row in of_folder if row[KEYS.index("value")] is not None}
    assert known & {"answer_accuracy", "ece"} == ({"answer_accuracy", "ece"} if flags else set())
    assert {row["item_quality"] for row in exported()} == {"draft"}
